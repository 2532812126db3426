"""Convergence diagnostics for draws of shape (chain, draw, parameter)."""

from calibkit.diagnostics.ranks import ess_bulk, ess_tail, rhat, rhat_and_ess

__all__ = ["ess_bulk", "ess_tail", "rhat", "rhat_and_ess"]
