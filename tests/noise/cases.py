"""Series and error models for the tests, with their covariance written out in full."""

import numpy as np
from scipy.spatial.distance import cdist

from calibkit import ParameterSpace
from calibkit.noise import ErrorModel
from calibkit.noise.settings import NoiseSettings
from calibkit.series import Series

TRUTH = {
    "sd": 0.3,
    "sd_factor": 1.5,
    "relative": 0.05,
    "timescale": 4.0,
    "range": 0.35,
    "nugget": 0.25,
    "dof": 5.0,
    "bias": 0.4,
    "gain": 1.1,
}

# The settings, and the optional fields of the series that they need.
GAUSSIAN = {
    "iid": ({"model": "iid"}, ()),
    "fixed": ({"model": "iid", "sd": 0.3}, ()),
    "stated": ({"model": "iid"}, ("sd",)),
    "stated and more": ({"model": "ar1", "sd": "infer", "sd_factor": "infer"}, ("sd",)),
    "relative": ({"model": "iid", "relative": "infer"}, ()),
    "ar1": ({"model": "ar1"}, ()),
    "ar1 fixed": ({"timescale": 4.0}, ()),
    "default": ({}, ()),
    "nugget fixed": ({"timescale": 4.0, "nugget": 0.25}, ()),
    "ar1 relative": ({"model": "ar1", "relative": "infer"}, ()),
    "bias": ({"bias": "infer", "gain": "infer"}, ()),
    "spatial fixed": ({"model": "spatial", "range": 0.35, "nugget": 0.25}, ()),
    "covariance": ({"sd_factor": "infer"}, ("covariance",)),
}
ALL = {
    **GAUSSIAN,
    "spatial": ({"model": "spatial"}, ()),
    "spatial relative": ({"model": "spatial", "relative": "infer"}, ()),
    "log": ({"log": True}, ()),
    "student": ({"model": "iid", "distribution": "student"}, ()),
    "student ar1": ({"distribution": "student", "dof": 5}, ()),
}


def make_series(m, fields=(), seed=0, **changes):
    rng = np.random.default_rng(seed)
    root = rng.normal(size=(m, m)) if "covariance" in fields else None
    made = {
        "name": "flux",
        "values": 5 + rng.random(m),
        "held_out": np.zeros(m, dtype=bool),
        "time": np.cumsum(rng.choice([1.0, 1.0, 2.0, 7.5], m)),
        "coordinates": rng.random((m, 2)),
        "sd": rng.uniform(0.1, 0.5, m) if "sd" in fields else None,
        "covariance": None if root is None else root @ root.T / m + 0.1 * np.eye(m),
    }
    return Series(**{**made, **changes})


def make_model(series, settings):
    """The error model, and the true values of its inferred parameters."""
    model = ErrorModel([series], [NoiseSettings(**settings)])
    return model, np.array([TRUTH[key] for key in model.parameter_names(0)])


def prior_space(model):
    return ParameterSpace(model.parameters)


def moments(series, settings, predicted, inferred):
    """The observations' mean and covariance, straight from their definition."""
    given = {**settings, **inferred}
    mean = given.get("gain", 1) * predicted + given.get("bias", 0)
    stated, correlation = series.sd, np.eye(len(mean))
    if series.covariance is not None:
        stated = np.sqrt(np.diag(series.covariance))
        correlation = series.covariance / np.outer(stated, stated)
    elif "timescale" in given:
        correlation = np.exp(-np.abs(series.time[:, None] - series.time) / given["timescale"])
    elif "range" in given:
        correlation = np.exp(-cdist(series.coordinates, series.coordinates) / given["range"])
    nugget = given.get("nugget", 0)
    variance = given.get("sd", 0) ** 2 + (given.get("relative", 0) * mean) ** 2
    if stated is not None:
        variance = variance + (given.get("sd_factor", 1) * stated) ** 2
    correlation = (1 - nugget) * correlation + nugget * np.eye(len(mean))
    return mean, correlation * np.sqrt(np.outer(variance, variance))
