"""Matching by time. Signals are built on a fine grid, so that every average is known."""

from itertools import pairwise

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st

from calibkit import InputError
from calibkit.observations import align, as_outputs, observe_values
from calibkit.observations.intervals import resampling

BEFORE = {"start": 0, "middle": 0.5, "end": 1}
STAMPS, SEEDS = st.sampled_from(list(BEFORE)), st.integers(0, 2**16)
STEPS = st.sampled_from([30, 60, 180, 360])


def signal(index, seed=0):
    return pd.Series(np.random.default_rng(seed).normal(size=len(index)), index)


def matched(observations, result, **keys):
    alignment = align([observe_values(observations, **keys)], outputs := as_outputs(result))
    return alignment.series[0], alignment.apply(outputs)


def written(fine, minutes, stamp, hours):
    """Means over `minutes`, as a logger with this convention and clock would stamp them."""
    means = fine.resample(f"{minutes}min").mean()
    return means.set_axis(means.index + pd.Timedelta(minutes=BEFORE[stamp] * minutes + 60 * hours))


def daily(start, end, calendar):
    """A model's days, each holding its date as MMDD."""
    days = xr.date_range(start, end, calendar=calendar, use_cftime=True)
    return pd.Series([100.0 * day.month + day.day for day in days], days)


@given(SEEDS, STEPS, STEPS, STAMPS, STAMPS, st.integers(-24, 28), st.integers(-12, 12))
def test_one_signal_under_any_conventions_has_no_residual(
    seed, step, model_step, stamp, model_stamp, half_hours, model_hours
):
    fine = signal(pd.date_range("2004-02-27", "2004-03-03", freq="30min", inclusive="left"), seed)
    series, predicted = matched(
        written(fine, step, stamp, half_hours / 2).sample(frac=1, random_state=seed),
        written(fine, model_step, model_stamp, model_hours).iloc[::-1],
        stamp=stamp,
        model_stamp=model_stamp,
        utc_offset=half_hours / 2,
        model_utc_offset=model_hours,
    )
    expected = fine.resample(f"{max(step, model_step)}min").mean()
    np.testing.assert_allclose(series.values, expected, atol=1e-12)
    np.testing.assert_allclose(predicted, expected, atol=1e-12)


@given(SEEDS, st.floats(0, 0.5), st.sampled_from(["month", "year"]), st.sampled_from([0, 0.6]))
def test_averages_agree_with_pandas_and_use_the_same_days_of_the_model(seed, gaps, unit, least):
    days = pd.date_range("2003-01-01", "2005-12-31")
    model = signal(days, seed)
    observations = signal(days, seed + 1).mask(
        np.random.default_rng(seed).random(len(days)) < gaps * 0.7
    )
    series, predicted = matched(observations, model, average=unit, min_coverage=least)
    rule = {"month": "MS", "year": "YS"}[unit]
    coverage = observations.notna().resample(rule).mean()
    enough = (coverage >= least) & (coverage > 0)
    np.testing.assert_allclose(series.values, observations.resample(rule).mean()[enough])
    sampled = model.where(observations.notna()).resample(rule).mean()
    np.testing.assert_allclose(predicted, sampled[enough])


@given(st.sets(st.integers(0, 60), min_size=2), st.sets(st.integers(0, 60), min_size=2), SEEDS)
def test_weights_integrate_a_step_function(source_edges, target_edges, seed):
    source, target = (
        np.array(list(pairwise(sorted(e))), float) for e in (source_edges, target_edges)
    )
    values, fine = np.random.default_rng(seed).normal(size=len(source)), np.full(60, np.nan)
    for (start, end), value in zip(source.astype(int), values, strict=True):
        fine[start:end] = value
    weights, covered = resampling(source, target)
    for (start, end), found, kept in zip(
        target.astype(int), weights @ values, covered, strict=True
    ):
        assert kept == (np.isfinite(fine[start:end]).mean() >= 0.95)
        if kept:
            assert found == pytest.approx(np.nanmean(fine[start:end]))


