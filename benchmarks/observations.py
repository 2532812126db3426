"""Error models and readers: cost against size, and coverage under correlated noise."""

import argparse
import tempfile
import time
import tracemalloc
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy.signal import lfilter

import calibkit as ck
from calibkit.arrays import Bools, Floats
from calibkit.noise import ErrorModel, check_residuals
from calibkit.noise.settings import NoiseSettings
from calibkit.observations import align, as_outputs, read_observations
from calibkit.observations.settings import ObservationSettings
from calibkit.series import Series
from calibkit.simulators.ensemble import EnsembleSettings, read_ensemble

ERROR_MODELS: dict[str, dict[str, Any]] = {
    "iid": {"model": "iid"},
    "ar1": {"model": "ar1"},
    "default": {},
    "ar1, Student-t, relative": {"model": "ar1", "distribution": "student", "relative": "infer"},
    "spatial": {"model": "spatial"},
}
SIZES = (1_000, 10_000, 100_000)
SEASONAL = ck.ParameterSpace({"mean": (0, 10), "amplitude": (1, 6), "phase": (-1, 1)})


def cpu_seconds(work: Callable[[], object], at_least: float = 0.0) -> float:
    start, calls = time.process_time(), 0
    while not calls or time.process_time() - start < at_least:
        work()
        calls += 1
    return (time.process_time() - start) / calls


def likelihood_cost(noise: dict[str, Any], m: int, n_modes: int, n: int = 32) -> float:
    """Nanoseconds for each value at each point, in a record with gaps."""
    rng = np.random.default_rng(0)
    days, places = np.cumsum(rng.geometric(0.8, m)) / 48, rng.random((m, 2))
    series = Series("y", rng.normal(5, 1, m), np.full(m, False), days, coordinates=places)
    model = ErrorModel([series], [NoiseSettings(**noise)])
    theta = ck.ParameterSpace(model.parameters).default * rng.uniform(0.99, 1.01, (n, 1))
    arguments = rng.normal(5, 1, (n, m)), theta, rng.normal(size=(n_modes, m))
    model.log_likelihood(*arguments)
    return 1e9 * cpu_seconds(lambda: model.log_likelihood(*arguments), 0.2) / (n * m)


def seasonal(x: Floats, months: Floats) -> Floats:
    return x[:, :1] + x[:, 1:2] * np.sin(2 * np.pi * months / 12 + x[:, 2:3])


def coverage_trial(seed: int, model: str | None, nugget: float) -> tuple[Bools, bool]:
    """Whether each 90% interval holds its true value, and whether the residual check objects.

    Ten years of months with a fifth missing; the correlation time is from 1 to 6 months, and
    the share `nugget` of the noise's variance is independent.
    """
    rng = np.random.default_rng(seed)
    truth, carry = SEASONAL.sample(1, rng), np.exp(-1 / rng.uniform(1, 6))
    noise = lfilter([np.sqrt(1 - carry**2)], [1, -carry], rng.normal(0, 0.5, 320))[-120:]
    present = rng.random(120) > 0.2
    months = np.arange(120.0)[present]
    noise = np.sqrt(1 - nugget) * noise + np.sqrt(nugget) * rng.normal(0, 0.5, 120)
    values = seasonal(truth, months)[0] + noise[present]
    series = Series("y", values, np.full(len(months), False), months)
    errors = ErrorModel([series], [NoiseSettings.model_validate({"model": model})])

    def log_likelihood(x: Floats) -> Floats:
        return errors.log_likelihood(seasonal(x, months), x[:, 3:])

    space = SEASONAL.extended(errors.parameters)
    draws = ck.sample(log_likelihood, space, vectorized=True, target_ess=400, seed=seed).pooled
    low, high = np.quantile(draws[:, :3], [0.05, 0.95], axis=0)
    best = draws[[log_likelihood(draws).argmax()]]
    objections = check_residuals(errors, seasonal(best, months)[0], best[0, 3:])
    return (low < truth[0]) & (truth[0] < high), bool(objections)


