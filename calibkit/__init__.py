"""Bayesian calibration of expensive simulators."""

from importlib import import_module
from typing import Any

__version__ = "0.1.0"

# Names load on first use, so that `import calibkit` and `calibkit --help` answer at once.
_HOMES = {
    "InputError": "errors",
    "Parameter": "parameters",
    "ParameterSpace": "parameters",
    "truncated": "priors",
    "Draws": "draws",
    "Series": "series",
    "qmc_design": "design",
    "screen_support": "screening",
    "fit_surrogate": "surrogates",
    "sample": "execution.sampling",
    "calibrate": "pipeline.library",
    "Result": "pipeline.outputs",
    "run_study": "pipeline.commands",
    "compare_error_models": "pipeline.comparison",
    "Surrogate": "surrogates",
    "SurrogateRegressor": "surrogate_estimator",
    "sobol_indices": "surrogates",
    "load_surrogate": "surrogates",
    "load_calibration": "pipeline.outputs",
    "read_table": "observations",
    "observe_values": "observations",
    "ErrorModel": "noise",
    "NoiseSettings": "noise.settings",
    "vgopt_posterior": "vgopt",
    "crps": "predictive",
    "rank_histogram": "predictive",
}
__all__ = sorted(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'calibkit' has no attribute {name!r}")
    return getattr(import_module(f"calibkit.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
