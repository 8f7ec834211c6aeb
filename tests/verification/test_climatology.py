import numpy as np
import pytest
import scores as library
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal

import graphcast_lite as gl
from graphcast_lite.verification import climatology
from graphcast_lite.weather.forecasts import LEAD
from tests.verification.cases import (
    FIRST,
    MSL,
    cell_areas,
    curve,
    noisy,
    perfect,
    shifted,
    weather,
    with_past,
)


def by_calendar(truth):
    """The truth plus 3, in WeatherBench 2's layout for climatologies."""
    dates = {"hour": truth.time.dt.hour, "dayofyear": truth.time.dt.dayofyear}
    table = shifted(truth, 3).assign_coords(dates).set_index(time=list(dates)).unstack("time")
    return table.transpose("hour", "dayofyear", ..., "longitude", "latitude")


def test_the_default_sees_nothing_from_the_first_start_on():
    forecast, truth = noisy(weather()), with_past(weather())
    scores = gl.evaluate(forecast, truth)
    assert "26 frames of the truth, 2021-12-27T00:00 to 2022-01-02T06:00" in scores.climatology
    moved = gl.evaluate(forecast, shifted(truth, xr.where(truth.time >= forecast.time[0], 50, 0)))
    assert_allclose(
        curve(moved, "bias", "climatology"), curve(scores, "bias", "climatology") - 50, atol=1e-2
    )


@pytest.mark.parametrize("frames", [0, 1, 19])
def test_a_handful_of_frames_is_no_climatology(frames):
    truth = weather(30)
    forecast = noisy(truth, members=2, starts=[frames])
    scores = gl.evaluate(forecast, truth)
    assert scores.climatology.startswith(f"none, as the truth has {frames} frame")
    assert scores[MSL].sel(metric="acc").isnull().all()
    assert scores[MSL].sel(metric=["rmse", "crps"], source="climatology").isnull().all()
    assert np.isfinite(curve(scores, source="persistence")).all()


def test_nor_is_one_day_or_a_variable_that_is_mostly_missing():
    forecast, truth = noisy(weather()), with_past(weather())
    hours = forecast.time.values[0] + np.arange(-26, 0) * np.timedelta64(1, "h")
    hourly = truth.assign_coords(time=np.r_[hours, truth.time.values[26:]])
    assert gl.evaluate(forecast, hourly).climatology.startswith("none")
    scores = gl.evaluate(forecast, truth.assign({MSL: truth[MSL].where(truth.time >= FIRST)}))
    assert np.isnan(curve(scores, "acc")).all()
    assert np.isfinite(curve(scores, "acc", name="temperature")).all()


def test_a_given_frame_serves_only_if_it_is_a_mean(tmp_path):
    truth, frame = weather(), with_past(weather()).isel(time=[0])
    with pytest.raises(gl.GraphCastError, match=r"has 1 frame .* at least 20"):
        gl.evaluate(noisy(truth), truth, climatology=frame)
    frame.to_netcdf(tmp_path / "mean.nc")
    stated = gl.evaluate(
        noisy(truth), truth, climatology=tmp_path / "mean.nc", assume="mean.nc:statistic=mean"
    )
    assert np.isfinite(curve(stated, "acc")).all()
    mean = frame.assign(
        {name: frame[name].assign_attrs(cell_methods="time: mean") for name in frame}
    )
    assert np.isfinite(curve(gl.evaluate(noisy(truth), truth, climatology=mean), "acc")).all()


@pytest.mark.parametrize("gaps", [False, True])
def test_for_crps_it_is_an_ensemble_of_past_frames(gaps):
    forecast, truth = noisy(weather(), members=3), with_past(weather())
    past = truth[MSL][:26]
    if gaps:
        past.values[np.random.default_rng(0).random(past.shape) < 0.02] = np.nan
    observed = perfect(weather())[MSL].astype(float)
    expected = library.probability.crps_for_ensemble(
        past.rename(time="frame").astype(float),
        observed,
        "frame",
        method="fair",
        preserve_dims=[LEAD],
        weights=cell_areas(truth),
    )
    for given in (None, truth.isel(time=slice(26)), truth.isel(time=slice(26)).mean("time")):
        scores = gl.evaluate(forecast, truth, climatology=given)
        assert_allclose(curve(scores, "crps", "climatology"), expected, rtol=1e-5)
    assert (expected < 0.8 * curve(scores, "mae", "climatology")).all()


