"""Predictions over the observations: by time, by label or on a map."""

from collections.abc import Sequence

import numpy as np
from matplotlib import dates
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from calibkit.arrays import Floats
from calibkit.errors import InputError
from calibkit.report.constraints import thinned
from calibkit.report.figures import style
from calibkit.report.summary import series_title
from calibkit.results import Calibration
from calibkit.series import Series, series_slices

MAX_PANELS = 6
MAX_POINTS = 1500
MAX_MAP_POINTS = 5000
MAX_LABELS = 30
GAP = 4
"""Lines break where a step in time is this many times the usual one."""


def is_mapped(series: Series) -> bool:
    points = series.coordinates
    return series.time is None and points is not None and points.shape[1] == 2


@style.house_style()
def predictive_figure(calibration: Calibration, series: Sequence[int] | None = None) -> Figure:
    """Posterior predictive bands over the series at the given positions, or the first six."""
    chosen = range(min(len(calibration.series), MAX_PANELS)) if series is None else series
    posterior, default = calibration.predictive["posterior"], calibration.predictive.get("default")
    figure, panels = _series_panels([calibration.series[i] for i in chosen])
    for axes, i in zip(panels, chosen, strict=True):
        span = series_slices(calibration.series)[i]
        view = _View(axes, calibration.series[i])
        view.band(posterior.band[:, span], style.PALE_BLUE, "90% predictive")
        view.band(posterior.model_band[:, span], style.SKY, "90% model alone")
        view.line(posterior.model_band[1, span], style.BLUE, "median")
        view.observations()
        axes.set_ylim(axes.get_ylim())  # a wild default must not flatten the rest
        if default:
            view.line(default.model_band[1, span], style.RED, "default", "--")
    style.legend(figure)
    return figure


@style.house_style()
def matching_figure(series: Sequence[Series], predicted: Floats) -> Figure:
    """One run's output (m,) over the observations that it was matched to; the first six series."""
    figure, panels = _series_panels(series[:MAX_PANELS])
    for axes, one, span in zip(panels, series, series_slices(series), strict=False):
        view = _View(axes, one)
        view.line(predicted[span], style.BLUE, "model")
        view.observations()
    style.legend(figure)
    return figure


def _series_panels(series: Sequence[Series]) -> tuple[Figure, list[Axes]]:
    below = 0.85 if any(map(_is_labelled, series)) else 0.42
    height = 1.9 if len(series) == 1 else 1.35 if len(series) < 4 else 0.8
    return style.panels(len(series), 1, height, top=0.42, bottom=below, gap=(0, below + 0.15))


def _is_labelled(series: Series) -> bool:
    return series.labels is not None and len(series.values) <= MAX_LABELS and not series.dated


