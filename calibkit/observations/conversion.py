"""What a Python model returns, as outputs. Plain arrays need neither pandas nor xarray."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from datetime import date
from typing import Any

import numpy as np

from calibkit.arrays import Floats
from calibkit.errors import InputError
from calibkit.observations.calendars import EPOCH, PLAIN, Axis, calendar_name, on_axis
from calibkit.observations.dates import parse_dates
from calibkit.observations.settings import FileFormat
from calibkit.series import Output, Outputs

GRID = "array"
"""The name of a lone array with several dimensions, which is flattened row by row."""


def as_outputs(result: Any) -> Outputs:
    """Outputs from a number, an array, a pandas or xarray object, or a dict of these.

    The keys of nested dicts are joined: {"US-MOz": {"LE": ...}} gives "US-MOz/LE".
    """
    library = type(result).__module__.partition(".")[0]
    if library == "xarray":
        return _from_xarray(result)
    if _names_variables(result):
        result = _indexed_by_dates(result) if library == "pandas" else result
        outputs = {
            f"{key}/{name}" if _names_variables(item) else str(key): output
            for key, item in result.items()
            for name, output in as_outputs(item).items()
        }
        if not outputs:
            raise InputError(f"the model returned an empty {type(result).__name__}")
        return outputs
    if isinstance(result, Output):
        return {"": result}
    values = _numbers(result)
    if library == "pandas" and hasattr(result, "index"):
        units = str(result.attrs.get("units", ""))
        return {"": _on_index(Output(values, units=units), result.index)}
    return {GRID if values.squeeze().ndim > 1 else "": Output(values.ravel())}


def _names_variables(item: Any) -> bool:
    return isinstance(item, Mapping) or hasattr(item, "columns")


def _indexed_by_dates(frame: Any) -> Any:
    """A DataFrame with its column of dates, if it has one, as the index."""
    dated = [name for name, dtype in frame.dtypes.items() if dtype.kind == "M"]
    return frame.set_index(dated[0]) if len(dated) == 1 else frame


def _numbers(result: Any) -> Floats:
    """A copy, since a model may reuse its array."""
    with suppress(TypeError, ValueError):
        if isinstance(result, np.ma.MaskedArray):
            return np.ma.filled(result.astype(float), np.nan)
        if not (result is None or isinstance(result, str) or np.iscomplexobj(result)):
            return np.array(result, dtype=float)
    raise InputError(
        f"the model returned {result!r:.80}; it must return real numbers: an array, a pandas "
        "Series, or a dict of them"
    )


def _on_index(output: Output, index: Any) -> Output:
    import pandas as pd

    if isinstance(index, pd.RangeIndex) and (index.start, index.step) == (0, 1):
        return output
    if index.dtype.kind in "fiu":
        return replace(output, time=index.to_numpy(dtype=float), calendar=PLAIN)
    if index.dtype.kind == "m":
        return replace(output, time=index.total_seconds().to_numpy() / 86400, calendar=PLAIN)
    if index.nlevels == 1 and index.hasnans:
        raise InputError("the index of the Series has missing entries")
    if isinstance(index, pd.PeriodIndex):
        first, last = (index.asfreq("s", how).asi8 for how in ("start", "end"))
        bounds = np.column_stack([first, last + 1.0])
        return replace(output, time=bounds[:, 0].copy(), bounds=bounds)
    if isinstance(index, pd.DatetimeIndex):
        zoned = index.tz is not None
        dates = (index.tz_convert(None) if zoned else index).to_numpy()
        return replace(output, time=_seconds(dates), utc=zoned)
    if len(index) and (isinstance(index[0], date) or hasattr(index[0], "calendar")):
        return on_axis(output, dates_axis(index.to_numpy()))
    keys = index.tolist() if index.nlevels == 1 else [" ".join(map(str, key)) for key in index]
    return replace(output, labels=tuple(map(str, keys)))


def _seconds(dates: np.ndarray) -> Floats:
    return dates.astype("datetime64[ms]").astype(np.int64) / 1000


def dates_axis(dates: np.ndarray) -> Axis:
    """From an array of NumPy, Python or cftime dates, or of text."""
    if dates.dtype.kind == "M":
        return Axis(_seconds(dates))
    if not hasattr(dates[0], "calendar"):
        return parse_dates([str(one) for one in dates])
    import cftime

    seconds = np.asarray(cftime.date2num(dates, EPOCH, dates[0].calendar), dtype=float)
    return Axis(seconds, calendar=calendar_name(dates[0].calendar))


def _from_xarray(result: Any) -> Outputs:
    from calibkit.observations.netcdf import describe, values_of

    dataset = result if hasattr(result, "data_vars") else result.to_dataset(name="")
    outputs = {}
    for name, variable in dataset.data_vars.items():
        if variable.dtype.kind in "fiub" and not str(name).endswith(("_bnds", "_bounds")):
            axis, labels = describe(variable, dataset, FileFormat())
            units = str(variable.attrs.get("units", ""))
            output = Output(values_of(variable).ravel(), labels=labels, units=units)
            # Unlike a file's, the times of an object in memory may be on any clock.
            outputs[str(name)] = replace(on_axis(output, axis), utc=False)
    return outputs
