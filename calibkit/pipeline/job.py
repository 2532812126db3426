"""One calibration in progress: what its stages share."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from calibkit import __version__
from calibkit.arrays import Floats, Ints
from calibkit.design import qmc_design
from calibkit.errors import InputError
from calibkit.noise import ErrorModel
from calibkit.observations import Observed, align
from calibkit.parameters import ParameterSpace
from calibkit.pipeline.matching import Tally
from calibkit.pipeline.settings import Method
from calibkit.pipeline.sources import Ensemble, Simulation
from calibkit.posterior import Problem
from calibkit.records import fingerprint
from calibkit.results import Runs
from calibkit.seeds import child_seed, resolve_seed
from calibkit.storage.ledger import Run
from calibkit.storage.stages import StageFolder


@dataclass(frozen=True)
class Plan:
    """How many runs to make, and when."""

    design: int
    batch: int
    budget: int
    """Most runs for the design and refinement together."""


def plan_runs(method: Method, d: int, n_workers: int) -> Plan:
    refinement = method.refinement
    # A multiple of 4, so that up to 4 workers are kept busy and all give the same result.
    batch = refinement.batch_size or _rounded_up(4 * max(1, round(d / 5 + 0.3)), n_workers)
    usual = max(3 * d, 8, n_workers) if refinement.enabled else max(256, 10 * d)
    design = method.design.runs or min(usual, refinement.max_runs or usual)
    budget = refinement.max_runs or design + max(60 + 30 * d, 12 * batch)
    if not method.raw and design < fewest_runs(d):
        key = "design.runs" if method.design.runs else "refinement.max_runs"
        raise InputError(
            f"{key}: {design} runs are too few for {d} parameters; give {fewest_runs(d)} or more"
        )
    return Plan(design, batch, budget)


def _batch_by_hand(method: Method, d: int) -> int:
    """Larger than usual, since each batch is work for the user."""
    return method.refinement.batch_size or max(4 * d, 12)


def _rounded_up(batch: int, n_workers: int) -> int:
    return batch if n_workers <= 4 else -(-batch // n_workers) * n_workers


def fewest_runs(d: int) -> int:
    """Enough to fit a plane and hold some runs out."""
    return d + 4


@dataclass(frozen=True)
class Job:
    method: Method
    seed: int
    plan: Plan
    problem: Problem
    source: Simulation | Ensemble
    example: Run
    """The first run that worked, by which the observations were matched."""
    tally: Tally
    stages: StageFolder
    identity: str
    """A hash of the model, the priors, the observations, the error model and the seed."""

    def key(self, *inputs: Any) -> str:
        return fingerprint(self.identity, *inputs)

    def seed_for(self, *keys: int | str) -> int:
        return child_seed(self.seed, *keys)

    def simulate(self, x: Floats, purpose: str) -> Floats:
        """Matched outputs (n, m). A run that is on record is not made again."""
        assert isinstance(self.source, Simulation)
        return self.tally.matched(self.source.runner.run(x, purpose))

    def runs_at(self, x: Floats, batch: Ints) -> Runs:
        """The design and refinement runs at `x`; all there are, for an ensemble."""
        if isinstance(self.source, Ensemble):
            made = self.source.runs
        else:
            made = self.source.runner.run(x, "refinement" if batch.any() else "design")
        return Runs(np.array([run.x for run in made]), self.tally.matched(made), batch)


def _settle_seed(method: Method, stages: StageFolder) -> int:
    """The seed given, or else one drawn once for the folder, so that resuming continues."""
    if method.seed is not None:
        return method.seed
    return replace(stages, reuse=True).cached("seed", int, "", lambda: resolve_seed(None))


def design_points(method: Method, simulation: Simulation, n: int, seed: int) -> Floats:
    """The default parameters, then a design. A longer one starts with the same rows."""
    space, rule, folder = simulation.simulator.space, method.design.method, simulation.folder
    if rule != "lhs":
        return np.vstack([space.default, qmc_design(space, n - 1, method=rule, seed=seed)])
    # A Latin hypercube depends on its size, so it can grow only from a record of its points.
    stages, key = StageFolder(folder), fingerprint(seed, _outline(space))
    x = stages.load("hypercube", np.ndarray, key)
    if x is None or len(x) < n - 1:
        stages.save(
            "hypercube", key, x := qmc_design(space, n - 1, method=rule, existing=x, seed=seed)
        )
    return np.vstack([space.default, x[: n - 1]])


def _outline(space: ParameterSpace) -> tuple[Any, ...]:
    """Enough of the priors to tell when they change."""
    return space.names, space.quantiles(np.linspace(0.01, 0.99, 7))


def start_job(
    method: Method,
    space: ParameterSpace,
    observed: Sequence[Observed],
    source: Simulation | Ensemble,
    stages: StageFolder,
) -> Job:
    """Match the model to the observations, by as few runs as will do."""
    seed = _settle_seed(method, stages)
    if isinstance(source, Ensemble):
        plan = Plan(len(source.runs), _batch_by_hand(method, len(space)), len(source.runs))
        example = next((run for run in source.runs if run.outputs), None)
        if example is None:
            raise InputError("model.ensemble: no run has outputs; check the run ids in both tables")
        model = ""
    else:
        plan = plan_runs(method, len(space), source.workers.size)
        example = source.first_success(design_points(method, source, plan.design, seed))
        model = source.runner.fingerprint
    assert example.outputs is not None
    alignment = align(observed, example.outputs)
    noise = [one.settings.noise for one in observed]
    problem = Problem(space, alignment.series, ErrorModel(alignment.series, noise))
    identity = fingerprint(
        __version__,
        seed,
        model,
        _outline(problem.joint_space),
        alignment.series,
        [one.model_dump() for one in noise],
    )
    return Job(method, seed, plan, problem, source, example, Tally(alignment), stages, identity)