class _View:
    """One series on one panel. Values that have no order are drawn apart, not joined by lines."""

    def __init__(self, axes: Axes, series: Series) -> None:
        self.axes, self.series = axes, series
        count, points = len(series.values), series.coordinates
        self.joined = True
        order, x = np.arange(count), np.arange(count, dtype=float)
        if _is_labelled(series):
            self.joined = series.time is not None
            labels = [style.shorten(label, 14) for label in series.labels or ()]
            axes.set_xticks(x, labels, rotation=45, ha="right", rotation_mode="anchor")
        elif series.time is not None and series.dated:
            x = series.time + dates.date2num(np.datetime64("1970-01-01"))
            locator = dates.AutoDateLocator(minticks=4, maxticks=10)
            axes.xaxis.set_major_locator(locator)
            axes.xaxis.set_major_formatter(dates.ConciseDateFormatter(locator))
        elif series.time is not None:
            x = series.time
            axes.set_xlabel("Time")
        elif points is not None and points.shape[1] == 1:
            order, x = np.argsort(points[:, 0]), points[:, 0]
            axes.set_xlabel("Position")
        elif series.labels is not None or points is not None:
            order, self.joined = np.argsort(series.values), False
            x[order] = np.arange(1, count + 1)
            axes.set_xlabel("Observations, from the lowest to the highest")
        else:
            x, self.joined = x + 1, count > 12
            style.number_axis(axes.xaxis, 8, integer=True)
            axes.set_xlabel("Observation")
        self.shown = order[thinned(count, MAX_POINTS)]
        self.x = x[self.shown]
        steps = np.diff(self.x)
        self.breaks = 1 + np.flatnonzero(steps > GAP * np.median(steps if steps.size else 0))
        title = style.shorten(series_title(series), 60)
        if count > MAX_POINTS:
            title += f" ({MAX_POINTS:,} of {count:,} values, evenly spaced)"
        axes.set(title=title, ylabel=style.shorten(series.units, 16))
        axes.margins(x=0.01 if self.joined else 0.5 / min(count, 50))

    def _broken(self, values: Floats) -> tuple[Floats, Floats]:
        x, y = (
            np.insert(a, self.breaks, np.nan, axis=-1) for a in (self.x, values[..., self.shown])
        )
        return x, y

    def band(self, band: Floats, colour: str, label: str) -> None:
        if self.joined:
            x, (low, _, high) = self._broken(band)
            self.axes.fill_between(x, low, high, color=colour, linewidth=0, label=label)
        else:
            low, _, high = band[:, self.shown]
            width = np.clip(300 / len(self.x), 0.5, 7)
            self.axes.vlines(
                self.x, low, high, color=colour, linewidth=width, label=label, zorder=1
            )

    def line(self, values: Floats, colour: str, label: str, dashes: str = "-") -> None:
        few = len(self.x) < 200
        if self.joined:
            look = {"linestyle": dashes, "linewidth": 0.9 if few else 0.5}
        else:
            look = {"linestyle": "", "marker": "_", "markersize": 9 if len(self.x) < 40 else 2}
        self.axes.plot(*self._broken(values), color=colour, label=label, **look)  # type: ignore[arg-type]

    def observations(self) -> None:
        values, held_out = self.series.values[self.shown], self.series.held_out[self.shown]
        size = 3 if len(values) < 200 else 1.3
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


@style.house_style()
def map_figure(calibration: Calibration, series: int = 0) -> Figure:
    """The observations and the posterior's error at their coordinates."""
    one = calibration.series[series]
    if one.coordinates is None or not is_mapped(one):
        raise InputError(f"series {one.name!r} has no pair of coordinates, so it has no map")
    shown = thinned(len(one.values), MAX_MAP_POINTS)
    x, y = one.coordinates[shown].T
    if one.geographic:
        x, y = min(y, (y + 180) % 360 - 180, key=lambda lon: np.ptp(lon) - 10 * (lon.min() < 0)), x
    median = calibration.predictive["posterior"].model_band[
        1, series_slices(calibration.series)[series]
    ]
    error = (median - one.values)[shown]
    reach = np.quantile(np.abs(error), 0.99) or 1
    figure, panels = style.panels(2, 1, 2.1, right=0.95, top=0.22, gap=(0, 0.5))
    size = np.clip(11_000 / len(x), 2, 40)
    for axes, title, values, colours, limit in [
        (panels[0], "observed", one.values[shown], "viridis", (None, None)),
        (panels[1], "posterior median minus observed", error, "RdBu_r", (-reach, reach)),
    ]:
        dots = axes.scatter(x, y, size, values, marker="s", cmap=colours, linewidths=0)
        dots.set_clim(*limit)
        axes.set(title=f"{style.shorten(series_title(one), 50)}: {title}", facecolor="#ececec")
        axes.set_ylabel("Latitude (°)" if one.geographic else "Second coordinate")
        bar = figure.colorbar(dots, axes.inset_axes((1.02, 0, 0.025, 1)))
        bar.set_label(style.shorten(one.units, 30))
    panels[1].set_xlabel("Longitude (°)" if one.geographic else "First coordinate")
    return figure
