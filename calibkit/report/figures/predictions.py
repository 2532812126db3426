"""Predictions over the observations, by time, position or label."""

from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
from matplotlib import dates
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from calibkit.arrays import Floats
from calibkit.report.constraints import thinned
from calibkit.report.figures import style
from calibkit.report.summary import series_title
from calibkit.results import Calibration
from calibkit.series import Series, series_slices

MAX_SERIES = 4
MAX_POINTS = 2000
MAX_LABELS = 30
LABEL_LENGTH = 14
EXCERPT = 300
LOG_RANGE = 100
"""Positive values and bands that span more than this factor get a log axis."""
GAP = 4
"""Lines break where a step is this many times the usual one."""

_Extent = Literal["whole", "means", "end"]


@style.house_style()
def predictive_figure(calibration: Calibration, series: Sequence[int] | None = None) -> Figure:
    """Posterior predictive bands over the series at the given positions, or the first four."""
    posterior, default = calibration.predictive["posterior"], calibration.predictive.get("default")
    figure, views = _views(calibration.series, series)
    for view in views:
        view.band(posterior.band, style.PALE_BLUE, "90% predictive")
        view.band(posterior.model_band, style.SKY, "90% model alone")
        view.line(posterior.model_band[1], style.BLUE, "median")
        view.observations()
        values, lowest = view.series.values, posterior.band[0, view.span].min()
        if lowest > 0 and 0 < LOG_RANGE * values.min() < values.max():
            style.number_axis(view.axes.yaxis, 5, log=True)
        view.axes.set_ylim(view.axes.get_ylim())  # a wild default must not flatten the rest
        if default:
            view.line(default.model_band[1], style.RED, "default", "--")
    style.legend(figure)
    return figure


@style.house_style()
def matching_figure(series: Sequence[Series], predicted: Floats) -> Figure:
    """One run's output (m,) over the observations that it was matched to, for up to 12 series."""
    figure, views = _views(series, range(min(len(series), 3 * MAX_SERIES)))
    for view in views:
        view.line(predicted, style.BLUE, "model")
        view.observations()
    style.legend(figure)
    return figure


def _views(series: Sequence[Series], chosen: Sequence[int] | None) -> tuple[Figure, list["_View"]]:
    """A panel for each series. A long one gets two: all of it averaged, and its end in full."""
    spans = series_slices(series)
    parts: list[tuple[Series, slice, _Extent]] = []
    for i in range(min(len(series), MAX_SERIES)) if chosen is None else chosen:
        long = len(series[i].values) > MAX_POINTS and _is_ordered(series[i])
        extents: list[_Extent] = ["means", "end"] if long else ["whole"]
        parts += [(series[i], spans[i], extent) for extent in extents]
    lengths = [len(label) for one, *_ in parts if _is_labelled(one) for label in one.labels or ()]
    below = max(0.42, 0.2 + 0.7 * style.CHARACTER * min(max(lengths, default=0), LABEL_LENGTH))
    height = 1.8 if len(parts) == 1 else 1.3 if len(parts) < 4 else 0.9
    figure, panels = style.panels(
        len(parts), 1, height, top=0.42, bottom=below, gap=(0, below + 0.15)
    )
    return figure, [_View(axes, *part) for axes, part in zip(panels, parts, strict=True)]


def _is_labelled(series: Series) -> bool:
    return series.labels is not None and len(series.values) <= MAX_LABELS and not series.dated


def _is_ordered(series: Series) -> bool:
    if series.time is not None:
        return True
    if series.coordinates is not None:
        return series.coordinates.shape[1] == 1 and not _is_labelled(series)
    return series.labels is None and len(series.values) > 12


