"""The simulator's runs, and the surrogate made from them."""

from typing import TypeVar

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from calibkit.arrays import Bools, Floats
from calibkit.errors import InputError
from calibkit.report.constraints import posterior_draws, thinned
from calibkit.report.figures import style
from calibkit.report.figures.parameters import most_constrained
from calibkit.results import Calibration

MAX_POINTS = 1500
MAX_BARS = 20
T = TypeVar("T")


def _needed(part: T | None, name: str) -> T:
    if not part:
        raise InputError(f"this calibration has no {name}, so there is no figure of it")
    return part


def _dots(
    axes: Axes, x: Floats, y: Floats, chosen: Bools, marker: str, colour: str, label: str
) -> None:
    at = np.flatnonzero(chosen)
    if at.size:
        at = at[thinned(len(at), MAX_POINTS)]
        size = 3 if len(x) < 400 else 1.5
        axes.plot(x[at], y[at], marker, color=colour, markersize=size, label=label)


@style.house_style()
def screen_figure(calibration: Calibration) -> Figure:
    """The runs by their RMSE, and where they lie in the two best-constrained parameters."""
    screen, runs = _needed(calibration.screen, "screen"), _needed(calibration.runs, "runs")
    table, count = calibration.parameters, len(screen.rmse)
    figure, (left, right) = style.panels(2, 2, 1.7, gap=(0.9, 0))
    position = np.arange(1.0, count + 1)[np.argsort(np.argsort(screen.rmse))]
    first, *rest = most_constrained(calibration)[: min(2, table.n_model)]
    x, y = runs.x[:count, first], runs.x[:count, rest[0]] if rest else screen.rmse
    failed = runs.failed[:count]
    for chosen, marker, colour, label in [
        (screen.kept, "o", style.BLUE, "kept"),
        (~screen.kept & ~failed, "s", style.ORANGE, "screened out"),
        (failed, "x", style.RED, "failed"),
    ]:
        _dots(left, position, screen.rmse, chosen & ~failed, marker, colour, label)
        _dots(right, x, y, chosen, marker, colour, label)
    if np.isfinite(screen.threshold):
        left.axhline(screen.threshold, color=style.INK, ls="--", lw=0.8, label="threshold")
    if rest:
        draws = posterior_draws(calibration)
        sample = draws[thinned(len(draws), 300)][:, [first, rest[0]]]
        right.plot(*sample.T, ".", color=style.GREY, ms=2, mew=0, zorder=0, label="posterior")
    style.number_axis(left.xaxis, 5, integer=True)
    style.number_axis(left.yaxis, 4, log=bool(np.nanmin(screen.rmse) > 0))
    style.number_axis(right.xaxis, 4, table.log[first])
    style.number_axis(right.yaxis, 4, bool(rest) and table.log[rest[0]])
    units = calibration.series[0].units if len(calibration.series) == 1 else "scaled"
    rmse = style.axis_label("RMSE", units, 26)
    left.set(xlabel="Runs, from the best to the worst", ylabel=rmse)
    right.set_xlabel(style.parameter_label(table, first, 60))
    right.set_ylabel(style.parameter_label(table, rest[0], 26) if rest else rmse)
    style.legend(figure)
    return figure


@style.house_style()
def surrogate_figure(calibration: Calibration) -> Figure:
    """The surrogate against runs that it was not fitted to: outputs, and log-likelihoods."""
    check = _needed(calibration.surrogate_check, "surrogate")
    runs = _needed(calibration.runs, "runs")
    figure, (left, right) = style.panels(2, 2, 1.7, top=0.45, gap=(0.9, 0))
    # Each output is scaled by its own spread, or any surrogate would hug the diagonal.
    outputs = thinned(runs.y.shape[1], 200)
    simulated = runs.y[np.ix_(check.runs, outputs)]
    centre, spread = simulated.mean(axis=0), simulated.std(axis=0)
    varies = spread > 1e-12 * np.abs(centre)
    x, y = (
        ((values - centre)[:, varies] / spread[varies]).ravel()
        for values in (simulated, check.predicted[:, outputs])
    )
    below_best = np.nanmax(check.log_likelihood) - check.log_likelihood
    error = np.abs(check.predicted_log_likelihood - check.log_likelihood)
    for chosen, colour, label in [
        (~check.near_posterior, style.GREY, "other runs"),
        (check.near_posterior, style.BLUE, "runs near the posterior"),
    ]:
        _dots(left, x, y, np.repeat(chosen, varies.sum()), "o", colour, label)
        _dots(right, 1 + below_best, np.maximum(error, 1e-3), chosen, "o", colour, label)
    left.axline((0, 0), slope=1, color=style.INK, linewidth=0.6)
    right.axhline(1, color=style.INK, linestyle="--", linewidth=0.8)
    for axis in (right.xaxis, right.yaxis):
        style.number_axis(axis, 4, log=True)
    left.set(title="Outputs, in sds from their means", xlabel="Simulator", ylabel="Surrogate")
    right.set(
        title="Log-likelihood", xlabel="1 + drop from the best run", ylabel="Surrogate's error"
    )
    style.legend(figure)
    return figure


@style.house_style()
def refinement_figure(calibration: Calibration) -> Figure:
    """How the surrogate's posterior closed in on the simulator's, round by round."""
    rounds = _needed(calibration.rounds, "refinement")
    figure, panels = style.panels(3, 3, 1.05, top=0.36, gap=(0.55, 0))
    n_runs = [one.n_runs for one in rounds]
    measures = {
        "Estimated error of the\nposterior, in sds": [one.posterior_error for one in rounds],
        "Shift since the round\nbefore, in sds": [one.shift for one in rounds],
        "Log-likelihood error,\nforecast of new runs": [one.forecast_error for one in rounds],
    }
    panels[0].axhline(calibration.tolerance, color=style.INK, linestyle="--", linewidth=0.8)
    for axes, (title, values) in zip(panels, measures.items(), strict=True):
        axes.plot(n_runs, values, "o-", color=style.BLUE)
        style.number_axis(axes.xaxis, 4, integer=True)
        style.number_axis(axes.yaxis, 4, log=any(0 < value < np.inf for value in values))
        axes.set(title=title, xlabel="Simulator runs", xlim=(n_runs[0] - 1, n_runs[-1] + 1))
    return figure


@style.house_style()
def sensitivity_figure(calibration: Calibration) -> Figure:
    """Sobol indices of the 20 parameters that matter most."""
    indices = _needed(calibration.sensitivity, "sensitivity analysis")
    order = np.argsort(-indices.total)[:MAX_BARS]
    names = [style.shorten(calibration.parameters.names[j], 28) for j in order]
    room = max(style.label_room(names), 0.65)
    figure, (axes,) = style.panels(1, 1, 0.16 * len(order) + 0.15, left=room)
    axes.barh(range(len(order)), indices.total[order], 0.75, color=style.PALE_BLUE, label="total")
    axes.barh(range(len(order)), indices.first_order[order], 0.4, color=style.BLUE, label="alone")
    style.name_rows(axes, names)
    axes.set(xlabel="Share of the outputs' variance under the prior", xlim=(0, None))
    style.legend(figure)
    return figure
