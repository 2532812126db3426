"""The posterior of the parameters, alone and in pairs."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from calibkit.arrays import Floats
from calibkit.errors import InputError
from calibkit.report import constraints
from calibkit.report.figures import style
from calibkit.report.phrases import listed
from calibkit.results import Calibration

MAX_MARGINALS = 12
MAX_CORNER = 6
MAX_INTERVALS = 150
BINS = 24


def choose(calibration: Calibration, names: Sequence[str] | None, best: Sequence[int]) -> list[int]:
    """The columns of the named parameters or, with no names, of the `best`, in their order."""
    known = calibration.parameters.names
    if names is None:
        return sorted(best)
    if unknown := [name for name in names if name not in known]:
        raise InputError(f"there is no parameter {unknown[0]!r}; choose from {listed(known, 20)}")
    return [known.index(name) for name in names]


def most_constrained(calibration: Calibration) -> list[int]:
    """All parameters, the model's before the error model's, and the narrowest first."""
    width = constraints.width_left(calibration)
    return sorted(range(len(width)), key=lambda j: (j >= calibration.parameters.n_model, width[j]))


def bin_edges(values: Floats, log: bool, bins: int, tail: float = 0.001) -> Floats:
    low, high = np.quantile(values, [tail, 1 - tail])
    if high - low <= 1e-12 * abs(high):  # a chain that never moved
        low, high = low - 0.01 * (abs(low) or 1), high + 0.01 * (abs(low) or 1)
    return (np.geomspace if log else np.linspace)(low, high, bins + 1)


def _shares(values: Floats, edges: Floats) -> Floats:
    return np.histogram(values, edges)[0] / len(values)


@style.house_style()
def marginal_figure(calibration: Calibration, names: Sequence[str] | None = None) -> Figure:
    """Prior against posterior, for the named parameters or the 12 best constrained."""
    table, draws = calibration.parameters, constraints.posterior_draws(calibration)
    chosen = choose(calibration, names, most_constrained(calibration)[:MAX_MARGINALS])
    columns = min(len(chosen), 3 if len(chosen) in (5, 6, 9) else 4)
    figure, panels = style.panels(
        len(chosen),
        columns,
        0.95 if len(chosen) <= 6 else 0.7,
        width=style.WIDTH if columns > 1 else 3.6,
        left=0.25,
        bottom=0.5,
        gap=(0.42, 0.56),
    )
    for axes, j in zip(panels, chosen, strict=True):
        log, prior = bool(table.log[j]), table.prior_draws[:, j]
        edges = bin_edges(draws[:, j], log, BINS)
        span = np.r_[bin_edges(prior, log, 1, tail=0.002), edges[[0, -1]]]
        prior_edges = bin_edges(span, log, 20, tail=0)
        for values, at, colour, label in [
            (draws[:, j], edges, style.BLUE, "posterior"),
            (prior, prior_edges, style.GREY, "prior"),
        ]:
            density = _shares(values, at) / np.diff(np.log(at) if log else at)
            axes.stairs(density, at, fill=label == "posterior", color=colour, label=label)
        low, high = _view(prior_edges, edges, log)
        if j < table.n_model and low <= table.default[j] <= high:
            axes.axvline(table.default[j], color=style.RED, linestyle="--", label="default")
        style.number_axis(axes.xaxis, 3 if columns > 3 else 4, log)
        axes.set_xlim(low, high)
        axes.set(xlabel=style.parameter_label(table, j, 88 // max(columns, 2)), yticks=[])
        axes.spines["left"].set_visible(False)
    style.legend(figure)
    return figure


def _view(prior: Floats, posterior: Floats, log: bool) -> Floats:
    """As much of the prior's range as still shows the shape of the posterior."""
    outer, inner = (
        np.log(edges[[0, -1]]) if log else edges[[0, -1]] for edges in (prior, posterior)
    )
    outward = np.array([-1, 1])
    ends = np.clip(inner + 2.5 * np.ptp(inner) * outward, *outer)
    ends += 0.04 * np.ptp(ends) * outward
    return np.exp(ends) if log else ends


