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
from calibkit.saches.evaluation import evaluate, log_prior
from calibkit.saches.exact import Exact
from calibkit.saches.ledger import Ledger
from calibkit.saches.outcome import Halt, Run, as_draws, unfinished
from calibkit.saches.settings import SamplerSettings
from calibkit.saches.state import Method, State
from calibkit.saches.tempered import Tempered
from calibkit.seeds import child_seed, stream

logger = logging.getLogger(__name__)

_EPOCH_VALUES = 2**20
"""The most coordinates in an epoch's record, which bounds the memory."""
_NONFINITE_KEPT = 100
_MOST_IDLE_EPOCHS = 20


@dataclass(frozen=True)
class Work:
    ids: Ints
    points: Floats
    """In physical units, (n, d)."""


class Sampler:
    """Hands out points and takes back their log-likelihoods, in any order.

    The draws depend on the seed alone: not on how the work is divided, nor on when results come.
    A `hasty` sampler takes less trouble over its proposals, which suits a short, cheap run.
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
        hasty: bool = False,
    ) -> None:
        self._space, self._settings, self._seed = space, settings, seed
        self._vectorized = vectorized
        d = len(space)
        self._budget = settings.budget(d)
        self._method = _method(space, settings, seed, start, filter, hasty)
        run = None if checkpoint is None else self._restored(checkpoint)
        if run is None:
            state = self._affordable(self._method.begin(stream(seed, "begin")))
            run = Run(state, Ledger.empty(d), np.empty((0, d)), self._budget)
        self._run = run
        if run.halt:
            self._go_on(run.halt)
        elif not self._stopped:
            self._open_epoch(0)

    @property
    def done(self) -> bool:
        # Work sent ahead is finished even if it is not needed, so that all drivers count alike.
        return self._stopped and self._run.ledger.settled

    @property
    def _stopped(self) -> bool:
        return self._run.state.phase == "done"

    @property
    def state(self) -> State:
        """As it was at the start of the current epoch."""
        return self._run.state

    def ask(self, limit: int = 1) -> Work | None:
        """Up to `limit` points, or one vectorised call; None if all wait on results, or if done."""
        ledger = self._run.ledger
        while not (rows := ledger.wanted(None if self._stopped else self._ahead_row)).size:
            if self._stopped or not self._advance():
                rows = ledger.wanted()
                break
        if not rows.size:
            return None
        if self._vectorized:
            rows = rows[ledger.piece[rows] == ledger.piece[rows[0]]]
        else:
            rows = rows[:limit]
        return Work(ledger.hand_out(rows), self._space.from_scaled(ledger.points[rows]))

    def tell(self, ids: ArrayLike, log_likelihoods: ArrayLike) -> None:
        """Take results. Those that were told before, or are no longer awaited, are ignored."""
        ids = np.atleast_1d(np.asarray(ids, dtype=np.int64))
        values = np.atleast_1d(np.asarray(log_likelihoods, dtype=float))
        if ids.shape != values.shape:
            raise InputError(f"got {values.shape} log-likelihoods for {ids.shape} ids")
        self._run.ledger.tell(ids, values)

    def run(
        self,
        log_likelihood: Callable[[Floats], Any],
        until: Callable[[State], bool] = lambda _: False,
    ) -> None:
        """Do the work in this process, to the end or `until` a state; another call goes on."""
        while not until(self.state) and (work := self.ask(self._settings.batch_size)) is not None:
            self.tell(work.ids, evaluate(log_likelihood, work.points, self._vectorized))

    def checkpoint(self) -> dict[str, Any]:
        """A tree of arrays, numbers and text that holds every result told so far."""
        return to_tree(replace(self._run, ledger=copy.deepcopy(self._run.ledger)))

    def result(self) -> Draws:
        if not self.done:
            raise RuntimeError("the sampler has no result until it is done")
        return as_draws(self._run, self._space, self._settings, self._method.n_chains, self._seed)

    def _restored(self, checkpoint: Mapping[str, Any]) -> Run | None:
        run: Run = from_tree(Run, copy.deepcopy(checkpoint))
        if run.budget != self._budget and not self._method.can_take_over(run.state, run.budget):
            logger.warning("The earlier budget was too small to build on, so sampling starts anew")
            return None
        run.ledger.recall()
        run.budget = self._budget
        return run

    def _go_on(self, halt: Halt) -> None:
        """Take a finished run further, if its target or its budget now calls for that."""
        state = replace(self._run.state, phase=halt.phase)
        if state.kept and state.kept.warmed_up:
            state = replace(state, steps=production.steps_left(state.kept, self._settings))
        else:
            state = replace(state, kept=None)
        if (state := self._affordable(state)).phase != "done":
            self._run.state, self._run.halt = state, None
            self._open_epoch(halt.row)

    def _open_epoch(self, first_row: int) -> None:
        """Lay out the ledger as the steps, the audit and the work sent ahead; start the block."""
        state, ledger = self._run.state, self._run.ledger
        plan = self._method.plan(state)
        n, piece = len(state.walkers.x), self._settings.batch_size
        self._audit_row = n * sum(steps_in(move) for _, move in plan.legs)
        self._ahead_row = self._audit_row + audit.ROWS
        ahead, left = plan.ahead, self._budget - state.spent - self._ahead_row - audit.ROWS
        if ahead is None or left < 2 * len(ahead):
            ahead = np.empty((0, len(self._space)))
        ledger.window(first_row, self._ahead_row + len(ahead))
        possible = np.isfinite(log_prior(self._space, ahead))
        ledger.post(self._ahead_row + np.arange(len(ahead)), ahead, possible, piece)
        # An audit holds everyone up unless there is other work. But among few walkers,
        # nothing would stand out.
        self._routine_audit = plan.ahead is not None or n < 16
        rng = stream(self._seed, "block", state.epoch)
        self._block = Block(state.walkers, plan.legs, state.beta, self._space, ledger, piece, rng)

    def _advance(self) -> bool:
        """Do the next piece of the sampler's own work; False if that must wait for results."""
        if not self._block.finished:
            return self._block.advance(together=self._vectorized)
        if not (self._routine_audit or audit.stands_out(self._block.trace)):
            self._close_epoch()
            return True
        finding = audit.audit(self._block.trace, self._run.ledger, self._audit_row)
        if finding is None:
            return bool(self._run.ledger.wanted(self._ahead_row).size)
        if finding.corrupted:
            self._repair(finding)
        else:
            self._run.unrepeatable = max(self._run.unrepeatable, finding.spread)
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
            f"{self._space.from_scaled(finding.x).tolist()} gave {true:.6g}. The "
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
        run.nonfinite_points = np.r_[run.nonfinite_points, self._space.from_scaled(points)]

        # Work sent ahead is left out of the count, since only some drivers have done it by now.
        before = replace(
            run.state, spent=run.ledger.n_told - run.ledger.n_told_from(self._ahead_row)
        )
        state = self._method.adapt(before, trace, stream(self._seed, "adapt", before.epoch))
        # Proposals outside the prior cost nothing, so the budget would not end a run of only those.
        run.idle_epochs = run.idle_epochs + 1 if before.spent - run.state.spent <= audit.ROWS else 0
        idle = run.idle_epochs >= _MOST_IDLE_EPOCHS
        phase = "done" if idle else state.phase
        state = self._affordable(replace(state, phase=phase, epoch=before.epoch + 1))
        if state.phase == "done":
            run.halt = Halt("production" if state.kept and not idle else phase, self._ahead_row)
            kept = state.kept or unfinished(trace, self._space, self._method.n_chains)
            state = replace(state, kept=kept)
        run.state = state
        if state.kept is not None and state.kept.ess is not None:
            target = self._settings.target_ess
            report_progress("Sampling", min(state.kept.ess.min(), target), target)
        if not self._stopped:
            self._open_epoch(self._ahead_row)

    def _affordable(self, state: State) -> State:
        """`state` with an epoch that fits the memory and the budget; done if none does."""
        n, d = state.walkers.x.shape
        steps = min(
            state.steps,
            max(4, _EPOCH_VALUES // (n * max(d, 32))),
            (self._budget - state.spent - audit.ROWS) // n,
        )
        return replace(state, steps=steps) if steps > 0 else replace(state, phase="done")


def _method(
    space: ParameterSpace,
    settings: SamplerSettings,
    seed: int,
    start: ArrayLike | None,
    filter: Callable[[Floats], Floats] | None,
    hasty: bool,
) -> Method:
    kind = Classic if settings.method == "classic" else partial(Tempered, hasty=hasty)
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
        space.to_scaled(points), space.scaled_bounds[0] + 1e-9, space.scaled_bounds[1] - 1e-9
    )