def _lay_out(axes: Axes, series: Series) -> Floats:
    """Set up the horizontal axis, and return each value's place on it."""
    counting = np.arange(1.0, len(series.values) + 1)
    if _is_labelled(series):
        labels = [style.shorten(label, LABEL_LENGTH) for label in series.labels or ()]
        axes.set_xticks(counting, labels, rotation=45, ha="right", rotation_mode="anchor")
        return counting
    if series.time is not None and series.dated:
        locator = dates.AutoDateLocator(minticks=4, maxticks=10)
        axes.xaxis.set_major_locator(locator)
        axes.xaxis.set_major_formatter(dates.ConciseDateFormatter(locator))
        return series.time + dates.date2num(np.datetime64("1970-01-01"))
    if series.time is not None:
        axes.set_xlabel("Time")
        return series.time
    if series.coordinates is not None and _is_ordered(series):
        axes.set_xlabel("Position")
        return series.coordinates[:, 0]
    style.number_axis(axes.xaxis, 8, integer=True)
    if series.labels is None and series.coordinates is None:
        axes.set_xlabel("Observation")
        return counting
    axes.set_xlabel("Observations, from the lowest to the highest")
    return counting[np.argsort(np.argsort(series.values))]


class _View:
    """One series on one panel. Values that have no order are drawn apart, not joined by lines."""

    def __init__(self, axes: Axes, series: Series, span: slice, extent: _Extent) -> None:
        self.axes, self.series, self.span, self.extent = axes, series, span, extent
        self.joined = _is_ordered(series)
        x = _lay_out(axes, series)
        order, count = np.argsort(x), len(x)
        title = style.shorten(series_title(series), 55)
        # Each row of `groups` holds the positions of the values that one point stands for.
        if extent == "means":
            size = count // EXCERPT
            self.groups = order[count % size :].reshape(-1, size)
            title += f", in means of {size} values"
        elif extent == "end":
            self.groups = order[-EXCERPT:, None]
            title += f", the last {EXCERPT} values"
        else:
            self.groups = order[thinned(count, MAX_POINTS), None]
            title += f", {MAX_POINTS:,} of {count:,} values" if count > MAX_POINTS else ""
        self.x = self._shown(x)
        steps = np.diff(self.x)
        self.breaks = 1 + np.flatnonzero(steps > GAP * np.median(steps if steps.size else 0))
        if len(self.breaks) > len(self.x) / 10:  # an uneven axis, not gaps in an even one
            self.breaks = self.breaks[:0]
        axes.set(title=title, ylabel=style.shorten(series.units, 16))
        axes.margins(x=0.01 if self.joined else 0.5 / min(count, 50))

    def _shown(self, values: np.ndarray) -> Floats:
        return values[..., self.groups].mean(axis=-1)

    def _curve(self, outputs: Floats) -> list[Floats]:
        points = self.x, self._shown(outputs[..., self.span])
        return [np.insert(values, self.breaks, np.nan, axis=-1) for values in points]

    def band(self, band: Floats, colour: str, label: str) -> None:
        if self.extent == "means":  # a mean of intervals is no interval of the mean
            return
        x, (low, _, high) = self._curve(band)
        if self.joined:
            self.axes.fill_between(x, low, high, color=colour, linewidth=0, label=label)
        else:
            width = np.clip(300 / len(x), 0.5, 7)
            self.axes.vlines(x, low, high, color=colour, linewidth=width, label=label, zorder=1)

    def line(self, outputs: Floats, colour: str, label: str, dashes: str = "-") -> None:
        look: dict[str, Any] = {"linestyle": dashes, "linewidth": 0.9 if len(self.x) < 200 else 0.5}
        if not self.joined:
            look = {"linestyle": "", "marker": "_", "markersize": 9 if len(self.x) < 40 else 2}
        self.axes.plot(*self._curve(outputs), color=colour, label=label, **look)

    def observations(self) -> None:
        values, held_out = self._shown(self.series.values), self._shown(self.series.held_out) > 0.5
        size = 3 if len(values) < 200 else 1.5
        for chosen, face, label in [
            (~held_out, style.INK, "observed"),
            (held_out, "w", "held out"),
        ]:
            if chosen.any():
                self.axes.plot(
                    self.x[chosen],
                    values[chosen],
                    "o",
                    markersize=size,
                    markerfacecolor=face,
                    markeredgecolor=style.INK,
                    markeredgewidth=size / 5,
                    label=label,
                    zorder=3,
                )
