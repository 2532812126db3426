"""The cost of the PDF report and of the predictive scores: `python -m benchmarks.report`."""

import multiprocessing
import time
import tracemalloc
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import scoringrules

from benchmarks.report_examples import make_calibration, make_series
from calibkit.predictive import crps
from calibkit.report import write_report


def time_report(n_parameters: int, n_observations: int) -> tuple[float, int]:
    """CPU seconds and bytes. Called in a fresh process, so that importing matplotlib counts."""
    names = [f"p{j}" for j in range(n_parameters)]
    calibration = make_calibration(names, [make_series("time", n_observations)])
    with TemporaryDirectory() as folder:
        path, start = Path(folder) / "report.pdf", time.process_time()
        write_report(calibration, path)
        return time.process_time() - start, path.stat().st_size


def cost(score: Callable[..., object], *arguments: object, **options: object) -> str:
    """The best of three times, and the peak memory beyond the inputs."""
    seconds = []
    for _ in range(3):
        start = time.process_time()
        score(*arguments, **options)
        seconds.append(time.process_time() - start)
    tracemalloc.start()
    score(*arguments, **options)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return f"{1000 * min(seconds):.2f} ms, {peak / 1e6:.1f} MB"


def main() -> None:
    print("| Parameters | Observations | PDF, CPU s | kB |\n|---|---|---|---|")
    with multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as pool:
        for size in [(1, 12), (3, 72), (30, 2000), (100, 100_000)]:
            seconds, length = pool.apply(time_report, size)
            print(f"| {size[0]} | {size[1]:,} | {seconds:.2f} | {length / 1000:.0f} |")

    print(
        "\n| CRPS, members × values | calibkit | scoringrules, numpy | numba |\n|---|---|---|---|"
    )
    rng = np.random.default_rng(1)
    for shape in [(1000, 48), (1000, 5000), (100, 100_000)]:
        ensemble, observed = rng.normal(size=shape), rng.normal(size=shape[1])
        peers = [
            cost(scoringrules.crps_ensemble, observed, ensemble.T, estimator="qd", backend=backend)
            for backend in ("numpy", "numba")
        ]
        ours = cost(crps, ensemble, observed)
        print(f"| {shape[0]:,} × {shape[1]:,} | {ours} | {' | '.join(peers)} |")


if __name__ == "__main__":
    main()
