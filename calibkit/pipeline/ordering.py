"""A result with its parameters in the order in which the user wrote them."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from calibkit.pipeline.outputs import Result


def in_order(result: Result, names: Sequence[str]) -> Result:
    """`names` are the model's parameters. The error model's stay after them."""
    current = result.parameters.names
    order = [*map(current.index, names), *range(len(names), len(current))]

    def arranged(record: Any, *fields: str) -> Any:
        if record is None:
            return None
        return replace(record, **{name: _taken(getattr(record, name), order) for name in fields})

    table = ("names", "labels", "units", "priors", "log", "default", "prior_draws")
    return replace(
        arranged(result, "next_batch"),
        parameters=arranged(result.parameters, *table),
        draws=arranged(
            result.draws, "names", "values", "rhat", "ess", "nonfinite_points", "warmup"
        ),
        runs=arranged(result.runs, "x"),
        sensitivity=arranged(result.sensitivity, "first_order", "total"),
    )


def _taken(values: Any, order: list[int]) -> Any:
    """Along the last axis, which may hold the model's parameters only."""
    if isinstance(values, np.ndarray):
        return values[..., order[: values.shape[-1]]]
    return values and tuple(values[j] for j in order)
