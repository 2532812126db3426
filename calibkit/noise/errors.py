"""The errors of one series.

With mean = gain · prediction + bias, and g the identity or the logarithm, g(observed) - g(mean)
has covariance S R S. R is a correlation matrix, and S is diagonal with
S² = sd² + (relative · mean)² + (sd_factor · stated sd)².
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import special
from scipy.spatial.distance import cdist

from calibkit.arrays import Floats
from calibkit.noise.correlation import Correlation, Dense, Independent, Projector, Values
from calibkit.noise.settings import NoiseSettings
from calibkit.noise.spatial import Spatial, exponential
from calibkit.noise.specification import places_of, specify, time_axis
from calibkit.noise.temporal import Temporal, TemporalWithNugget
from calibkit.series import Series

_LOG_SQRT_2PI = 0.5 * np.log(2 * np.pi)
_MAX_DENSE_PLACES = 1000
_STUDENT_REWEIGHTINGS = 3


@dataclass(frozen=True)
class Terms:
    """A log density as `constant` - `products`[-1, -1] / 2, at n points.

    `products` (n, r + 1, r + 1) holds the inner products of r whitened modes of the surrogate's
    error and, last, the whitened residual. Independent series add their terms.
    """

    constant: Floats
    products: Floats


class SeriesErrors:
    def __init__(self, series: Series, settings: NoiseSettings) -> None:
        self.series, self.log = series, settings.log
        self.specification = specify(series, settings)
        self.calibrated = not series.held_out.all()
        self.used = ~series.held_out if series.held_out.any() else slice(None)
        self._fixed = {key: np.array([value]) for key, value in self.specification.fixed.items()}
        self._keys = {*self._fixed, *self.specification.inferred}
        self._observed = (np.log(series.values) if self.log else series.values)[self.used]
        stated = series.sd
        if self.specification.model == "covariance":
            stated = np.sqrt(np.diagonal(np.asarray(series.covariance)))
        self._stated = stated / series.values if self.log and stated is not None else stated
        self._correlation = self._correlation_of(self.used) if self.calibrated else Independent()
        self._modes: Floats | None = None
        self._projector: Projector | None = None

    def _correlation_of(self, rows: np.ndarray | slice) -> Correlation:
        series, fixed = self.series, self.specification.fixed
        match self.specification.model:
            case "ar1":
                kind = TemporalWithNugget if "nugget" in self._keys else Temporal
                return kind(time_axis(series)[rows])
            case "spatial":
                places = places_of(series)[rows]
                inferred = {"range", "nugget"} & self.specification.inferred.keys()
                if inferred or len(places) > _MAX_DENSE_PLACES:
                    return Spatial(places)
                distances = cdist(places, places)
                return Dense(exponential(distances, fixed["range"], fixed.get("nugget", 0.0)))
            case "covariance":
                covariance = np.asarray(series.covariance)[rows][:, rows]
                sd = np.sqrt(np.diagonal(covariance))
                return Dense(covariance / np.outer(sd, sd))
        return Independent()

    @cached_property
    def _whole_correlation(self) -> Correlation:
        held_out = self.series.held_out.any()
        return self._correlation_of(slice(None)) if held_out else self._correlation

    def values(self, theta: Floats) -> Values:
        """Fixed and inferred parameters by key, from this series' columns of theta."""
        return dict(zip(self.specification.inferred, theta.T, strict=True), **self._fixed)

    def _mean(self, predicted: Floats, values: Values) -> Floats:
        if "gain" in values:
            predicted = predicted * values["gain"][:, None]
        return predicted + values["bias"][:, None] if "bias" in values else predicted

    def _scale(self, mean: Floats, values: Values, rows: np.ndarray | slice) -> Floats:
        """The diagonal of S, (n or 1, m or 1)."""
        parts = [values["sd"][:, None]] if "sd" in values else []
        if "relative" in values:
            parts.append(values["relative"][:, None] * np.abs(mean))
        if self._stated is not None:
            parts.append(values.get("sd_factor", np.ones(1))[:, None] * self._stated[rows])
        return parts[0] if len(parts) == 1 else np.sqrt(sum(part**2 for part in parts))

    def _standardise(self, predicted: Floats, values: Values) -> tuple[Floats, Floats, Floats]:
        """Residuals over S; their derivative by the prediction; and S."""
        mean = self._mean(predicted[:, self.used], values)
        scale = self._scale(mean, values, self.used)
        slope = values["gain"][:, None] / scale if "gain" in values else 1 / scale
        if self.log:
            return (self._observed - np.log(mean)) / scale, slope / mean, scale
        return (self._observed - mean) / scale, slope, scale

    def terms(self, predicted: Floats, values: Values, modes: Floats, size: Floats) -> Terms:
        """The log density's terms, with modes (r, m) of the surrogate's error times `size` (n,)."""
        residuals, slope, scale = self._standardise(predicted, values)
        n, m = residuals.shape
        log_scale = np.log(scale).mean(axis=1) * m + (self._observed.sum() if self.log else 0.0)
        impossible = ~np.isfinite(np.einsum("ij,ij->i", residuals, residuals))
        if impossible.any():
            # Rows share LAPACK calls, in which a NaN would spread to the next row.
            residuals[impossible] = 0
            slope = np.where(impossible[:, None], 0.0, slope)
            log_scale = np.where(impossible, np.inf, log_scale)
        shared = len(modes) and slope.shape[1] == 1 and "dof" not in values
        project = self._project(modes) if shared else None
        vectors = residuals[:, None]
        if len(modes) and project is None:
            scaled_modes = modes[:, self.used] * (slope * size[:, None])[:, None]
            vectors = np.concatenate([scaled_modes, vectors], axis=1)
        white, log_det = self._correlation.whiten(vectors, values)
        constant = -log_scale - 0.5 * log_det
        if "dof" in values:
            return _student_terms(white, values["dof"][:, None], constant)
        products = white @ white.transpose(0, 2, 1)
        if project is not None:
            cross, gram = project(white[:, 0], values)
            factor = slope * size[:, None]
            squares, products = products, np.empty((n, len(modes) + 1, len(modes) + 1))
            np.multiply(gram, (factor**2)[:, None], out=products[:, :-1, :-1])
            products[:, -1, :-1] = products[:, :-1, -1] = cross * factor
            products[:, -1:, -1:] = squares
        return Terms(constant - m * _LOG_SQRT_2PI, products)

    def _project(self, modes: Floats) -> Projector | None:
        if self._modes is None or not np.array_equal(modes, self._modes):
            self._modes = modes.copy()
            self._projector = self._correlation.projector(self._modes[:, self.used])
        return self._projector

    def whiten(self, vectors: Floats, predicted: Floats, values: Values) -> Floats:
        _, slope, _ = self._standardise(predicted[None], values)
        if "dof" in values:
            # A Student-t location is as well determined as a Gaussian one with this scale.
            slope = slope * np.sqrt((values["dof"] + 1) / (values["dof"] + 3))
        return self._correlation.whiten((vectors[:, self.used] * slope)[None], values)[0][0]

    def standardised_residuals(self, predicted: Floats, values: Values) -> Floats:
        residuals, _, _ = self._standardise(predicted[None], values)
        white = self._correlation.whiten(residuals[None], values)[0][0, 0]
        if "dof" in values:
            return np.copysign(special.ndtri(special.stdtr(values["dof"], -np.abs(white))), white)
        return white

    def replicate(self, predicted: Floats, values: Values, rng: np.random.Generator) -> Floats:
        if "dof" in values:
            white = rng.standard_t(values["dof"][:, None], predicted.shape)
        else:
            white = rng.standard_normal(predicted.shape)
        mean = self._mean(predicted, values)
        errors = self._whole_correlation.colour(white, values)
        errors *= self._scale(mean, values, slice(None))
        return mean * np.exp(errors) if self.log else mean + errors


