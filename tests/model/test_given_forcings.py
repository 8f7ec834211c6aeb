"""Forcings from gridded data, from a series and from a function."""

from dataclasses import replace

import jax
import numpy as np
import pandas as pd
import pytest
import xarray as xr

import graphcast_lite as gl
from graphcast_lite.model import engine
from tests.model import tiny
from tests.model.tiny import SST, T2M, TIMES

WEATHER = tiny.weather()
START = WEATHER.isel(time=[0, 1])


def sea(time, latitude, longitude):
    days = (time - TIMES[0]) / np.timedelta64(1, "D")
    return 290 + days + latitude / 30 + np.cos(np.deg2rad(longitude))


def carbon(time, latitude, longitude):
    return 400 + (time - TIMES[0]) / np.timedelta64(6, "h")


SEA = xr.DataArray(
    sea(TIMES[:, None, None], tiny.GRID.latitude[:, None], tiny.GRID.longitude),
    WEATHER[T2M].coords,
    name="sst",
    attrs={"units": "K"},
)
CO2 = xr.DataArray(400.0 + np.arange(8), {"time": TIMES}, name="co2", attrs={"units": "ppm"})


@pytest.fixture(scope="module")
def model():
    return tiny.model(given=(SST, "co2"))


@pytest.fixture(scope="module")
def expected(model):
    return model.forecast(START, "1d", forcing={"sst": sea, "co2": carbon})


def test_each_step_reads_the_forcing_at_its_own_times(model, expected):
    changed = CO2.where(CO2.time != TIMES[4], 450)
    forecast = model.forecast(START, "1d", forcing={"sst": sea, "co2": changed})
    differs = (forecast[T2M] != expected[T2M]).any(["time", "latitude", "longitude"])
    assert differs.values.tolist() == [False, False, True, True]
    assert forecast.attrs["forcing"] == f"co2 from an array, {SST} from a function"


def test_arrays_series_and_other_units_give_the_same(model, expected, monkeypatch):
    monkeypatch.setattr(engine, "FORCING_STEPS", 3)
    celsius = (SEA - 273.15).assign_attrs(units="degC").isel(latitude=slice(None, None, -1))
    per_billion = (CO2 * 1000).assign_attrs(units="ppb")
    oslo = pd.Series(CO2.values, pd.DatetimeIndex(TIMES, tz="UTC").tz_convert("Europe/Oslo"))
    for forcing in ([celsius, {"co2": oslo}], {SST: celsius, "co2": per_billion}):
        xr.testing.assert_allclose(model.forecast(START, "1d", forcing=forcing), expected)


def test_the_command_takes_files_and_by_default_the_inputs(model, expected, command, tmp_path):
    model.save(tmp_path / "model.safetensors")
    START.to_netcdf(tmp_path / "start.nc")
    SEA.to_netcdf(tmp_path / "sea.nc")
    CO2.to_netcdf(tmp_path / "co2.nc")
    run = ["forecast", tmp_path / "start.nc", tmp_path / "sea.nc", "--model", tmp_path]
    run += ["--precision=float32", "--lead=1d", "--overwrite", "-o"]
    status, printed = command(*run, tmp_path / "f.nc")
    assert (status, "no co2. Give it with --forcing" in printed) == (1, True)
    assert command(*run, tmp_path / "f.nc", "--forcing", tmp_path / "co2.nc")[0] == 0
    xr.testing.assert_allclose(xr.load_dataset(tmp_path / "f.nc"), expected)
    assert command(*run, tmp_path / "co2.nc", "--forcing", tmp_path / "co2.nc")[0] == 1


@pytest.mark.slow
def test_the_pure_rollout_agrees_and_has_a_gradient_in_the_forcing(model, expected):
    frames, forcings = model.to_arrays(START, steps=4, forcing={"sst": SEA, "co2": CO2})

    def first_step(given):
        arguments = model.params, model.static_inputs(), frames, forcings._replace(given=given)
        predicted = model.stepper().rollout(*arguments)
        return predicted[0].sum(), predicted

    gradient, predicted = jax.jit(jax.grad(first_step, has_aux=True))(forcings.given)
    np.testing.assert_allclose(predicted[:, 0], expected[T2M][0], atol=1e-3)
    assert (gradient["co2"].ravel() != 0).tolist() == [True] * 3 + [False] * 3


def test_masked_points_of_a_forcing_are_ignored(model):
    land = SEA.isel(time=0, drop=True) > 292
    masked = replace(model, nan_mask=xr.Dataset({SST: land}))
    forecasts = [
        masked.forecast(START, "6h", forcing={"sst": values, "co2": CO2})
        for values in (SEA, SEA.where(~land))
    ]
    xr.testing.assert_equal(*forecasts)
    assert forecasts[0][T2M].notnull().all()


def test_starts_that_the_forcing_does_not_reach_are_skipped(model):
    forcing = {"sst": sea, "co2": CO2}
    rollout = model.rollout(WEATHER, "1d", start=TIMES[1], end=TIMES[5], forcing=forcing)
    np.testing.assert_array_equal(rollout.collect().time, TIMES[1:4])
    assert list(rollout.skipped) == list(TIMES[4:6])


@pytest.mark.parametrize(
    ("co2", "message"),
    [
        (CO2[:4], "co2 is missing at 2020-01-02T00"),
        (CO2.where(CO2 != 405), "co2 is NaN or infinite at 2020-01-02T06"),
        (CO2.assign_attrs(units="kg"), "co2 from 'kg' to 'ppm'"),
        (CO2[[0, 0, 1, 2, 3, 4, 5]], "a time twice"),
        (lambda *_: np.ones(5), r"shape \(5,\)"),
        ("400", "is a str"),
    ],
)
def test_a_bad_forcing_is_refused_up_front(model, co2, message):
    with pytest.raises(gl.GraphCastError, match=message):
        model.rollout(START, "1d", forcing={"sst": sea, "co2": co2})


def test_a_forcing_that_the_model_does_not_read_is_refused(model):
    with pytest.raises(gl.GraphCastError, match="no forcing ozone"):
        model.rollout(START, forcing={"ozone": carbon})
    with pytest.raises(gl.GraphCastError, match="computes all its forcings"):
        tiny.model().rollout(START, forcing=CO2)


def test_a_misnamed_forcing_is_not_replaced_by_that_of_the_weather(model):
    weather = WEATHER.assign({SST: SEA, "co2": CO2})
    with pytest.raises(gl.GraphCastError, match=f"have no co2 or {SST}"):
        model.rollout(weather, "1d", start=TIMES[1], forcing=(SEA + 2).rename("warmer_sea"))
