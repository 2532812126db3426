"""The ask/tell sampler that every driver, serial or parallel, runs."""

import copy
import logging
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from calibkit.arrays import Floats, Ints
from calibkit.draws import Draws
from calibkit.errors import InputError
from calibkit.parameters import ParameterSpace
from calibkit.progress import report_progress
from calibkit.records import from_tree, to_tree
from calibkit.saches import audit, production
from calibkit.saches.block import Block, Walkers, steps_in
from calibkit.saches.classic import Classic
from calibkit.saches.evaluation import evaluate
from calibkit.saches.exact import Exact
from calibkit.saches.ledger import Ledger
from calibkit.saches.settings import SamplerSettings
from calibkit.saches.state import Method, State
from calibkit.saches.tempered import Tempered
from calibkit.seeds import child_seed, stream

logger = logging.getLogger(__name__)

_EPOCH_VALUES = 2**20
"""The most coordinates in an epoch's record, which bounds the memory."""
_NONFINITE_KEPT = 100


@dataclass(frozen=True)
class Work:
    ids: Ints
    points: Floats
    """In physical units, (n, d)."""


@dataclass
class _Checkpoint:
    state: State
    ledger: Ledger
    n_nonfinite: int
    nonfinite_points: Floats
    unrepeatable: float


class Sampler:
    """Hands out points and takes back their log-likelihoods, in any order.

    The draws depend on the seed alone: not on how the work is divided, nor on when results come.
    """

    def __init__(
        self,
        space: ParameterSpace,
        settings: SamplerSettings,
        seed: int,
        *,
        vectorized: bool = False,
        start: ArrayLike | None = None,
        filter: Callable[[Floats], Floats] | None = None,
        checkpoint: Mapping[str, Any] | None = None,
    ) -> None:
        self._space, self._settings, self._seed, self._vectorized = (
            space,
            settings,
            seed,
            vectorized,
        )
        d = len(space)
        self._budget = settings.budget(d)
        self._method = _method(space, settings, seed, start, filter)
        if checkpoint is None:
            state = self._affordable(self._method.begin(stream(seed, "begin")))
            self._run = _Checkpoint(state, Ledger.empty(d), 0, np.empty((0, d)), 0.0)
        else:
            self._run = from_tree(_Checkpoint, copy.deepcopy(checkpoint))
            self._run.ledger.recall()
        if not self.done:
            self._open_epoch(0)

    @property
    def done(self) -> bool:
        return self._run.state.phase == "done"

    @property
    def state(self) -> State:
        """As it was at the start of the current epoch."""
        return self._run.state

    def ask(self, limit: int = 1) -> Work | None:
        """Up to `limit` points, or one vectorised call; None if all wait on results, or if done."""
        ledger = self._run.ledger
        while not (rows := ledger.wanted(self._ahead_row if not self.done else 0)).size:
            if self.done or not self._advance():
                rows = ledger.wanted(0 if self.done else None)
                break
        if not rows.size:
            return None
        rows = (
            rows[ledger.piece[rows] == ledger.piece[rows[0]]] if self._vectorized else rows[:limit]
        )
        return Work(ledger.hand_out(rows), production.to_physical(ledger.points[rows], self._space))

    def tell(self, ids: ArrayLike, log_likelihoods: ArrayLike) -> None:
        """Take results. Those that were told before, or are no longer awaited, are ignored."""
        ids = np.atleast_1d(np.asarray(ids, dtype=np.int64))
        values = np.atleast_1d(np.asarray(log_likelihoods, dtype=float))
        if ids.shape != values.shape:
            raise InputError(f"got {values.shape} log-likelihoods for {ids.shape} ids")
        self._run.ledger.tell(ids, values)

    def run(self, log_likelihood: Callable[[Floats], Any]) -> None:
        """Do all the work in this process."""
        while (work := self.ask(self._settings.batch_size)) is not None:
            self.tell(work.ids, evaluate(log_likelihood, work.points, self._vectorized))

    def checkpoint(self) -> dict[str, Any]:
        """A tree of arrays, numbers and text that holds every result told so far."""
        return to_tree(replace(self._run, ledger=copy.deepcopy(self._run.ledger)))

    def result(self) -> Draws:
        run, kept, n_chains = self._run, self._run.state.kept, self._method.n_chains
        if not self.done:
            raise RuntimeError("the sampler has no result until it is done")
        if kept is None:
            raise InputError(
                f"the log-likelihood was not finite at any of {run.ledger.n_told} points "
                f"({run.n_nonfinite} gave NaN or +inf); check it, narrow the priors, or give a "
                "start at which it is finite"
            )
        assert kept.rhat is not None and kept.ess is not None
        reasons = production.complaints(kept, self._space.names, self._settings.target_ess)
        if reasons and self._settings.n_steps is None:
            reasons.append(
                f"The budget of {self._budget} evaluations ran out: raise max_evaluations."
            )
        if run.unrepeatable:
            reasons.append(
                f"The log-likelihood of one point varied by {run.unrepeatable:.3g} between calls: "
                "fix the model's random seed, or tighten its solver."
            )
        warmup = run.state.warmup if self._settings.keep_warmup else None
        return Draws(
            names=self._space.names,
            values=production.to_physical(production.as_chains(kept.x, n_chains), self._space),
            log_likelihood=production.as_chains(kept.log_likelihood, n_chains),
            rhat=kept.rhat,
            ess=kept.ess,
            converged=not reasons,
            reasons=tuple(reasons),
            n_evaluations=run.ledger.n_told,
            n_nonfinite=run.n_nonfinite,
            method=self._settings.method,
            seed=self._seed,
            nonfinite_points=run.nonfinite_points,
            acceptance=kept.acceptance,
            faults=run.state.faults,
            warmup=warmup and production.to_physical(warmup.x.swapaxes(0, 1), self._space),
        )

    def _open_epoch(self, first_row: int) -> None:
        """Lay out the ledger as the steps, the audit and the work sent ahead; start the block."""
        state, ledger = self._run.state, self._run.ledger
        plan = self._method.plan(state)
        n, piece = len(state.walkers.x), self._settings.batch_size
        self._audit_row = n * sum(steps_in(move) for _, move in plan.legs)
        self._ahead_row = self._audit_row + audit.ROWS
        n_ahead = 0 if plan.ahead is None else len(plan.ahead)
        ledger.window(first_row, self._ahead_row + n_ahead)
        if plan.ahead is not None:
            possible = np.isfinite(self._space.log_prior_scaled(plan.ahead))
            ledger.post(self._ahead_row + np.arange(n_ahead), plan.ahead, possible, piece)
        rng = stream(self._seed, "block", state.epoch)
        self._block = Block(state.walkers, plan.legs, state.beta, self._space, ledger, piece, rng)

    def _advance(self) -> bool:
        """Do the next piece of the sampler's own work; False if that must wait for results."""
        if not self._block.finished:
            return self._block.advance(together=self._vectorized)
        finding = audit.audit(self._block.trace, self._run.ledger, self._audit_row)
        if finding is None:
            return bool(self._run.ledger.wanted(self._ahead_row).size)
        if finding.corrupted:
            self._repair(finding)
        else:
            if finding.repeats:
                self._run.unrepeatable = max(self._run.unrepeatable, np.ptp(finding.repeats))
            self._close_epoch()
        return True

    def _repair(self, finding: audit.Finding) -> None:
        """Put the true value wherever the false one is stored, and replay the epoch."""
        state, ledger, true = self._run.state, self._run.ledger, finding.repeats[0]
        ledger.values[(ledger.points == finding.x).all(axis=1)] = true
        struck = (state.walkers.x == finding.x).all(axis=1)
        walkers = Walkers(state.walkers.x, np.where(struck, true, state.walkers.log_likelihood))
        fault = (
            f"A log-likelihood of {finding.stored:.6g} was corrupt: two more runs of "
            f"{production.to_physical(finding.x, self._space).tolist()} gave {true:.6g}. The "
            "walker was restored to the start of its epoch."
        )
        logger.warning("%s", fault)
        self._run.state = replace(state, walkers=walkers, faults=(*state.faults, fault))
        self._open_epoch(0)

    def _close_epoch(self) -> None:
        run, trace = self._run, self._block.trace
        failed = np.flatnonzero(~(run.ledger.values[: self._ahead_row] < np.inf))
        points = run.ledger.points[failed[: _NONFINITE_KEPT - len(run.nonfinite_points)]]
        run.n_nonfinite += len(failed)
        run.nonfinite_points = np.r_[
            run.nonfinite_points, production.to_physical(points, self._space)
        ]

        # Work sent ahead is left out of the count, since only some drivers have done it by now.
        before = replace(
            run.state, spent=run.ledger.n_told - run.ledger.n_told_from(self._ahead_row)
        )
        state = self._method.adapt(before, trace, stream(self._seed, "adapt", before.epoch))
        state = self._affordable(replace(state, epoch=before.epoch + 1))
        if state.phase == "done" and state.kept is None:
            state = replace(state, kept=self._unfinished(before))
        run.state = state
        if state.kept is not None and state.kept.ess is not None:
            target = self._settings.target_ess
            report_progress("Sampling", min(state.kept.ess.min(), target), target)
        if not self.done:
            self._open_epoch(self._ahead_row)

    def _affordable(self, state: State) -> State:
        """`state` with an epoch that fits the memory and the budget; done if none does."""
        n, d = state.walkers.x.shape
        steps = min(
            state.steps,
            max(4, _EPOCH_VALUES // (n * max(d, 32))),
            (self._budget - state.spent - audit.ROWS) // n - (state.phase == "tempering"),
        )
        return replace(state, steps=steps) if steps > 0 else replace(state, phase="done")

    def _unfinished(self, state: State) -> production.Kept | None:
        """The last epoch of a warm-up that was cut short; None if no point was ever possible."""
        kept, n_chains = production.keep(None, self._block.trace), self._method.n_chains
        if not np.isfinite(kept.log_likelihood).any():
            return None
        doubt = "The warm-up did not finish, so these are not draws from the posterior."
        return replace(production.diagnosed(kept, self._space, n_chains), doubts=(doubt,))


def _method(
    space: ParameterSpace,
    settings: SamplerSettings,
    seed: int,
    start: ArrayLike | None,
    filter: Callable[[Floats], Floats] | None,
) -> Method:
    kind = Classic if settings.method == "classic" else Tempered
    method = kind(space, settings, seed, _scaled_start(start, space))
    if filter is None:
        return method
    if not isinstance(method, Tempered):
        raise InputError('a filter needs method="auto"')

    def explore() -> State:
        cheap = SamplerSettings(target_ess=2000, batch_size=settings.batch_size)
        sampler = Sampler(space, cheap, child_seed(seed, "filter"), vectorized=True, start=start)
        sampler.run(filter)
        return sampler.state

    return Exact(method, partial(evaluate, filter, vectorized=True), explore)


def _scaled_start(start: ArrayLike | None, space: ParameterSpace) -> Floats | None:
    if start is None:
        return None
    points = space.as_points(start)
    outside = ~((points >= space.bounds[0]) & (points <= space.bounds[1]) & np.isfinite(points))
    if outside.any():
        row, column = np.argwhere(outside)[0]
        raise InputError(
            f"start has {space.names[column]} = {points[row, column]:g}, outside its prior "
            f"({space.priors[column].description})"
        )
    return np.clip(
        space.to_scaled(points), space.scaled_bounds[0] + 1e-12, space.scaled_bounds[1] - 1e-12
    )
