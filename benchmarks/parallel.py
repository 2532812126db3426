"""Parallel sampling: busy workers beside emcee, speed-up on two cores, and the coordinator's cost.

MPI cases use models that sleep, so they need no more cores than two.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np

import calibkit as ck

D = 5
MEAN_SECONDS = 0.1


def space():
    return ck.ParameterSpace({f"p{j}": (-10, 10) for j in range(D)})


def gaussian(x):
    return -0.5 * float(x @ x + (x[1:] - x[:-1]) @ (x[1:] - x[:-1]))


def sleeping(log, x):
    """Takes a lognormal time with sigma 1, and notes it in `log`."""
    seconds = MEAN_SECONDS * np.random.default_rng(x.view(np.uint64)).lognormal(-0.5, 1)
    time.sleep(seconds)
    with open(log, "a") as file:  # noqa: PTH123
        print(seconds, file=file)
    return gaussian(x)


def spinning(terms, x):
    sum(n * n for n in range(terms))
    return gaussian(x)


def warm_up(workers):
    """Start every worker, so that no figure includes the start of Python."""
    from calibkit.execution.dispatch import Dispatch
    from calibkit.execution.evaluation import evaluate_pieces
    from calibkit.execution.tasks import Parcel

    with Dispatch(workers, Parcel(partial(evaluate_pieces, gaussian, False))) as dispatch:
        for worker in range(workers.size):
            dispatch.submit(worker, [np.zeros((1, D))])
        while dispatch:
            dispatch.wait()


def timed_sample(model, choice, **options):
    from calibkit.execution.workers import open_workers

    with open_workers(choice) as workers:
        warm_up(workers)
        ck.sample(gaussian, space(), seed=0, max_evaluations=200)  # for its imports
        wall, cpu = time.perf_counter(), time.process_time()
        draws = ck.sample(model, space(), workers=workers, seed=1, **options)
        wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
    return {"wall": wall, "cpu": cpu, "evaluations": draws.n_evaluations}


def timed_emcee(model):
    from mpi4py.futures import MPICommExecutor

    with MPICommExecutor() as pool:
        if pool is None:
            return None
        import emcee

        list(pool.map(gaussian, np.zeros((60, D))))
        sampler = emcee.EnsembleSampler(30, D, model, pool=ChunklessPool(pool))
        start = time.perf_counter()
        sampler.run_mcmc(np.random.default_rng(1).normal(size=(30, D)), 40)
        return {"wall": time.perf_counter() - start}


class ChunklessPool:
    """Sends the bare function, so that emcee need not be imported on the ranks."""

    def __init__(self, pool):
        self.pool = pool

    def map(self, wrapped, points):
        return self.pool.map(wrapped.f, points)


def rank_main(case, folder):
    model = partial(sleeping, folder / "log")
    if case == "emcee":
        result = timed_emcee(model)
    else:
        # With a timeout each run is a message of its own, as for an expensive model.
        options = {"timeout": 60, "n_walkers": 256} if case == "cost" else {}
        model = gaussian if case == "cost" else model
        result = timed_sample(model, "mpi", checkpoint=folder / "c.h5", **options)
    if result:
        (folder / "result").write_text(json.dumps(result))


def on_ranks(n, case):
    local = {"HYDRA_IFACE": "lo0" if sys.platform == "darwin" else "lo", "UCX_TLS": "self,sm"}
    with tempfile.TemporaryDirectory() as folder:
        command = [Path(sys.executable).with_name("mpiexec"), "-n", str(n), sys.executable]
        command += ["-m", "benchmarks.parallel", "--rank", case, folder]
        subprocess.run(command, env=local | dict(os.environ), check=True)
        result = json.loads(Path(folder, "result").read_text())
        if case != "cost":
            slept = np.loadtxt(Path(folder, "log"))
            result |= {"evaluations": len(slept), "busy": slept.sum() / (n - 1) / result["wall"]}
    return result


def busy():
    print("\n16 ranks; lognormal run times (sigma 1, mean 100 ms); a whole run, with warm-up\n")
    print("| Sampler | Evaluations | Workers busy | Evaluations a second |\n|---|---|---|---|")
    rates = []
    for name, case in [("calibkit", "busy"), ("emcee, 30 walkers", "emcee")]:
        r = on_ranks(16, case)
        rates.append(r["evaluations"] / r["wall"])
        print(f"| {name} | {r['evaluations']} | {r['busy']:.1%} | {rates[-1]:.1f} |", flush=True)
    print(f"\nRatio: {rates[0] / rates[1]:.2f}")


def speed_up():
    print("\nA CPU-bound model on local processes\n")
    print("| ms a run | Evaluations | Serial, s | 2 workers, s | Speed-up |\n|---|---|---|---|---|")
    for terms, budget in [(60_000, None), (400_000, 1200)]:
        model = partial(spinning, terms)
        one, two = (timed_sample(model, n, max_evaluations=budget) for n in (None, 2))
        n, serial, parallel = one["evaluations"], one["wall"], two["wall"]
        cells = f"{1e3 * serial / n:.1f} | {n} | {serial:.1f} | {parallel:.1f}"
        print(f"| {cells} | {serial / parallel:.2f} |", flush=True)


def cost(sizes):
    print("\nThe coordinator's CPU time, with instant runs sent singly and a checkpoint\n")
    print("| Ranks | Runs | µs a run |\n|---|---|---|")
    costs = []
    for n in sizes:
        r = on_ranks(n, "cost")
        costs.append(r["cpu"] / r["evaluations"])
        print(f"| {n} | {r['evaluations']} | {1e6 * costs[-1]:.0f} |", flush=True)
    print("\nProjected from the cost at the most ranks, if it grows no further:\n")
    print("| Ranks | Shortest mean run that leaves the coordinator half idle |\n|---|---|")
    for n in (1000, 10_000):
        print(f"| {n} | {2 * n * costs[-1]:.2g} s |")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=["busy", "speed-up", "cost"])
    parser.add_argument("--ranks", type=int, nargs="+", default=[4, 16, 64])
    parser.add_argument("--rank", nargs=2, help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.rank:
        return rank_main(args.rank[0], Path(args.rank[1]))
    parts = {
        "busy": busy,
        "speed-up": speed_up,
        "cost": partial(cost, args.ranks),
    }
    for name, part in parts.items():
        if args.only in (None, name):
            part()


if __name__ == "__main__":
    main()
