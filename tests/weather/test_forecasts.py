import numpy as np
import pytest
import xarray as xr

from graphcast_lite.errors import GraphCastError
from graphcast_lite.weather import NotAForecast, open_forecast
from graphcast_lite.weather.forecasts import LEAD, as_forecast
from graphcast_lite.weather.selection import Selection
from tests.weather.made_forecasts import STEP, made_forecast, write


def test_arrays_are_labelled_without_a_copy():
    rain = np.zeros((1, 1, 2, 3), "f4")
    forecast = as_forecast(
        {"total_precipitation_6hr": rain, "pollen": rain},
        starts=[np.datetime64("2021-12-31T18")],
        leads=[2 * STEP],
        level=[500],
        latitude=[0, 1],
        longitude=[0, 1, 2],
        time_step=2 * STEP,
        attrs={"model": "mine"},
        variable_attrs={"pollen": {"units": "m-3"}},
    )
    assert np.shares_memory(forecast.pollen.values, rain)
    assert forecast.pollen.dims == ("time", LEAD, "latitude", "longitude")
    assert forecast.valid_time == np.datetime64("2022-01-01T06")
    assert forecast.total_precipitation_6hr.accumulation_window == "6h"
    assert (forecast.pollen.units, forecast.model, forecast.time_step) == ("m-3", "mine", "12h")


@pytest.mark.parametrize("suffix", ["nc", "zarr", "grib2"])
@pytest.mark.parametrize(("members", "region"), [(None, None), ([0, 1], "-30,60,-60,30")])
def test_ours_read_back_in_any_format(tmp_path, suffix, members, region):
    forecast = Selection.parse(region=region).apply(made_forecast(members=members))
    saved = open_forecast(write(forecast, tmp_path / f"a.{suffix}"))
    xr.testing.assert_allclose(saved, forecast, rtol=1e-5 if suffix == "grib2" else 0, atol=0)


def test_another_models_conventions(tmp_path):
    forecast = made_forecast(surface={"2m_temperature": 280})
    theirs = forecast.drop_attrs().drop_vars("valid_time").sortby("latitude", ascending=False)
    theirs["gh"] = (theirs.geopotential / 9.80665).assign_attrs(units="gpm")
    names = {"time": "init_time", LEAD: "lead_time", "latitude": "lat", "2m_temperature": "t2m"}
    theirs.drop_vars("geopotential").rename(names).transpose().to_netcdf(tmp_path / "a.nc")
    xr.testing.assert_allclose(open_forecast(tmp_path / "a.nc"), forecast)


@pytest.mark.parametrize("scale", [1, 100])
def test_weatherbench_with_lead_zero_and_longitude_first(tmp_path, scale):
    forecast = made_forecast(members=[1, 2], surface={"mean_sea_level_pressure": 1e5, "pollen": 1})
    forecast = forecast.assign_coords({LEAD: forecast[LEAD] - STEP}).drop_vars("valid_time")
    theirs = forecast.drop_attrs().transpose("time", ..., "longitude", "latitude")
    pressure = theirs.mean_sea_level_pressure / scale
    theirs["mean_sea_level_pressure"] = pressure.assign_attrs(units="Pa" if scale == 1 else "hPa")
    theirs.to_zarr(tmp_path / "a.zarr", zarr_format=2)
    opened = open_forecast(tmp_path / "a.zarr")
    assert opened.time_step == "6h"
    xr.testing.assert_allclose(opened.drop_vars("valid_time"), forecast.isel({LEAD: [1, 2]}))


def test_deepminds_layout():
    forecast = made_forecast(starts=1)
    theirs = forecast.drop_attrs().drop_vars("time").rename(time="batch")
    theirs = theirs.rename({LEAD: "time", "valid_time": "datetime"})
    xr.testing.assert_equal(open_forecast(theirs), forecast)


def test_a_folder_with_a_file_for_each_start(tmp_path):
    forecast = made_forecast()
    for i in range(2):
        write(forecast.isel(time=[i]), tmp_path / f"{i}.nc")
    xr.testing.assert_equal(open_forecast(tmp_path), forecast)


def test_a_single_map_gets_its_axes_back():
    forecast = made_forecast()[["temperature"]]
    opened = open_forecast(forecast.isel({"time": 1, LEAD: 2, "level": 0}))
    xr.testing.assert_equal(opened, forecast.isel({"time": [1], LEAD: [2], "level": [0]}))
    assert opened.model == "made up"


