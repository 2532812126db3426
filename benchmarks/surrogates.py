"""Surrogates beside GPy, PyTUQ and scikit-learn: `python -m benchmarks.surrogates`.

Times are CPU seconds. Peers fit the principal components that hold 99.99% of the variance, at
most 30, and do not validate.
"""

import argparse
import time
import timeit
import tracemalloc
import warnings
from dataclasses import dataclass
from functools import partial

import GPy
import numpy as np
from pytuq.surrogates.pce import PCE
from sklearn.gaussian_process import GaussianProcessRegressor, kernels
from sklearn.linear_model import OrthogonalMatchingPursuitCV

import calibkit as ck
from benchmarks.surrogate_problems import CLM5, PROBLEMS, regions, synthetic

BATCHES = (1, 32, 1024)
# Settings of effort="quick", tried in this order until one is as accurate as the peer.
LADDERS = {
    "gp": [{"warps": False, "kernel": "rbf"}, {"warps": False}, {}, {"groups": 8}],
    "pce": [{"target_error": error} for error in 0.3 / 2.0 ** np.arange(20)],
}


@dataclass(frozen=True)
class Fitted:
    predict: object
    error: float
    seconds: float

    def __str__(self):
        return f"{self.error:.2g} / {self.seconds:.2g}"


def measure(fit, problem):
    """The least time of a few fits, unless one is slow. It includes the first prediction."""
    times = []
    while len(times) < 7 and sum(times) < 0.5:
        start = time.process_time()
        predict = fit(problem)
        predict(problem.x[:1])
        times.append(time.process_time() - start)
    return Fitted(predict, problem.error(predict), min(times))


def on_components(fit_scores):
    def fit(problem):
        centre = problem.y.mean(axis=0)
        left, sizes, axes = np.linalg.svd(problem.y - centre, full_matrices=False)
        k = min(np.searchsorted(np.cumsum(sizes**2) / np.sum(sizes**2), 0.9999) + 1, 30)
        predict = fit_scores(problem, (left * sizes)[:, :k])
        return lambda x: predict(x).reshape(len(x), k) @ axes[:k] + centre

    return fit


@on_components
def gpy(problem, scores):
    models = []
    for column in scores.T:
        kernel = GPy.kern.Matern52(problem.x.shape[1], ARD=True)
        models.append(GPy.models.GPRegression(problem.x, column[:, None], kernel, normalizer=True))
        models[-1].optimize()
    return lambda x: np.hstack([model.predict(x)[0] for model in models])


@on_components
def pytuq(problem, scores):
    models = [PCE(problem.x.shape[1], problem.degree, "LU") for _ in scores.T]
    for model, column in zip(models, scores.T, strict=True):
        model.set_training_data(problem.x, column.copy())
        model.build(regression="bcs", datavar_init=1e-5 * column.var())
    return lambda x: np.hstack([model.pcrv.evalPC(x) for model in models])


@on_components
def sklearn_rbf(problem, scores):
    """One kernel for all components, which is the fastest to predict with."""
    size = scores.std()
    kernel = kernels.ConstantKernel() * kernels.RBF(np.full(problem.x.shape[1], 2.0))
    kernel += kernels.WhiteKernel(1e-4, (1e-10, 1))
    model = GaussianProcessRegressor(kernel).fit(problem.x, scores / size)
    return lambda x: size * model.predict(x)


