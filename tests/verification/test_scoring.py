import tracemalloc

import dask.array
import numpy as np
import pytest
import scores as library
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal

import graphcast_lite as gl
from graphcast_lite.verification import batches, frames
from graphcast_lite.weather.forecasts import LEAD
from tests.verification.cases import (
    MSL,
    NO_POLES,
    POLES,
    STEP,
    cell_areas,
    curve,
    noisy,
    perfect,
    shifted,
    weather,
    with_past,
)

OVER = ["time", "latitude", "longitude"]


@pytest.mark.parametrize("latitude", [POLES, NO_POLES], ids=["poles", "no poles"])
def test_an_error_of_two_everywhere(latitude):
    truth = weather(latitude=latitude)
    scores = gl.evaluate(shifted(perfect(truth), -2), truth)
    assert scores[MSL].dims == ("metric", "source", LEAD)
    assert scores.temperature.dims == ("metric", "source", LEAD, "level")
    assert list(scores.source) == ["forecast", "persistence", "climatology"]
    for name in scores:
        assert_array_equal(curve(scores, "rmse", name=name), 2)
        assert_array_equal(curve(scores, "mae", name=name), 2)
        assert_array_equal(curve(scores, "bias", name=name), -2)


@pytest.mark.parametrize("name", [MSL, "temperature"])
def test_scores_agree_with_an_independent_library(name):
    truth = weather()
    forecast = noisy(truth)
    ours = gl.evaluate(forecast, with_past(truth))[name]
    observed, past = perfect(truth)[name].astype(float), with_past(truth)[name].astype(float)
    sources = {
        "forecast": forecast[name].astype(float),
        "persistence": past.sel(time=forecast.time),
        "climatology": past[:26].mean("time").astype(np.float32),
    }
    functions = {"rmse": "rmse", "mae": "mae", "bias": "additive_bias"}
    for source, predicted in sources.items():
        for metric, function in functions.items():
            theirs = getattr(library.continuous, function)(
                predicted.broadcast_like(observed),
                observed,
                reduce_dims=OVER,
                weights=cell_areas(truth),
            )
            assert_allclose(ours.sel(metric=metric, source=source), theirs, rtol=1e-6)


def test_anomaly_correlation_is_uncentred_and_averaged_over_starts():
    truth = weather()
    forecast, climate = noisy(truth), with_past(truth)[MSL][:26].astype(float).mean("time")
    a, b = forecast[MSL] - climate, perfect(truth)[MSL] - climate
    ab, aa, bb = (x.weighted(cell_areas(truth)).mean(OVER[1:]) for x in (a * b, a * a, b * b))
    expected = (ab / np.sqrt(aa * bb)).mean("time")
    assert_allclose(curve(gl.evaluate(forecast, with_past(truth)), "acc"), expected, rtol=1e-6)
    mirrored = (2 * climate - perfect(truth)[MSL]).to_dataset().transpose("time", LEAD, ...)
    assert_allclose(curve(gl.evaluate(mirrored, with_past(truth)), "acc"), -1, rtol=1e-6)


@pytest.mark.parametrize("members", [2, 7, 25])
def test_ensemble_scores_agree_with_an_independent_library(members):
    truth = weather()
    forecast = noisy(truth, members)
    ours, weights = gl.evaluate(forecast, truth), cell_areas(truth)
    predicted, observed = forecast[MSL].astype(float), perfect(truth)[MSL].astype(float)
    crps = library.probability.crps_for_ensemble(
        predicted, observed, "number", method="fair", reduce_dims=OVER, weights=weights
    )
    mean = predicted.mean("number")
    rmse = library.continuous.rmse(mean, observed, reduce_dims=OVER, weights=weights)
    spread = np.sqrt(predicted.var("number", ddof=1).weighted(weights).mean(OVER))
    expected = {"crps": crps, "rmse": rmse, "spread": spread, "spread_skill": spread / rmse}
    for metric, values in expected.items():
        assert_allclose(curve(ours, metric), values, rtol=1e-6)
    assert_array_equal(curve(ours, "crps", "persistence"), curve(ours, "mae", "persistence"))


