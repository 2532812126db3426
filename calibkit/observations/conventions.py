"""What times leave open, so that the study file must say it: stamps and clocks."""

import numpy as np

from calibkit.observations.calendars import DAY, HOUR, PLAIN
from calibkit.observations.intervals import intervals, is_sub_daily, needs_stamp, typical_length
from calibkit.observations.observed import Observed
from calibkit.series import Output


def open_stamps(observed: Observed, output: Output | None = None) -> list[str]:
    sides = [
        ("the observations'", "stamp", observed.data, observed.settings.stamp),
        ("the model's", "model_stamp", output, observed.settings.model_stamp),
    ]
    return [
        f"{whose} times have no bounds, so each may mark any part of an average; set {key} = "
        '"start", "middle", "end" or "instant"'
        for whose, key, side, stamp in sides
        if side is not None and stamp is None and needs_stamp(side)
    ]


def spaced_dates(observed: Observed, output: Output) -> list[str]:
    """A warning where one side's dates, such as weekly ones, may each stand for several days."""
    own, modelled = _spacing(observed.data), _spacing(output)
    key, side = ("stamp", observed.data) if own > modelled else ("model_stamp", output)
    spaced = own != modelled and max(own, modelled) > DAY and min(own, modelled) > 0
    if not spaced or getattr(observed.settings, key):
        return []
    if not 0 < typical_length(intervals(side, None)) < 0.5 * max(own, modelled):
        return []
    return [
        f"dates {max(own, modelled) / DAY:g} days apart are not taken as means of the time between "
        f'them; set {key} = "start", "middle" or "end" if they are, or "instant" if not'
    ]


def _spacing(output: Output) -> float:
    """The step between most dates; 0 if they have none."""
    if output.time is None or output.calendar == PLAIN or len(output.time) < 3:
        return 0.0
    gaps = np.diff(np.sort(output.time))
    step = float(np.median(gaps))
    return step if np.mean(np.abs(gaps - step) <= 0.05 * step) > 0.5 else 0.0


def open_clocks(observed: Observed, output: Output) -> list[str]:
    if not _clocks_matter(observed.data, output):
        return []
    offset, model_offset = observed.settings.utc_offset, observed.settings.model_utc_offset
    model_open = model_offset is None and not output.utc
    if offset is None and not _zoned(observed.data):
        return [
            "times finer than a day need utc_offset, the hours by which the observations' clock "
            "is ahead of UTC (-6 for US Central standard time, 0 for UTC)"
            + ", and model_utc_offset for the model's clock"
            * model_open
        ]
    if offset and model_open:
        return [
            f"say which clock the model keeps: model_utc_offset = {offset:g} for the same as the "
            "observations, or 0 for UTC"
        ]
    return []


def clock_shift(observed: Observed, output: Output) -> float:
    """Seconds from the observations' clock to the model's."""
    if not _clocks_matter(observed.data, output):
        return 0.0
    own = 0 if _zoned(observed.data) else observed.settings.utc_offset or 0
    model = 0 if _zoned(output) else observed.settings.model_utc_offset or 0
    return HOUR * (model - own)


def _clocks_matter(data: Output, output: Output) -> bool:
    """Days and months are compared as they are named."""
    return data.calendar != PLAIN and (is_sub_daily(data) or is_sub_daily(output))


def _zoned(output: Output) -> bool:
    """Whether each time stated its zone. A NetCDF file only implies UTC, and often wrongly."""
    return output.utc and not output.bare_stamps
