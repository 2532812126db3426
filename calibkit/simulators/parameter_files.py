"""Setting values in a copy of a NetCDF parameter file. All other bytes stay as they are."""

import io
import re
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from calibkit.errors import InputError
from calibkit.parameters import ParameterSpace
from calibkit.simulators.formats import FieldOverflowError
from calibkit.simulators.settings import ParameterFileSettings
from calibkit.simulators.templates import Field, element_names


class _Variable(NamedTuple):
    values: Any
    """Takes NumPy indexing, and writes through to the file's bytes."""
    attributes: Mapping[str, Any]


class _Edit(NamedTuple):
    variable: str
    cells: np.ndarray
    """Flat indices."""
    parameter: str
    scale: bool


class ParameterFile:
    def __init__(self, settings: ParameterFileSettings, space: ParameterSpace) -> None:
        self.content = settings.source.read_bytes()
        self.fields: list[Field] = []
        self._edits: list[_Edit] = []
        place = str(settings.source)
        try:
            with _opened(io.BytesIO(self.content)) as variables:
                labels = _labels(variables, settings.labels)
                for scale, table in ((False, settings.set), (True, settings.scale)):
                    for target, parameter in sorted(table.items()):
                        place = f"{settings.source}, {target!r}"
                        self._plan(variables, labels, target, parameter, scale, space, place)
        except InputError as error:
            raise InputError(f"{place}: {error}") from None

    def render(self, values: Mapping[str, float]) -> bytes:
        buffer = io.BytesIO(self.content)
        with _opened(buffer) as variables:
            for edit in self._edits:
                stored = variables[edit.variable].values
                array = np.array(stored[...])
                old = array.flat[edit.cells] if edit.scale else 1
                array.flat[edit.cells] = old * np.float64(values[edit.parameter])
                stored[...] = array
        return buffer.getvalue()

    def _plan(
        self,
        variables: Mapping[str, _Variable],
        labels: list[str],
        target: str,
        parameter: str,
        scale: bool,
        space: ParameterSpace,
        place: str,
    ) -> None:
        name, _, index = target.removesuffix("]").partition("[")
        variable = _find(variables, name.strip())
        dtype, shape = variable.values.dtype, variable.values.shape
        packed = {"scale_factor", "add_offset"} & variable.attributes.keys()
        if packed or dtype.kind not in ("f" if scale else "fiu"):
            raise InputError(f"the variable is packed or of type {dtype}; store it as floats")
        cells = _select(np.arange(int(np.prod(shape))).reshape(shape), index, labels)
        elements = element_names(parameter, space)
        keys = space.parameters[parameter].index if parameter in space.parameters else None
        if keys is None:
            groups = [cells]
        elif not isinstance(keys, int):
            groups = [_by_key(cells, key, labels) for key in keys]
        elif cells.size == keys:
            groups = list(cells.ravel())
        else:
            raise InputError(f"{cells.size} values are selected, but {parameter!r} has {keys}")
        flat = np.ravel(variable.values[...])
        fills = [variable.attributes.get(key, np.nan) for key in ("_FillValue", "missing_value")]
        for element, group in zip(elements, map(np.ravel, groups), strict=True):
            if scale:
                group = group[~np.isin(flat[group], np.hstack(fills))]
            elif any(e.variable == name and np.isin(group, e.cells).any() for e in self._edits):
                raise InputError("some of these values are set twice; remove one entry")
            if not group.size:
                raise InputError("no value is selected")
            self._edits.append(_Edit(name.strip(), group, element, scale))
            write = repr if scale else partial(_as_stored, dtype)
            self.fields.append(Field(element, place, write, dtype.kind != "f"))


def _as_stored(dtype: np.dtype, value: float) -> str:
    limits: Any = np.finfo(dtype) if dtype.kind == "f" else np.iinfo(dtype)
    if not float(limits.min) <= value <= float(limits.max):
        raise FieldOverflowError(f"{value!r} does not fit the type {dtype.name}")
    return repr(float(dtype.type(value if dtype.kind == "f" else round(value))))


def _select(cells: np.ndarray, index: str, labels: list[str]) -> np.ndarray:
    """Apply an index as NumPy would: "3", "0, 1:4" or a label."""
    if not index:
        return cells
    if index.strip() in labels:
        return _by_key(cells, index.strip(), labels)
    parts: list[int | slice] = []
    for part in (part.strip() for part in index.split(",")):
        if span := re.fullmatch(r"(\d*):(\d*)", part):
            parts.append(slice(*(int(end) if end else None for end in span.groups())))
        else:
            parts.append(_position(part, labels))
    try:
        return np.asarray(cells[tuple(parts)])
    except IndexError:
        raise InputError(
            f"the index is outside the shape {cells.shape}; it counts from 0"
        ) from None


def _by_key(cells: np.ndarray, key: str, labels: list[str]) -> np.ndarray:
    axes = [a for a, size in enumerate(cells.shape) if size == len(labels) or not labels]
    position = _position(key, labels)
    if len(axes) != 1 or position >= cells.shape[axes[0]]:
        raise InputError(f"{key!r} fits no single axis of the shape {cells.shape}; give an index")
    return np.asarray(np.take(cells, position, axes[0]))


def _position(key: str, labels: list[str]) -> int:
    if labels.count(key) == 1:
        return labels.index(key)
    if key.isdecimal():
        return int(key)
    known = f"the labels are {', '.join(labels)}" if labels else "`labels` names no variable"
    raise InputError(f"{key!r} is neither an index nor a unique label; {known}")


def _labels(variables: Mapping[str, _Variable], name: str | None) -> list[str]:
    rows = [] if name is None else _find(variables, name).values[...]
    texts = (row.tobytes() if isinstance(row, np.ndarray) else row for row in rows)
    return [t.decode().strip("\0 ") if isinstance(t, bytes) else str(t) for t in texts]


def _find(variables: Mapping[str, _Variable], name: str) -> _Variable:
    if name not in variables:
        raise InputError(f"there is no variable {name!r}; there are {', '.join(sorted(variables))}")
    return variables[name]


@contextmanager
def _opened(buffer: io.BytesIO) -> Iterator[dict[str, _Variable]]:
    signature = bytes(buffer.getbuffer()[:4])
    if signature == b"\x89HDF":
        import h5py

        with h5py.File(buffer, "r+") as file:
            items = [(name, item) for name, item in file.items() if isinstance(item, h5py.Dataset)]
            yield {name: _Variable(item, item.attrs) for name, item in items}
    elif signature in (b"CDF\x01", b"CDF\x02"):
        yield _classic_variables(buffer)
    else:
        raise InputError("this is not a classic or NetCDF-4 file; convert it with `nccopy -k nc4`")


def _classic_variables(buffer: io.BytesIO) -> dict[str, _Variable]:
    """Views into the buffer. SciPy finds them; its writer would rearrange the file."""
    from scipy.io import netcdf_file

    with tempfile.TemporaryFile() as copy:
        copy.write(buffer.getbuffer())
        copy.seek(0)
        with netcdf_file(copy, mmap=True) as file:
            origin = file._mm_buf.ctypes.data
            return {
                name: _Variable(_same_view(v.data, origin, buffer), v._attributes)
                for name, v in file.variables.items()
            }


def _same_view(mapped: np.ndarray, origin: int, buffer: io.BytesIO) -> np.ndarray:
    offset = mapped.ctypes.data - origin if mapped.size else 0
    return np.ndarray(mapped.shape, mapped.dtype, buffer.getbuffer(), offset, mapped.strides)
