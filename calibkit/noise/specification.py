"""What an error model's settings mean for one series: defaults, priors and a description."""

from dataclasses import dataclass

import numpy as np
from scipy.spatial import KDTree

from calibkit import priors
from calibkit.arrays import Floats
from calibkit.errors import InputError
from calibkit.noise.settings import Inferable, NoiseSettings
from calibkit.parameters import Parameter
from calibkit.series import Series

_EARTH_RADIUS_KM = 6371.0
_LABELS = {
    "sd": "error sd",
    "sd_factor": "factor on the stated sds",
    "relative": "relative error sd",
    "timescale": "correlation time",
    "range": "correlation length",
    "nugget": "independent share of variance",
    "dof": "degrees of freedom",
    "bias": "additive bias",
    "gain": "multiplicative bias",
}
_MODELS = {
    "iid": "independent",
    "ar1": "correlated in time",
    "spatial": "correlated in space",
    "covariance": "with the given covariance matrix",
}
_NEEDED_BY = {"timescale": ("ar1",), "range": ("spatial",), "nugget": ("ar1", "spatial")}


@dataclass(frozen=True)
class Specification:
    model: str
    fixed: dict[str, float]
    inferred: dict[str, Parameter]
    description: str


def specify(series: Series, settings: NoiseSettings) -> Specification:
    model = _choose_model(series, settings)
    fixed, inferred, parts = {}, {}, []
    stated = series.sd is not None or model == "covariance"
    if stated:
        parts.append("sds as stated")
    for key, given in _with_defaults(settings, model, stated).items():
        units = _units(key, series, settings.log)
        if isinstance(given, float):
            fixed[key] = given
            parts.append(f"{_LABELS[key]} {given:g} {units}".rstrip())
        elif series.held_out.all():
            raise InputError(
                f"every value is held out, so {key} cannot be inferred; give it a number, or leave "
                "some values to calibrate on"
            )
        else:
            prior = _prior(key, given, series, settings.log)
            inferred[key] = Parameter(prior, units=units, label=_LABELS[key])
            parts.append(f"{_LABELS[key]} inferred")
    family = "Student-t" if settings.distribution == "student" else "Gaussian"
    scale = " on a log scale" if settings.log else ""
    description = f"{family} errors{scale}, {_MODELS[model]}; {', '.join(parts)}"
    return Specification(model, fixed, inferred, description)


def time_axis(series: Series) -> Floats:
    """The series' times; without any, each value comes one step after the one before."""
    return np.arange(len(series.values), dtype=float) if series.time is None else series.time


def places_of(series: Series) -> Floats:
    """Points whose straight distances are the ones to use: chords in km on the globe."""
    coordinates = np.asarray(series.coordinates).reshape(len(series.values), -1)
    if not series.geographic:
        return coordinates
    lat, lon = np.radians(coordinates).T
    directions = [np.cos(lat) * np.cos(lon), np.cos(lat) * np.sin(lon), np.sin(lat)]
    return _EARTH_RADIUS_KM * np.column_stack(directions)


def _choose_model(series: Series, settings: NoiseSettings) -> str:
    # A series that is only tested on has no likelihood, but still has replicates.
    used = ~series.held_out | series.held_out.all()
    if settings.log and (series.values <= 0).any():
        raise InputError(
            f"log = true needs positive observations, but {(series.values <= 0).sum()} are not; "
            'mask them, or use relative = "infer" for errors that grow with the signal'
        )
    timed = series.time is not None and used.sum() > 1
    usual = "covariance" if series.covariance is not None else "ar1" if timed else "iid"
    model = settings.model or usual
    for key, models in _NEEDED_BY.items():
        if getattr(settings, key) is not None and model not in models:
            raise InputError(
                f'{key} does nothing in the model "{model}"; set model = "{models[0]}"'
            )
    if model == "covariance" and series.covariance is None:
        raise InputError('the model "covariance" needs a matrix: covariance = "FILE"')
    if model == "spatial" and series.coordinates is None:
        raise InputError(
            'the model "spatial" needs to know where the observations are: add, for example, '
            'coordinates = ["lat", "lon"] beside their file'
        )
    if model in ("ar1", "spatial") and used.sum() < 2:
        raise InputError(f'the model "{model}" needs two observations or more; set model = "iid"')
    if model == "ar1" and not (np.diff(time_axis(series)) > 0).all():
        raise InputError('the model "ar1" needs times that increase; sort them, or use "iid"')
    return model


