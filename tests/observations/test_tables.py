import numpy as np
import pandas as pd
import pytest

from calibkit import InputError
from calibkit.observations import limits, read_table, text_files

DAYS = pd.to_datetime(["2005-01-12", "2005-01-13", "2005-01-14"])
SECONDS = [(day - pd.Timestamp(0)).total_seconds() for day in DAYS]
CLEAN = "date,LE\n2005-01-12,1234.5\n2005-01-13,\n2005-01-14,-0.25\n"
SAVED = {
    "clean": CLEAN,
    "byte-order mark and CRLF": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "semicolons": "Date;LE\n12.01.2005;1234,5\n13.01.2005;\n14.01.2005;-0,25",
    "thousands points": "date;LE\n12.01.05;1.234,5\n13.01.05;NA\n14.01.05;−0,25",
    "thousands commas": 'date,LE\n1/12/2005,"1,234.5"\n1/13/2005,#N/A\n1/14/2005,-0.25',
    "tabs": "DATE\tle\n12 Jan 2005\t1234.5\n13 Jan 2005\t\n14 Jan 2005\t-.25\n",
    "spaces": " date  LE\n 20050112  1.2345D+03\n# a gap\n 20050113 NaN\n20050114 -2.5e-1",
    "commented header": "# A tower\n# date LE\n2005/01/12 1234.5\n2005/01/13 nan\n2005/01/14 -0.25",
    "titles": "Tower data, 2005\n\nExported,2024\n" + CLEAN + "\n,\nSource: the site team,\n",
    "padded comments": "# Site: A,\n# date,LE are below\n" + CLEAN,
    "units row": CLEAN.replace("LE\n", "LE\n-,W/m2\n"),
    "units in the name": CLEAN.replace("LE", "LE (W m-2)"),
    "blank lines and a total": CLEAN.replace("5\n2005", "5\n\n  \n2005") + "Total,1234.25\n",
    "joined files": CLEAN.replace("2005-01-14", "date,LE\n2005-01-14"),
    "trailing commas": CLEAN.replace("\n", ",,\n"),
    "quotes": '"date", "LE"\n"January 12th, 2005", 1234.5\n"Jan 13, 2005", ""\n"14-Jan-05", -0.25',
    "Windows text": "date,LE,T °C\n2005-01-12,1234.5,1\n2005-01-13,,2\n2005-01-14,-0.25,3".encode(
        "cp1252"
    ),
}


@pytest.mark.parametrize("form", SAVED)
def test_files_as_people_save_them_read_alike(read, form):
    observed = read(SAVED[form], time="date")
    np.testing.assert_array_equal(observed.data.values, [1234.5, np.nan, -0.25])
    np.testing.assert_array_equal(observed.data.time, SECONDS)
    assert observed.notes == ("3 values read, each for 1 day", "1 masked as missing")
    assert bool(observed.data.units) == ("units" in form)


def test_blocks_of_a_long_file_may_differ_in_kind(read, monkeypatch):
    monkeypatch.setattr(text_files, "_CELLS_AT_ONCE", 4)
    observed = read("n;LE\n1;0,5\n2;1,25\n3;NA\n4;2,5\n5;3\n6;4\n")
    np.testing.assert_array_equal(observed.data.values, [0.5, 1.25, np.nan, 2.5, 3, 4])


def test_a_workbook_is_read_from_the_sheet_that_has_the_columns(read, tmp_path):
    table = pd.DataFrame({"date": DAYS, "LE": [1.234, None, 5.678]})
    with pd.ExcelWriter(path := tmp_path / "tower.xlsx") as book:
        pd.DataFrame({"About": ["Fluxes"]}).to_excel(book, sheet_name="notes")
        table.to_excel(book, sheet_name="data", index=False, startrow=2, startcol=1)
    observed = read(path, time="date")
    np.testing.assert_array_equal(observed.data.values, [1.234, np.nan, 5.678])
    np.testing.assert_array_equal(observed.data.time, SECONDS)

    with pd.ExcelWriter(path, mode="a") as book:
        table.assign(LE=7).to_excel(book, sheet_name="filled")
    with pytest.raises(InputError, match="set `sheet` to one of 'data', 'filled'"):
        read(path)
    assert read(path, sheet="Filled").data.values[0] == 7