def write_tower(path: Path, years: int) -> pd.DatetimeIndex:
    """A half-hourly file as wide as FLUXNET's SUBSET product."""
    starts = pd.date_range("2001-01-01", periods=years * 17532, freq="30min")
    rng = np.random.default_rng(0)
    others = ",".join(f"{value:.4f}" for value in rng.normal(50, 20, 68))
    stamps = starts.append(starts[-1:] + starts.freq).strftime("%Y%m%d%H%M")
    with path.open("w") as file:
        names = ",".join(f"X{j}" for j in range(68))
        file.write(f"TIMESTAMP_START,TIMESTAMP_END,LE,{names}\n")
        for start, end, flux in zip(
            stamps, stamps[1:], rng.normal(50, 20, len(starts)), strict=False
        ):
            file.write(f"{start},{end},{flux if flux > 20 else -9999:.3f},{others}\n")
    return starts


def write_ensemble(folder: Path, size: int) -> EnsembleSettings:
    rng = np.random.default_rng(0)
    design, outputs = folder / "design.csv", folder / "outputs.csv"
    pd.DataFrame(SEASONAL.sample(size, rng), columns=SEASONAL.names).to_csv(design)
    row = ",".join(f"{value:.4f}" for value in rng.normal(50, 20, size))
    with outputs.open("w") as file:
        file.write("run," + ",".join(f"cell{j}" for j in range(size)) + "\n")
        file.writelines(f"{run},{row}\n" for run in range(size))
    return EnsembleSettings.model_validate({"parameters": design, "outputs": outputs})


def print_reading(name: str, path: Path, read: Callable[[], object]) -> None:
    ours, peer = cpu_seconds(read), cpu_seconds(lambda: pd.read_csv(path))
    tracemalloc.start()
    read()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    megabytes = path.stat().st_size / 1e6
    print(f"| {name} | {megabytes:.0f} | {ours:.2f} | {peer:.2f} | {peak / 1e6:.0f} |")


def print_readers(folder: Path, years: int, size: int) -> None:
    print("\n| Reading | File, MB | Seconds | Bare `pandas.read_csv` | Peak memory, MB |")
    print("|---" * 5 + "|")
    starts = write_tower(tower := folder / "tower.csv", years)
    keys = {"utc_offset": 0, "model_stamp": "start", "average": "day"}
    settings = ObservationSettings.model_validate(
        {"file": tower, "column": "LE", "time": "TIMESTAMP_START", **keys}
    )
    print_reading(f"{years} years, half-hourly", tower, lambda: read_observations(settings))
    ensemble = write_ensemble(folder, size)
    name = f"{size:,} runs of {size:,} outputs"
    print_reading(name, ensemble.files[1], lambda: read_ensemble(ensemble, SEASONAL))

    observed, run = read_observations(settings), pd.Series(1.0, starts)
    first = cpu_seconds(lambda: align([observed], as_outputs(run)))
    alignment = align([observed], as_outputs(run))
    each = cpu_seconds(lambda: alignment.apply(as_outputs(run)), 0.2)
    print(f"\nMatching those half-hours takes {first:.2f} s once, then {1e3 * each:.1f} ms a run.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--truths", type=int, default=100)
    parser.add_argument("--years", type=int, default=20)
    parser.add_argument("--ensemble", type=int, default=10_000, help="runs, and outputs of each")
    arguments = parser.parse_args()

    print("| Likelihood, ns a value | " + " | ".join(f"{m:,} values" for m in SIZES) + " |")
    print("|---" * (len(SIZES) + 1) + "|")
    rows = [(name, noise, 0) for name, noise in ERROR_MODELS.items()]
    rows += [
        (f"{name}, 24 surrogate modes", ERROR_MODELS[name], 24)
        for name in ("ar1", "default", "spatial")
    ]
    for name, noise, n_modes in rows:
        costs = (f"{likelihood_cost(noise, m, n_modes):.1f}" for m in SIZES)
        print(f"| {name} | {' | '.join(costs)} |")

    names = " | ".join(SEASONAL.names)
    print(f"\n| 90% intervals, {arguments.truths} truths | {names} | All | Flagged |")
    print("|---" * 6 + "|")
    for model, nugget in [(None, 0), ("ar1", 0), ("iid", 0), (None, 0.5)]:
        covered, flagged = zip(
            *(coverage_trial(s, model, nugget) for s in range(arguments.truths)), strict=True
        )
        shares = [*np.mean(covered, axis=0), np.mean(covered), np.mean(flagged)]
        label = f"{model or 'default'}, on noise that is {nugget:.0%} independent"
        print(f"| {label} | " + " | ".join(f"{share:.0%}" for share in shares) + " |")

    with tempfile.TemporaryDirectory() as folder:
        print_readers(Path(folder), arguments.years, arguments.ensemble)


if __name__ == "__main__":
    main()
