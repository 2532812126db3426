"""Tables and NetCDF variables with a row for each run."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from calibkit.arrays import Floats
from calibkit.errors import InputError
from calibkit.observations import limits
from calibkit.observations.calendars import decode_axis, on_axis
from calibkit.observations.cells import is_number
from calibkit.observations.dates import parse_dates
from calibkit.observations.files import is_netcdf
from calibkit.observations.markers import without_markers
from calibkit.observations.names import label_positions, listed, locate
from calibkit.observations.settings import FileFormat
from calibkit.observations.table import Table
from calibkit.observations.text_files import load_table, table_blocks
from calibkit.series import Output

_RUN = re.compile(
    r"(?i)(run|member|ens|ensemble|sample|realization|case|sim|simulation)s?([ _]?id)?|id"
)


def read_parameter_rows(
    path: Path, form: FileFormat, names: Sequence[str], run_dimension: str | None
) -> tuple[list[str], Floats]:
    """The runs' ids, and the values of the named parameters, (n, d)."""
    if is_netcdf(path):
        return _netcdf_parameters(path, names, run_dimension)
    table = load_table(path, _unselected(form), None, names)
    positions = [table.position(name) for name in names]
    at = _id_column(table)
    if at in positions:
        raise InputError(
            f"the first column must hold run ids, but is the parameter {table.names[at]!r}"
        )
    return _ids(table, at), np.column_stack([table.numbers(j) for j in positions])


def read_output_rows(
    path: Path, form: FileFormat, variables: Sequence[str], run_dimension: str | None
) -> Iterator[tuple[str, list[str], list[Output]]]:
    """Blocks of runs: a variable's name ("" in a table), the runs' ids, and their outputs."""
    if is_netcdf(path):
        yield from _netcdf_outputs(path, form, variables, run_dimension)
        return
    template = None
    for table in table_blocks(path, _unselected(form), None, by_run=True):
        at = _id_column(table)
        if template is None:
            named = (j for j, name in enumerate(table.names) if j != at and name)
            columns = [j for j in named if not table.holds_text(j)]
            template = _named_by(tuple(table.names[j] for j in columns), form)
        yield "", _ids(table, at), [replace(template, values=row) for row in table.matrix(columns)]


def _named_by(labels: tuple[str, ...], form: FileFormat) -> Output:
    """An output without values. Labels that are plainly dates become times on matching."""
    label_positions(labels, ())
    output = Output(np.empty(0), labels=labels)
    if form.time_units and all(map(is_number, labels)):
        return on_axis(
            output, decode_axis(np.array(labels, dtype=float), form.time_units, form.calendar)
        )
    return on_axis(output, parse_dates(labels, form.date_format)) if form.date_format else output


def _unselected(form: FileFormat) -> FileFormat:
    return form.model_copy(update={"select": {}})


def _id_column(table: Table) -> int:
    """The first column, unless only another is named like an id."""
    named = [j for j, name in enumerate(table.names) if _RUN.fullmatch(name)]
    return named[0] if len(named) == 1 else 0


def _ids(table: Table, position: int) -> list[str]:
    ids = table.text(position)
    if "" in ids:
        raise table.fault(ids.index(""), position, "the run id is empty")
    return ids


def _run_dimension(dataset: Any, given: str | None) -> str:
    dims = [str(dim) for dim in dataset.dims]
    if given:
        return dims[locate(dims, given, "dimension")]
    named = dims if len(dims) == 1 else [dim for dim in dims if _RUN.fullmatch(dim)]
    if len(named) != 1:
        raise InputError(f"set run_dimension to the one of {listed(dims)} that counts the runs")
    return named[0]


def _netcdf_ids(dataset: Any, dim: str) -> list[str]:
    from calibkit.observations.netcdf import labels_of

    return labels_of(dataset[dim] if dim in dataset.coords else dataset[dim] + 1)


def _netcdf_parameters(
    path: Path, names: Sequence[str], run_dimension: str | None
) -> tuple[list[str], Floats]:
    from calibkit.observations.netcdf import find_variable, open_netcdf, values_of

    with open_netcdf(path) as dataset:
        dim = _run_dimension(dataset, run_dimension)
        variables = [find_variable(dataset, name) for name in names]
        if wrong := [str(variable.name) for variable in variables if variable.dims != (dim,)]:
            raise InputError(f"the parameter {wrong[0]!r} must have the one dimension {dim!r}")
        return _netcdf_ids(dataset, dim), np.column_stack([values_of(v) for v in variables])


def _netcdf_outputs(
    path: Path, form: FileFormat, names: Sequence[str], run_dimension: str | None
) -> Iterator[tuple[str, list[str], list[Output]]]:
    from calibkit.observations import netcdf

    with netcdf.open_netcdf(path) as whole:
        dataset = netcdf.select(whole, form.select)
        dim = _run_dimension(dataset, run_dimension)
        ids = _netcdf_ids(dataset, dim)
        by_run = [v for v in dataset.data_vars.values() if dim in v.dims and v.dtype.kind in "fiu"]
        variables = [netcdf.find_variable(dataset, name) for name in names]
        variables = variables or [v for v in by_run if v.ndim > 1] or by_run
        limits.check_table(
            len(ids), sum(variable.size for variable in variables) // max(len(ids), 1)
        )
        for variable in variables:
            if dim not in variable.dims:
                raise InputError(f"{variable.name!r} does not vary with {dim!r}")
            axis, labels = netcdf.describe(variable.isel({dim: 0}), dataset, form)
            units = str(variable.attrs.get("units", ""))
            template = on_axis(Output(np.empty(0), labels=labels, units=units), axis)
            values = netcdf.values_of(variable.transpose(dim, ...)).reshape(len(ids), -1)
            values = without_markers(values, form)
            yield str(variable.name), ids, [replace(template, values=row) for row in values]
