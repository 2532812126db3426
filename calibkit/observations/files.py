"""One way in for every kind of file."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from calibkit.errors import InputError
from calibkit.observations.calendars import PLAIN, convert_bounds, on_axis
from calibkit.observations.settings import FileFormat, OutputSettings, VariableSettings, as_list
from calibkit.observations.table import Table
from calibkit.observations.text_files import load_table
from calibkit.observations.time_columns import read_times
from calibkit.series import Output


@contextmanager
def faults_of(path: Path | str) -> Iterator[None]:
    """Name the file in the message of any fault."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    except OSError as error:
        raise InputError(f"{path}: {error.strerror or error}") from None


def is_netcdf(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(4) in (b"CDF\x01", b"CDF\x02", b"CDF\x05", b"\x89HDF")


def open_variable(
    path: Path, settings: VariableSettings, numbers: Sequence[str] = (), texts: Sequence[str] = ()
) -> tuple[Output, Table]:
    """A variable with its times or labels, and a table that holds the other columns named."""
    numbers, texts = [settings.column, *numbers], [*texts, *filter(None, [settings.label])]
    if is_netcdf(path):
        from calibkit.observations.netcdf import netcdf_table

        table = netcdf_table(path, settings, [*numbers, *texts], settings.time)
    else:
        table = load_table(path, settings, numbers, [*settings.time, *texts])
    converted = (settings.scale, settings.offset) != (1, 0)
    stated = "" if converted else table.units_of(settings.column)
    output = Output(
        table.numbers(settings.column) * settings.scale + settings.offset,
        labels=tuple(table.text(settings.label)) if settings.label else table.labels,
        units=stated if settings.units is None else settings.units,
    )
    return on_axis(output, read_times(table, settings.time)), table


def read_output(folder: Path, settings: OutputSettings) -> Output:
    """One output of the run in `folder`. Several files are joined in the order of their names."""
    named = folder / settings.file
    paths = [named] if named.exists() else sorted(folder.glob(settings.file))
    if not paths:
        raise InputError(f"the run wrote no file {settings.file!r}")
    parts = []
    for path in paths:
        with faults_of(path.name):
            parts.append(open_variable(path, settings)[0])
    first = parts[0]
    if len(parts) > 1 and first.time is None:
        raise InputError(f"{len(paths)} files match {settings.file!r}; to join them, name `time`")
    kinds = [(part.calendar, part.units, part.time is None, part.bounds is None) for part in parts]
    if len(set(kinds)) > 1:
        raise InputError(f"the files {settings.file!r} differ in their units or kind of times")
    joined: dict[str, Any] = {
        key: np.concatenate([getattr(part, key) for part in parts])
        for key in ("values", "time", "bounds")
        if getattr(first, key) is not None
    }
    labels = first.labels and tuple(label for part in parts for label in part.labels or ())
    return replace(first, labels=labels, **joined)


def read_table(
    path: str | PathLike[str], time: str | Sequence[str] = (), **options: Any
) -> pd.DataFrame:
    """A text table or workbook, read as observations are, with NaN for missing values.

    Parameters
    ----------
    time
        The column of times, which becomes the index: each interval's start, if it is known.
    options
        The keys of a study file that settle a format: `missing`, `date_format`, `sheet`, ...
    """
    times = list(as_list(time))
    with faults_of(Path(path)):
        table = load_table(Path(path), FileFormat(**options), None, times)
        axis = read_times(table, times)
        used = {table.position(name) for name in times}
        others = [j for j in table.frame.columns if j not in used]
        columns = {j: table.text(j) if table.holds_text(j) else table.numbers(j) for j in others}
    frame = pd.DataFrame(columns).rename(columns=dict(enumerate(table.names)))
    if axis is None:
        return frame
    if axis.calendar == PLAIN:
        return frame.set_axis(pd.Index(axis.time, name=times[0]))
    starts = convert_bounds(np.column_stack([axis.time] * 2), axis.calendar, "standard")[:, 0]
    stamps = np.round(starts).astype(np.int64).astype("datetime64[s]")
    return frame.set_axis(pd.DatetimeIndex(stamps, tz="UTC" if axis.utc else None, name=times[0]))