def test_a_mean_alone_has_no_crps():
    truth = weather()
    scores = gl.evaluate(noisy(truth, members=3), truth, climatology=truth.mean("time"))
    assert np.isfinite(curve(scores, source="climatology")).all()
    assert np.isnan(curve(scores, "crps", "climatology")).all()
    assert "Climatology has no CRPS" in scores.attrs["notes"]


def test_a_long_archive_is_sampled(monkeypatch):
    monkeypatch.setattr(climatology, "MOST_VALUES", 1)
    truth = weather(70)
    scores = gl.evaluate(noisy(truth, starts=[60]), truth)
    assert "a sample of 40 of the 60 frames" in scores.climatology


def test_weatherbench_layout_is_looked_up_by_valid_time(tmp_path):
    truth = weather()
    by_calendar(truth).to_netcdf(tmp_path / "1990-2019_6h.nc")
    scores = gl.evaluate(noisy(truth), truth, climatology=tmp_path / "1990-2019_6h.nc")
    for name in scores:
        assert_allclose(curve(scores, source="climatology", name=name), 3, rtol=1e-4)
    assert "1990-01-01T00:00 to 2019-12-31T23:59" in scores.climatology


@pytest.mark.parametrize("dims", [{}, {"month": [1]}, {"dayofyear": [1, 2, 3, 4]}])
def test_other_layouts(dims):
    forecast, truth = noisy(weather()), with_past(weather())
    mean = truth.isel(time=slice(26)).astype(float).mean("time", keep_attrs=True)
    given = gl.evaluate(forecast, truth, climatology=mean.expand_dims(dims))
    xr.testing.assert_allclose(given, gl.evaluate(forecast, truth), rtol=1e-3)


def test_a_series_is_averaged_outside_the_scored_period():
    truth = weather(30)
    scores = gl.evaluate(noisy(truth), truth, climatology=truth)
    mean = truth[MSL].drop_isel(time=range(6, 14)).astype(float).mean("time")
    alike = gl.evaluate(mean.broadcast_like(perfect(truth)[MSL]).to_dataset(), truth)
    assert_allclose(curve(scores, source="climatology"), curve(alike), rtol=1e-5)


def test_one_that_has_seen_the_scored_period_is_refused(tmp_path):
    truth = weather()
    by_calendar(truth).to_netcdf(tmp_path / "era5_1993-2022.nc")
    stated = {"time_coverage_start": "2000-01-01", "time_coverage_end": "2022-01-03"}
    for seen in (
        tmp_path / "era5_1993-2022.nc",
        by_calendar(truth).assign_attrs(stated),
        truth.isel(time=slice(7, 10)),
    ):
        with pytest.raises(gl.GraphCastError, match="scored period"):
            gl.evaluate(noisy(truth), truth, climatology=seen)


def test_the_monthly_mean_of_the_scored_month_is_left_out():
    truth = weather()
    months = np.arange("2021-09", "2022-02", dtype="M8[M]").astype("M8[ns]")
    means = weather(5)[[MSL]].assign_coords(time=months)
    means[MSL].attrs["cell_methods"] = "time: mean"
    scores = gl.evaluate(noisy(truth), truth, climatology=means)
    assert scores.climatology.endswith("2021-09-01T00:00 to 2021-12-01T00:00")


def test_its_gaps_cost_no_other_score():
    truth = weather()
    partial = by_calendar(truth)[["temperature"]].sel(level=[850], hour=[0, 12])
    scores = gl.evaluate(noisy(truth), truth, climatology=partial)
    assert_array_equal(curve(scores), curve(gl.evaluate(noisy(truth), truth)))
    assert np.isnan(curve(scores, "acc")).all()
    found = scores.temperature.sel(source="climatology").isel({LEAD: 0})
    assert_allclose(found.sel(metric=["rmse", "starts"]), [[np.nan, 3], [0, 2]], rtol=1e-4)
    assert "Climatology lacks some times or levels of temperature" in scores.attrs["notes"]
