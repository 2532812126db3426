"""Everything that passes from one epoch to the next: numbers, text and arrays only."""

from dataclasses import dataclass, field
from typing import Literal, Protocol

import numpy as np

from calibkit.arrays import Floats
from calibkit.saches.block import Leg, Trace, Walkers
from calibkit.saches.cloud import Cloud
from calibkit.saches.mixture import Mixture
from calibkit.saches.polish import Trials
from calibkit.saches.production import Kept

Phase = Literal["start", "tempering", "learning", "dream", "metropolis", "production", "done"]


@dataclass(frozen=True)
class Pool:
    """What the walkers have learned together. They meet through nothing else."""

    archive: Floats
    """Past points for differential moves, (n, d)."""
    factors: Floats
    """Of the pooled covariance, (1, d, d), or of each chain's own."""
    mixtures: tuple[Mixture, ...] = ()
    """The current mixture, then those of the last hotter stages."""
    scales: dict[str, float] = field(default_factory=dict)
    """The step size of each local move."""
    rates: dict[str, float] = field(default_factory=dict)
    """The share of a walker's memory that one step of each move erases."""


@dataclass(frozen=True)
class Memory:
    """What the default method remembers of earlier epochs."""

    cloud: Cloud
    trials: Trials | None
    scouted: Mixture | None
    """The source of the proposals that the last epoch sent ahead."""
    spent: int = 0
    """Proposals made at β = 1 in warm-up."""


@dataclass(frozen=True)
class State:
    phase: Phase
    walkers: Walkers
    steps: int
    """The length of the next epoch."""
    beta: float = 1.0
    epoch: int = 0
    pool: Pool | None = None
    memory: Memory | None = None
    kept: Kept | None = None
    warmup: Kept | None = None
    filtered: bool = False
    """Whether proposals pass through the filter of exact mode."""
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
