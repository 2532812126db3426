"""Screening: the region where runs come close to the observations, as the prior's support."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike
from scipy.spatial import KDTree
from scipy.spatial.distance import cdist
from scipy.special import softmax

from calibkit.arrays import Bools, Floats
from calibkit.errors import InputError
from calibkit.parameters import ParameterSpace, SpaceLike
from calibkit.results import ScreenSummary
from calibkit.seeds import child_seed, resolve_seed, stream

MAX_MASS_REMOVED = 0.01
MIN_RUNS = 4
_MIN_PER_CLASS = 3
_MAX_TUNING_RUNS = 600
_MISS_COST = 4.0
"""Losing a good run counts this many times as much as admitting a poor one."""


@dataclass(frozen=True)
class Classifier:
    """A Gaussian-kernel support vector machine on scaled points."""

    vectors: Floats
    weights: Floats
    offset: float
    gamma: float

    def decision(self, scaled: Floats) -> Floats:
        kernel = np.exp(-self.gamma * cdist(scaled, self.vectors, "sqeuclidean"))
        return kernel @ self.weights + self.offset


@dataclass(frozen=True)
class Support:
    """The region that a screen keeps. Without a classifier it is the whole prior."""

    space: ParameterSpace
    classifier: Classifier | None
    summary: ScreenSummary

    @property
    def kept(self) -> Bools:
        """Which runs passed the screen, (n,)."""
        return self.summary.kept

    @property
    def mass_removed(self) -> float:
        """Estimated share of the posterior that lies outside."""
        return self.summary.mass_removed

    def contains(self, x: ArrayLike) -> Bools:
        points = self.space.as_points(x)
        inside = ((points >= self.space.bounds[0]) & (points <= self.space.bounds[1])).all(axis=1)
        if self.classifier is not None:
            inside[inside] = self.classifier.decision(self.space.to_scaled(points[inside])) >= 0
        return inside


def screen_support(
    space: SpaceLike,
    x: ArrayLike,
    y: ArrayLike,
    observed: ArrayLike,
    *,
    quantile: float = 0.7,
    widen: bool = True,
    draws: ArrayLike | None = None,
    from_prior: Bools | None = None,
    seed: int | None = None,
) -> Support:
    """Keep the best `quantile` of runs by RMSE, and learn where they lie.

    Parameters
    ----------
    x, y, observed
        Runs (n, d), their outputs (n, m) and the observations (m,). A run with a NaN output has
        failed. NaN observations are left out.
    widen
        Raise the quantile until the screen removes at most 1% of the posterior.
    draws
        Draws (k, d) from the posterior without the screen, to measure the mass removed. Without
        them it is estimated from the runs, assuming independent errors of unknown size.
    from_prior
        The runs that set the RMSE threshold, where only some are a sample of the prior.
    """
    space = ParameterSpace.of(space)
    points = space.as_points(x)
    rmse, n_observed = _rmse(points, y, observed)
    if not 0 < quantile <= 1:
        raise InputError(f"the screen's quantile must lie in (0, 1]; got {quantile}")
    failed = np.isnan(rmse)
    reference = rmse[~failed & (True if from_prior is None else from_prior)]
    if len(reference) < MIN_RUNS:
        raise InputError(
            f"screening needs {MIN_RUNS} successful runs or more, not {len(reference)}"
        )
    if draws is None:
        probes = points[~failed]
        # With the error's sd integrated out, the likelihood is proportional to RMSE^-m.
        weights = softmax(-n_observed * np.log(rmse[~failed] + np.finfo(float).tiny))
    else:
        probes = space.as_points(draws)
        weights = np.full(len(probes), 1 / len(probes))

    seed = resolve_seed(seed)
    scaled = space.to_scaled(points)
    # A crash that could have struck anywhere, such as a lost node, says nothing about its place.
    taught = ~failed | failures_cluster(scaled, failed)
    removed: list[float] = []
    for level in np.unique(np.linspace(quantile, 1, 4)):
        threshold = float(np.quantile(reference, level) if level < 1 else np.nanmax(rmse))
        kept = rmse <= threshold
        summary = ScreenSummary(rmse, kept, threshold, quantile, float(level), 0.0, 0.0)
        support = Support(space, _fit_classifier(scaled[taught], kept[taught], seed), summary)
        removed.append(float(weights[~support.contains(probes)].sum()))
        if not widen or removed[-1] <= MAX_MASS_REMOVED:
            summary = replace(summary, mass_removed_asked=removed[0], mass_removed=removed[-1])
            return replace(support, summary=summary)
    return Support(space, None, replace(summary, mass_removed_asked=removed[0]))


def failures_cluster(scaled: Floats, failed: Bools) -> bool:
    """Whether failed runs neighbour each other, or favour one end of a range, beyond chance.

    A permutation test at the 1% level, on the largest of those statistics.
    """
    if failed.sum() < _MIN_PER_CLASS or failed.all():
        return False
    neighbours = KDTree(scaled).query(scaled, k=min(4, len(scaled)))[1][:, 1:]
    # The same shuffles every time, so that all stages agree about the same runs.
    shuffled = stream(0, "failures").permuted(np.tile(failed, (999, 1)), axis=1)
    labels = np.vstack([failed, shuffled])
    pairs = (labels[:, :, None] & labels[:, neighbours]).sum(axis=(1, 2))
    statistics = np.column_stack([pairs, labels @ scaled.argsort(axis=0).argsort(axis=0)])
    scores = (statistics - statistics.mean(axis=0)) / np.maximum(statistics.std(axis=0), 1e-9)
    largest = np.maximum(scores[:, 0], np.abs(scores[:, 1:]).max(axis=1))
    return bool(np.mean(largest >= largest[0]) <= 0.01)


def _rmse(points: Floats, y: ArrayLike, observed: ArrayLike) -> tuple[Floats, int]:
    """Each run's RMSE, NaN for a failed one, and the number of observations used."""
    target = np.ravel(np.asarray(observed, dtype=float))
    outputs = np.asarray(y, dtype=float)
    outputs = outputs[:, None] if outputs.ndim == 1 else outputs
    if outputs.shape != (len(points), len(target)):
        raise InputError(
            f"y has shape {outputs.shape}, but there are {len(points)} runs and "
            f"{len(target)} observations; give one row a run and one column an observation"
        )
    used = np.isfinite(target)
    if not used.any():
        raise InputError("every observation is missing")
    rmse = np.sqrt(np.mean((outputs[:, used] - target[used]) ** 2, axis=1))
    return np.where(np.isfinite(rmse), rmse, np.nan), int(used.sum())


