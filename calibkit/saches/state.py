"""Everything that passes from one epoch to the next: numbers, text and arrays only."""

from dataclasses import dataclass
from typing import Literal, Protocol

import numpy as np

from calibkit.arrays import Floats
from calibkit.saches.block import Leg, Trace, Walkers
from calibkit.saches.cloud import Cloud
from calibkit.saches.mixture import Mixture
from calibkit.saches.polish import Trials
from calibkit.saches.production import Kept
from calibkit.saches.survey import Survey

Phase = Literal[
    "survey", "trial", "tempering", "learning", "dream", "metropolis", "production", "done"
]


@dataclass(frozen=True)
class Pool:
    """What the walkers have learned together. They meet through nothing else."""

    archive: Floats
    """Past points for differential moves, (n, d)."""
    factor: Floats
    """Of the pooled covariance, (d, d)."""
    mixtures: tuple[Mixture, ...]
    """The current mixture, then those of the last hotter stages."""
    scales: dict[str, float]
    """The step size of each local move."""
    rates: dict[str, float]
    """The share of a walker's memory that one step of each move erases."""


@dataclass(frozen=True)
class Memory:
    """What the default method remembers of earlier epochs."""

    cloud: Cloud | None
    trials: Trials | None = None
    scouted: Mixture | None = None
    """The source of the proposals that the last epoch sent ahead."""
    spent: int = 0
    """Proposals made at β = 1 in warm-up."""
    renewal: float = 0.0
    """How many times over those steps have erased the walkers' memory."""
    probes: int = 0
    """The epochs in which the ends of ridges have been probed and have not moved."""
    due: int = 0
    """The least that they must number before production starts again."""


@dataclass(frozen=True)
class Tuning:
    """What the classic method has learned, for one group of all chains or a group for each."""

    archive: Floats
    factors: Floats
    """Of each group's covariance, (group, d, d)."""
    scales: Floats
    """Below 1 while a group's covariance is too wide for its proposals to be accepted."""
    crossover_travel: Floats
    """The mean squared step that each crossover probability has lately achieved."""
    phase_began: int = 0


@dataclass(frozen=True)
class State:
    phase: Phase
    walkers: Walkers
    steps: int
    """The length of the next epoch."""
    beta: float = 1.0
    epoch: int = 0
    spent: int = 0
    """Evaluations so far."""
    survey: Survey | None = None
    pool: Pool | None = None
    memory: Memory | None = None
    tuning: Tuning | None = None
    kept: Kept | None = None
    warmup: Kept | None = None
    filter_level: float | None = None
    """In exact mode, the log normalising constant of the filter's posterior, while it is used."""
    n_on_trial: int = 0
    """How many of the points that first test the filter are draws from its posterior."""
    faults: tuple[str, ...] = ()


@dataclass(frozen=True)
class Plan:
    legs: list[Leg]
    ahead: Floats | None = None
    """The first proposals of the next epoch, to keep workers busy while this one ends."""


class Method(Protocol):
    """A schedule of epochs. Its functions are pure, so any epoch can be replayed."""

    n_chains: int

    def begin(self, rng: np.random.Generator) -> State: ...

    def plan(self, state: State) -> Plan: ...

    def adapt(self, state: State, trace: Trace, rng: np.random.Generator) -> State: ...

    def can_take_over(self, state: State, budget: int) -> bool:
        """Whether a state that was reached under another budget is sound to go on from."""
        ...
