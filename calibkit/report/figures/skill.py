"""Rank histograms, and comparisons between sites and between error models."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.figure import Figure

from calibkit.arrays import Floats
from calibkit.errors import InputError
from calibkit.report.constraints import posterior_quantiles
from calibkit.report.figures import style
from calibkit.report.figures.parameters import draw_intervals, most_constrained
from calibkit.report.summary import MAX_SERIES_ROWS, periods, rank_word, series_title, tested
from calibkit.results import Calibration
from calibkit.scores import LEVEL, Scores
from calibkit.series import held_out_mask

MAX_PANELS = 9
LOOKS = {"posterior": ("o", style.BLUE), "prior": ("s", style.GREY), "default": ("x", style.RED)}


@style.house_style()
def rank_figure(calibration: Calibration) -> Figure:
    """Rank histograms of the posterior, on calibration and held-out values, and of the prior."""
    held_out, histograms = held_out_mask(calibration.series), []
    for key in ("posterior", "prior"):
        if test := calibration.predictive.get(key):
            for period, scores in periods(test)[0 if key == "posterior" else -1 :]:
                ranks = test.relative_ranks[held_out == (period == "held out")]
                histograms.append((f"{key.capitalize()}, {period}", ranks, scores, LOOKS[key][1]))
    return _rank_panels(histograms)


@style.house_style()
def compared_ranks_figure(calibrations: Mapping[str, Calibration]) -> Figure:
    """Each error model's rank histogram, on held-out values if there are any."""
    histograms = []
    for name, one in calibrations.items():
        test, held_out = one.predictive["posterior"], held_out_mask(one.series)
        ranks = test.relative_ranks[held_out == held_out.any()]
        histograms.append((style.shorten(name, 26), ranks, tested(test), style.BLUE))
    return _rank_panels(histograms)


def _rank_panels(histograms: Sequence[tuple[str, Floats, Scores, str]]) -> Figure:
    columns = 2 if len(histograms) in (1, 2, 4) else 3
    figure, panels = style.panels(
        len(histograms), columns, 1.1, top=0.36, right=0.35, gap=(0.55, 0.85)
    )
    for axes, (title, ranks, scores, colour) in zip(panels, histograms, strict=True):
        bins = 5 if len(ranks) < 60 else 10 if len(ranks) < 500 else 20
        density, edges = np.histogram(ranks, bins, range=(0, 1), density=True)
        axes.stairs(density, edges, fill=True, color=colour, alpha=0.8)
        axes.axhline(1, color=style.INK, linestyle="--", linewidth=0.8)
        axes.set_xticks([0, 0.5, 1], ["lowest", "middle", "highest"])
        finding = f"{rank_word(scores)}, eff. n {scores.n_effective:,.0f}"
        axes.set(title=f"{title}\n{finding}", xlabel="Rank of the observation")
    for axes in panels[::columns]:
        axes.set_ylabel("Relative frequency")
    return figure


@style.house_style()
def series_skill_figure(calibration: Calibration) -> Figure:
    """CRPS and coverage of each site and variable, on held-out values where it has any."""
    names = [style.shorten(series_title(one), 24) for one in calibration.series[:MAX_SERIES_ROWS]]
    figure, (left, right) = style.panels(
        2, 2, 0.16 * len(names) + 0.3, left=style.label_room(names), gap=(0.4, 0)
    )
    spread = np.array([one.values.std() or np.nan for one in calibration.series[: len(names)]])
    for offset, (key, (marker, colour)) in enumerate(LOOKS.items(), start=-1):
        rows = np.arange(len(names)) + 0.2 * offset  # so that equal scores do not hide each other
        if test := calibration.predictive.get(key):
            scores = [tested(one) for one in test.series[: len(names)]]
            left.plot(
                [s.crps for s in scores] / spread, rows, marker, color=colour, ms=4, label=key
            )
            right.plot([100 * s.coverage for s in scores], rows, marker, color=colour, ms=4)
    right.axvline(100 * LEVEL, color=style.INK, linestyle="--", linewidth=0.8)
    style.name_rows(left, names)
    style.name_rows(right, [""] * len(names))
    left.set(xlabel="CRPS over the observations' sd", xlim=(0, None))
    right.set(xlabel="Within the 90% interval (%)", xlim=(-3, 103))
    style.legend(figure)
    return figure


def site_parameters(calibration: Calibration) -> dict[str, dict[str, int]]:
    """The column of each site's copy, for every parameter that has one for each site."""
    sites = {one.site for one in calibration.series if one.site}
    groups: dict[str, dict[str, int]] = {}
    for j, name in enumerate(calibration.parameters.names):
        stem, _, key = name.removesuffix("]").partition("[")
        if key in sites:
            groups.setdefault(stem, {})[key] = j
    return {stem: columns for stem, columns in groups.items() if len(columns) > 1}


@style.house_style()
def site_figure(calibration: Calibration) -> Figure:
    """The posterior of each parameter that differs by site, site beside site."""
    table, quantiles = calibration.parameters, posterior_quantiles(calibration)
    groups = []
    for stem, columns in list(site_parameters(calibration).items())[:MAX_PANELS]:
        j = next(iter(columns.values()))
        rows = {site: quantiles[:, k] for site, k in list(columns.items())[:MAX_SERIES_ROWS]}
        groups.append((style.axis_label(stem, table.units[j], 22), table.log[j], rows))
    if not groups:
        raise InputError("no parameter differs by site; give one `per = [SITE, ...]`")
    return _interval_panels(groups)


@style.house_style()
def compared_parameters_figure(calibrations: Mapping[str, Calibration]) -> Figure:
    """How the posterior of the model's parameters depends on the error model."""
    first = next(iter(calibrations.values()))
    table = first.parameters
    quantiles = {name: posterior_quantiles(one) for name, one in calibrations.items()}
    return _interval_panels(
        [
            (
                style.parameter_label(table, j, 22),
                table.log[j],
                {name: values[:, j] for name, values in quantiles.items()},
            )
            for j in sorted(most_constrained(first)[: min(table.n_model, MAX_PANELS)])
        ]
    )


def _interval_panels(groups: Sequence[tuple[str, bool, Mapping[str, Floats]]]) -> Figure:
    """One panel for each parameter, with a row for each of its estimates."""
    names = list(dict.fromkeys(name for *_, rows in groups for name in rows))
    labels = [style.shorten(name, 18) for name in names]
    columns = 2 if len(groups) in (1, 2, 4) else 3
    height, room = 0.15 * len(names) + 0.2, style.label_room(labels)
    figure, panels = style.panels(
        len(groups), columns, height, left=room, top=0.1, bottom=0.55, gap=(0.4, 0.65)
    )
    for k, (axes, (label, log, rows)) in enumerate(zip(panels, groups, strict=True)):
        quantiles = np.array([rows.get(name, np.full(3, np.nan)) for name in names]).T
        draw_intervals(axes, quantiles, style.BLUE)
        style.number_axis(axes.xaxis, 7 - columns, log)
        style.name_rows(axes, [""] * len(names) if k % columns else labels)
        axes.set_xlabel(label)
    return figure