def _fit_classifier(scaled: Floats, kept: Bools, seed: int) -> Classifier | None:
    """An SVM tuned for recall by cross-validation; None if too few runs mark a boundary."""
    if min(kept.sum(), (~kept).sum()) < _MIN_PER_CLASS:
        return None
    from sklearn.model_selection import StratifiedKFold
    from sklearn.svm import SVC

    def machine(c: float, gamma: float) -> SVC:
        return SVC(C=c, gamma=gamma, class_weight={True: _MISS_COST, False: 1.0}, random_state=0)

    rng = stream(seed, "screen")
    classes = [rng.permutation(np.flatnonzero(kept == label)) for label in (True, False)]
    rows = np.concatenate([members[: _MAX_TUNING_RUNS // 2] for members in classes])
    splitter = StratifiedKFold(_MIN_PER_CLASS, shuffle=True, random_state=child_seed(seed, "folds"))
    folds = [(rows[fit], rows[test]) for fit, test in splitter.split(rows, kept[rows])]

    def cost(setting: tuple[float, float]) -> float:
        total = 0.0
        for fit, test in folds:
            wrong = (
                machine(*setting).fit(scaled[fit], kept[fit]).predict(scaled[test]) != kept[test]
            )
            total += np.where(kept[test], _MISS_COST, 1.0) @ wrong
        return total

    width = 1 / scaled.var(axis=0).sum()
    c, gamma = min(((c, g * width) for c in (10.0, 300.0) for g in (0.15, 0.5, 1.5)), key=cost)
    svm = machine(c, gamma).fit(scaled, kept)
    fitted = Classifier(svm.support_vectors_, svm.dual_coef_[0], float(svm.intercept_[0]), gamma)
    # Move the boundary out until it holds every kept run.
    shortfall = min(0.0, float(fitted.decision(scaled[kept]).min()) - 1e-9)
    return replace(fitted, offset=fitted.offset - shortfall)
