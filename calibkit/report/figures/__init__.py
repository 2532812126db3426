"""The report's figures. Each returns a matplotlib Figure that pyplot does not know of."""

from calibkit.report.figures.chains import trace_figure
from calibkit.report.figures.maps import map_figure
from calibkit.report.figures.parameters import corner_figure, interval_figure, marginal_figure
from calibkit.report.figures.predictions import matching_figure, predictive_figure
from calibkit.report.figures.runs import (
    refinement_figure,
    screen_figure,
    sensitivity_figure,
    surrogate_figure,
)
from calibkit.report.figures.skill import (
    compared_parameters_figure,
    compared_ranks_figure,
    rank_figure,
    series_skill_figure,
    site_figure,
)

__all__ = [
    "compared_parameters_figure",
    "compared_ranks_figure",
    "corner_figure",
    "interval_figure",
    "map_figure",
    "marginal_figure",
    "matching_figure",
    "predictive_figure",
    "rank_figure",
    "refinement_figure",
    "screen_figure",
    "sensitivity_figure",
    "series_skill_figure",
    "site_figure",
    "surrogate_figure",
    "trace_figure",
]
