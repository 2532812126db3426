"""Quality flags, sds, coordinates, covariances and periods."""

from datetime import date

import numpy as np
import pandas as pd
import pytest
from scipy.io import savemat

from calibkit import InputError
from calibkit.noise import ErrorModel
from calibkit.observations import align, as_outputs, observe_values

HALF_HOURS = """# Site: A,,,
TIMESTAMP_START,TIMESTAMP_END,LE,LE_QC
200501010000,200501010030,1,0
200501010030,200501010100,2,1
200501010100,200501010130,3,2
200501010130,200501010200,4,-9999
200501010200,200501010230,-9999,0
"""
MONTHS = "TIMESTAMP,LE,LE_QC\n200501,1,1\n200502,2,1\n200503,3,0\n200504,4,-9999\n200505,-9999,1\n"
YEARS = "date,LE\n" + "".join(
    f"{m},{m.year}\n" for m in pd.period_range("2001-01", "2006-12", freq="M")
)


@pytest.mark.parametrize(
    ("text", "time", "limit", "wrong"),
    [
        (HALF_HOURS, "TIMESTAMP_START", {"max": 1}, {"min": 0.8}),
        (MONTHS, "TIMESTAMP", {"min": 0.8}, {"max": 1}),
    ],
)
def test_fluxnet_flags_are_classes_or_fractions(read, text, time, limit, wrong):
    for quality in ("LE_QC", {"column": "LE_QC", **limit}):
        observed = read(text, time=time, quality=quality)
        assert observed.usable.tolist() == [True, True, False, False, False]
        assert observed.notes[1:3] == ("1 masked as missing", "1 masked for having no LE_QC")
    with pytest.raises(InputError, match=r"is (a class|the fraction).* in place of"):
        read(text, time=time, quality={"column": "LE_QC", **wrong})


def test_a_flag_of_unknown_kind_needs_a_limit(read):
    with pytest.raises(InputError, match="give the `min` or `max`"):
        read("LE,flag\n1,0\n2,1\n", quality="flag")
    assert read("LE,flag\n1,0\n2,1\n", quality={"column": "flag", "min": 1}).usable.sum() == 1


def test_either_stamp_of_a_fluxnet_file_gives_the_same_intervals(read):
    start, end = (read(HALF_HOURS, time=f"TIMESTAMP_{side}").data for side in ("START", "END"))
    np.testing.assert_array_equal(start.bounds, end.bounds)


@pytest.mark.parametrize(
    ("keys", "calibrated", "held_out"),
    [
        ({"calibration": [2002, 2003]}, {2002: 12, 2003: 12}, {}),
        ({"validation": ["2002-03", "2006"]}, {2001: 12, 2002: 2}, None),
        (
            {"calibration": 2001, "validation": [["2003", "2003-02"], [2006, 2009]]},
            {2001: 12},
            {2003: 2, 2006: 12},
        ),
        ({"calibration": [date(2001, 1, 1), date(2001, 3, 31)]}, {2001: 3}, {}),
        ({"exclude": ["2001-02", "2006-11"]}, {2001: 1, 2006: 1}, {}),
        ({"spin_up": "5 years"}, {2006: 12}, {}),
        ({"spin_up": 2160}, {2006: 1}, {}),
    ],
)
def test_periods_include_both_ends(read, keys, calibrated, held_out):
    (series,) = align([read(YEARS, time="date", **keys)], as_outputs(np.zeros(72))).series
    assert pd.Series(series.values[~series.held_out]).value_counts().to_dict() == calibrated
    if held_out is not None:
        assert pd.Series(series.values[series.held_out]).value_counts().to_dict() == held_out


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"calibration": [2001, 2003], "validation": [2003, 2004]}, "overlap"),
        ({"calibration": [2003, 2001]}, "reversed"),
        ({"validation": [2011, 2012]}, "no observation lies in.*from 2001-01"),
        ({"validation": ["soon", 2012]}, "'soon' is not a date"),
        ({"validation": [2003, 2004], "time": []}, "validation needs times"),
    ],
)
def test_bad_periods_are_refused(read, keys, message):
    with pytest.raises(InputError, match=message):
        read(YEARS, **{"time": "date", **keys})


