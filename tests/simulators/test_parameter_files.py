from pathlib import Path

import numpy as np
import pytest
import xarray as xr

from calibkit.errors import InputError
from calibkit.parameters import Parameter, ParameterSpace
from tests.simulators.models import build, values, write

PLANTS = ["bare", "needleleaf", "broadleaf", "c3 grass"]


@pytest.fixture(params=["classic", "classic with records", "netcdf4"])
def original(request):
    # SciPy writes a broken file if it has both records and scalars.
    records = request.param == "classic with records"
    dataset = xr.Dataset(
        {
            "pftname": ("pft", np.array([name.ljust(12) for name in PLANTS], "S")),
            "slope": ("pft", [1.0, 2.0, 3.0, 4.0]),
            "kmax": (("segment", "pft"), [[np.nan, 2, 3, 4], [np.nan, 6, 7, 8.0]]),
            "fff": (["one"] * records, np.full([1] * records, 0.5, "f4"), {"units": "1/m"}),
            "depth": ("segment", [7.0, 8.0]),
        }
    )
    Path("study").mkdir()
    encoding = {"kmax": {"_FillValue": 1e36}}
    engine = "h5netcdf" if request.param == "netcdf4" else "scipy"
    unlimited = ["segment"] * records
    dataset.to_netcdf("study/p.nc", engine=engine, encoding=encoding, unlimited_dims=unlimited)
    return xr.load_dataset("study/p.nc")


def model(parameters, **file):
    write("study/in.tpl", "&clm\n qdm = {{qdm}}\n/\n")
    return build(
        ParameterSpace({"qdm": (0, 1), **parameters}),
        command=["cp", "params.nc", "case.h0.2001.nc"],
        templates={"lnd_in": "in.tpl"},
        parameter_files={"params.nc": {"source": "p.nc", "labels": "pftname", **file}},
        output={"file": "*.h0.*.nc", "variable": "slope"},
    )


def test_a_namelist_and_a_file_are_set_and_all_else_stays(original, tmp_path):
    simulator = model(
        {"f": (0, 1), "s": Parameter((0, 9), index=["c3 grass", "needleleaf"]), "k": (0, 9)},
        set={"fff": "f", "slope": "s"},
        scale={"kmax": "k"},
    )
    x = simulator.as_written(np.array([0.25, 0.1, 8.5, 5.5, 2.0]))
    assert x[1] == float(np.float32(0.1))
    assert values(simulator.run_in(x, tmp_path / "run")) == [1, 5.5, 3, 8.5]
    assert "qdm = 0.25" in Path("run/lnd_in").read_text()
    expected = original.copy(deep=True)
    expected["fff"][...] = x[1]
    expected["slope"][[3, 1]] = [8.5, 5.5]
    expected["kmax"] *= 2
    xr.testing.assert_identical(xr.load_dataset("run/params.nc"), expected)
    before, after = (np.fromfile(name, np.uint8) for name in ("study/p.nc", "run/params.nc"))
    assert np.count_nonzero(before != after) <= 4 + 8 * (2 + 6)


def test_indices_slices_and_labels(original, tmp_path):
    simulator = model(
        {"v": Parameter((0, 99), index=2), "w": (0, 99)},
        set={"slope[1:3]": "v", "kmax[broadleaf]": "w", "kmax[0, c3 grass]": "v[0]"},
    )
    assert values(simulator.run_in(np.array([0, 10, 20, 30.0]), tmp_path / "run")) == [1, 10, 20, 4]
    kmax = xr.load_dataset("run/params.nc")["kmax"]
    np.testing.assert_array_equal(kmax, [[np.nan, 2, 30, 10], [np.nan, 6, 30, 8]])


@pytest.mark.parametrize(
    ("entries", "words"),
    [
        ({"slop": "w"}, "no variable 'slop'"),
        ({"slope[4]": "w"}, "counts from 0"),
        ({"slope[oak]": "w"}, "the labels are bare, needleleaf"),
        ({"slope[9:]": "w"}, "no value is selected"),
        ({"slope": "w", "slope[1]": "w"}, "set twice"),
    ],
)
def test_bad_entries(original, entries, words):
    with pytest.raises(InputError, match=words):
        model({"w": (0, 1)}, set=entries)