def test_a_calibrated_gaussian_ensemble():
    centre = perfect(weather(columns=180))[[MSL]].astype(float).isel({LEAD: [0]})
    draws = xr.DataArray(np.random.default_rng(2).normal(0, 10, (9, *centre[MSL].shape)))
    draws = centre + draws.rename(dict(zip(draws.dims, ("number", *centre[MSL].dims), strict=True)))
    truth = draws.isel({"number": 0, LEAD: 0}, drop=True).assign_coords(time=centre.time + STEP)
    scores = gl.evaluate(draws.isel(number=slice(1, None)), truth)
    assert_allclose(curve(scores, "crps"), 10 / np.sqrt(np.pi), rtol=0.02)
    assert_allclose(curve(scores, "spread_skill"), np.sqrt(8 / 9), rtol=0.02)


def test_regions_have_their_own_scores():
    truth = weather(latitude=NO_POLES)
    error = xr.where(truth.latitude > 20, 3, xr.where(truth.latitude < -20, 5, 1))
    forecast = shifted(perfect(truth), error)
    names = ["global", "tropics", "northern-extratropics", "southern-extratropics"]
    scores = gl.evaluate(forecast, truth, region=names)
    tropics = np.sin(np.deg2rad(20))
    assert list(scores.region) == names
    assert_allclose(curve(scores, "mae")[:, 0], [tropics + 4 * (1 - tropics), 1, 3, 5])
    with pytest.raises(gl.GraphCastError, match="Choose from global, tropics"):
        gl.evaluate(forecast, truth, region="europe")


@pytest.mark.parametrize("box", ["30,60,-20,30", (30, 60, 340, 30)])
def test_a_box_across_greenwich_scores_like_a_forecast_cut_to_it(box):
    truth = weather()
    forecast = noisy(truth)
    where = {"latitude": [30, 40, 50, 60], "longitude": [340, 350, 0, 10, 20, 30]}
    error = (forecast - perfect(truth))[MSL].sel(where)
    expected = np.sqrt((error**2).weighted(cell_areas(truth)).mean(OVER))
    cut = forecast.sel(where).assign_coords(longitude=np.arange(-20.0, 31, 10))
    for scores in (
        gl.evaluate(forecast, truth, region=box),
        gl.evaluate(cut, truth),
        gl.evaluate(forecast, truth.sel(where)),
    ):
        assert_allclose(curve(scores), expected, rtol=1e-6)


@pytest.mark.parametrize("limit", [1, 3000, 30000])
def test_the_size_of_the_blocks_changes_nothing(monkeypatch, limit):
    truth = with_past(weather().drop_isel(time=9))
    forecast = noisy(weather(), members=2)
    whole = gl.evaluate(forecast, truth)
    for module, name in ((frames, "BLOCK"), (batches, "BATCH"), (batches, "COLUMN")):
        monkeypatch.setattr(module, name, limit)
    xr.testing.assert_allclose(gl.evaluate(forecast, truth), whole, rtol=1e-6, atol=0)


def test_memory_does_not_grow_with_the_starts(monkeypatch):
    monkeypatch.setattr(frames, "BLOCK", 2**17)

    def peak(starts):
        truth = weather(starts + 6, np.linspace(-90, 90, 61), 120)[[MSL]]
        forecast = perfect(truth, slice(1, starts + 1), 4)
        forecast[MSL].data = dask.array.full_like(forecast[MSL].data, 1e5, chunks=(4, 4, -1, -1))
        tracemalloc.start()
        gl.evaluate(forecast, truth)
        _, most = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        return most

    assert peak(120) < 1.3 * peak(12)


