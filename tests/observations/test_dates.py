from datetime import UTC, datetime

import cftime
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from calibkit import InputError
from calibkit.observations import calendars
from calibkit.observations.dates import parse_dates
from calibkit.observations.units import units_conflict

MINUTES = st.datetimes(datetime(1700, 1, 1), datetime(2300, 1, 1)).map(
    lambda time: time.replace(second=0, microsecond=0, tzinfo=UTC)
)
SPELLINGS = ["%Y%m%d%H%M", "%Y-%m-%dT%H:%M:%SZ", "%Y/%m/%d %H:%M", "%d.%m.%Y %H:%M"]
SPELLINGS += ["%A, %B %d, %Y %I:%M %p", "%d-%b-%Y %H:%M:%S", "%Y-%m-%d_%H:%M:%S"]


def seconds(*parts):
    return datetime(*parts, tzinfo=UTC).timestamp()


@given(st.lists(MINUTES, min_size=1, max_size=5), st.sampled_from(SPELLINGS))
def test_spellings_round_trip(times, spelling):
    found = parse_dates([time.strftime(spelling) for time in times]).time
    assert found.tolist() == [time.timestamp() for time in times]


@given(st.floats(0, 2e5), st.sampled_from(["standard", "noleap", "all_leap", "360_day"]))
def test_cf_times_agree_with_cftime(days, calendar):
    units, days = "days since 1701-02-03 06:00:00", round(days * 24) / 24
    found = calendars.decode(np.array([days]), units, calendar)[0]
    expected = cftime.num2date(round(24 * days), units.replace("days", "hours"), calendar)
    text = expected.strftime("%Y-%m-%d %H:%M").removesuffix(" 00:00")
    assert calendars.format_time(found, calendar) == text


def test_months_since_are_calendar_months():
    found = calendars.decode(np.array([0, 1, 13.5]), "months since 2003-01-01", "standard")
    assert found.tolist() == [seconds(2003, 1, 1), seconds(2003, 2, 1), seconds(2004, 2, 15, 12)]


@pytest.mark.parametrize("text", ["2005-02", "200502", "Feb 2005", "02/2005", "Feb-05"])
def test_a_month_has_its_bounds(text):
    assert parse_dates([text]).bounds.tolist() == [[seconds(2005, 2, 1), seconds(2005, 3, 1)]]


def test_zones_and_the_end_of_a_day():
    axis = parse_dates(["2005-01-01 18:00-06:00", "2005-01-02 24:00+0030"])
    assert axis.utc
    assert axis.time.tolist() == [seconds(2005, 1, 2), seconds(2005, 1, 2, 23, 30)]


def test_day_and_month_are_told_apart_or_refused(read):
    text = "date,LE\n01/01/2005,1\n01/02/2005,2\n"
    with pytest.raises(InputError, match=r"line 3.*'01/02/2005'.*set date_format"):
        read(text, time="date")
    assert read(text, time="date", date_format="%d/%m/%Y").data.time[1] == seconds(2005, 2, 1)
    assert read(text + "01/13/2005,3\n", time="date").data.time[1] == seconds(2005, 1, 2)


@pytest.mark.parametrize(
    ("text", "keys"),
    [
        ("Year,Month,Day,Hour,LE\n2005,2,3,6,1\n", {"time": ["year", "month", "day", "hour"]}),
        ("Year,DoY,Hour,LE\n2005,34,6,1\n", {"time": ["Year", "DoY", "Hour"]}),
        ("Date,Time,LE\n2005-02-03,6:00,1\n", {"time": ["Date", "Time"]}),
        ("t,LE\n2.25,1\n", {"time": "t", "time_units": "days since 2005-02-01"}),
        ("t,LE\n2005034 06:00,1\n", {"time": "t", "date_format": "%Y%j"}),
    ],
)
def test_times_in_several_columns_or_units(read, text, keys):
    assert read(text, **keys).data.time.tolist() == [seconds(2005, 2, 3, 6)]


@pytest.mark.parametrize(
    ("name", "first", "dated"),
    [("t", 2000, False), ("year", 2000, True), ("year", 2000.5, False), ("t", 100000, False)],
)
def test_numbers_are_dates_only_where_they_must_be(read, name, first, dated):
    observed = read(f"{name},LE\n{first},1\n{first + 1},2\n", time=name)
    assert observed.data.calendar == ("standard" if dated else "")


@pytest.mark.parametrize(
    ("stamps", "message"),
    [
        (["20050228", "20050229"], "line 3.*no such date"),
        (["2005-02-28", "2005-02-30"], "line 3.*not a date"),
        (["20050228", "200503"], "line 3.*not a date like"),
        (["2005-02-28", ""], "line 3.*time is empty"),
        (["2005-02-28 10:00", "2005-02-28 10:61"], "impossible time"),
        (["38357", "38358"], "spreadsheet's count of days"),
        (["2005-02-28", "2005-02-28"], "2005-02-28 comes twice"),
    ],
)
def test_bad_times_are_refused(read, stamps, message):
    with pytest.raises(InputError, match=message):
        read("date,LE\n" + "".join(f"{stamp},1\n" for stamp in stamps), time="date")


@pytest.mark.parametrize(
    ("first", "second", "differ"),
    [
        ("W/m^2", "W m-2", False),
        ("watts per metre2", "W·m⁻²", False),
        ("mm/s", "kg m**-2 s**-1", False),
        ("kg/(m2 s)", "kg/m2/s", False),
        ("mm H2O/day", "mm d-1", False),
        ("°C", "degrees_Celsius", False),
        ("µmol m-2 s-1", "umol/m^2/s", False),
        ("", "K", False),
        ("K", "deg C", True),
        ("mm/day", "mm/s", True),
        ("mW/m2", "MW/m2", True),
        ("hPa", "kPa", True),
        ("m", "mm", True),
        ("10^-3 kg", "kg", True),
    ],
)
def test_units(first, second, differ):
    assert units_conflict(first, second) == differ
