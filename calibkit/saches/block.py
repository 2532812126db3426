"""A block of walkers taken through one epoch, and the only Metropolis rule."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from calibkit.arrays import Bools, Floats, Ints
from calibkit.parameters import ParameterSpace
from calibkit.saches import evaluation
from calibkit.saches.ledger import Ledger
from calibkit.saches.moves import Jumps, Move

Leg = tuple[str, Move]
"""A named move. Every walker takes the same legs in turn, each at its own pace."""


@dataclass(frozen=True)
class Walkers:
    x: Floats
    """Scaled points, (walker, d)."""
    log_likelihood: Floats
    """-inf for a walker that has yet to find a possible point."""

    @classmethod
    def unplaced(cls, x: Floats) -> "Walkers":
        return cls(x, np.full(len(x), -np.inf))


@dataclass(frozen=True)
class Trace:
    """An epoch's record. Row 0 of the candidates is the start; row t + 1 is step t's proposal."""

    moves: tuple[str, ...]
    """The name of each step's move."""
    candidates: Floats
    log_likelihood: Floats
    log_prior: Floats
    log_forth: Floats
    chance: Floats
    """The probability with which each candidate was accepted."""
    held: Ints
    """The row of the candidate at which each walker stood, at the start and after each step."""

    def path(self, of_candidates: Floats) -> Floats:
        """A quantity at the walkers' states, (1 + step, walker, ...)."""
        return of_candidates[self.held, np.arange(self.held.shape[1])]

    @cached_property
    def x(self) -> Floats:
        return self.path(self.candidates)

    @cached_property
    def travel(self) -> Floats:
        """Half the mean squared displacement at each step over the variance, (step, 1 + d).

        This is 1 for independent draws. Column 0 is for the log-likelihood, the rest for `x`.
        """
        log_likelihood = np.maximum(self.path(self.log_likelihood), -1e100)
        path = np.concatenate([log_likelihood[..., None], self.x], axis=2)
        variance = path[:: max(1, len(path) // 4)].var(axis=(0, 1))
        moved = np.diff(path, axis=0)
        squares = np.einsum("swd,swd->sd", moved, moved) / (2 * moved.shape[1])
        # The variance of a constant is rounding error, not zero.
        varies = variance > 0
        varies[0] &= np.ptp(log_likelihood) > 0
        return np.divide(squares, variance, out=np.ones_like(squares), where=varies)

    def rows_of(self, move: str) -> Ints:
        return np.flatnonzero([False, *(name == move for name in self.moves)])

    def last(self) -> Walkers:
        return Walkers(self.x[-1].copy(), self.path(self.log_likelihood)[-1].copy())


def metropolis(own: Floats, offered: Floats, log_uniform: Floats) -> tuple[Ints, Floats]:
    """Judge a run of proposals (step, walker).

    `own` and `offered` are log target densities less the log density of proposing that point.
    Returns the proposal held after each step, counted from 1 with 0 for none, and the
    probabilities of acceptance.
    """
    accepted, log_ratio = np.empty(offered.shape, dtype=bool), np.empty(offered.shape)
    # An impossible proposal to an unplaced walker gives NaN, which compares as a rejection.
    with np.errstate(invalid="ignore"):
        for step, score in enumerate(offered):
            log_ratio[step] = score - own
            accepted[step] = log_uniform[step] < log_ratio[step]
            own = np.where(accepted[step], score, own)
    taken = np.maximum.accumulate(accepted * np.arange(1, len(offered) + 1)[:, None], axis=0)
    return taken, np.exp(np.minimum(np.fmax(log_ratio, -np.inf), 0))


def usable(log_likelihood: Floats) -> Floats:
    """NaN and +inf become rejections."""
    return np.where(np.isfinite(log_likelihood), log_likelihood, -np.inf)


def steps_in(move: Move) -> int:
    return len(move.points) if isinstance(move, Jumps) else 1


class Block:
    """Posts proposals to the ledger, step by walker from row 0, and acts on the results."""

    def __init__(
        self,
        start: Walkers,
        legs: Sequence[Leg],
        beta: float,
        space: ParameterSpace,
        ledger: Ledger,
        piece_size: int,
        rng: np.random.Generator,
    ) -> None:
        self._moves = [move for _, move in legs]
        self._edges = np.cumsum([1, *map(steps_in, self._moves)]).tolist()
        self._beta, self._space, self._ledger, self._piece_size = beta, space, ledger, piece_size
        n, d = start.x.shape
        shape = (self._edges[-1], n)
        self.trace = trace = Trace(
            tuple(name for name, move in legs for _ in range(steps_in(move))),
            np.empty((*shape, d)),
            log_likelihood=np.zeros(shape),
            log_prior=np.zeros(shape),
            log_forth=np.zeros(shape),
            chance=np.zeros(shape),
            held=np.zeros(shape, dtype=np.int64),
        )
        trace.candidates[0], trace.log_likelihood[0] = start.x, start.log_likelihood
        trace.log_prior[0] = space.log_prior_scaled(start.x)
        self._log_uniform = -rng.standard_exponential(shape)
        self._generator = _substreams(rng)
        self._x = start.x.copy()
        self._log_target = self._tempered(trace.log_likelihood[0], trace.log_prior[0])
        self._log_back = np.zeros(n)
        self._leg = np.zeros(n, dtype=np.int64)
        self._rows = np.arange(-n, (shape[0] - 1) * n).reshape(shape)

        known = np.zeros(shape[0], dtype=bool)
        for leg, move in enumerate(self._moves):
            if isinstance(move, Jumps):
                trace.candidates[self._steps(leg)], known[self._steps(leg)] = move.points, True
        self._post((known,))
        self._propose(0, slice(None))

    @property
    def finished(self) -> bool:
        return bool(self._leg.min() == len(self._moves))

    def advance(self, together: bool) -> bool:
        """Take each walker whose results are in through one leg; False if there was none."""
        advanced = False
        n = len(self._leg)
        for leg in sorted(set(self._leg.tolist()) - {len(self._moves)}, reverse=True):
            steps = self._steps(leg)
            rows = slice((steps.start - 1) * n, (steps.stop - 1) * n)
            ready = self._ledger.told(rows).reshape(-1, n).all(axis=0) & (self._leg == leg)
            if ready.all() or (ready.any() and not together):
                walkers = slice(None) if ready.all() else ready
                self._decide(steps, walkers, self._ledger.values[rows].reshape(-1, n)[:, walkers])
                self._leg[walkers] += 1
                if leg + 1 < len(self._moves):
                    self._propose(leg + 1, walkers)
                advanced = True
        return advanced

    def _steps(self, leg: int) -> slice:
        return slice(self._edges[leg], self._edges[leg + 1])

    def _tempered(self, log_likelihood: Floats, log_prior: Floats) -> Floats:
        # A positive floor on β keeps impossible points impossible under the prior alone.
        return max(self._beta, 5e-324) * log_likelihood + log_prior

    def _propose(self, leg: int, walkers: Bools | slice) -> None:
        # All walkers are moved and most results dropped: rounding depends on an array's shape.
        move, steps = self._moves[leg], self._steps(leg)
        proposal = move(self._x, self._generator(leg))
        if np.ndim(proposal.log_forth):
            self.trace.log_forth[steps, walkers] = np.asarray(proposal.log_forth)[:, walkers]
        self._log_back[walkers] = (proposal.log_back + np.zeros(len(self._x)))[walkers]
        if not isinstance(move, Jumps):
            self.trace.candidates[steps, walkers] = proposal.points[:, walkers]
            self._post((steps, walkers))

    def _post(self, where: tuple[Bools | slice, ...]) -> None:
        rows = self._rows[where]
        points = self.trace.candidates[where].reshape(-1, self._x.shape[1])
        density = evaluation.log_prior(self._space, points)
        self.trace.log_prior[where] = density.reshape(rows.shape)
        possible = np.isfinite(density) & (self.trace.log_forth[where].ravel() < np.inf)
        self._ledger.post(rows.ravel(), points, possible, self._piece_size)

    def _decide(self, steps: slice, walkers: Bools | slice, values: Floats) -> None:
        trace, where = self.trace, (steps, walkers)
        trace.log_likelihood[where] = usable(values)
        taken, trace.chance[where] = metropolis(
            self._log_target[walkers] - self._log_back[walkers],
            self._tempered(trace.log_likelihood[where], trace.log_prior[where])
            - trace.log_forth[where],
            self._log_uniform[where],
        )
        before = steps.start - 1
        trace.held[where] = np.where(taken, before + taken, trace.held[before, walkers])
        now = (trace.held[steps.stop - 1, walkers], np.arange(len(self._x))[walkers])
        self._x[walkers] = trace.candidates[now]
        self._log_target[walkers] = self._tempered(trace.log_likelihood[now], trace.log_prior[now])


def _substreams(rng: np.random.Generator) -> Callable[[int], np.random.Generator]:
    """Numbered streams that can each be started again, at a tenth of the cost of seeding one."""
    bits = np.random.PCG64DXSM(rng.integers(2**63))
    origin, generator = bits.state, np.random.Generator(bits)

    def substream(number: int) -> np.random.Generator:
        bits.state = origin
        bits.advance(number * 0x9E3779B97F4A7C15F39CC0605CEDC835 % 2**128)
        return generator

    return substream