@pytest.mark.parametrize("form", ["MS", "ME", "period", "mid", "text", "number", "days"])
def test_months_match_however_they_are_indexed(form):
    days = signal(pd.date_range("2003-12-01", "2004-12-31"))
    months = days.resample("MS").mean()
    model = {
        "MS": months,
        "ME": days.resample("ME").mean(),
        "period": months.to_period("M"),
        "mid": months.shift(14, "D"),
        "text": months.set_axis(months.index.strftime("%Y-%m")),
        "number": months.set_axis(months.index.strftime("%Y%m").astype(int)),
        "days": days,
    }[form]
    series, predicted = matched(months.to_period("M")[1:], model)
    np.testing.assert_allclose(predicted, months[1:])
    assert series.time[0] == (pd.Timestamp("2004-01-16 12:00") - pd.Timestamp(0)) / pd.Timedelta(
        "1D"
    )


def test_a_leap_day_is_dropped_and_counted_and_march_still_matches():
    observations = daily("2004-02-27", "2004-03-02", "standard")
    series, predicted = matched(observations, daily("2003-01-01", "2005-01-01", "noleap"))
    assert series.values.tolist() == predicted.tolist() == [227, 228, 301, 302]
    assert "1 dropped for a leap day that the model lacks" in series.notes
    series, predicted = matched(daily("2004-02-27", "2004-03-02", "noleap"), observations)
    assert series.values.tolist() == predicted.tolist() == [227, 228, 301, 302]


@pytest.mark.parametrize(
    ("calendar", "length"), [("noleap", 28), ("360_day", 30), ("all_leap", 29)]
)
def test_a_month_is_the_same_month_in_every_calendar(calendar, length):
    february = pd.Series([1.0], pd.PeriodIndex(["2004-02"], freq="M"))
    _, predicted = matched(february, daily("2004-01-01", "2004-04-01", calendar))
    assert predicted[0] == pytest.approx(200 + (length + 1) / 2)


def test_february_is_complete_without_its_leap_day():
    observations, model = (daily("2004-02-01", "2004-02-28", c) for c in ("standard", "noleap"))
    series, predicted = matched(observations, model, average="month", min_coverage=1)
    assert series.values[0] == pytest.approx(predicted[0])


def test_climatologies_keep_calibration_and_validation_apart():
    days = signal(pd.date_range("2001-01-01", "2004-12-31"))
    series, predicted = matched(days, 2 * days, average="climatology", validation=2004)
    months = days.resample("MS").mean()
    first = months[:"2003"].groupby(lambda time: time.month).mean()
    np.testing.assert_allclose(series.values, [*first, *months["2004"]])
    np.testing.assert_allclose(predicted, 2 * series.values)
    assert series.held_out.tolist() == [False] * 12 + [True] * 12
    assert series.labels[11:13] == ("Dec", "Jan")
    assert (np.diff(series.time) > 0).all()


def test_a_month_split_between_the_periods_is_only_tested_on():
    days = daily("2005-01-01", "2005-02-28", "standard")
    series, _ = matched(
        days, days, average="month", validation=["2005-02-15", 2005], min_coverage=0
    )
    np.testing.assert_allclose(series.values, [116, 221.5])
    assert series.held_out.tolist() == [False, True]


def test_stated_sds_shrink_in_an_average():
    days = daily("2005-04-01", "2005-04-30", "standard")
    series, _ = matched(days, days, sd=np.full(30, 2.0), average="month")
    assert series.sd[0] == pytest.approx(2 / np.sqrt(30))


def test_spin_up_counts_from_the_models_start():
    model = daily("2004-01-01", "2005-12-31", "noleap")
    series, _ = matched(daily("2004-12-30", "2005-01-02", "standard"), model, spin_up="1y")
    assert series.values.tolist() == [101, 102]
    assert "2 dropped as spin-up" in series.notes


def test_a_partly_simulated_month_is_left_out():
    months = pd.Series([1.0, 2.0], pd.period_range("2005-01", periods=2, freq="M"))
    series, _ = matched(months, daily("2005-01-01", "2005-02-20", "standard"))
    assert "1 dropped for lying outside the model's times" in series.notes