def _student_terms(white: Floats, dof: Floats, constant: Floats) -> Terms:
    """Independent Student-t innovations, as Gaussian ones with weights.

    The weighted Gaussian touches the t density at the residuals that remain once the modes are
    fitted, and lies below it elsewhere. So the result is a lower bound, and exact without modes.
    """
    modes, residual = white[:, :-1], white[:, -1]
    remaining, weights = residual, np.ones_like(residual)
    for _ in range(_STUDENT_REWEIGHTINGS if modes.shape[1] else 0):
        products = (modes * weights[:, None]) @ white.transpose(0, 2, 1)
        fitted = np.linalg.solve(with_unit_prior(products[..., :-1]), products[..., -1:])
        remaining = residual - (fitted.transpose(0, 2, 1) @ modes)[:, 0]
        weights = (dof + 1) / (dof + remaining**2)
    normaliser = -special.betaln(0.5, dof / 2) - 0.5 * np.log(dof)
    log_density = normaliser - (dof + 1) / 2 * np.log1p(remaining**2 / dof)
    if not modes.shape[1]:
        return Terms(constant + log_density.sum(axis=1), np.zeros((len(white), 1, 1)))
    touching = (log_density + 0.5 * weights * remaining**2).sum(axis=1)
    return Terms(constant + touching, (white * weights[:, None]) @ white.transpose(0, 2, 1))


def with_unit_prior(products: Floats) -> Floats:
    """Add the identity in place, and enough more to keep rounding from making it indefinite."""
    diagonal = np.einsum("ijj->ij", products)
    diagonal *= 1 + 1e-12
    diagonal += 1
    return products