def test_what_is_not_a_finished_forecast(tmp_path, parity):
    with pytest.raises(NotAForecast):
        open_forecast("era5")
    weather = made_forecast().isel({LEAD: 0}, drop=True).drop_vars("valid_time")
    with pytest.raises(NotAForecast, match="no lead times"):
        open_forecast(weather.assign_coords(source_step=("time", [STEP, STEP])))
    with pytest.raises(NotAForecast, match="no lead times"):
        open_forecast(parity / "input.nc")
    (tmp_path / "a.nc").touch()
    with pytest.raises(GraphCastError, match="is empty"):
        open_forecast(tmp_path / "a.nc")
    draft = write(made_forecast(), tmp_path / "a.grib2").rename(tmp_path / "a.grib2.unfinished-2")
    with pytest.raises(GraphCastError, match="unfinished"):
        open_forecast(draft)


@pytest.mark.slow
def test_a_real_ifs_forecast(real_weather):
    forecast = open_forecast(real_weather / "files" / "ifs_pl_time_step_10deg.grib")
    point = forecast.temperature.sel(level=850, latitude=50, longitude=10)
    at_18 = point.where(point.valid_time == np.datetime64("2024-06-03T18"))
    assert at_18.max() == pytest.approx(280.66, abs=0.01)


def test_several_parts_keep_their_model_and_training_period(tmp_path):
    forecast = made_forecast().assign_attrs(training_period="1979-01-01T00:00/2022-01-01T00:00")
    parts = [forecast.isel(time=[i]) for i in range(2)]
    files = [write(part, tmp_path / f"{i}.nc") for i, part in enumerate(parts)]
    for inputs in (tmp_path, files, iter(parts)):
        opened = open_forecast(inputs)
        xr.testing.assert_equal(opened, forecast)
        assert (opened.model, opened.training_period) == ("made up", forecast.training_period)


def test_one_variable_is_a_forecast_and_a_number_is_not():
    forecast = made_forecast()
    xr.testing.assert_equal(open_forecast(forecast.temperature), forecast[["temperature"]])
    with pytest.raises(GraphCastError, match="as a forecast"):
        open_forecast(5)


def test_ours_may_have_been_renamed_or_converted():
    forecast = made_forecast()
    celsius = (forecast.temperature - 273.15).assign_attrs(units="degC")
    for edited in (forecast.rename(temperature="t"), forecast.assign(temperature=celsius)):
        xr.testing.assert_allclose(open_forecast(edited), forecast)


def test_a_damaged_forecast_is_refused_like_any_file(tmp_path):
    forecast = made_forecast()
    forecast.to_netcdf(path := tmp_path / "a.nc", format="NETCDF3_64BIT")
    path.write_bytes(path.read_bytes()[:-2000])
    with pytest.raises(GraphCastError, match="shorter than its header"):
        open_forecast(path)
    forecast.to_zarr(store := tmp_path / "a.zarr", zarr_format=2)
    chunk = next((store / "temperature").glob("0*"))
    chunk.write_bytes(chunk.read_bytes()[:100])
    with pytest.raises(GraphCastError, match="damaged"):
        open_forecast(store).load()


def test_wrong_units_are_told_from_a_forecast_that_blows_up():
    pressure = made_forecast().mean_sea_level_pressure
    unstable = (pressure * xr.DataArray([1, 2, 4], dims=LEAD)).rename(pressure.name)
    xr.testing.assert_allclose(open_forecast(unstable)[pressure.name], unstable)
    with pytest.raises(GraphCastError, match="not plausible"):
        open_forecast(pressure / 100).isel({LEAD: 2}).load()


def test_any_block_of_a_forecast_equals_that_of_the_array(tmp_path):
    forecast = made_forecast(starts=3, leads=4, members=[0, 1, 2], source_steps=[STEP] * 3)
    forecast.isel({LEAD: [2, 0, 3, 1]}).transpose().to_netcdf(tmp_path / "a.nc")
    opened, random = open_forecast(tmp_path / "a.nc"), np.random.default_rng(0)
    for _ in range(10):
        key = {d: random.integers(n, size=random.integers(1, 4)) for d, n in opened.sizes.items()}
        xr.testing.assert_equal(opened.isel(key), forecast.isel(key))