def _with_defaults(settings: NoiseSettings, model: str, stated: bool) -> dict[str, Inferable]:
    """The settings that have an effect."""
    needed = {"ar1": ["timescale"], "spatial": ["range", "nugget"]}.get(model, [])
    needed += ["dof"] * (settings.distribution == "student") + ["sd"] * (not stated)
    if model == "ar1" and settings.model is None and settings.timescale is None:
        # Independent noise on top would otherwise hide how long the rest of the error lasts.
        needed.append("nugget")
    given = {key: getattr(settings, key) for key in _LABELS}
    given.update({key: "infer" for key in needed if given[key] is None})
    active = {key: value for key, value in given.items() if value not in (None, 0)}
    if "sd_factor" in active and not stated:
        raise InputError("sd_factor multiplies stated sds; name an sd_column, or use sd")
    if not (stated or "sd" in active or "relative" in active):
        raise InputError('sd must be positive; give a small number, or "infer"')
    return active


def _units(key: str, series: Series, log: bool) -> str:
    if key == "bias" or (key == "sd" and not log):
        return series.units
    if key == "timescale" and series.dated:
        return "days"
    return "km" if key == "range" and series.geographic else ""


def _prior(key: str, given: Inferable, series: Series, log: bool) -> priors.Prior:
    if isinstance(given, tuple):
        return (priors.uniform if key in ("nugget", "bias") else priors.loguniform)(*given)
    used = ~series.held_out
    values = series.values[used]
    size = float(np.sqrt(np.mean(values**2))) or 1.0
    match key:
        case "sd" if log:
            return _rounded_range(1e-6 * min(_spread(np.log(values), 1.0), 1.0), 10.0)
        case "sd":
            return _rounded_range(1e-6 * _spread(values, size), 10 * size)
        case "timescale":
            time = time_axis(series)[used]
            return _length_prior(np.diff(time), np.ptp(time))
        case "range":
            return _range_prior(series)
        case "bias":
            return priors.normal(0.0, _rounded(size))
    return {
        "sd_factor": priors.loguniform(0.01, 1000.0),
        "relative": priors.loguniform(1e-5, 10.0),
        "nugget": priors.uniform(0.0, 1.0),
        "dof": priors.loguniform(2.0, 100.0),
        "gain": priors.lognormal(1.0, 0.5),
    }[key]


def _rounded(value: float) -> float:
    """To two digits, which read well in a report."""
    return float(f"{value:.2g}")


def _rounded_range(low: float, high: float) -> priors.Prior:
    return priors.loguniform(_rounded(low), _rounded(high))


def _spread(values: Floats, size: float) -> float:
    """The values' sd; their size if they differ by rounding only."""
    sd = float(np.std(values))
    return sd if sd > 1e-12 * size else size


def _length_prior(spacings: Floats, extent: float) -> priors.Prior:
    """From neighbours being independent (correlation e⁻⁵) to the whole record moving as one."""
    return _rounded_range(0.2 * float(np.median(spacings)), extent)


def _range_prior(series: Series) -> priors.Prior:
    places = np.unique(places_of(series)[~series.held_out], axis=0)
    if len(places) < 2:
        raise InputError('all observations are at one place; set model = "iid"')
    spacings = KDTree(places).query(places, 2)[0][:, 1]
    return _length_prior(spacings, float(np.linalg.norm(np.ptp(places, axis=0))))
