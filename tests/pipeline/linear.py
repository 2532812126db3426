"""A linear model with Gaussian priors and noise, whose posterior is known exactly."""

import numpy as np
from scipy import stats

import calibkit as ck

TIME = np.linspace(0, 1, 25)
MATRIX = np.column_stack([np.ones(25), TIME, np.sin(6 * TIME)])
PRIOR_MEAN, PRIOR_SD = np.array([0.0, 1.0, 0.0]), np.array([1.0, 2.0, 0.5])
NOISE_SD = 0.2
INDEPENDENT = NOISE_SD**2 * np.eye(25)
OBSERVED = MATRIX @ [0.5, 2.0, -0.3] + NOISE_SD * np.random.default_rng(0).standard_normal(25)
SPACE = ck.ParameterSpace(
    {name: stats.norm(m, s) for name, m, s in zip("abc", PRIOR_MEAN, PRIOR_SD, strict=True)}
)

STUDY = """\
seed = 1

[parameters]
a = { prior = "normal", mean = 0, sd = 1 }
b = { prior = "normal", mean = 1, sd = 2 }
c = { prior = "normal", mean = 0, sd = 0.5 }
speed = { fixed = 6 }

[model]
python = "model.py:simulate"

[[observations]]
file = "data.csv"
column = "y"
noise = { model = "iid", sd = 0.2 }
"""
MODEL = """\
import os

import numpy as np

def simulate(p):
    log = os.open(os.path.join(os.path.dirname(__file__), "calls.log"), os.O_WRONLY | os.O_APPEND)
    os.write(log, f"{p}\\n".encode())
    os.close(log)
    t = np.linspace(0, 1, 25)
    return p["a"] + p["b"] * t + p["c"] * np.sin(p["speed"] * t)
"""


def simulate(x):
    return MATRIX @ x


def write_study(folder, study=STUDY, model=MODEL):
    (folder / "model.py").write_text(model)
    (folder / "calls.log").touch()
    (folder / "data.csv").write_text("y\n" + "".join(f"{value}\n" for value in OBSERVED))
    (folder / "study.toml").write_text(study)
    return folder / "study.toml"


def calls(folder):
    return (folder / "calls.log").read_text().splitlines()


def error_in_sds(draws, noise=INDEPENDENT, observed=OBSERVED):
    """The largest Wasserstein distance of a marginal from the exact one, in its sds."""
    weighted = np.linalg.solve(noise, MATRIX).T
    covariance = np.linalg.inv(weighted @ MATRIX + np.diag(PRIOR_SD**-2.0))
    mean = covariance @ (weighted @ observed + PRIOR_MEAN / PRIOR_SD**2)
    standardised = (draws[:, :3] - mean) / np.sqrt(covariance.diagonal())
    levels = (np.arange(200) + 0.5) / 200
    gaps = np.quantile(standardised, levels, axis=0) - stats.norm.ppf(levels)[:, None]
    return np.abs(gaps).mean(axis=0).max()
