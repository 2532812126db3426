"""Matching by position and label, several series, and runs that differ from the first."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

from calibkit import InputError
from calibkit.observations import align, as_outputs, observe_values

DAYS = pd.Series(np.arange(10.0), pd.date_range("2005-01-01", periods=10))


def predicted(observed, result):
    return align(observed, outputs := as_outputs(result)).apply(outputs).tolist()


def test_an_array_has_a_value_for_every_row_in_the_files_order(read):
    observed = read("date,LE\n2005-01-03,3\n2005-01-02,\n2005-01-01,1\n", time="date")
    assert predicted([observed], [30, 20, 10]) == [10, 30]
    with pytest.raises(
        InputError, match=r"observed\.csv: the model gives 2 values but there are 3"
    ):
        predicted([observed], [30, 10])


@pytest.mark.parametrize("keys", [{"label": "cell"}, {}])
def test_labels_match_in_any_order(read, keys):
    observed = read("cell,LE\nb,1\nlost,\n007,2\nA,3\n", **keys)
    assert predicted([observed], pd.Series({"a": 30, "7": 20, "b": 10, "c": 0})) == [10, 20, 30]
    assert predicted([observed], {"a": 30, "7": 20, "b": 10}) == [10, 20, 30]


def test_labels_that_are_unknown_or_repeated_are_refused(read):
    with pytest.raises(InputError, match="no value for 'c'"):
        predicted([read("cell,LE\na,1\nc,2\n", label="cell")], pd.Series({"a": 1, "b": 2}))
    with pytest.raises(InputError, match="'a' is used twice"):
        read("cell,LE\na,1\na,2\n", label="cell")


def test_labels_that_only_count_are_not_taken_for_times():
    counted = pd.Series([5.0, 6, 7], ["0", "1", "2"])
    assert predicted([observe_values(np.ones(3), time=[0, 0.5, 1])], counted) == [5, 6, 7]
    assert predicted([observe_values(np.ones(2), time=[0, 2])], counted) == [5, 7]


def test_falling_back_on_position_is_flagged():
    alignment = align([observe_values(np.arange(10.0))], as_outputs(DAYS))
    assert "matched by position" in alignment.warnings(DAYS.to_numpy())[0]


def site(name, column, missing):
    return observe_values(
        DAYS[:3].mask(missing == DAYS), site=name, column=column, name=f"{name} {column}"
    )


def test_masks_are_kept_by_site_and_variable():
    observed = [site("A", "LE", 0), site("A", "H", 1), site("B", "LE", 2)]
    result = {"B": pd.DataFrame({"LE": DAYS + 30}), "A": {"H": DAYS + 20, "LE": DAYS + 10}}
    assert predicted(observed, result) == [11, 12, 20, 22, 30, 31]
    assert predicted(observed[::2], {"A": DAYS, "B": DAYS + 30}) == [1, 2, 30, 31]
    assert predicted(observed[:2], pd.DataFrame({"H": DAYS + 20, "LE": DAYS})) == [1, 2, 20, 22]
    assert predicted(observed, np.arange(9)) == [1, 2, 3, 5, 6, 7]


@pytest.mark.parametrize("result", [DAYS, {"LE": DAYS}, {"A": DAYS, "C": DAYS}, np.ones((3, 2))])
def test_sites_never_share_an_output_by_accident(result):
    with pytest.raises(InputError, match=r"set `output`|must return a dict"):
        predicted([site("A", "LE", 0), site("B", "LE", 2)], result)


def test_a_site_never_takes_another_variable_by_accident():
    with pytest.raises(InputError, match="set `output`"):
        predicted([site("A", "LE", 0), site("A", "H", 1)], {"A": {"LE": DAYS}})


def test_an_output_can_be_named():
    result = pd.DataFrame({"date": DAYS.index, "runoff": 1.0, "latent": DAYS.to_numpy()})
    assert predicted([observe_values(DAYS[2:4], output="latent")], result) == [2, 3]
    with pytest.raises(InputError, match="it gives 'runoff', 'latent'"):
        predicted([observe_values(DAYS)], result)


def test_a_run_with_other_times_is_matched_again_or_refused():
    alignment = align([observe_values(DAYS[2:6])], as_outputs(DAYS))
    assert alignment.apply(as_outputs(DAYS[1:].iloc[::-1])).tolist() == [2, 3, 4, 5]
    assert alignment.apply(as_outputs(DAYS.shift(1, "D"))).tolist() == [1, 2, 3, 4]
    with pytest.raises(InputError, match="2 dropped for lying outside"):
        alignment.apply(as_outputs(DAYS[:4]))
    coarser = pd.Series([1.0], pd.PeriodIndex(["2005-01"], freq="M"))
    for other in (np.zeros(4), np.zeros(10), {"x": DAYS}, coarser):
        with pytest.raises(InputError, match=r"this run"):
            alignment.apply(as_outputs(other))


def test_nan_matters_only_where_it_is_compared():
    alignment = align([observe_values(DAYS[2:4])], as_outputs(DAYS))
    assert alignment.apply(as_outputs(DAYS.mask(DAYS == 4))).tolist() == [2, 3]
    (warning,) = alignment.warnings(alignment.apply(as_outputs(DAYS.mask(DAYS == 3))))
    assert "no finite value for 1 observations, the first at 2005-01-04" in warning


@pytest.mark.parametrize("result", [None, "3", [[1], [1, 2]], [1j], {}, {"a": "text"}])
def test_what_is_not_numbers_is_refused(result):
    with pytest.raises(InputError, match="the model returned"):
        as_outputs(result)


def test_outputs_are_copied_and_masks_become_nan():
    outputs = as_outputs(buffer := np.ones(2))
    buffer[:] = 0
    assert outputs[""].values.tolist() == [1, 1]
    assert np.isnan(as_outputs(np.ma.masked_less([1, 2], 2))[""].values).tolist() == [True, False]


def test_plain_arrays_need_no_pandas():
    script = (
        "import sys; from calibkit.observations import align, as_outputs, observe_values;"
        "align([observe_values([1, 2], time=[0, 1])], as_outputs([1, 2]));"
        "assert 'pandas' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script], check=True)
