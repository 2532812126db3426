"""The report's Figs. 1-3 and maps of the posterior, for calibkit's PDF report.

Run `python figures.py FOLDER [kriged|simulated|arrenaes]` to write a finished study's as PNGs.
"""

import sys
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from permittivity import Kriging, soil_moisture
from radar import SITES, permittivity_field
from synthetic import SIMULATION_SEED, TRUTH

import calibkit as ck
from calibkit.arrays import Floats
from calibkit.results import Calibration

Figures = list[tuple[str, Figure]]


def kriged(calibration: Calibration, seed: int | None = None) -> Figures:
    truth = permittivity_field(TRUTH, simulation_seed=seed)
    fields = posterior_fields(calibration, "synthetic", seed)
    low, high = np.quantile(fields, [0.05, 0.95], axis=0)
    covered = ((low <= truth) & (truth <= high)).mean()
    rmse = np.sqrt(((fields.mean(axis=0) - truth) ** 2).mean())
    return [
        ("The true field with its pilot points, and the data.", _setup(calibration, truth)),
        ("Posterior densities, with the true values in red.", _densities(calibration)),
        (
            f"The posterior field. Its mean misses the truth by {rmse:.3f} (RMSE), its sd averages "
            f"{fields.std(axis=0).mean():.3f}, and 90% intervals hold the truth at {covered:.0%} "
            "of the nodes.",
            _maps(calibration, "synthetic", fields),
        ),
    ]


def simulated(calibration: Calibration) -> Figures:
    return kriged(calibration, SIMULATION_SEED)


def arrenaes(calibration: Calibration) -> Figures:
    fields = posterior_fields(calibration, "arrenaes")
    return [("The posterior field.", _maps(calibration, "arrenaes", fields))]


def posterior_fields(calibration: Calibration, site: str, seed: int | None = None) -> Floats:
    """Permittivity for up to 2,000 posterior draws, (draw, strip, node)."""
    draws = list(zip(calibration.draws_of("eps"), calibration.draws_of("range"), strict=True))
    thinned = [{"eps": eps, "range": reach} for eps, reach in draws[:: -(-len(draws) // 2000)]]
    return np.array([permittivity_field(parameters, site, seed) for parameters in thinned])


def _setup(calibration: Calibration, truth: Floats) -> Figure:
    figure = Figure(figsize=(7, 4), layout="constrained")
    left, right = figure.subplots(1, 2, width_ratios=[1, 2.2])
    _panel(left, calibration, "synthetic", truth, "True permittivity")
    for i, pilot in enumerate(SITES["synthetic"].pilots[: calibration.parameters.n_model - 1]):
        left.annotate(f" {i}", pilot, color="white", fontsize=7)
    times = calibration.series[0].values
    image = right.imshow(times.reshape(round(len(times) ** 0.5), -1), extent=(0, 15, 15, 0))
    right.set(xlabel="receiver depth (m)", ylabel="source depth (m)", title="Travel time (ns)")
    figure.colorbar(image)
    return figure


def _densities(calibration: Calibration) -> Figure:
    n = calibration.parameters.n_model
    truth = np.append(_true_values(SITES["synthetic"].pilots[: n - 1]), TRUTH["range"])
    side = int(np.ceil(n**0.5))
    figure = Figure(figsize=(7, 1.3 * side), layout="constrained")
    for j in range(n):
        axes = figure.add_subplot(side, side, j + 1)
        axes.hist(calibration.draws.pooled[:, j], 30, density=True)
        axes.axvline(truth[j], color="red")
        axes.set_yticks([])
        axes.set_title(calibration.draws.names[j], fontsize=9)
        axes.tick_params(labelsize=7)
    return figure


def _true_values(pilots: Floats) -> Floats:
    """Kriging from these values gives the true field again, however many points there are."""
    site = SITES["synthetic"]
    scale = [site.anisotropy, 1]
    kriging = Kriging(site.pilots[: len(TRUTH["eps"])] / scale, pilots / scale)
    return kriging(TRUTH["eps"], TRUTH["range"])


def _maps(calibration: Calibration, site: str, fields: Floats) -> Figure:
    moisture = soil_moisture(fields)
    maps = {
        "Permittivity, mean": fields.mean(axis=0),
        "Permittivity, sd": fields.std(axis=0),
        "Moisture, mean": moisture.mean(axis=0),
        "Moisture, sd": moisture.std(axis=0),
    }
    figure = Figure(figsize=(8, 4), layout="constrained")
    for axes, (title, values) in zip(figure.subplots(1, 4, sharey=True), maps.items(), strict=True):
        _panel(axes, calibration, site, values, title)
        axes.label_outer()
    return figure


def _panel(axes: Axes, calibration: Calibration, name: str, values: Floats, title: str) -> None:
    site = SITES[name]
    image = axes.imshow(values.T, extent=(0, site.width, site.depth, 0), aspect="auto")
    axes.plot(*site.pilots[: calibration.parameters.n_model - 1].T, "w+")
    axes.set(xlabel="x (m)", ylabel="depth (m)")
    axes.set_title(title, fontsize=10)
    axes.figure.colorbar(image)


if __name__ == "__main__":
    folder, kind = Path(sys.argv[1]), sys.argv[2] if len(sys.argv) > 2 else "kriged"
    draw = {"kriged": kriged, "simulated": simulated, "arrenaes": arrenaes}[kind]
    for number, (caption, figure) in enumerate(draw(ck.load_calibration(folder)), start=1):
        figure.savefig(folder / f"figure{number}.png", dpi=80)
        print(f"figure{number}.png: {caption}")