@pytest.mark.parametrize(
    ("text", "keys"),
    [
        ("LE\n1.5\n2\n", {}),
        ("LE\n1,5\n2,0\n", {}),
        ("1.5\n2\n", {"column": 1}),
        ("7 1.5\n8 2\n", {"names": ["day", "LE"]}),
        ("Survey\n2\nday\nLE\n7 1.5\n8 2\n", {}),
        (",LE\n0,1.5\n1,2\n", {}),
        ("site,LE\nA,9\nB,1.5\nA,9\nB,2\n", {"select": {"site": "B"}}),
        ("depth,LE\n5,9\n10.0,1.5\n10,2\n", {"select": {"depth": 10}}),
        ("x\tLE\n1\t1,500\n2\t2,000\n", {"decimal": ","}),
        ("x,LE\n1,0.25\n2,0.5\n", {"scale": 2, "offset": 1}),
        ("1,2\n3,4\nx,LE\n1,1.5\n2,2\n", {"skip_rows": 2}),
    ],
)
def test_other_layouts(read, text, keys):
    np.testing.assert_array_equal(read(text, **keys).data.values, [1.5, 2])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "holds no data"),
        ("x,LE\n", "no rows of numbers"),
        ("x,LE_F\n1,2\n", r"no column 'LE' \(did you mean 'LE_F'"),
        ("LE,LE\n1,2\n", "2 columns are named 'LE'"),
        ("x,LE\n1,2\n\n2,about 3\n", "line 4, column 'LE': 'about 3' is not a number"),
        ("x,LE\n1,about 3\n2,2\n3,2\n", "line 2, column 'LE'"),
        ("x\tLE\n1\t1,234\n2\t2,500\n", "may mark decimals or thousands; set decimal"),
        ("x;LE\n1;1,5\n2;2.5\n", "both 2.5 and 1,5"),
        ("x,LE\n1,2.5\n2,3,5\n3,1.5\n", "line 3 has more cells"),
        ("x,LE\n1,2.5\n2,3,5,6,7\n3,1.5\n", "line 3 has more cells"),
        ("x,LE\n1,2,5\n2,3,5\n3,1,5\n", "line 1 names 2 columns, but the rows have 3"),
        ("x LE H\n1 2 3\n2   4\n3 1 1\n", "line 3 has fewer cells"),
        ('x,LE\n1,2\n"2,3\n4,5\n', "unclosed quote"),
        ("x,LE\n1,\n2,NA\n", "no observation is left: 2 values read; 2 masked"),
        ("x,LE\n1,2\n2,-9999\n", r"line 3.* set missing = \[-9999\]"),
        ("x,LE\n1,2\n".encode("utf-16"), "not UTF-8"),
        (b"PK\x03\x04 cut short", "not an xlsx workbook"),
    ],
)
def test_faults_name_the_file_and_the_cause(read, text, message):
    with pytest.raises(InputError, match=f"observed.csv: .*{message}"):
        read(text)


def test_markers_of_missing_values_are_declared(read):
    text = "x,LE\n1,2\n2,-9999\n3,-999\n4,bdl\n"
    assert read(text, missing=[-9999, -999, "BDL"]).usable.tolist() == [True, False, False, False]
    assert read("x,LE\n1,2\n2,-9999\n", missing=[]).usable.all()


def test_a_file_past_the_limit_is_refused_unread(read, monkeypatch):
    monkeypatch.setattr(limits, "MAX_ROWS", 1000)
    monkeypatch.setattr(pd, "read_csv", None)
    with pytest.raises(InputError, match="limit of 1,000 rows"):
        read("x,LE\n" + "1,2\n" * 2000)


def test_read_table_gives_numbers_text_and_an_index_of_times(tmp_path):
    path = tmp_path / "forcing.csv"
    path.write_text("TIMESTAMP,TA_F,sky\n20050112,1.5,clear\n20050113,-9999,\n20050114,2,rain\n")
    table = read_table(path, time="timestamp")
    assert list(table.index) == list(DAYS)
    np.testing.assert_array_equal(table["TA_F"], [1.5, np.nan, 2])
    assert list(table["sky"]) == ["clear", "", "rain"]
    with pytest.raises(InputError, match=r"absent\.csv: No such file"):
        read_table(tmp_path / "absent.csv")


@pytest.mark.parametrize(
    ("name", "shape", "n_missing"),
    [
        ("flux_US-ARM_monthly/FLX_US-ARM_FLUXNET2015_SUBSET_MM_2003-2012_1-4.csv", (120, 71), 366),
        ("flux_US-CRT_base_hh/AMF_US-CRT_BASE_HH_2-5.csv", (96, 36), 996),
        ("flux_US-MOz/US-MOz.csv", (6575, 32), 3445),
        ("gpr_arrenaes/AM13_data.eas", (702, 6), 0),
        ("hymod_spotpy/hymod_input.csv", (1827, 4), 366),
        ("clm5_ppe_dagon2020/derived/lhf_obs.csv", (722, 7), 0),
    ],
)
def test_public_tables(external_data, name, shape, n_missing):
    path = external_data(name)
    table = read_table(path)
    assert table.shape == shape
    text = path.read_text()
    assert table.isna().sum().sum() == n_missing == text.count("-9999") + text.count(";nan")


def test_a_lone_column_keeps_the_place_of_its_missing_values(read):
    values = [np.nan, 1.5, np.nan, 2, np.nan]
    observed = read(pd.DataFrame({"LE": values}).to_csv(index=False))
    np.testing.assert_array_equal(observed.data.values, values)
