"""Calibration problems with cheap simulators, so that the true posterior can be sampled.

Each simulator maps (n, d) to (n, m). Noise is independent and Gaussian.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from numba import njit

import calibkit as ck
from calibkit.priors import loguniform
from calibkit.sampling import sample

SPIN_UP_DAYS = 180


@dataclass(frozen=True)
class Case:
    space: ck.ParameterSpace
    simulate: Callable
    truth: np.ndarray
    noise_sd: float
    noise_seed: int
    jitter: float = 0.0
    """Rough solver error added to each output, in noise sds."""

    @property
    def observed(self):
        clean = self.simulate(self.truth[None])[0]
        noise = np.random.default_rng(self.noise_seed).standard_normal(len(clean))
        return clean + self.noise_sd * noise

    def run(self, x):
        y = self.simulate(np.asarray(x, dtype=float)[None])[0]
        rough = np.random.default_rng(np.ascontiguousarray(x).view(np.uint64))
        return y + self.jitter * self.noise_sd * rough.standard_normal(len(y))

    def reference(self, target_ess=20_000):
        """Draws from the smooth simulator's own posterior."""
        observed = self.observed

        def log_likelihood(x):
            return -0.5 * (((self.simulate(x) - observed) / self.noise_sd) ** 2).sum(axis=1)

        draws = sample(log_likelihood, self.space, vectorized=True, target_ess=target_ess, seed=0)
        assert draws.converged, draws.reasons
        return draws.pooled


def posterior_error(space, draws, reference):
    """The largest 1-D Wasserstein distance to the reference, in its sds and scaled coordinates."""
    levels = (np.arange(201) + 0.5) / 201
    ours, theirs = space.to_scaled(draws), space.to_scaled(reference)
    gaps = np.quantile(ours, levels, axis=0) - np.quantile(theirs, levels, axis=0)
    return float((np.abs(gaps).mean(axis=0) / theirs.std(axis=0)).max())


def weather(seed, months, wet_share):
    """Daily rain and potential evaporation, in mm."""
    rng = np.random.default_rng(seed)
    days = SPIN_UP_DAYS + 30 * months
    season = np.sin(2 * np.pi * (np.arange(days) - 90) / 360)
    wet = rng.random(days) < wet_share * (1 - 0.55 * season)
    rain = wet * rng.gamma(0.8, 10.0, days)
    demand = (2.6 + 2.1 * season) * (1 + 0.15 * rng.standard_normal(days))
    return rain, np.maximum(demand, 0.1)


def monthly(daily):
    return daily[:, SPIN_UP_DAYS:].reshape(len(daily), -1, 30).mean(axis=2)


@njit(cache=True)
def bucket_evaporation(x, rain, demand):
    daily = np.empty((len(x), len(rain)))
    for run, (capacity, crop_factor, stress_level) in enumerate(x):
        water = capacity / 2
        for day in range(len(rain)):
            water = min(water + rain[day], capacity)
            supply = min(water / (stress_level * capacity), 1.0)
            daily[run, day] = min(crop_factor * demand[day] * supply, water)
            water -= daily[run, day]
    return daily


@njit(cache=True)
def hymod_flow(x, rain, demand):
    daily = np.empty((len(x), len(rain)))
    for run, (deepest, shape, quick_share, slow_rate, quick_rate) in enumerate(x):
        capacity = deepest / (1 + shape)
        soil, slow, quick = capacity / 2, 10.0, np.zeros(3)
        for day in range(len(rain)):
            excess = 0.0
            if rain[day] > 0:
                level = 1 - max(1 - soil / capacity, 0.0) ** (1 / (1 + shape))
                filled = capacity * (1 - max(1 - level - rain[day] / deepest, 0.0) ** (1 + shape))
                excess, soil = max(rain[day] - (filled - soil), 0.0), filled
            soil = max(soil * (1 - demand[day] / capacity), 0.0)
            slow += (1 - quick_share) * excess
            baseflow = slow_rate * slow
            slow -= baseflow
            flow = quick_share * excess
            for tank in range(3):
                quick[tank] += flow
                flow = quick_rate * quick[tank]
                quick[tank] -= flow
            daily[run, day] = flow + baseflow
    return daily


def runge_kutta(rates, state, step, steps_per_output, n_outputs):
    """States (variable, run) through time, as (run, variable × time)."""
    path = [state]
    for _ in range(n_outputs):
        for _ in range(steps_per_output):
            first = rates(state)
            second = rates(state + step / 2 * first)
            third = rates(state + step / 2 * second)
            fourth = rates(state + step * third)
            state = state + step / 6 * (first + 2 * second + 2 * third + fourth)
        path.append(state)
    return np.transpose(path, (2, 1, 0)).reshape(state.shape[1], -1)


def log_populations(x):
    birth, predation, death, gain = x.T[:4]

    def rates(logs):
        prey, predators = np.exp(logs)
        return np.array([birth - predation * predators, gain * prey - death])

    return runge_kutta(rates, np.log(x.T[4:]), 0.2, 5, 20)


def box(lows, highs):
    return ck.ParameterSpace(
        {f"p{j}": pair for j, pair in enumerate(zip(lows, highs, strict=True))}
    )


