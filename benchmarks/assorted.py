"""How often a calibration is neither right nor flagged, on small models from many fields.

Each seed draws a truth from the prior. Many of the posteriors have ridges or several modes.
"""

import argparse

import numpy as np
from scipy import special
from scipy.stats import loguniform

import calibkit as ck
from benchmarks.calibration_problems import posterior_error
from benchmarks.refinement import CORRECT

TIME = np.linspace(0.1, 10, 40)
PROBLEMS = {}


def problem(noise_sd, infer_noise, **priors):
    """Register a model, which takes each parameter as a column (n, 1)."""

    def register(model):
        PROBLEMS[model.__name__] = model, ck.ParameterSpace(priors), noise_sd, infer_noise
        return model

    return register


@problem(0.02, False, transmissivity=loguniform(1e-5, 0.1), storage=loguniform(1e-6, 0.01))
def pumping_test(transmissivity, storage):
    u = 25 * storage / (transmissivity * np.geomspace(10, 1e5, 30))
    return 0.01 * special.exp1(u) / (4 * np.pi * transmissivity)


@problem(0.008, False, dry=(0, 0.15), wet=(0.3, 0.6), alpha=loguniform(1e-3, 0.3), n=(1.1, 4))
def water_retention(dry, wet, alpha, n):
    return dry + (wet - dry) * (1 + (alpha * np.geomspace(1, 1e4, 15)) ** n) ** (1 / n - 1)


@problem(0.1, True, feedback=(0.5, 2.5), capacity=(5, 20), uptake=(0.3, 1.5), forcing=(2.5, 4.5))
def energy_balance(feedback, capacity, uptake, forcing):
    surface, deep, years = 0.0, 0.0, []
    for year in range(80):
        downward = uptake * (surface - deep)
        surface = surface + (forcing * year / 70 - feedback * surface - downward) / capacity
        deep = deep + downward / 100
        years.append(surface)
    return np.hstack(years)


@problem(15, False, melt=(1, 8), threshold=(-2, 2), catch=(0.7, 1.5))
def snowpack(melt, threshold, catch):
    """Not continuous: a day's precipitation is all snow or all rain."""
    rng = np.random.default_rng(1)
    air = 1 + 8 * np.cos(np.arange(200) / 32) + 3 * rng.normal(size=200)
    pack, days = 0.0, []
    for warmth, fall in zip(air, rng.exponential(4, 200), strict=True):
        gain = catch * fall * (warmth < threshold) - melt * np.maximum(warmth - threshold, 0)
        days.append(pack := np.maximum(pack + gain, 0))
    return np.hstack(days[::5])


@problem(0.15, True, size=(0.5, 3), frequency=(0.5, 3), damping=(0.01, 0.5), phase=(-1, 1))
def oscillator(size, frequency, damping, phase):
    return size * np.exp(-damping * TIME) * np.sin(frequency * TIME + phase)


@problem(0.02, True, east=(-5, 5), north=(-5, 5), depth=(1, 8), volume=loguniform(1, 100))
def volcano_uplift(east, north, depth, volume):
    x, y = np.random.default_rng(2).uniform(-8, 8, (2, 25))
    return volume * depth / ((x - east) ** 2 + (y - north) ** 2 + depth**2) ** 1.5


@problem(0.01, True, share=(0, 1), first=loguniform(0.03, 5), second=loguniform(0.03, 5))
def carbon_pools(share, first, second):
    return share * np.exp(-first * TIME) + (1 - share) * np.exp(-second * TIME)


@problem(0.02, True, speed=(0.3, 3), dispersion=loguniform(0.05, 2), mass=(0.5, 3))
def tracer(speed, dispersion, mass):
    spread = 4 * dispersion * TIME
    return mass / np.sqrt(np.pi * spread) * np.exp(-((5 - speed * TIME) ** 2) / spread)


@problem(1.5, True, slope=(0.005, 0.1), most=(5, 50), respiration=(0.5, 6), q10=(1, 4))
def light_response(slope, most, respiration, q10):
    rng = np.random.default_rng(3)
    light, warmth = np.maximum(rng.normal(500, 600, 100), 0), rng.normal(0.5, 0.6, 100)
    return respiration * q10**warmth - slope * light * most / (slope * light + most)


@problem(0.03, False, depth=loguniform(2, 30), upper=loguniform(20, 300), lower=loguniform(20, 300))
def sounding(depth, upper, lower):
    spacing, contrast = np.geomspace(1, 100, 15), (lower - upper) / (lower + upper)
    images = sum(contrast**n / (1 + (2 * n * depth / spacing) ** 2) ** 1.5 for n in range(1, 60))
    return np.log(upper * (1 + 2 * images))


@problem(0.1, True, first=(1, 9), second=(1, 9), high=(0.5, 2), other=(0.5, 2), width=(1, 3))
def two_peaks(first, second, high, other, width):
    return sum(
        h * np.exp(-(((TIME - at) / width) ** 2)) for h, at in [(high, first), (other, second)]
    )


@problem(0.05, False, **dict.fromkeys("abcde", (0, 1.5)))
def three_data(a, b, c, d, e):
    return np.hstack([a * b + c, np.exp(a * d), b + e**2])


def trial(name, seed):
    """The runs, the verdict, and the error against the model's own posterior."""
    model, space, noise_sd, infer_noise = PROBLEMS[name]

    def simulate(x):
        return model(*x.T[:, :, None])

    rng = np.random.default_rng([seed, 7])
    observed = rng.normal(simulate(space.sample(1, rng))[0], noise_sd)

    def log_likelihood(x):
        squares = ((simulate(x) - observed) ** 2).sum(axis=1)
        # An unknown sd, with its log-uniform prior, integrates out.
        return -len(observed) / 2 * np.log(squares) if infer_noise else -squares / 2 / noise_sd**2

    exact = ck.sample(
        log_likelihood, space, vectorized=True, target_ess=8000, n_search=30_000, seed=0
    )
    assert exact.converged, exact.reasons
    stated = None if infer_noise else noise_sd
    result = ck.calibrate(
        lambda x: simulate(x[None])[0], space, observed, noise_sd=stated, seed=seed
    )
    error = posterior_error(space, result.draws.pooled[:, : len(space)], exact.pooled)
    return result.n_runs, result.reliable, error


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--problems", nargs="+", choices=PROBLEMS, default=PROBLEMS)
    parser.add_argument("--seeds", type=int, default=10)
    arguments = parser.parse_args()
    print("| Model | Median runs | Right | Not reliable | Neither | Worst reliable error |")
    print("|---" * 6 + "|")
    for name in arguments.problems:
        trials = [trial(name, seed) for seed in range(100, 100 + arguments.seeds)]
        runs, reliable, error = map(np.array, zip(*trials, strict=True))
        counts = (reliable & (error < CORRECT), ~reliable, reliable & (error >= CORRECT))
        cells = [name, f"{np.median(runs):g}", *map(np.sum, counts)]
        print(
            "|",
            *(f"{cell} |" for cell in cells),
            f"{error[reliable].max(initial=0):.2f} |",
            flush=True,
        )


if __name__ == "__main__":
    main()