def test_instants_are_interpolated_but_not_extrapolated():
    model = pd.Series([0.0, 10, np.nan, 50], np.cumsum([0.1] * 4) + 0.1)
    series, predicted = matched(np.ones(5), model, time=[0.1, 0.25, 0.3, 0.5, 0.6])
    assert series.time.tolist() == [0.25, 0.3, 0.5]
    np.testing.assert_allclose(predicted, [5, 10, 50])


def test_samples_on_scattered_dates_meet_their_own_days():
    samples = pd.Series(1.0, pd.to_datetime(["2005-01-07", "2005-02-01", "2005-04-20"]))
    _, predicted = matched(samples, daily("2005-01-01", "2005-12-31", "standard"))
    assert predicted.tolist() == [107, 201, 420]


def test_composites_end_where_the_next_begins():
    starts = pd.to_datetime(["2005-12-11", "2005-12-19", "2005-12-27", "2006-01-01"])
    _, predicted = matched(
        pd.Series(1.0, starts), daily("2005-12-01", "2006-02-01", "standard"), stamp="start"
    )
    np.testing.assert_allclose(predicted, [1214.5, 1222.5, 1229, 104.5])


HOURS = signal(pd.date_range("2005-06-01", periods=240, freq="h"))
KNOWN = {"stamp": "start", "model_stamp": "start", "utc_offset": 0}


def test_times_with_a_zone_need_no_offset():
    zoned = HOURS.tz_localize("UTC")
    series, predicted = matched(
        zoned.tz_convert("Etc/GMT+6"), zoned, stamp="end", model_stamp="end"
    )
    np.testing.assert_array_equal(series.values, predicted)


@pytest.mark.parametrize(
    ("model", "keys", "message"),
    [
        (HOURS, {"stamp": None}, "set stamp ="),
        (HOURS, {"model_stamp": None}, "set model_stamp ="),
        (HOURS, {"utc_offset": None}, "need utc_offset"),
        (HOURS, {"utc_offset": -6}, "model_utc_offset = -6"),
        (HOURS.shift(400, "D"), {}, r"\(2006-07-06 to .*do not cover"),
        (pd.concat([HOURS, HOURS[5:6]]), {}, "2005-06-01 05:00 comes twice"),
        (HOURS.set_axis(np.arange(240) / 24), {}, "model's times are plain numbers"),
        (HOURS.resample("D").mean(), {"average": "hour"}, "finer than"),
        (HOURS, {"average": "month"}, "the best has 33%"),
    ],
)
def test_what_is_left_open_must_be_said(model, keys, message):
    with pytest.raises(InputError, match=message):
        matched(HOURS, model, **{**KNOWN, **keys})


def test_a_wrong_offset_or_unit_is_noticed():
    cycle = np.maximum(np.sin(2 * np.pi * (HOURS.index.hour - 6) / 24), 0) + 0.05 * HOURS
    alignment = align(
        [observe_values(cycle + 0.05 * signal(HOURS.index, 1), **KNOWN)], as_outputs(cycle)
    )
    assert alignment.warnings(cycle.to_numpy()) == []
    (warning,) = alignment.warnings(np.roll(cycle, 1))
    assert "runs 1 h behind" in warning
    (warning,) = alignment.warnings(cycle.to_numpy() / 86400)
    assert "check the units" in warning


def test_weekly_dates_are_single_days_until_said_otherwise():
    days = daily("2005-03-01", "2005-03-28", "standard")
    for keys, first, n_warnings in [
        ({}, 301, 1),
        ({"stamp": "instant"}, 301, 0),
        ({"stamp": "start"}, 304, 0),
    ]:
        alignment = align([observe_values(days[::7], **keys)], outputs := as_outputs(days))
        predicted = alignment.apply(outputs)
        assert predicted[0] == pytest.approx(first)
        assert len(alignment.warnings(predicted)) == n_warnings


def test_row_numbers_are_not_taken_for_years():
    days = daily("2005-01-01", "2005-12-31", "standard")
    rows = pd.Series(np.arange(3000.0)).iloc[1800:]
    with pytest.raises(InputError, match="model's times are plain numbers"):
        matched(days, rows)
    assert matched(days, rows, average="year")[1] == pytest.approx([2005])
