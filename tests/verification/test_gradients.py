import numpy as np
import pytest
import xarray as xr

import graphcast_lite as gl
from graphcast_lite import plots
from tests.model import tiny
from tests.plots.test_maps import words
from tests.verification.cases import cell_areas

BOX = {"variables": "t", "levels": 500, "region": "30,60,-30,15", "lead": "12h"}
START = "2021-12-31T18"


@pytest.fixture(scope="module")
def result(parity_model, parity_weather):
    return gl.sensitivity(parity_model, parity_weather, start=START, **BOX)


def box_mean(model, weather):
    field = model.forecast(weather, BOX["lead"], start=START).temperature.sel(level=500)[0, -1]
    box = field.sel(latitude=slice(30, 60), longitude=[330, 345, 0, 15]).astype(float)
    return float(box.weighted(cell_areas(field)).mean())


def test_the_target_is_the_forecasts_own(result, parity_model, parity_weather):
    assert result.target_value == pytest.approx(box_mean(parity_model, parity_weather), rel=1e-6)
    assert result.mean_sea_level_pressure.units == "K per Pa"
    assert float(result.cell_area.sum()) == pytest.approx(5.1e14, rel=1e-3)


@pytest.mark.parametrize("name", ["temperature", "mean_sea_level_pressure", "specific_humidity"])
@pytest.mark.parametrize("frame", [0, 1])
def test_the_gradient_agrees_with_finite_differences(
    result, parity_model, parity_weather, name, frame
):
    weather = parity_weather.sel(time=result.time).load()
    size = 0.04 * parity_model.statistics[name].sel(statistic="stddev", drop=True)
    random = np.random.default_rng(0).uniform(0.5, 1.5, result[name].shape)
    # Mostly along the gradient, so that the change stands well clear of float32's rounding.
    change = np.sign(result[name]) * random * size * (result.time == result.time[frame])
    above, below = (
        box_mean(parity_model, weather.assign({name: weather[name].copy(data=moved.values)}))
        for moved in (weather[name] + change, weather[name] - change)
    )
    assert (above - below) / 2 == pytest.approx(float((result[name] * change).sum()), rel=2e-3)


def test_the_map_names_its_target_and_its_units(result):
    text = words(plots.sensitivity_map(result, variables="msl"))
    assert "Temperature at 500 hPa in the box after 12h" in text
    assert "Sensitivity to mean sea level pressure" in text
    assert "K per Pa, per million km²" in text


def test_the_command_writes_the_gradient_and_its_map(command, result, parity, tmp_path):
    model = ["--model", parity / "era5.npz", "--stats", parity / "stats", "--start", START]
    box = [word for name, value in BOX.items() for word in (f"--{name}", value)]
    outputs = ["-o", tmp_path / "s.nc", "--map", tmp_path / "s.png"]
    arguments = "sensitivity", parity / "input.nc", *model, *box, *outputs
    assert command(*arguments)[0] == 0
    xr.testing.assert_allclose(xr.load_dataset(tmp_path / "s.nc"), result)
    assert "--overwrite" in command(*arguments)[1]
    assert command("plot", "--sensitivity", tmp_path / "s.nc", "-o", tmp_path / "again.png")[0] == 0
    assert (tmp_path / "again.png").read_bytes() == (tmp_path / "s.png").read_bytes()


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        ({"variables": "t,z"}, "one variable"),
        ({"levels": None}, "one level"),
        ({"region": "1,2,1,2"}, "no grid point"),
        ({"lead": "7h"}, "whole number"),
        ({"lead": "1000d"}, "Shorten lead="),
    ],
)
def test_mistakes(parity_model, parity_weather, mistake, message):
    with pytest.raises(gl.GraphCastError, match=message):
        gl.sensitivity(parity_model, parity_weather, **{**BOX, **mistake})


def test_a_model_with_noise_and_a_given_forcing_follows_its_own_forecast():
    model, weather = tiny.model(noise=2, given=(tiny.SST,)), tiny.weather()
    options = {"start": tiny.TIMES[1], "lead": "12h", "seed": 3, "forcing": tiny.weather(tiny.SST)}
    result = gl.sensitivity(model, weather, variables="t2m", region="0,0,30,30", **options)
    point = model.forecast(weather, **options)[tiny.T2M].sel(latitude=0, longitude=30)
    assert result.target_value == pytest.approx(float(point[0, -1]), rel=1e-6)
    assert result.license == "Weights: CC0."
