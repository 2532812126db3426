import numpy as np
import pandas as pd
import pytest
import xarray as xr

from calibkit import InputError, ParameterSpace
from calibkit.observations import align, observe_values
from calibkit.simulators.ensemble import EnsembleSettings, read_ensemble

SPACE = ParameterSpace({"a": (0, 1), "b": (10, 20), "c": 3.0})
DESIGN = "run,a,b\n1,0.1,11\n2,0.2,12\n10,0.3,13\n"
OUTPUTS = "run,2005-01,2005-02\n1,1.5,2.5\n2,3.5,4.5\n10,5.5,6.5\n"
X, Y = [[0.1, 11], [0.2, 12], [0.3, 13]], [[1.5, 2.5], [3.5, 4.5], [5.5, 6.5]]
MONTHS = pd.Series(1.0, pd.period_range("2005-01", periods=2, freq="M"))


@pytest.fixture
def ensemble(tmp_path):
    def saved(texts, name):
        if isinstance(texts, dict):
            return {key: saved(text, key) for key, text in texts.items()}
        texts = [texts] if isinstance(texts, str) else texts
        paths = [tmp_path / f"{name}{i}.csv" for i in range(len(texts))]
        for path, text in zip(paths, texts, strict=True):
            path.write_text(text)
        return paths

    def read(design=DESIGN, outputs=OUTPUTS, **keys):
        files = {"parameters": saved(design, "design"), "outputs": saved(outputs, "outputs")}
        return read_ensemble(EnsembleSettings(**files, **keys), SPACE)

    return read


def matched(outputs, **keys):
    alignment = align([observe_values(MONTHS, **keys)], next(filter(None, outputs)))
    return [run and alignment.apply(run).tolist() for run in outputs]


@pytest.mark.parametrize(
    ("design", "outputs"),
    [
        (DESIGN, OUTPUTS),
        (
            "Member;B;note;A\n10;13;x;0,3\n1;11;y;0,1\n2;12;z;0,2\n",
            "Ensemble\nid,200502,status,200501\n002,4.5,ok,3.5\n010,6.5,ok,5.5\n001,2.5,ok,1.5\n",
        ),
        (
            ["run,a,b\n1,0.1,11\n2,0.2,12\n", "b,a,run\n13,0.3,10\n"],
            [
                ",2005-01,2005-02\n1,1.5,2.5\n2,,\n",
                "run 200502 200501\n2 4.5 3.5\n10 6.5 5.5\n",
            ],
        ),
    ],
)
def test_the_order_of_rows_columns_and_files_changes_nothing(ensemble, design, outputs):
    ids, x, outputs = ensemble(design, outputs)
    assert (ids, x.tolist(), matched(outputs)) == (("1", "2", "10"), X, Y)


@pytest.mark.parametrize("row", ["", "2,,\n", "2,NaN,nan\n", "2,*****,*****\n", "2,-9999,-9999\n"])
def test_a_run_without_outputs_is_none(ensemble, row):
    _, _, outputs = ensemble(outputs=OUTPUTS.replace("2,3.5,4.5\n", row), missing=-9999)
    assert matched(outputs) == [Y[0], None, Y[2]]


@pytest.mark.parametrize("header", ["run,1,2", ",0,1", "run,2001,mean"])
def test_columns_may_be_named_by_numbers(ensemble, header):
    _, _, outputs = ensemble(outputs=OUTPUTS.replace("run,2005-01,2005-02", header))
    assert outputs[0][""].labels == tuple(header.split(",")[1:])
    assert outputs[0][""].values.tolist() == Y[0]


def test_each_variable_has_its_own_table(ensemble):
    _, _, outputs = ensemble(outputs={"H": OUTPUTS.replace(".5", ""), "LE": OUTPUTS})
    assert matched(outputs, column="LE") == Y


