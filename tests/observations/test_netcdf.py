import numpy as np
import pandas as pd
import pytest
import xarray as xr

from calibkit import InputError
from calibkit.observations import align, as_outputs, read_output
from calibkit.observations.settings import OutputSettings

EDGES = np.array([0.0, 31, 59, 90, 120])
TOWER = "TIMESTAMP,LE\n200401,1\n200402,2\n200403,3\n200404,4\n"


def history(stamp="end", bounded=True, units="W/m^2"):
    """Four monthly means at one land cell, as CLM writes them; each holds its month's number."""
    bounds = np.column_stack([EDGES[:-1], EDGES[1:]])
    time = bounds[:, 1] if stamp == "end" else bounds.mean(axis=1)
    attributes = {"units": "days since 2004-01-01 00:00:00", "calendar": "noleap"}
    flux = (("time", "lndgrid"), np.arange(1, 5, dtype="f4")[:, None], {"units": units})
    dataset = xr.Dataset({"EFLX": flux}, {"time": ("time", time.astype("f4"), attributes)})
    if bounded:
        dataset["time_bounds"] = (("time", "hist_interval"), bounds)
        dataset["time"].attrs["bounds"] = "time_bounds"
    return dataset


def output(folder, file="*.nc", **keys):
    return {"EFLX": read_output(folder, OutputSettings(file=file, **{"variable": "EFLX", **keys}))}


@pytest.mark.parametrize("engine", ["scipy", "h5netcdf"])
@pytest.mark.parametrize("stamp", ["end", "middle"])
def test_history_files_are_joined_and_matched_by_their_bounds(read, tmp_path, stamp, engine):
    whole = history(stamp)
    empty = whole.isel(time=[0]).copy(deep=True)
    empty["time_bounds"][:], empty["EFLX"][:] = 0, 99
    for name, part in {
        "c": empty,
        "b": whole.isel(time=[0]),
        "a": whole.isel(time=[1, 2, 3]),
    }.items():
        part.to_netcdf(tmp_path / f"case.h0.{name}.nc", engine=engine)
    outputs = output(tmp_path, "*.h0.*.nc")
    alignment = align([read(TOWER, time="TIMESTAMP", units="W m-2")], outputs)
    assert alignment.apply(outputs).tolist() == [1, 2, 3, 4]
    assert "1 of the model's records dropped for covering no time" in alignment.series[0].notes

    whole.isel(time=[2]).to_netcdf(tmp_path / "case.h0.restart.nc", engine=engine)
    with pytest.raises(InputError, match="2004-03-01 comes twice"):
        alignment.apply(output(tmp_path))


@pytest.mark.parametrize("stamp", ["end", "middle"])
def test_without_bounds_the_convention_must_be_named(read, tmp_path, stamp):
    history(stamp, bounded=False).to_netcdf(tmp_path / "h.nc")
    outputs = output(tmp_path)
    with pytest.raises(InputError, match="set model_stamp"):
        align([read(TOWER, time="TIMESTAMP")], outputs)
    alignment = align([read(TOWER, time="TIMESTAMP", model_stamp=stamp)], outputs)
    assert alignment.apply(outputs).tolist() == [1, 2, 3, 4]


def test_a_dataset_that_xarray_has_decoded_matches_too(read):
    outputs = as_outputs(xr.decode_cf(history()))
    assert align([read(TOWER, time="TIMESTAMP")], outputs).apply(outputs).tolist() == [1, 2, 3, 4]


def test_daily_observations_are_averaged_to_a_monthly_model(read):
    days = pd.date_range("2004-01-01", "2004-03-10")
    text = "date,LE\n" + "".join(f"{day:%F},{day.month}\n" for day in days)
    alignment = align([read(text, time="date")], outputs := as_outputs(history()))
    np.testing.assert_allclose(alignment.series[0].values, [1, 2])
    np.testing.assert_allclose(alignment.apply(outputs), [1, 2])


def test_units_that_differ_are_refused_until_converted(read):
    outputs = as_outputs(history(units="mm/s"))
    with pytest.raises(InputError, match="units are 'W/m2' but the model's are 'mm/s'"):
        align([read(TOWER, time="TIMESTAMP", units="W/m2")], outputs)
    observed = read(TOWER.replace("LE", "LE [W/m2]"), time="TIMESTAMP", scale=4e-7)
    assert align([observed], outputs).series[0].units == "mm/s"


