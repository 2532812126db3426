"""Problems for surrogates. Inputs are uniform on [-1, 1], and outputs are (runs, outputs)."""

import warnings
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
from scipy.special import expit
from scipy.stats import qmc

import calibkit as ck

CLM5 = Path(__file__).parents[1] / "data/external/clm5_ppe_dagon2020/derived"


@dataclass(frozen=True)
class Problem:
    x: np.ndarray
    y: np.ndarray
    x_test: np.ndarray
    y_test: np.ndarray
    degree: int
    """Of the candidate basis, for peers that need one."""

    @property
    def space(self):
        return cube(self.x.shape[1])

    def error(self, predict):
        """RMSE on the test runs over the outputs' sd, both pooled."""
        squares = (predict(self.x_test) - self.y_test) ** 2
        return np.sqrt(squares.mean() / self.y_test.var(axis=0).mean())

    def coverage(self, surrogate):
        varying = np.ptp(self.y_test, axis=0) > 0
        errors = np.abs(surrogate.predict(self.x_test) - self.y_test)
        return (errors <= 1.96 * surrogate.predict_std(self.x_test))[:, varying].mean()


def cube(d):
    return ck.ParameterSpace({f"p{j}": (-1, 1) for j in range(d)})


def between(x, low, high):
    """Each column on its own range, as rows."""
    return (np.array(low) + (x + 1) / 2 * np.subtract(high, low)).T


def ishigami(x):
    angles = np.pi * x
    first, second = np.sin(angles[:, :1]), np.sin(angles[:, 1:2])
    return first * (1 + angles[:, 2:] ** 4 / 10) + 7 * second**2


def borehole(x):
    """Flow between two aquifers (Harper and Gupta 1983)."""
    radius, reach, upper, upper_head, lower, lower_head, length, conductivity = between(
        x,
        [0.05, 100, 63070, 990, 63.1, 700, 1120, 9855],
        [0.15, 50000, 115600, 1110, 116, 820, 1680, 12045],
    )
    resistance = np.log(reach / radius) * (1 / upper + 1 / lower)
    resistance += 2 * length / (radius**2 * conductivity)
    return (2 * np.pi * (upper_head - lower_head) / resistance)[:, None]


def wing(x):
    """Weight of a light aircraft's wing (Forrester, Sóbester and Keane 2008)."""
    area, fuel, aspect, sweep, pressure, taper, thickness, load, gross, paint = between(
        x,
        [150, 220, 6, -10, 16, 0.5, 0.08, 2.5, 1700, 0.025],
        [200, 300, 10, 10, 45, 1, 0.18, 6, 2500, 0.08],
    )
    factors = [area, fuel, aspect, np.cos(np.radians(sweep)), pressure, taper, 100 * thickness]
    powers = [0.758, 0.0035, 0.6, -0.9, 0.006, 0.04, -0.3]
    frame = 0.036 * np.exp(np.dot(powers, np.log(factors))) * (load * gross) ** 0.49
    return (frame + area * paint)[:, None]


def latent_heat(x, months):
    """Monthly W/m² from a bucket with snow, after a year of spin-up. A stand-in, not CLM."""
    decay, log_drainage, shape, capacity, stressed, wilted, crop, freezing, melt_rate, caught = (
        between(
            np.pad(x, [(0, 0), (0, 10 - x.shape[1])]),
            [0.5, -0.7, 2, 150, 0.4, 0.05, 0.8, -1, 1.5, 0],
            [5, 1, 10, 350, 0.8, 0.2, 1.2, 2, 5, 0.2],
        )
    )
    days, n_steps, rng = 3.0, 10 * (months + 12), np.random.default_rng(2017)
    summer = -np.cos(np.arange(n_steps) * np.pi / 60)
    weather = (
        rng.normal(10 + 13 * summer, 2.5),
        rng.gamma(0.8, 1.25, n_steps) * (2.5 - 0.8 * summer),
        rng.normal(2.4 + 2.1 * summer, 0.25).clip(0.3),
    )
    wetness, pack, fluxes = np.full(len(x), 0.6), 0.0, []
    for temperature, precipitation, demand in zip(*weather, strict=True):
        snowfall = precipitation * expit(freezing - temperature)
        melt = np.minimum(pack / days + snowfall, melt_rate * max(temperature, 0))
        pack = pack + days * (snowfall - melt)
        from_leaves = np.minimum(caught * (precipitation - snowfall), crop * demand)
        supply = ((wetness - wilted) / (stressed - wilted)).clip(0, 1)
        from_soil = supply * (crop * demand - from_leaves)
        gain = (precipitation - snowfall - from_leaves + melt) * (1 - wetness**shape)
        loss = from_soil + wetness * 10**log_drainage * np.exp(decay * (wetness - 1))
        wetness = (wetness + days * (gain - loss) / capacity).clip(0, 1)
        fluxes.append(28.4 * (from_leaves + from_soil))
    return np.reshape(fluxes, (-1, 10, len(x))).mean(axis=1)[12:].T


def regions(x, n_outputs, noise):
    """Eight regions that each feel five inputs strongly and all faintly, with weather noise."""
    rng, d = np.random.default_rng(0), x.shape[1]
    felt = np.where(rng.random(d) < 0.3, np.log(x + 1.1), x)
    inputs = [rng.choice(d, 5, replace=False) for _ in range(8)]
    weights = rng.standard_normal((8, 5)) / np.arange(1, 6)
    y = x @ rng.normal(0, 0.01, (d, n_outputs))
    for output in range(n_outputs):
        own = felt[:, inputs[output % 8]]
        drive = own @ (weights[output % 8] * rng.normal(1, 0.3, 5))
        y[:, output] += np.logaddexp(0, 2 * drive) + own[:, 0] * np.sin(2 * own[:, 1]) / 2
    return y + noise * y.std(axis=0) * rng.standard_normal(y.shape)


def synthetic(model, d, n, degree, seed=0, n_test=5000):
    with warnings.catch_warnings(action="ignore"):
        x = 2 * qmc.Sobol(d, seed=seed).random(n) - 1
    x_test = np.random.default_rng(10_000 + seed).uniform(-1, 1, (n_test, d))
    y, y_test = np.split(model(np.vstack([x, x_test])), [n])
    return Problem(x, y, x_test, y_test, degree)


def clm5(seed=0):
    """Two real ensembles of 100 runs (Dagon et al. 2020): fit on the first, test on the second."""

    def read(name):
        return np.genfromtxt(CLM5 / f"{name}.csv", delimiter=",", skip_header=1)[:, 1:]

    x, x_test = (2 * read(f"design_{part}") - 1 for part in ("train", "test"))
    return Problem(x, read("lhf_train"), x_test, read("lhf_test"), 3)


PROBLEMS = {
    "ishigami": partial(synthetic, ishigami, 3, 100, 12),
    "borehole": partial(synthetic, borehole, 8, 150, 4),
    "wing": partial(synthetic, wing, 10, 150, 3),
    "clm3": partial(synthetic, partial(latent_heat, months=48), 3, 282, 10),
    "clm10": partial(synthetic, partial(latent_heat, months=240), 10, 500, 4),
    "noisy40": partial(synthetic, partial(regions, n_outputs=6, noise=0.1), 40, 200, 2),
    "clm5": clm5,
}