def bucket3():
    forcing = weather(1, 48, 0.27)
    space = ck.ParameterSpace({"cap": loguniform(20, 600), "kc": (0.4, 1.5), "thr": (0.1, 0.95)})
    truth = np.array([130, 0.95, 0.55])
    return Case(space, lambda x: monthly(bucket_evaporation(x, *forcing)), truth, 0.15, 11)


def hymod5():
    forcing = weather(2, 36, 0.35)
    space = box([50, 0.1, 0.1, 0.001, 0.1], [600, 2, 0.95, 0.1, 0.9])
    truth = np.array([260, 0.6, 0.65, 0.02, 0.42])
    return Case(space, lambda x: np.log(monthly(hymod_flow(x, *forcing)) + 1e-3), truth, 0.15, 12)


def lv6(factor=2.0):
    truth = np.array([0.55, 0.028, 0.8, 0.024, 33.0, 6.0])
    centre = truth * [1.2, 0.85, 0.9, 1.15, 0.85, 1.2]
    return Case(box(centre / factor, centre * factor), log_populations, truth, 0.25, 13)


def epidemic4():
    """Log cases of an SEIR outbreak."""

    def simulate(x):
        contact, onset, recovery, seeded = x.T

        def rates(state):
            healthy, exposed, ill = state
            infection = contact * healthy * ill
            return np.array(
                [-infection, infection - onset * exposed, onset * exposed - recovery * ill]
            )

        start = np.array([1 - seeded, 0 * seeded, seeded])
        return np.log(runge_kutta(rates, start, 1.0, 3, 30)[:, -31:] + 1e-5)

    priors = {"contact": (0.2, 1.2), "onset": (0.1, 0.6), "recovery": (0.05, 0.35)}
    space = ck.ParameterSpace({**priors, "seeded": loguniform(1e-5, 1e-2)})
    return Case(space, simulate, np.array([0.6, 0.25, 0.14, 4e-4]), 0.2, 14)


def plume4():
    """Concentrations around a source of unknown place, strength and spread."""
    wells = np.random.default_rng(5).uniform(0, 1, (30, 2))

    def simulate(x):
        squared = ((x[:, None, :2] - wells) ** 2).sum(axis=2)
        return x[:, 2:3] * np.exp(-squared / (2 * x[:, 3:4] ** 2))

    space = box([0, 0, 0.5, 0.1], [1, 1, 3, 0.4])
    return Case(space, simulate, np.array([0.35, 0.62, 1.4, 0.2]), 0.05, 15)


def two_modes3():
    """Two values of the first parameter fit equally; one mode is three times narrower."""
    time = np.linspace(0, 1, 30)

    def simulate(x):
        a, b, c = x.T[:, :, None]
        folded = (a - 0.2) * (a - 1.5) * np.exp(0.85 * a)
        return np.sin(3 * time) * folded + b * np.exp(-c * time) + time * b

    return Case(box([-1, 0, 0.2], [2, 2, 3]), simulate, np.array([0.2, 1.1, 1.5]), 0.05, 16)


def mirror3():
    """An epicentre from a line of stations, which cannot tell one side from the other."""
    stations = np.linspace(-8, 8, 12)

    def simulate(x):
        east, north, speed = x.T[:, :, None]
        return np.hypot(stations - east, north - 1) / speed

    return Case(box([-6, -5, 2], [6, 9, 5]), simulate, np.array([2.0, -3.0, 3.0]), 0.03, 19)


def growth3():
    """Exponential growth: outputs span eight orders of magnitude across the prior."""
    time = np.linspace(0, 10, 25)

    def simulate(x):
        start, rate, base = x.T[:, :, None]
        return start * np.exp(rate * time) + base

    return Case(box([0.1, 0, -10], [10, 2, 10]), simulate, np.array([2.0, 0.35, 3.0]), 1.0, 18)


def aquifer(d):
    """Heads in a strip of `d` zones of unknown log conductivity, for four pumping wells."""
    cells = 4 * d
    faces = (np.arange(cells) + 0.5) / cells
    pumped = faces > np.array([0.2, 0.4, 0.6, 0.8])[:, None]

    def simulate(x):
        resistance = np.repeat(np.exp(-x), 4, axis=1)[:, None, :] / cells
        inflow = (resistance * pumped).sum(axis=2) / resistance.sum(axis=2)
        heads = np.cumsum(resistance * (inflow[:, :, None] - pumped), axis=2)
        return heads[:, :, 1::2].reshape(len(x), -1)

    truth = np.random.default_rng(d).uniform(-0.7, 0.7, d)
    return Case(box([-1] * d, [1] * d), simulate, truth, 0.005, 17)


STANDARD = {"bucket3": bucket3, "hymod5": hymod5, "lv6": lv6}
HARD = {
    "epidemic4": epidemic4,
    "plume4": plume4,
    "growth3": growth3,
    "two_modes3": two_modes3,
    "mirror3": mirror3,
    "lv6_wide": lambda: lv6(factor=6.2),
    "bucket3_jitter": lambda: replace(bucket3(), jitter=0.1),
    "aquifer10": lambda: aquifer(10),
    "aquifer25": lambda: aquifer(25),
}
