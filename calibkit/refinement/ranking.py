"""Runs in order of how well they fit, which says where a surrogate has to be good."""

from dataclasses import dataclass

import numpy as np

from calibkit.arrays import Floats, Ints
from calibkit.posterior import Problem
from calibkit.results import Runs
from calibkit.screening import failures_cluster
from calibkit.series import held_out_mask, observed_values

_STARTS = 3


@dataclass(frozen=True)
class Ranking:
    problem: Problem
    runs: Runs
    order: Ints
    """Successful runs, best first."""
    theta: Floats
    """The error model's parameters that suit the best run."""
    failures_cluster: bool
    """Whether the simulator fails in a region, rather than at random."""

    @property
    def best(self) -> Floats:
        return self.runs.y[self.order[0]]

    @property
    def best_points(self) -> Floats:
        """Where a sampler should look too, since a peak at a run can be too narrow to find."""
        x = self.runs.x[self.order[:_STARTS]]
        unit = self.problem.joint_space.to_unit(self.problem.join(x, self.theta))
        # An imported run may lie on a bound, or just beyond it.
        return self.problem.joint_space.from_unit(np.clip(unit, 1e-9, 1 - 1e-9))

    def whiten(self, differences: Floats) -> Floats:
        """Differences of outputs (n, m), in units of the noise."""
        return self.problem.error_model.whiten(differences, self.best, self.theta)

    def nearest(self, rows: Ints) -> Ints:
        """Positions in `rows` of the best-fitting third, or enough to surround a point."""
        rank = np.empty(len(self.runs.x), dtype=int)
        rank[self.order] = np.arange(len(self.order))
        d = len(self.problem.space)
        return np.argsort(rank[rows])[: np.clip(len(self.order) // 3, d + 2, 50 + 2 * d)]


def rank_runs(problem: Problem, runs: Runs) -> Ranking:
    rows = np.flatnonzero(~runs.failed)
    misfits = balanced(problem, runs.y[rows] - observed_values(problem.series))
    order = rows[np.argsort(np.linalg.norm(misfits, axis=1))]
    for _ in range(2):
        theta = _best_theta(problem, runs.y[order[0]])
        log_likelihood = problem.log_likelihood_of(runs.y[order], theta)
        order = order[np.argsort(-log_likelihood, kind="stable")]
    clustered = failures_cluster(problem.space.to_scaled(runs.x), runs.failed)
    return Ranking(problem, runs, order, theta, clustered)


def balanced(problem: Problem, outputs: Floats) -> Floats:
    """The outputs that are calibrated on; with several series, each over its own spread."""
    spreads = [np.full(len(one.values), one.values.std() or 1.0) for one in problem.series]
    scaled = outputs / np.concatenate(spreads) if len(spreads) > 1 else outputs
    return scaled[..., ~held_out_mask(problem.series)]


def _best_theta(problem: Problem, outputs: Floats) -> Floats:
    """Coordinate ascent over the prior's quantiles: rough, since it only weighs the outputs."""
    _, grid = problem.split(problem.joint_space.quantiles(np.linspace(0.02, 0.98, 25)))
    theta = grid[len(grid) // 2].copy()
    for j in np.tile(np.arange(len(theta)), 3):
        trials = np.tile(theta, (len(grid), 1))
        trials[:, j] = grid[:, j]
        scores = problem.error_model.log_likelihood(np.tile(outputs, (len(grid), 1)), trials)
        theta = trials[scores.argmax()]
    return theta
