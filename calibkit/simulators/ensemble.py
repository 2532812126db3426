"""Runs made elsewhere: a table of parameters and a table of outputs, matched by run id."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from pydantic import BeforeValidator, Field, field_validator

from calibkit.arrays import Floats
from calibkit.errors import InputError
from calibkit.observations.names import label_positions, listed
from calibkit.observations.settings import FileFormat, as_list
from calibkit.parameters import ParameterSpace
from calibkit.series import Output, Outputs
from calibkit.settings import InputPath

Paths = Annotated[tuple[InputPath, ...], BeforeValidator(as_list), Field(min_length=1)]


class EnsembleSettings(FileFormat):
    """`ensemble = { ... }`. Each side may list several files, such as later batches of runs."""

    parameters: Paths
    outputs: dict[str, Paths] = Field(description="Files, or a table of files by variable.")
    variables: Annotated[tuple[str, ...], BeforeValidator(as_list)] = Field(
        default=(), description="The NetCDF variables to read; by default all that vary by run."
    )
    parameter_sheet: str | None = Field(default=None, description="`sheet` is that of the outputs.")
    run_dimension: str | None = Field(
        default=None, description="The NetCDF dimension that counts runs."
    )

    @field_validator("outputs", mode="before")
    @classmethod
    def _unnamed(cls, given: Any) -> Any:
        return given if isinstance(given, dict) else {"": given}

    @property
    def files(self) -> tuple[Path, ...]:
        return (*self.parameters, *(path for paths in self.outputs.values() for path in paths))


def read_ensemble(
    settings: EnsembleSettings, space: ParameterSpace
) -> tuple[tuple[str, ...], Floats, list[Outputs | None]]:
    """The runs' ids, their parameters (n, d), and their outputs; None for a run without any.

    Runs are in order of id, so the order of rows and files changes no result.
    """
    from calibkit.observations.files import faults_of
    from calibkit.observations.run_tables import read_output_rows, read_parameter_rows

    points: dict[str, Floats] = {}
    form = settings.model_copy(update={"sheet": settings.parameter_sheet})
    for path in settings.parameters:
        with faults_of(path):
            ids, x = read_parameter_rows(path, form, space.names, settings.run_dimension)
            check_points(ids, x, space)
            for name, value in space.fixed.items():
                try:
                    _, given = read_parameter_rows(path, form, [name], settings.run_dimension)
                except InputError:
                    continue
                if not np.allclose(given, value, rtol=1e-3, atol=0):
                    raise InputError(
                        f"{name} is fixed at {value:g}, but these runs have it from "
                        f"{given.min():g} to {given.max():g}; give it that value, or a prior"
                    )
            _add(points, ids, x)
    order = tuple(sorted(points, key=lambda run: (len(run), run)))
    outputs: list[Outputs] = [{} for _ in order]
    for key, paths in settings.outputs.items():
        for path in paths:
            with faults_of(path):
                for name, ids, rows in read_output_rows(
                    path, settings, settings.variables, settings.run_dimension
                ):
                    _assign(outputs, order, "/".join(filter(None, [key, name])), ids, rows)
    names = {name for run in outputs for name in run}
    if not names:
        raise InputError(f"{settings.files[-1]}: no run has any output")
    runs = [run if len(run) == len(names) else None for run in outputs]
    return order, np.array([points[run] for run in order]), runs


def _add(points: dict[str, Floats], ids: Sequence[str], x: Floats) -> None:
    for run, point in zip(ids, x, strict=True):
        if run in points:
            raise InputError(f"the run id {run!r} is used twice; the first column must hold ids")
        points[run] = point


def check_points(ids: Sequence[str], x: Floats, space: ParameterSpace) -> None:
    """Refuse runs outside the prior, which are most often in other units."""
    for row, column in np.argwhere(~np.isfinite(x))[:1]:
        raise InputError(f"run {ids[row]!r} has no value for {space.names[column]!r}")
    # A table written with few digits may round a value past the end of its range.
    scaled = space.to_scaled(x)
    low, high = space.scaled_bounds
    outside = ~((scaled >= low - 1e-3) & (scaled <= high + 1e-3))
    for row, column in np.argwhere(outside)[:1]:
        raise InputError(
            f"run {ids[row]!r} has {space.names[column]} = {x[row, column]:g}, outside its prior "
            f"({space.priors[column].description}), as do {outside.any(axis=1).sum() - 1} other "
            "runs; give the table in physical units, widen the prior, or delete those runs"
        )


def _assign(
    outputs: list[Outputs], order: Sequence[str], name: str, ids: Sequence[str], rows: list[Output]
) -> None:
    positions = label_positions(order, ids)
    if unknown := [run for run, at in zip(ids, positions, strict=True) if at is None]:
        raise InputError(
            f"the runs {listed(unknown, 5)} have no parameters; the first column of both tables "
            f"must hold the same run ids, such as {listed(order[:3])}"
        )
    for run, position, row in zip(ids, positions, rows, strict=True):
        if position is None or np.isnan(row.values).all():
            continue
        if name in outputs[position]:
            raise InputError(f"the run {run!r} has outputs twice; delete one of its rows")
        outputs[position][name] = row
