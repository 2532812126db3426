"""The prior of one parameter, whichever library it came from."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Literal

import numpy as np
from scipy import special

from calibkit.arrays import Floats
from calibkit.errors import InputError

_LOG_SQRT_2PI = 0.5 * np.log(2 * np.pi)
_NORMAL_IQR = 1.3489795003921634


@dataclass(frozen=True)
class Prior:
    """A distribution on one parameter, and its map to scaled coordinates.

    The scaled coordinate is (x - centre) / spread, or (log x - centre) / spread if `log`. It
    spans [-1, 1] for a bounded prior and has unit spread otherwise. `shape` names the
    distribution in that coordinate: "uniform" on [-1, 1], standard "normal", or "other", for
    which `distribution` holds the density.
    """

    description: str
    shape: Literal["uniform", "normal", "other"]
    low: float
    high: float
    centre: float
    spread: float
    log: bool = False
    distribution: "_Distribution | None" = None

    def to_scaled(self, x: Floats) -> Floats:
        with np.errstate(divide="ignore", invalid="ignore"):
            return ((np.log(x) if self.log else x) - self.centre) / self.spread

    def from_scaled(self, scaled: Floats) -> Floats:
        x = self.centre + self.spread * scaled
        return np.exp(x) if self.log else x

    def scaled_quantile(self, u: Floats) -> Floats:
        """Quantiles of the scaled coordinate at probabilities `u`."""
        if self.distribution is not None:
            return self.to_scaled(self.distribution.quantile(u))
        return 2 * u - 1 if self.shape == "uniform" else special.ndtri(u)

    def quantile(self, u: Floats) -> Floats:
        # Clipping removes rounding error only: a simulator must never see a value out of range.
        return np.clip(self.from_scaled(self.scaled_quantile(u)), self.low, self.high)

    def cdf(self, x: Floats) -> Floats:
        if self.distribution is not None:
            return np.clip(self.distribution.cdf(x), 0, 1)
        scaled = self.to_scaled(np.clip(x, self.low, self.high))
        return np.clip((scaled + 1) / 2, 0, 1) if self.shape == "uniform" else special.ndtr(scaled)

    def log_density_scaled(self, scaled: Floats) -> Floats:
        """Log density of the scaled coordinate, for values inside the support."""
        if self.distribution is not None:
            x = self.from_scaled(scaled)
            jacobian = np.log(self.spread) + (np.log(x) if self.log else 0.0)
            return self.distribution.log_density(x) + jacobian
        if self.shape == "uniform":
            return np.full(np.shape(scaled), -np.log(2))
        return -0.5 * scaled**2 - _LOG_SQRT_2PI


@dataclass(frozen=True)
class _Distribution:
    quantile: Callable[[Floats], Floats]
    cdf: Callable[[Floats], Floats]
    log_density: Callable[[Floats], Floats]


def uniform(low: float, high: float) -> Prior:
    _check_range(low, high)
    half = high / 2 - low / 2
    return Prior(f"uniform on [{low:g}, {high:g}]", "uniform", low, high, low + half, half)


def loguniform(low: float, high: float) -> Prior:
    _check_range(low, high)
    if low <= 0:
        raise InputError(f"a log-uniform range must be positive, but starts at {low:g}")
    in_logs = uniform(float(np.log(low)), float(np.log(high)))
    description = f"log-uniform on [{low:g}, {high:g}]"
    return replace(in_logs, description=description, low=low, high=high, log=True)


def normal(mean: float, sd: float) -> Prior:
    if not (np.isfinite(mean) and 0 < sd < np.inf):
        raise InputError(f"a normal prior needs a finite mean and sd > 0; got {mean:g}, {sd:g}")
    return Prior(f"normal, mean {mean:g}, sd {sd:g}", "normal", -np.inf, np.inf, mean, sd)


def lognormal(median: float, log_sd: float) -> Prior:
    if not (0 < median < np.inf and 0 < log_sd < np.inf):
        raise InputError(
            f"a log-normal prior needs a positive median and log sd; got {median:g}, {log_sd:g}"
        )
    description = f"log-normal, median {median:g}, log sd {log_sd:g}"
    return Prior(description, "normal", 0.0, np.inf, float(np.log(median)), log_sd, log=True)


def truncated(prior: Any, low: float = -np.inf, high: float = np.inf) -> Prior:
    """`prior`, in any form that `ParameterSpace` takes, restricted to [low, high]."""
    whole = as_prior(prior)
    _check_range(low, high, finite=False)
    low, high = max(low, whole.low), min(high, whole.high)
    below, above = whole.cdf(np.array([low, high], dtype=float))
    mass = above - below
    # Beyond this, rounding in the CDF would make the quantiles coarse.
    if not mass > 1e-9:
        raise InputError(f"the range holds almost none of the prior ({whole.description})")
    distribution = _Distribution(
        quantile=lambda u: np.clip(whole.quantile(below + mass * u), low, high),
        cdf=lambda x: (whole.cdf(x) - below) / mass,
        log_density=lambda x: (
            whole.log_density_scaled(whole.to_scaled(x))
            - np.log(whole.spread * mass * (x if whole.log else 1.0))
        ),
    )
    description = f"{whole.description}, truncated to [{low:g}, {high:g}]"
    return _general(description, distribution, low, high, log=whole.log)


def as_prior(given: Any) -> Prior:
    """Read a (low, high) pair, or a continuous scipy or chaospy distribution."""
    if isinstance(given, Prior):
        return given
    if isinstance(given, tuple | list | np.ndarray) and len(given) == 2:
        try:
            low, high = map(float, given)
        except (TypeError, ValueError):
            raise InputError(f"a range is two numbers; got {given!r}") from None
        return uniform(low, high)
    if hasattr(given, "ppf") and hasattr(given, "logpdf"):
        return _from_scipy(given)
    if hasattr(given, "icdf") and hasattr(given, "logpdf"):
        distribution = _Distribution(given.icdf, given.cdf, given.logpdf)
        return _general(str(given), distribution, *given.support())
    if hasattr(given, "inv") and hasattr(given, "pdf") and len(given) == 1:
        distribution = _Distribution(given.inv, given.cdf, partial(_log_of, given.pdf))
        return _general(str(given), distribution, given.lower[0], given.upper[0])
    raise InputError(
        f"{given!r} is not a prior: give a (low, high) pair, a continuous scipy or chaospy "
        "distribution of one variable, or a number to fix the value"
    )


def _from_scipy(given: Any) -> Prior:
    family = getattr(getattr(given, "dist", given), "name", "") or type(given).__name__
    try:
        low, high = map(float, given.support())
    except TypeError:
        raise InputError(f"give scipy.stats.{family} its parameters, one number each") from None
    if np.isnan(low):
        raise InputError(f"the parameters of scipy.stats.{family} are not valid")
    if family == "uniform":
        return uniform(low, high)
    if family in ("loguniform", "reciprocal") and np.isclose(
        given.median(), np.sqrt(low * high), rtol=1e-9, atol=0
    ):
        return loguniform(low, high)
    if family == "norm":
        return normal(float(given.mean()), float(given.std()))
    if family == "lognorm" and low == 0:
        log_quartiles = np.log(given.ppf([0.25, 0.75]))
        return lognormal(float(given.median()), float(np.ptp(log_quartiles) / _NORMAL_IQR))
    arguments = [f"{value:g}" for value in getattr(given, "args", ())]
    arguments += [f"{key}={value:g}" for key, value in getattr(given, "kwds", {}).items()]
    distribution = _Distribution(given.ppf, given.cdf, given.logpdf)
    return _general(f"{family}({', '.join(arguments)})", distribution, low, high)


def _general(
    description: str, distribution: _Distribution, low: float, high: float, log: bool = False
) -> Prior:
    bounded = np.isfinite([low, high]).all() and not (log and low == 0)
    ends = np.array([low, high]) if bounded else distribution.quantile(np.array([0.25, 0.75]))
    first, last = np.log(ends) if log else ends
    spread = float(last - first) / (2 if bounded else _NORMAL_IQR)
    if not 0 < spread < np.inf:
        raise InputError(f"the prior {description} has no spread; give a number to fix the value")
    centre = float(first + last) / 2
    return Prior(description, "other", float(low), float(high), centre, spread, log, distribution)


def _log_of(density: Callable[[Floats], Floats], x: Floats) -> Floats:
    with np.errstate(divide="ignore"):
        return np.log(density(x))


def _check_range(low: float, high: float, finite: bool = True) -> None:
    if finite and not np.isfinite([low, high]).all():
        raise InputError(f"the range [{low:g}, {high:g}] must be finite")
    if not low / 2 < high / 2:
        raise InputError(f"the range [{low:g}, {high:g}] is reversed or empty; put the lower first")
