"""The files that ship: their size, their labels, and the model's skill."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import graphcast_lite as gl
from graphcast_lite.demo import CLIMATOLOGY

BUNDLE = CLIMATOLOGY.parent


@pytest.fixture(scope="module")
def model():
    return gl.load_model("demo")


@pytest.fixture(scope="module")
def weather():
    return gl.open_weather("demo").load()


def global_mean(field):
    return field.weighted(np.cos(np.deg2rad(field.latitude))).mean(["latitude", "longitude"])


def eddies(field):
    """The typical departure from the mean around a circle of latitude."""
    return np.sqrt(global_mean((field - field.mean("longitude")) ** 2))


def test_the_files_are_small():
    files = [*BUNDLE.glob("*.nc"), *BUNDLE.glob("*.safetensors")]
    assert len(files) == 4
    assert sum(file.stat().st_size for file in files) <= 8e6


def test_everything_says_that_it_is_simulated(model, weather):
    assert "simulated" in model.card.name
    assert "simulated" in weather.attrs["source"]
    for file in BUNDLE.glob("*.nc"):
        assert "simulated" in xr.load_dataset(file).attrs["source"]


def test_neither_model_nor_climatology_has_seen_the_weather(model, weather):
    ends = model.card.training_period.split("/")[1], xr.load_dataset(CLIMATOLOGY).time_coverage_end
    assert max(map(pd.Timestamp, ends)) < weather.time.values[0] - pd.Timedelta(days=10)


def test_the_model_beats_persistence_and_climatology_for_five_days(model, weather):
    """Scored here by hand, so that a fault in `evaluate` cannot vouch for the model."""
    starts = {"start": "2004-01-16T00", "end": "2004-01-31T00", "every": "3d"}
    forecast = model.forecast(weather, "5d", variables="z", levels=500, **starts).geopotential
    height = weather.geopotential.sel(level=500, drop=True)
    truth = height.rename(time="valid").sel(valid=forecast.valid_time)

    def rmse(guess):
        return np.sqrt(global_mean((guess - truth) ** 2).mean("time"))

    ours = rmse(forecast.sel(level=500))
    assert ours.sizes == {"prediction_timedelta": 20}
    assert (ours < rmse(height.sel(time=forecast.time))).all()
    assert (ours < rmse(xr.load_dataset(CLIMATOLOGY).geopotential.sel(level=500))).all()


def test_the_ensemble_widens_with_lead_and_is_calibrated_from_the_second_day(weather):
    starts = {"start": "2004-01-16T00", "end": "2004-01-31T00", "every": "5d"}
    options = {"members": 6, "variables": "z", "levels": 500, **starts}
    forecast = gl.load_model("demo-ensemble").forecast(weather, "4d", **options).geopotential
    forecast = forecast.isel(prediction_timedelta=[0, 3, 7, 11, 15]).sel(level=500, drop=True)
    truth = weather.geopotential.sel(level=500).rename(time="valid").sel(valid=forecast.valid_time)
    spread = np.sqrt(global_mean(forecast.var("number", ddof=1)).mean("time") * 7 / 6)
    error = np.sqrt(global_mean((forecast.mean("number") - truth) ** 2).mean("time"))
    assert (spread.diff("prediction_timedelta") > 0).all()
    ratio = (spread / error)[2:]  # on the first day the spread is too large: see data/README.md
    assert ((ratio > 0.8) & (ratio < 1.25)).all()


@pytest.mark.parametrize(
    ("name", "least", "least_rain"),
    [("demo", 0.3, 0.15), ("demo-ensemble", 0.4, 0.4)],
)
def test_a_model_stays_plausible_for_90_days(name, least, least_rain, weather):
    """Against three weeks of winter, though the forecast runs on into April.

    Without noise, squared error smooths showers away.
    """
    season = gl.load_model(name).forecast(weather, "90d", start="2004-01-16T00").squeeze("time")
    assert season.sizes["prediction_timedelta"] == 360
    for name, field in season.items():
        real = weather[name]
        low, high = (real.reduce(f, ["time", "latitude", "longitude"]) for f in (np.min, np.max))
        span = high - low
        within = (field > low - span / 2) & (field < high + span / 2)
        assert within.all(), f"{name} runs away"
        drift = global_mean(field) - global_mean(real).mean("time")
        assert (abs(drift) < span / 10).all(), f"{name} drifts"
        activity = eddies(field).isel(prediction_timedelta=slice(-120, None))
        share = activity.mean("prediction_timedelta") / eddies(real).mean("time")
        floor = least_rain if "precipitation" in name else least
        assert ((share > floor) & (share < 1.5)).all(), f"{name} dies down or grows wild"
