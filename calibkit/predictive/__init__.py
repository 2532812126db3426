"""Predictive tests: does an ensemble of replicated observations resemble the real ones?"""

from calibkit.predictive.ensemble import coverage, crps, mae, rank_histogram
from calibkit.predictive.testing import predictive_test

__all__ = ["coverage", "crps", "mae", "predictive_test", "rank_histogram"]
