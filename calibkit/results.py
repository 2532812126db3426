"""What a calibration returns: plain arrays, from which the report can be made again."""

from dataclasses import dataclass, field

import numpy as np

from calibkit.arrays import Bools, Floats, Ints
from calibkit.draws import Draws
from calibkit.errors import InputError
from calibkit.scores import PredictiveTest
from calibkit.series import Series


@dataclass(frozen=True)
class Finding:
    """Something that a reader must know, and what to do about it."""

    text: str
    remedy: str = ""


@dataclass(frozen=True)
class Verdict:
    """Whether the posterior can be believed. Any reason means no; cautions do not."""

    reasons: tuple[Finding, ...] = ()
    cautions: tuple[Finding, ...] = ()
    passed: tuple[str, ...] = ()
    """The checks that held, in plain words."""

    @property
    def reliable(self) -> bool:
        return not self.reasons


@dataclass(frozen=True)
class ParameterTable:
    """Every sampled parameter: the model's `n_model`, then the error model's."""

    names: tuple[str, ...]
    labels: tuple[str, ...]
    units: tuple[str, ...]
    priors: tuple[str, ...]
    log: Bools
    """Whether the prior is on a log scale."""
    default: Floats
    prior_draws: Floats
    """Well-spaced draws from the prior, (n, parameter)."""
    n_model: int
    fixed: dict[str, float]


@dataclass(frozen=True)
class Runs:
    """Simulator runs, with outputs matched to the observations."""

    x: Floats
    """(n, d)"""
    y: Floats
    """(n, m); NaN where the run failed."""
    batch: Ints
    """0 for the design, then 1, 2, ... for each batch of refinement."""

    @property
    def failed(self) -> Bools:
        return np.count_nonzero(~np.isfinite(self.y), axis=1) > 0


@dataclass(frozen=True)
class ScreenSummary:
    """What the RMSE screen did to the runs, in their order."""

    rmse: Floats
    kept: Bools
    threshold: float
    quantile_asked: float
    quantile: float
    """The quantile in force, which is higher than the one asked if the screen was widened."""
    mass_removed_asked: float
    mass_removed: float


@dataclass(frozen=True)
class SurrogateCheck:
    """How well the surrogate predicts runs that it was not fitted to."""

    description: str
    runs: Ints
    """The k rows of `Runs` that were predicted."""
    predicted: Floats
    """Each run's outputs as predicted without that run, (k, m)."""
    relative_error: float
    """Held-out RMSE over the outputs' sd."""
    coverage: float
    """Share of held-out values within their 95% interval."""
    log_likelihood: Floats
    """(k,), from the simulator."""
    predicted_log_likelihood: Floats
    near_posterior: Bools
    """The runs by which the surrogate is judged, (k,)."""
    log_likelihood_error: float
    """Spread of the log-likelihood's error over those runs."""
    n_in_bulk: int = 0
    """Runs that fit as well as posterior draws do. With under 3, the best runs stand in."""


@dataclass(frozen=True)
class Sensitivity:
    """Sobol indices of the model's parameters under the prior, pooled over outputs, (d,)."""

    first_order: Floats
    total: Floats


@dataclass(frozen=True)
class Round:
    """One round of refinement. NaN marks what could not be measured yet."""

    n_runs: int
    forecast_error: float
    """Mean error of the newest batch's log-likelihoods, as predicted before it ran."""
    shift: float
    """How far the posterior moved since the round before, in posterior sds."""
    log_likelihood_error: float
    posterior_error: float = float("nan")
    """How far the simulator's posterior could be from the surrogate's, in posterior sds."""


@dataclass(frozen=True)
class Calibration:
    """A finished calibration."""

    title: str
    seed: int
    verdict: Verdict
    parameters: ParameterTable
    series: tuple[Series, ...]
    error_models: tuple[str, ...]
    """Each series' error model, in plain words."""
    draws: Draws
    predictive: dict[str, PredictiveTest]
    """Tests of the "posterior", the "prior" and the "default" parameters."""
    n_runs: int
    """Simulator runs of every purpose, failed ones included."""
    n_failed: int
    methods: str
    """A paragraph on what was done."""
    versions: dict[str, str]
    runs: Runs | None = None
    screen: ScreenSummary | None = None
    surrogate_check: SurrogateCheck | None = None
    sensitivity: Sensitivity | None = None
    rounds: tuple[Round, ...] = ()
    tolerance: float = 0.15
    """The `posterior_error` that a reliable result may have."""
    next_batch: Floats = field(default_factory=lambda: np.empty((0, 0)))
    """Parameters to run next, where more runs would mend the surrogate."""
    faults: tuple[str, ...] = ()
    """Failed runs, timeouts and lost workers, in plain words."""

    @property
    def reliable(self) -> bool:
        return self.verdict.reliable

    def draws_of(self, name: str) -> Floats:
        """One parameter's pooled draws, (n,); or (n, repeats) for a repeated parameter."""
        names = self.draws.names
        if name in names:
            return self.draws.pooled[:, names.index(name)]
        if columns := [j for j, one in enumerate(names) if one.startswith(f"{name}[")]:
            return self.draws.pooled[:, columns]
        raise InputError(f"no parameter is called {name!r}; there are {', '.join(names)}")

    @property
    def reasons(self) -> tuple[str, ...]:
        return tuple(reason.text for reason in self.verdict.reasons)