@style.house_style()
def interval_figure(calibration: Calibration) -> Figure:
    """Every parameter's posterior median and 90% interval, against its prior's interval."""
    posterior = constraints.relative_quantiles(calibration)[0]
    chosen = np.sort(most_constrained(calibration)[:MAX_INTERVALS])
    groups = np.array_split(chosen, min(3, -(-len(chosen) // 20)))
    names = [style.shorten(name, 36 // len(groups)) for name in calibration.parameters.names]
    room = style.label_room(names)
    height = 0.135 * len(groups[0]) + 0.1
    figure, panels = style.panels(len(groups), len(groups), height, left=room, gap=(room, 0))
    for axes, group in zip(panels, groups, strict=True):
        axes.axvspan(0, 1, facecolor=style.PALE_GREY, label="prior, 90%")
        draw_intervals(axes, posterior[:, group], style.BLUE, "posterior median and 90%")
        style.name_rows(axes, [names[j] for j in group])
        axes.set_xticks([0, 1], ["5%", "95%"])
        axes.set_xlabel("Prior quantile")
    style.legend(figure)
    return figure


def draw_intervals(axes: Axes, quantiles: Floats, colour: str, label: str | None = None) -> None:
    rows = np.arange(quantiles.shape[1])
    axes.hlines(rows, quantiles[0], quantiles[2], color=colour, linewidth=1.5)
    axes.plot(quantiles[1], rows, "o", color=colour, markersize=3.5, label=label)


@style.house_style()
def corner_figure(calibration: Calibration, names: Sequence[str] | None = None) -> Figure:
    """Joint posteriors, for the named parameters or the six most correlated, the model's first."""
    table, draws = calibration.parameters, constraints.posterior_draws(calibration)
    paired = [j for *pair, _ in constraints.correlated_pairs(calibration) for j in pair]
    ranked = sorted(dict.fromkeys([*paired, 0]), key=lambda j: j >= table.n_model)
    chosen = choose(calibration, names, ranked[:MAX_CORNER])
    size, gap, margin = len(chosen), 0.13, 0.85
    side = min(1.15, (style.WIDTH - margin - 0.2 + gap) / size - gap)
    height = min(0.8 * side, 3.5 / size)
    cells = [(row, column) for row in range(size) for column in range(row + 1)]
    figure, panels = style.panels(
        size**2,
        size,
        height,
        width=margin + 0.2 + size * (side + gap) - gap,
        left=margin,
        top=0.2,
        bottom=0.7,
        gap=(gap, gap),
        cells=[row * size + column for row, column in cells],
    )
    edges = {j: bin_edges(draws[:, j], table.log[j], BINS, tail=0.004) for j in chosen}
    limit = int(side / style.CHARACTER)
    for axes, (row, column) in zip(panels, cells, strict=True):
        i, j = chosen[row], chosen[column]
        if row == column:
            axes.stairs(_shares(draws[:, j], edges[j]), edges[j], fill=True, color=style.BLUE)
            axes.spines["left"].set_visible(False)
            axes.set_title(
                style.shorten(table.labels[j], 3 + limit * (size - row)), fontsize=7, pad=1
            )
        else:
            _draw_joint(axes, draws[:, [j, i]], edges[j], edges[i])
            style.number_axis(axes.yaxis, 3, table.log[i])
            axes.set_ylim(*edges[i][[0, -1]])
        style.number_axis(axes.xaxis, 3, table.log[j])
        axes.set_xlim(*edges[j][[0, -1]])
        if row == size - 1:
            axes.set_xlabel(style.axis_label(table.names[j], table.units[j], limit + 1), fontsize=7)
            axes.tick_params(axis="x", labelrotation=45)
        else:
            axes.xaxis.set_visible(False)
        if column == 0 and row > 0:
            axes.set_ylabel(
                style.axis_label(
                    table.names[i], table.units[i], int((height + gap) / style.CHARACTER)
                ),
                fontsize=7,
            )
        else:
            axes.yaxis.set_visible(False)
    figure.align_labels()
    return figure


def _draw_joint(axes: Axes, points: Floats, x_edges: Floats, y_edges: Floats) -> None:
    """The regions that hold 50% and 90% of the draws, over a sample of the draws themselves."""
    counts = np.histogram2d(points[:, 1], points[:, 0], [y_edges, x_edges])[0]
    density = _smoothed(counts)
    order = np.argsort(-density, axis=None)
    inside = np.cumsum(counts.flat[order]) / max(counts.sum(), 1)
    levels = [np.interp(share, inside, density.flat[order]) for share in (0.9, 0.5)]
    sample = points[constraints.thinned(len(points), 200)]
    axes.plot(*sample.T, ".", color=style.GREY, markersize=1.6, markeredgewidth=0, zorder=0)
    if levels[0] < levels[1]:
        x, y = (np.r_[e[0], (e[1:] + e[:-1]) / 2, e[-1]] for e in (x_edges, y_edges))
        padded = np.pad(density, 1, mode="edge")
        axes.contourf(x, y, padded, [*levels, np.inf], colors=[style.PALE_BLUE, style.BLUE])


def _smoothed(counts: Floats) -> Floats:
    """Blurred by Scott's rule for the narrowest direction, so that a ridge stays thin."""
    steps = np.arange(len(counts))
    cells = np.indices(counts.shape).reshape(2, -1)
    variance = np.linalg.eigvalsh(np.cov(cells, aweights=counts.ravel() + 1e-3))[0]
    width = np.clip(np.sqrt(variance) * min(counts.sum() + 1, 2000) ** (-1 / 6), 0.6, 2)
    blur = np.exp(-0.5 * (np.subtract.outer(steps, steps) / width) ** 2)
    blur /= blur.sum(axis=1, keepdims=True)  # no fading at a bound of the prior
    return blur @ counts @ blur.T