@pytest.mark.parametrize(
    ("design", "outputs", "message"),
    [
        (DESIGN.replace(",b", ",beta"), OUTPUTS, r"design0\.csv: there is no column 'b'"),
        ("a,b\n0.1,11\n", OUTPUTS, "must hold run ids"),
        (DESIGN + "1,0.5,15\n", OUTPUTS, "'1' is used twice"),
        (DESIGN.replace("0.2", ""), OUTPUTS, "run '2' has no value for 'a'"),
        (DESIGN.replace("12", "0.2"), OUTPUTS, "run '2' has b = 0.2, outside its prior"),
        (DESIGN, OUTPUTS + "7,1,1\n", r"outputs0\.csv: the runs '7' have no parameters"),
        (DESIGN, OUTPUTS + "1,1,1\n", "'1' has outputs twice"),
        (DESIGN, OUTPUTS.replace("-02", "-01"), "'2005-01' is used twice"),
        (DESIGN, OUTPUTS.replace("4.5", "-9999"), "line 3, column '2005-02'.*missing ="),
        (DESIGN, OUTPUTS.replace("4.5", "oops"), "'oops' is not a number"),
        (DESIGN, "run,x,y\n1,NaN,NaN\n", "no run has any output"),
    ],
)
def test_faults_name_the_file_and_the_run(ensemble, design, outputs, message):
    with pytest.raises(InputError, match=message):
        ensemble(design, outputs)


def test_one_netcdf_file_can_hold_both_sides(tmp_path):
    flux = np.array(Y)[::-1].T
    flux[:, 1] = np.nan
    time = ("time", [31.0, 59], {"units": "days since 2005-01-01", "calendar": "noleap"})
    xr.Dataset(
        {"a": ("ens", [0.3, 0.2, 0.1]), "b": ("ens", [13, 12, 11]), "LE": (("time", "ens"), flux)},
        {"ens": [10, 2, 1], "time": time},
    ).to_netcdf(path := tmp_path / "ensemble.nc")
    ids, x, outputs = read_ensemble(EnsembleSettings(parameters=path, outputs=path), SPACE)
    assert (ids, x.tolist()) == (("1", "2", "10"), X)
    assert matched(outputs, model_stamp="end") == [Y[0], None, Y[2]]


def test_the_clm5_ensemble(read, external_data):
    folder = external_data("clm5_ppe_dagon2020/derived")
    design, flux = (pd.read_csv(folder / f"{n}_train.csv", index_col=0) for n in ("design", "lhf"))
    settings = EnsembleSettings(
        parameters=folder / "design_train.csv", outputs=folder / "lhf_train.csv"
    )
    _, x, outputs = read_ensemble(settings, ParameterSpace(dict.fromkeys(design, (0, 1))))
    alignment = align([read(folder / "lhf_obs.csv", column="obs", label="cell")], outputs[0])
    np.testing.assert_allclose(x, design, atol=1e-15, rtol=0)
    np.testing.assert_array_equal([alignment.apply(run) for run in outputs], flux)


@pytest.mark.parametrize(
    ("header", "keys", "stamp"),
    [
        ("run,01/01/05,01/02/05", {"date_format": "%d/%m/%y"}, None),
        ("run,31,59", {"time_units": "days since 2005-01-01"}, "end"),
    ],
)
def test_settings_say_how_columns_name_their_times(ensemble, header, keys, stamp):
    _, _, outputs = ensemble(outputs=OUTPUTS.replace("run,2005-01,2005-02", header), **keys)
    assert matched(outputs, model_stamp=stamp) == Y
    assert outputs[0][""].time is not None


def test_one_workbook_can_hold_both_sides(tmp_path):
    with pd.ExcelWriter(path := tmp_path / "ensemble.xlsx") as book:
        pd.DataFrame(Y, columns=MONTHS.index.to_timestamp()).to_excel(book, sheet_name="LE")
        pd.DataFrame(X, columns=["a", "b"]).to_excel(book, sheet_name="design")
    _, x, outputs = read_ensemble(
        EnsembleSettings(parameters=path, outputs=path, sheet="LE"), SPACE
    )
    assert (x.tolist(), matched(outputs)) == (X, Y)