def test_holes_in_the_truth_are_left_out():
    truth = weather()
    forecast = shifted(perfect(truth), xr.where(truth.longitude < 90, 50, 2))
    scores = gl.evaluate(forecast, truth.where(truth.longitude >= 90))
    assert_allclose(curve(scores), 2)
    assert np.isfinite(curve(scores, source="persistence")).all()
    assert_allclose(curve(scores, "coverage"), 0.75)
    assert scores.region == "part of global"
    assert f"{MSL} (75.0%)" in scores.attrs["notes"]


def test_a_region_that_the_data_do_not_fill_says_so():
    truth = weather()
    forecast = noisy(truth).sel(latitude=slice(0, 60), longitude=slice(100, 200))
    regions = ["global", "tropics", "10,50,120,180", "0,60,100,200", "-5,65,95,205", "0,60,90,200"]
    scores = gl.evaluate(forecast, truth, region=regions)
    partial = [True, True, False, False, False, True]
    assert list(scores.region) == [
        "part of " * p + r for p, r in zip(partial, regions, strict=True)
    ]


def test_every_source_faces_the_cases_that_the_forecast_has():
    truth = weather()
    forecast = noisy(truth)
    gappy = forecast.where(forecast.time != forecast.time[2])
    scores = gl.evaluate(gappy, truth)
    xr.testing.assert_allclose(scores, gl.evaluate(forecast.drop_isel(time=2), truth))
    assert_array_equal(curve(scores, "starts"), 4)
    assert "NaN" in scores.attrs["notes"]
    with pytest.raises(gl.GraphCastError, match="NaN everywhere"):
        gl.evaluate(forecast * np.nan, truth)


def test_scores_on_training_dates_are_marked():
    truth = weather()
    forecast = noisy(truth).assign_attrs(training_period="2021-01-01T00:00/2022-01-03T00:00")
    scores = gl.evaluate(forecast, truth)
    assert_array_equal(scores.in_training, [[2, 1, 0], [0, 0, 0], [0, 0, 0]])
    assert "3 of 15 scored steps lie in the training period of the model" in scores.attrs["notes"]


@pytest.mark.parametrize(
    ("period", "counts"),
    [("1979/2022", [5, 5, 5]), ("1979/2017, 2022-01-03/2022-01-03", [4, 4, 3]), ("ERA5", [0] * 3)],
)
def test_each_source_has_its_own_training_period(period, counts):
    truth = weather()
    other = noisy(truth, seed=2).assign_attrs(training_period=period)
    seen = gl.evaluate(noisy(truth), truth, baseline=other).in_training
    assert_array_equal(seen.sel(source="baseline"), counts)
    assert not seen.drop_sel(source="baseline").any()


@pytest.mark.slow
def test_persistence_and_mean_of_the_era5_sample(real_weather):
    truth = gl.open_weather(real_weather / "era5_msl.zarr").load()
    first = list(truth.time.values).index(np.datetime64("2026-02-11T06", "ns"))
    forecast = perfect(truth, slice(first, first + 59), 12)
    scores = gl.evaluate(forecast, truth).isel({LEAD: [0, 1, 3, 7, 11]})
    assert_allclose(curve(scores, source="persistence"), [268, 405, 631, 860, 945], atol=1)
    assert_allclose(curve(scores, source="climatology"), [780, 781, 783, 787, 790], atol=3)
    pair = forecast.isel({LEAD: [3]}).expand_dims(number=[0, 1])
    assert_allclose(curve(gl.evaluate(pair, truth), "crps", "climatology"), 355, rtol=0.02)


@pytest.mark.parametrize(
    ("period", "known"), [("1979/2017", True), ("unknown, 1979/2017", False), ("", False)]
)
def test_a_training_period_that_is_not_known_is_reported(period, known):
    forecast = noisy(weather()).assign_attrs(model="theirs", training_period=period)
    assert ("not fully known" not in gl.evaluate(forecast, weather()).attrs["notes"]) == known
