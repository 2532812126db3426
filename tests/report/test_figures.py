import dataclasses
import itertools

import matplotlib
import numpy as np
import pytest
from matplotlib.backends.backend_agg import FigureCanvasAgg

from benchmarks.report_examples import make_calibration, make_series
from calibkit.errors import InputError
from calibkit.report import figures

OF_ONE_CALIBRATION = [n for n in figures.__all__ if not n.startswith(("compared", "matching"))]


@pytest.fixture(scope="module")
def crowded():
    names = [f"a_rather_long_name_$^$_{j}" for j in range(28)] + ["g[US-A]", "g[US-B]"]
    labelled = make_series("labels", 20, site="US-B")
    labelled = dataclasses.replace(labelled, labels=tuple(f"$^$ {k}" for k in range(20)))
    series = [make_series("map", 300), make_series("time", 2500, site="US-A"), labelled]
    return make_calibration(names, series)


def drawn_text(figure):
    """The box of every title and label that is drawn, and of every horizontal tick label."""
    renderer = FigureCanvasAgg(figure).get_renderer()
    figure.draw_without_rendering()
    texts = [text for legend in figure.legends for text in legend.texts]
    for axes in figure.axes:
        texts += [axes._left_title]
        for axis in filter(lambda axis: axis.get_visible(), (axes.xaxis, axes.yaxis)):
            low, high = sorted(axis.get_view_interval())
            ticks = [t.label1 for t in axis.get_major_ticks() if low <= t.get_loc() <= high]
            texts += [axis.label, *(tick for tick in ticks if tick.get_rotation() == 0)]
    return [(t.get_text(), t.get_window_extent(renderer).padded(-1)) for t in texts if t.get_text()]


@pytest.mark.parametrize("name", OF_ONE_CALIBRATION)
def test_no_text_overlaps_or_leaves_the_figure_whatever_the_users_settings(crowded, name):
    with matplotlib.rc_context({"font.size": 30}):
        before = dict(matplotlib.rcParams.copy())
        figure = getattr(figures, name)(crowded)
        assert dict(matplotlib.rcParams.copy()) == before
    texts = drawn_text(figure)
    assert figure.canvas.manager is None  # pyplot does not hold it
    for text, box in texts:
        assert figure.bbox.contains(*box.min) and figure.bbox.contains(*box.max), text
    for (first, a), (second, b) in itertools.combinations(texts, 2):
        assert not a.overlaps(b), (first, second)


def lines_of(axes):
    return {line.get_label(): line for line in axes.lines}


def test_each_panel_shows_its_own_series_in_order_of_position():
    series = [make_series("time"), make_series("profile", 40, seed=1)]
    predicted = np.arange(112.0)
    lines = lines_of(figures.matching_figure(series, predicted).axes[1])
    order = np.argsort(series[1].coordinates[:, 0])
    model = lines["model"].get_ydata()
    np.testing.assert_array_equal(model[~np.isnan(model)], predicted[72:][order])
    np.testing.assert_array_equal(lines["observed"].get_ydata(), series[1].values[order])


def test_lines_break_at_a_gap_and_held_out_values_stand_apart():
    series = make_series("time")
    series = dataclasses.replace(series, time=series.time + 2000 * series.held_out)
    lines = lines_of(figures.matching_figure([series], series.values).axes[0])
    assert np.flatnonzero(np.isnan(lines["model"].get_ydata())).tolist() == [48]
    np.testing.assert_array_equal(lines["held out"].get_ydata(), series.values[48:])


def test_a_stray_chain_among_many_is_drawn():
    calibration = make_calibration()
    calibration.draws.values[5, :, 0] += 100
    axes = figures.trace_figure(calibration, ["fdrai"]).axes[0]
    assert max(line.get_ydata().mean() for line in axes.lines) > 100


def test_a_figure_shows_itself_in_a_notebook():
    assert figures.marginal_figure(make_calibration(), ["qdm"])._repr_png_().startswith(b"\x89PNG")


def test_what_cannot_be_drawn_is_explained():
    raw = make_calibration(raw=True)
    with pytest.raises(InputError, match="has no surrogate"):
        figures.surrogate_figure(raw)
    with pytest.raises(InputError, match="choose from fdrai"):
        figures.corner_figure(raw, ["fdrain"])
    with pytest.raises(InputError, match="no pair of coordinates"):
        figures.map_figure(raw)
