"""Training with forcings that come from data or from a function."""

import numpy as np
import pandas as pd
import pytest

import graphcast_lite as gl
from tests.training.made import ONE_STAGE, START, STEP, TINY, table, tracer

UNTRAINED = TINY | {"validation": {"fraction": 0}, "stages": [{"updates": 0}]}


def tide(time, latitude, longitude):
    return np.cos(np.deg2rad(latitude)) * np.sin((time - START) / STEP)


def test_data_a_series_and_a_function_are_read_and_not_predicted(tmp_path):
    weather = tracer()
    land = weather.tracer.values[0] > 0.5
    weather["sst"] = (290 + tracer(seed=1).tracer).where(~land).assign_attrs(units="K")
    co2 = pd.Series(400.0 + np.arange(40), weather.time.values)
    options = {"set": "data.forcings=sst", "forcing": {"co2": co2, "tide": tide}}
    model = gl.train(weather, ONE_STAGE, tmp_path, **options)
    assert model.task.given_forcings == ("co2", "sea_surface_temperature", "tide")
    assert model.task.target_variables == ("tracer",)
    np.testing.assert_allclose(model.statistics.co2[:2], [417.5, np.arange(36).std()], rtol=1e-6)
    np.testing.assert_array_equal(model.nan_mask.sea_surface_temperature, land)

    def forecast(**forcing):
        times = {"start": START + 37 * STEP, "end": START + 38 * STEP}
        exact = gl.load_model(tmp_path, precision="float32")
        return exact.forecast(weather, "6h", forcing={"tide": tide, **forcing}, **times).tracer

    area = gl.weather.area_weights(weather.latitude)[:, None]
    errors = forecast(co2=co2).values[:, 0] - weather.tracer.values[38:]
    rmse = table(tmp_path, "validation")["rmse/tracer"].item()
    assert rmse == pytest.approx(np.sqrt(np.mean(area * errors**2)), rel=1e-5)
    assert not forecast(co2=co2).equals(forecast(co2=co2 + 50))

    gl.train(weather, out=tmp_path, resume=True, **options)
    with pytest.raises(gl.GraphCastError, match="values differ"):
        gl.train(weather, out=tmp_path, resume=True, forcing={"co2": co2 + 1, "tide": tide})


def test_a_series_in_a_file_keeps_its_units_and_must_cover_the_data(tmp_path, command):
    weather = tracer()
    series = weather[["time"]].assign(co2=("time", 400.0 + np.arange(40), {"units": "ppm"}))
    weather.to_netcdf(tmp_path / "data.nc")
    series.to_netcdf(tmp_path / "co2.nc")
    options = ["--forcing", tmp_path / "co2.nc", "--set", "data.forcings=co2", "--set", "updates=0"]
    options += ["--set", "validation.fraction=0"]
    status, printed = command("train", tmp_path / "data.nc", "-o", tmp_path / "a", *options)
    assert status == 0, printed
    assert gl.load_model(tmp_path / "a").card.attributes("co2")["units"] == "ppm"
    with pytest.raises(gl.GraphCastError, match="lack 2020-01-10T18:00"):
        gl.train(weather, UNTRAINED, tmp_path / "b", forcing={"co2": series.co2[:-1]})