def test_sds_places_and_held_out_rows_follow_their_values(read):
    text = "LE,sd,Longitude,Latitude,test\n1,.1,200,5,no\n2,,201,6,\n3,.3,,7,0\n4,.4,203,8,TRUE\n"
    keys = {"sd_column": "sd", "coordinates": ["Longitude", "Latitude"], "held_out": "test"}
    (series,) = align([read(text, scale=-10, **keys)], as_outputs(np.zeros(4))).series
    assert series.values.tolist() == [-10, -40]
    assert series.sd.tolist() == [1, 4]
    assert series.held_out.tolist() == [False, True]
    assert series.geographic
    assert series.coordinates.tolist() == [[5, 200], [8, 203]]
    with pytest.raises(InputError, match="value 1 has the sd 0"):
        read(text.replace(".1", "0"), **keys)
    with pytest.raises(InputError, match="neither true nor false"):
        read(text.replace("no", "maybe"), **keys)


@pytest.mark.parametrize("name", ["plain.txt", "named.csv", "matrix.npy", "matrix.mat"])
def test_a_covariance_loses_the_rows_that_are_masked(read, tmp_path, name):
    matrix, path = np.array([[2, 0.5, 0.2], [0.5, 3, 0.1], [0.2, 0.1, 4]]), tmp_path / name
    {
        "plain.txt": lambda: np.savetxt(path, matrix),
        "named.csv": lambda: pd.DataFrame(matrix).to_csv(path),
        "matrix.npy": lambda: np.save(path, matrix),
        "matrix.mat": lambda: savemat(path, {"Ct": matrix, "d": np.ones(3)}),
    }[name]()
    observed = read("x,LE\n1,1\n2,\n3,3\n", noise={"covariance": path})
    assert align([observed], as_outputs(np.zeros(3))).series[0].covariance.tolist() == [
        [2, 0.2],
        [0.2, 4],
    ]
    with pytest.raises(InputError, match=name):
        read("x,LE\n1,1\n3,3\n", noise={"covariance": path})


@pytest.mark.parametrize(
    "noise",
    [
        {"model": "iid"},
        {},
        {"nugget": "infer", "relative": "infer", "bias": "infer"},
        {"log": True, "distribution": "student"},
        {"model": "spatial"},
        {"model": "covariance"},
    ],
)
def test_masking_a_value_equals_deleting_it(noise):
    rng = np.random.default_rng(0)
    values, days, places = 5 + rng.random(30), np.arange(30.0), rng.random((30, 2))
    covariance = np.cov(rng.normal(size=(30, 60)))
    predicted, keep = values + rng.normal(0, 0.2, 30), ~np.isin(days, [0, 11, 12, 29])

    def log_likelihood(values, rows):
        matrix = covariance[rows][:, rows] if noise.get("model") == "covariance" else None
        observed = observe_values(
            values[rows], time=days[rows], coordinates=places[rows], covariance=matrix, noise=noise
        )
        alignment = align([observed], outputs := as_outputs(predicted[rows]))
        model = ErrorModel(alignment.series, [observed.noise])
        theta = np.full((1, len(model.parameters)), 0.5)
        return model.log_likelihood(alignment.apply(outputs)[None], theta)[0], model.parameters

    masked = log_likelihood(np.where(keep, values, np.nan), slice(None))
    assert np.isfinite(masked[0])
    assert masked == log_likelihood(values, keep)


def test_the_radar_survey_reads_with_its_covariance(read, external_data):
    folder = external_data("gpr_arrenaes")
    names = ["source_x", "source_z", "receiver_x", "receiver_z", "LE", "sd"]
    observed = read(
        folder / "AM13_data.eas", names=names, noise={"covariance": folder / "AM13_data.mat"}
    )
    assert observed.data.values[0] == 39.9667
    assert observed.covariance.shape == (702, 702)