@on_components
def sklearn_omp(problem, scores):
    basis = partial(PCE(problem.x.shape[1], problem.degree, "LU").pcrv.evalBases, jdim=0)
    model = OrthogonalMatchingPursuitCV(max_iter=len(scores) // 2)
    model.fit(basis(problem.x), scores[:, 0])
    return lambda x: model.predict(basis(x))


def ours(problem, kind, seed, **options):
    return ck.fit_surrogate(problem.space, problem.x, problem.y, kind, seed, **options)


def first_to_match(problem, kind, seed, peer):
    """Cells for the cheapest settings that are as accurate as the peer."""
    space = problem.space

    def fit(problem, validate=False, **options):
        surrogate = ck.fit_surrogate(space, problem.x, problem.y, kind, seed, **options)
        if validate:
            surrogate.predict_std(problem.x[:1])
        return surrogate.predict

    for options in LADDERS[kind]:
        quick = partial(fit, effort="quick", **options)
        if problem.error(quick(problem)) <= peer.error:
            fitted = measure(quick, problem)
            validated = measure(partial(quick, validate=True), problem)
            gains = [f"{peer.seconds / own.seconds:.1f}×" for own in (fitted, validated)]
            return [peer, fitted, *gains]
    return [peer, "not reached", "", ""]


def microseconds(predict, problem):
    """A point's share of a call, for each batch size."""
    times = []
    for size in BATCHES:
        x = np.resize(problem.x_test, (size, problem.x.shape[1]))
        timer = timeit.Timer(partial(predict, x), timer=time.process_time)
        number = int(np.clip(0.003 / max(timer.timeit(1), 1e-6), 1, 100))
        times.append(min(timer.repeat(5, number)) / number / size * 1e6)
    return np.array(times)


def compare(name, seed):
    """One row for each table."""
    problem = PROBLEMS[name](seed=seed)
    fits = {"GPy": gpy, "PyTUQ": pytuq, "scikit-learn RBF": sklearn_rbf}
    if problem.y.shape[1] == 1:
        fits["scikit-learn OMP"] = sklearn_omp
    peers = {label: measure(fit, problem) for label, fit in fits.items()}
    best = min(peers, key=lambda label: peers[label].error)

    start = time.process_time()
    default = ours(problem, "auto", seed)
    own = Fitted(default.predict, problem.error(default.predict), time.process_time() - start)
    chaos = ours(problem, "pce", seed)
    fastest = np.min([microseconds(peer.predict, problem) for peer in peers.values()], axis=0)
    speeds = [fastest, *(microseconds(s.predict, problem) for s in (default, chaos))]
    return (
        [
            name,
            f"{own} ({default.kind})",
            f"{problem.coverage(default):.0%}",
            f"{problem.error(chaos.predict):.2g}",
            f"{problem.coverage(chaos):.0%}",
            f"{peers[best]} ({best})",
            f"{own.error / peers['GPy'].error:.2g}",
        ],
        [name, *first_to_match(problem, "gp", seed, peers["GPy"])],
        [name, *first_to_match(problem, "pce", seed, peers["PyTUQ"])],
        [name, *(" / ".join(f"{t:.3g}" for t in times) for times in speeds)],
    )


def growth(seed):
    for n, d, m in [(150, 10, 100), (1500, 10, 100), (150, 100, 100), (150, 10, 1000)]:
        problem = synthetic(partial(regions, n_outputs=m, noise=0.05), d, n, 2, seed, 500)
        row = [n, d, m]
        for kind in ("gp", "pce"):
            tracemalloc.start()
            start = time.process_time()
            surrogate = ours(problem, kind, seed)
            seconds, peak = time.process_time() - start, tracemalloc.get_traced_memory()[1]
            tracemalloc.stop()
            row.append(f"{problem.error(surrogate.predict):.2g} / {seconds:.2g} / {peak / 1e6:.0f}")
        yield row


def show(title, header, rows):
    print(f"\n{title}\n\n| {header} |\n" + "|---" * (header.count("|") + 1) + "|")
    for row in rows:
        print("|", " | ".join(map(str, row)), "|", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    available = [name for name in PROBLEMS if name != "clm5" or CLM5.exists()]
    parser.add_argument("--problems", nargs="*", choices=available, default=available)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--no-growth", action="store_true", help="skip the tenfold sizes")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    results = [compare(name, arguments.seed) for name in arguments.problems]
    matched = "calibkit | Gain | Gain with 5-fold validation"
    tables = {
        "Defaults, as error / seconds, with the coverage of 95% intervals": (
            "Problem | auto | Coverage | pce | Coverage | Most accurate peer | Error over GPy's"
        ),
        "Time to GPy's error, with effort = quick": f"Problem | GPy | {matched}",
        "Time to PyTUQ's error, with effort = quick": f"Problem | PyTUQ | {matched}",
        "Prediction, µs a point at batch 1 / 32 / 1024": "Problem | Fastest peer | auto | pce",
    }
    for number, (title, header) in enumerate(tables.items()):
        show(title, header, [result[number] for result in results])
    if not arguments.no_growth:
        title = "Growth, as error / seconds / peak MB (tracing memory slows the fit)"
        show(title, "Runs | Parameters | Outputs | gp | pce", growth(arguments.seed))


if __name__ == "__main__":
    main()