def test_fill_values_are_masked_and_counted(read, tmp_path):
    dataset = history().rename(EFLX="LE")
    dataset["LE"][1:3] = [[np.nan], [9.96921e36]]
    dataset.to_netcdf(path := tmp_path / "tower.nc", encoding={"LE": {"_FillValue": -9999.0}})
    observed = read(path)
    assert observed.notes == ("4 values read, each for 1 month", "2 masked as missing")
    assert observed.data.units == "W/m^2"


GRID = xr.DataArray(np.arange(6.0).reshape(2, 3), {"lat": [36.0, 40], "lon": [260.0, 265, 270]})


def test_grids_match_by_cell_whatever_their_order(read, tmp_path):
    GRID.where(GRID != 1).to_dataset(name="LE").to_netcdf(path := tmp_path / "map.nc")
    outputs = as_outputs(GRID.T[::-1])
    alignment = align([read(path, coordinates=["lat", "lon"])], outputs)
    assert alignment.apply(outputs).tolist() == [0, 2, 3, 4, 5]
    assert alignment.series[0].coordinates[1].tolist() == [36, 270]


def test_a_place_is_selected_from_a_grid(tmp_path):
    (history()["EFLX"].squeeze() * GRID).to_dataset(name="EFLX").to_netcdf(tmp_path / "h.nc")
    with pytest.raises(InputError, match=r"lat \(2\), lon \(3\) as well as time"):
        output(tmp_path)
    assert output(tmp_path, select={"lat": 38.7, "lon": -92.2})["EFLX"].values[0] == 5
    with pytest.raises(InputError, match="lat has no -38"):
        output(tmp_path, select={"lat": -38.7, "lon": -92.2})


@pytest.mark.parametrize("engine", ["scipy", "h5netcdf"])
@pytest.mark.parametrize("lost", [8, 300])
def test_a_file_that_is_cut_short_is_refused(tmp_path, engine, lost):
    history().to_netcdf(path := tmp_path / "h.nc", engine=engine)
    path.write_bytes(path.read_bytes()[:-lost])
    with pytest.raises(InputError, match=r"h\.nc: .*cut short"):
        output(tmp_path)


def test_fortran_numbers(tmp_path):
    (path := tmp_path / "out.txt").write_text(
        " step  EFLX\n 1  1.0D-3\n 2  0.1+100\n 3 -0.25-101\n"
    )
    assert output(tmp_path, "out.txt")["EFLX"].values.tolist() == [0.001, 1e99, -0.25e-101]
    path.write_text(" step  EFLX\n 1  1.0\n 2  ******\n")
    with pytest.raises(InputError, match=r"out\.txt: line 3.*asterisks"):
        output(tmp_path, "out.txt")
    with pytest.raises(InputError, match=r"wrote no file '\*\.nc'"):
        output(tmp_path)


def test_public_netcdf_files(read, external_data):
    forcing = output(external_data("flux_US-MOz"), "*.nc4", variable="FSDS")["EFLX"]
    assert (len(forcing.values), forcing.calendar) == (11 * 365 * 48, "noleap")
    assert (np.diff(forcing.time) == 1800).all()
    folder = external_data("clm5_ppe_dagon2020")
    cell = read(folder / "MR_LHF_4x5_2000_2004.nc", column="LHF", select={"lat": -54, "lon": 290})
    assert cell.data.values.mean() == pytest.approx(16.4897, abs=1e-4)


def test_latitude_and_longitude_choose_a_land_cell_together(tmp_path):
    GRID.stack(cell=("lat", "lon")).reset_index("cell").to_dataset(name="EFLX").to_netcdf(
        tmp_path / "h.nc"
    )
    assert output(tmp_path, select={"lat": 38.7, "lon": -94})["EFLX"].values.tolist() == [4]
    assert output(tmp_path, select={"cell": 2})["EFLX"].values.tolist() == [2]


def test_an_undeclared_marker_in_single_precision_is_noticed(read, tmp_path):
    xr.Dataset({"LE": ("x", np.array([1, -999.9], "f4"))}).to_netcdf(path := tmp_path / "map.nc")
    with pytest.raises(InputError, match=r"value 2.*missing = \[-999.9\]"):
        read(path)
    assert read(path, missing=-999.9).usable.tolist() == [True, False]
