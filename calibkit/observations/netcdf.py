"""Variables of NetCDF files and xarray objects, with their times and labels."""

import itertools
import warnings
from collections.abc import Hashable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr

from calibkit.arrays import Floats
from calibkit.errors import InputError
from calibkit.observations import limits
from calibkit.observations.calendars import PLAIN, Axis, calendar_name, decode
from calibkit.observations.conversion import dates_axis
from calibkit.observations.names import listed, locate
from calibkit.observations.settings import FileFormat
from calibkit.observations.table import Table

# Values that were never written hold 9.97e36, whether or not the file declares it.
_FILL_FROM = 1e35
_BOUNDS_NAMES = ("time_bounds", "time_bnds")


@contextmanager
def open_netcdf(path: Path) -> Iterator[xr.Dataset]:
    with path.open("rb") as file, warnings.catch_warnings():
        # Several fill values are all masked, which is what xarray would warn of.
        warnings.simplefilter("ignore", xr.SerializationWarning)
        signature = file.read(4)
        file.seek(0)
        # HDF5 takes no lock on an open file, and some shared file systems refuse locks.
        source, engine = (file, "h5netcdf") if signature == b"\x89HDF" else (path, "scipy")
        if signature == b"CDF\x05":
            engine = "netcdf4"
        try:
            dataset = xr.open_dataset(
                source, engine=engine, decode_times=False, decode_timedelta=False, cache=False
            )
        except (OSError, ValueError, TypeError, IndexError, KeyError, ImportError) as error:
            remedy = "install calibkit[netcdf]" if engine == "netcdf4" else "is it cut short?"
            raise InputError(f"the NetCDF file cannot be read: {remedy} ({error})") from None
        with dataset:
            yield dataset


def find_variable(dataset: xr.Dataset, name: str) -> xr.DataArray:
    names = [str(key) for key in dataset.variables]
    return dataset[names[locate(names, name, "variable")]]


def netcdf_table(path: Path, form: FileFormat, wanted: Sequence[str], time: Sequence[str]) -> Table:
    """The first wanted variable flattened, with the others spread over its dimensions."""
    with open_netcdf(path) as whole:
        dataset = select(whole, form.select)
        main = find_variable(dataset, wanted[0])
        limits.check_table(main.size, 1)
        axis, labels = describe(main, dataset, form, time[0] if time else None)
        variables = {found.name: found for found in (find_variable(dataset, n) for n in wanted)}
        columns = {}
        for position, (name, variable) in enumerate(variables.items()):
            if not set(variable.dims) <= set(main.dims):
                raise InputError(f"{name!r} has dimensions that {main.name!r} lacks; use `select`")
            columns[position] = values_of(variable.variable.set_dims(dict(main.sizes))).ravel()
    frame = pd.DataFrame(columns, index=pd.RangeIndex(1, main.size + 1, name="value"))
    units = [str(variable.attrs.get("units", "")) for variable in variables.values()]
    return Table(frame, list(map(str, variables)), form, units, axis=axis, labels=labels)


def values_of(variable: xr.DataArray | xr.Variable) -> np.ndarray:
    values = variable.to_numpy()
    if values.dtype.kind not in "fiub":
        return values.astype(str)
    values = values.astype(float)
    values[np.abs(values) >= _FILL_FROM] = np.nan
    return values


def select(dataset: xr.Dataset, choices: Mapping[str, float | str]) -> xr.Dataset:
    """The cell nearest to the coordinates; a dimension without any is counted from 0."""
    # On an unstructured grid, latitude and longitude together choose along one dimension.
    distances: dict[tuple[Hashable, ...], Floats] = {}
    for name, value in choices.items():
        coordinate = dataset[name] if name in dataset.dims else find_variable(dataset, name)
        if coordinate.ndim > 1:
            dims = listed(map(str, coordinate.dims))
            raise InputError(f"select: {name!r} has several dimensions; give positions in {dims}")
        squares = distances.get(coordinate.dims, 0) + _distances(coordinate, value) ** 2
        if not np.isfinite(squares).any():
            has = listed(labels_of(coordinate), 6)
            raise InputError(f"select: {name} has no {value!r} at that place; it has {has}")
        distances[coordinate.dims] = squares
    return dataset.isel({dims[0]: int(d.argmin()) for dims, d in distances.items() if dims})


