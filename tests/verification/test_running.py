import tracemalloc

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import graphcast_lite as gl
from graphcast_lite.verification import frames
from graphcast_lite.weather.forecasts import LEAD

RANGE = {"start": "2021-12-31T18", "end": "2022-01-01T00", "lead": "18h"}


@pytest.fixture(scope="module")
def long_weather(parity_weather):
    """The six frames over and over."""
    times = parity_weather.time.values[0] + np.arange(60) * np.timedelta64(6, "h")
    return parity_weather.isel(time=np.arange(60) % 6).assign_coords(time=times)


@pytest.mark.parametrize("block", [1, 1000, 2**22], ids=["one step", "a few", "all"])
@pytest.mark.parametrize(
    ("running", "scoring"),
    [
        ({}, {"levels": 500}),
        ({"members": 3, "perturb": 0.5}, {"variables": "precipitation_since_start,wind_speed"}),
        ({"lead": "48h"}, {"variables": "t2m", "daily": True, "timezone": "Asia/Kolkata"}),
    ],
)
def test_a_running_model_scores_as_its_stored_forecast(
    parity_model, long_weather, running, scoring, block, monkeypatch
):
    monkeypatch.setattr(frames, "BLOCK", block)
    options, scoring = RANGE | running, scoring | {"threshold": "t2m>0degC"}
    stored = gl.evaluate(parity_model.forecast(long_weather, **options), long_weather, **scoring)
    direct = gl.evaluate(long_weather, model=parity_model, **options, **scoring)
    xr.testing.assert_allclose(direct, stored[list(direct)], rtol=1e-5)
    assert set(direct) == set(stored)


def test_daily_scores_beside_a_baseline_with_fewer_leads(parity_model, long_weather, monkeypatch):
    monkeypatch.setattr(frames, "BLOCK", 1)
    options = {"start": "2022-01-01T00", "lead": "48h", "variables": "t2m"}
    baseline = parity_model.forecast(long_weather, **options).isel({LEAD: slice(1, None, 2)})
    days = {"daily": True, "timezone": "Asia/Kolkata"}
    scores = gl.evaluate(long_weather, model=parity_model, baseline=baseline, **options, **days)
    rmse = scores["2m_temperature_daily_max"].sel(metric="rmse")
    assert rmse.sel(source="forecast") == rmse.sel(source="baseline")


def test_starts_that_the_data_cannot_give_are_listed(parity_model, long_weather):
    weather = long_weather.copy(deep=True).drop_isel(time=3)
    weather["2m_temperature"][6, 5, 5] = np.nan
    times = long_weather.time.values
    span = {"start": times[1], "end": times[10], "lead": "6h"}
    scores = gl.evaluate(weather, model=parity_model, variables="msl", **span)
    assert "Skipped 4 of 10 starts" in scores.attrs["notes"]
    assert "NaN throughout" not in scores.attrs["notes"]
    assert scores.mean_sea_level_pressure.sel(metric="starts", source="forecast") == 5


def test_no_field_is_kept(parity_model, long_weather, monkeypatch):
    monkeypatch.setattr(frames, "BLOCK", 1)

    def peak(lead):
        tracemalloc.start()
        start = long_weather.time.values[1]
        gl.evaluate(long_weather, model=parity_model, variables="t", start=start, lead=lead)
        _, most = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        return most

    peak("6h")
    field = long_weather.temperature[0].nbytes
    totals = 50 * 8 * 40 * long_weather.sizes["level"] * 5
    assert peak("300h") - peak("12h") < totals + 10 * field


def test_the_command(command, parity, tmp_path):
    model = ["--model", parity / "era5.npz", "--stats", parity / "stats", "--precision", "float32"]
    span = [word for name, value in RANGE.items() for word in (f"--{name}", value)]
    outputs = ["-o", tmp_path / "scores.csv", "--report", tmp_path / "report.html"]
    status, _ = command(
        "evaluate", parity / "input.nc", *model, *span, "--variables", "msl", *outputs
    )
    assert status == 0
    assert set(pd.read_csv(tmp_path / "scores.csv").starts) == {2}
    assert "Maps of forecast" in (tmp_path / "report.html").read_text(encoding="utf-8")
    assert "--start and --end" in command("evaluate", parity / "input.nc", *model)[1]
    assert (
        "Without --model there is no --lead"
        in command("evaluate", "a.nc", "b.nc", "--lead", "1d")[1]
    )
