"""Error models: how observations scatter about a model's predictions."""

from calibkit.noise.checks import check_residuals
from calibkit.noise.model import ErrorModel

__all__ = ["ErrorModel", "check_residuals"]