def _distances(coordinate: xr.DataArray, value: float | str) -> Floats:
    """From the value to each cell; infinite if the cell cannot hold it."""
    values = values_of(coordinate).ravel()
    if isinstance(value, str) or values.dtype.kind != "f":
        wanted = value if isinstance(value, str) else f"{value:.17g}"
        return np.array([0 if label == wanted else np.inf for label in labels_of(coordinate)])
    distance = np.abs(values - value)
    if str(coordinate.name).lower().startswith("lon"):
        distance = np.abs((distance + 180) % 360 - 180)
    # Whole numbers name things; others lie on a grid, whose cells have a width.
    gaps = np.diff(np.unique(values[np.isfinite(values)]))
    reach = (gaps.max() / 2 if gaps.size else 0.5) * (coordinate.dtype.kind == "f")
    return np.where(distance <= 1.001 * reach, distance, np.inf)


def labels_of(coordinate: xr.DataArray) -> list[str]:
    values = values_of(coordinate).ravel().tolist()
    digits = 7 if coordinate.dtype.kind == "f" else 17
    return [value.strip() if isinstance(value, str) else f"{value:.{digits}g}" for value in values]


def describe(
    variable: xr.DataArray, dataset: xr.Dataset, form: FileFormat, time: str | None = None
) -> tuple[Axis | None, tuple[str, ...] | None]:
    """The times of a flattened variable, or the labels of its cells, if it has either."""
    clock = find_variable(dataset, time) if time else _find_clock(variable, dataset)
    others = [
        d for d in variable.dims if variable.sizes[d] > 1 and (clock is None or d not in clock.dims)
    ]
    if clock is not None and not others and clock.size == variable.size:
        return _axis(clock, dataset, form), None
    if clock is not None and clock.size > 1:
        sizes = ", ".join(f"{d} ({variable.sizes[d]})" for d in others)
        raise InputError(
            f"{variable.name!r} varies with {sizes or 'other dimensions'} as well as time; choose "
            f"one place, such as select = {{ {(others or variable.dims)[0]} = 0 }}"
        )
    return None, _cell_labels(variable, others)


def _cell_labels(variable: xr.DataArray, dims: list[Hashable]) -> tuple[str, ...] | None:
    if not dims or not all(dim in variable.coords for dim in dims):
        return None
    if len(dims) == 1:
        return tuple(labels_of(variable[dims[0]]))
    parts = [[f"{dim}={label}" for label in labels_of(variable[dim])] for dim in dims]
    return tuple(" ".join(sorted(cell)) for cell in itertools.product(*parts))


def _find_clock(variable: xr.DataArray, dataset: xr.Dataset) -> xr.DataArray | None:
    """The variable that gives dates along one of this one's dimensions; else one named time."""
    along = [
        dataset[name]
        for name, candidate in dataset.variables.items()
        if candidate.ndim == 1 and candidate.dims[0] in variable.dims
    ]
    along.sort(key=lambda candidate: candidate.name not in candidate.dims)
    dated = (c for c in along if _holds_dates(c) or " since " in str(c.attrs.get("units", "")))
    return next(itertools.chain(dated, (c for c in along if c.name == "time")), None)


def _holds_dates(clock: xr.DataArray) -> bool:
    first = clock.to_numpy().flat[0] if clock.dtype.kind == "O" and clock.size else None
    return clock.dtype.kind == "M" or hasattr(first, "calendar")


def _axis(clock: xr.DataArray, dataset: xr.Dataset, form: FileFormat) -> Axis:
    units = form.time_units or str(clock.attrs.get("units", ""))
    if not (_holds_dates(clock) or " since " in units):
        return Axis(values_of(clock).ravel(), calendar=PLAIN)
    calendar = form.calendar or str(clock.attrs.get("calendar", "standard"))

    def seconds(times: xr.DataArray) -> tuple[Floats, str]:
        if _holds_dates(times):
            axis = dates_axis(times.to_numpy().ravel())
            return axis.time, axis.calendar
        numbers = values_of(times).ravel()
        if not np.isfinite(numbers).all():
            raise InputError(f"{times.name!r} has missing values; is the file cut short?")
        decoded = decode(numbers, units, calendar)
        # Single precision holds days since the start of a run to a few seconds only.
        rounded = 60 * np.round(decoded / 60) if times.dtype == np.float32 else decoded
        return rounded, calendar_name(calendar)

    time, name = seconds(clock)
    declared = clock.attrs.get("bounds") or clock.encoding.get("bounds")
    edges = next((dataset[key] for key in (declared, *_BOUNDS_NAMES) if key in dataset), None)
    bounds = None
    if edges is not None and edges.size == 2 * clock.size:
        bounds = seconds(edges.transpose(*clock.dims, ..., missing_dims="ignore"))[0].reshape(-1, 2)
    return Axis(time, bounds, name, utc=True, bare_stamps=True)
