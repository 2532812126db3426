"""Signs that a model and observations are shifted in time or in different units."""

from collections.abc import Iterator

import numpy as np

from calibkit.arrays import Floats
from calibkit.observations.calendars import DAY, format_time
from calibkit.series import Series

_MIN_PAIRS = 12
_MAX_RATIO = 20
# A shift must explain this much more of the variance to be worth a warning.
_MIN_GAIN, _MIN_CORRELATION = 0.25, 0.6


def doubts(series: Series, predicted: Floats) -> Iterator[str]:
    if (lacking := np.flatnonzero(~np.isfinite(predicted))).size:
        yield (
            f"the model has no finite value for {len(lacking):,} observations, the first at "
            f"{_place(series, lacking[0])}; if no run has, mask them or leave them out"
        )
        return
    observed_size, size = np.abs(series.values).mean(), np.abs(predicted).mean()
    if min(size, observed_size) * _MAX_RATIO < max(size, observed_size):
        yield (
            f"the model's values are about {size:.3g} in size but the observations' are "
            f"{observed_size:.3g}; check the units, and convert with `scale`"
        )
    if series.dated and series.time is not None and len(series.time) > _MIN_PAIRS:
        yield from _lag(series.time, series.values, predicted)


def _place(series: Series, position: int) -> str:
    if series.labels is not None:
        return repr(series.labels[position])
    if series.time is None:
        return f"position {position + 1} of those compared"
    time = series.time[position]
    return format_time(time * DAY, "standard") if series.dated else f"{time:g}"


def _lag(time: Floats, observed: Floats, predicted: Floats) -> Iterator[str]:
    step = float(np.median(np.diff(time)))
    # Clocks differ by up to 14 hours, and conventions of stamps by one step.
    most = int(np.clip(14 / 24 / step, 2, 60))
    lags = range(-most, most + 1)
    correlations = np.array([_correlation(time, observed, predicted, lag, step) for lag in lags])
    best, unshifted = int(correlations.argmax()), correlations[most]
    gained = 1 - correlations[best] < (1 - _MIN_GAIN) * (1 - unshifted) - 1e-9
    if gained and correlations[best] > _MIN_CORRELATION:
        days = abs(lags[best]) * step
        shift = f"{24 * days:.3g} h" if days < 1 else f"{days:.3g} days"
        yield (
            f"the model runs {shift} {'behind' if lags[best] > 0 else 'ahead of'} the observations "
            f"(correlation {correlations[best]:.2f} when shifted, {unshifted:.2f} as matched); "
            "check utc_offset, stamp and model_stamp"
        )


def _correlation(time: Floats, observed: Floats, predicted: Floats, lag: int, step: float) -> float:
    """Between each observation and the model's value `lag` steps later."""
    later = np.minimum(np.searchsorted(time, time + (lag - 0.25) * step), len(time) - 1)
    paired = np.abs(time[later] - time - lag * step) <= 0.25 * step
    first, second = observed[paired], predicted[later[paired]]
    if len(first) < _MIN_PAIRS or not (np.ptp(first) and np.ptp(second)):
        return 0.0
    return float(np.corrcoef(first, second)[0, 1])
