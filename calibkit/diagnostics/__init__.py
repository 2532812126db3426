"""Convergence diagnostics for draws of shape (chain, draw, parameter)."""

from calibkit.diagnostics.moments import ShrinkFactors, gelman_rubin, geweke
from calibkit.diagnostics.pooled import bootstrap_metric, quantile_trace
from calibkit.diagnostics.ranks import ess_bulk, ess_tail, rhat, rhat_and_ess
from calibkit.diagnostics.run_length import RunLength, mcgibbsit, raftery_lewis

__all__ = [
    "RunLength",
    "ShrinkFactors",
    "bootstrap_metric",
    "ess_bulk",
    "ess_tail",
    "gelman_rubin",
    "geweke",
    "mcgibbsit",
    "quantile_trace",
    "raftery_lewis",
    "rhat",
    "rhat_and_ess",
]
