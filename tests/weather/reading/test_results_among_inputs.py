"""People write their results into the folder that holds their downloads."""

import numpy as np
import pytest
import xarray as xr

import graphcast_lite as gl
from graphcast_lite.plots import meteogram
from graphcast_lite.weather import open_forecast
from tests.verification.cases import MSL, curve, perfect, shifted, weather
from tests.weather.made_forecasts import write

TRUTH = weather()
KNOWN = TRUTH.isel(time=slice(8))  # the forecast's first step, and no later one
FORECAST = open_forecast(shifted(perfect(TRUTH, starts=[6]), 5))
OURS = FORECAST.assign_attrs(graphcast_lite_version="1")


@pytest.fixture
def folder(tmp_path):
    KNOWN.to_netcdf(tmp_path / "era5.nc")
    return tmp_path


@pytest.mark.parametrize("suffix", [".nc", ".zarr", ".grib2"])
def test_our_forecast_is_weather_only_when_named_or_alone(folder, suffix):
    if suffix == ".grib2":
        pytest.importorskip("eccodes")
    forecast = write(OURS, folder / f"case{suffix}")
    for inputs in (folder, folder / "*"):
        xr.testing.assert_equal(gl.open_weather(inputs), gl.open_weather(KNOWN))
    assert gl.open_weather([folder, forecast]).sizes["time"] == 10
    (folder / "era5.nc").unlink()
    assert gl.open_weather(folder).sizes["time"] == 3


def test_a_prepared_store_is_weather(folder):
    gl.prepare(TRUTH.isel(time=slice(8, None)), folder / "later.zarr")
    assert gl.open_weather(folder).sizes["time"] == 16


def test_no_forecast_serves_as_its_own_truth(folder):
    write(OURS, folder / "ours.nc")
    FORECAST.to_netcdf(folder / "theirs.nc")
    for truth in (folder, sorted(folder.iterdir())):  # the second is what a shell makes of `*`
        scores = gl.evaluate(folder / "theirs.nc", truth)
        np.testing.assert_allclose(curve(scores, name=MSL), [5, np.nan, np.nan], atol=0.01)


def test_a_meteogram_takes_its_truth_from_the_folder_that_its_forecast_is_in(folder):
    forecast = write(OURS, folder / "case.nc")
    lines = meteogram(forecast, "0,0", truth=folder, variables="msl").axes[0].lines
    (truth,) = (line for line in lines if line.get_label() == "Truth")
    expected = KNOWN[MSL].sel(latitude=0, longitude=0)[6:] / 100
    np.testing.assert_allclose(truth.get_ydata(), expected, rtol=1e-6)
    with pytest.raises(gl.GraphCastError, match="only forecasts"):
        meteogram(forecast, "0,0", truth=forecast)
