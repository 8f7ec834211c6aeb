import operator

import numpy as np
import pytest
import scores as library
import xarray as xr
from numpy.testing import assert_allclose

import graphcast_lite as gl
from graphcast_lite.verification.statistics import ERROR_STATISTICS, error_statistics
from graphcast_lite.weather.forecasts import LEAD
from tests.verification.cases import (
    MSL,
    RAIN,
    Page,
    cell_areas,
    curve,
    noisy,
    perfect,
    rain,
    weather,
    with_past,
)

EVENT, NAME, VALUE = "msl>1012hPa", f"{MSL}_above_1012hPa", 101200


def numbered(scores, kind, count):
    return scores.sel(metric=[f"{kind}_{k}" for k in range(count)], source="forecast")


@pytest.mark.parametrize("name", [MSL, RAIN], ids=["distinct", "ties at zero"])
def test_rank_histograms_agree_with_an_independent_library(name):
    truth = weather() if name == MSL else rain()
    forecast = noisy(truth, members=5)
    forecast[name].values[:] = forecast[name].values.clip(0)
    truth = truth.where(truth.longitude > 0)
    expected = library.probability.rank_histogram(
        forecast[name],
        perfect(truth)[name],
        "number",
        preserve_dims=[LEAD],
        weights=cell_areas(truth),
    )
    ours = numbered(gl.evaluate(forecast, truth)[name], "rank", 6)
    assert_allclose(ours, expected.transpose("rank", LEAD), rtol=1e-6)


def test_the_crps_of_any_number_of_members_is_that_of_all_their_pairs():
    random = np.random.default_rng(0)
    for n in [*range(2, 36), 51, 100]:
        members, truth = np.split(random.standard_normal((n + 1, 1, 1, 200)), [n])
        apart = np.abs(members[:, None] - members).sum() / (2 * n * (n - 1))
        found = error_statistics(members, truth[0], None, np.ones(1))[0]
        expected = np.abs(members - truth).sum() / n - apart
        assert found[ERROR_STATISTICS.index("crps")] == pytest.approx(expected, rel=1e-12)


def test_brier_scores_agree_with_an_independent_library():
    forecast, truth = noisy(weather(), members=5), with_past(weather())
    scores = gl.evaluate(forecast, truth, threshold=EVENT)
    ensembles = {"forecast": forecast[MSL], "climatology": truth[MSL][:26].rename(time="number")}
    for source, members in ensembles.items():
        for metric in ("brier", "fair_brier"):
            expected = library.probability.brier_score_for_ensemble(
                members,
                perfect(weather())[MSL],
                "number",
                VALUE,
                preserve_dims=[LEAD],
                weights=cell_areas(truth),
                fair_correction=metric == "fair_brier",
                event_threshold_operator=operator.gt,
            )
            assert_allclose(curve(scores, metric, source, NAME), expected.squeeze(), rtol=1e-5)


def test_the_reliability_table_counts_what_happened_after_each_probability():
    truth = weather()
    forecast = noisy(truth, members=4)
    scores = gl.evaluate(forecast, truth, threshold=EVENT)[NAME]
    votes, happened = (forecast[MSL] > VALUE).sum("number"), perfect(truth)[MSL] > VALUE
    over, areas = ["time", "latitude", "longitude"], cell_areas(truth)
    issued = [(votes == k).weighted(areas).mean(over) for k in range(5)]
    observed = [happened.where(votes == k).weighted(areas).mean(over) for k in range(5)]
    assert_allclose(numbered(scores, "issued", 5), issued, rtol=1e-6)
    assert_allclose(numbered(scores, "observed", 5), observed, rtol=1e-6)
    frequency, probability = np.array(observed), np.linspace(0, 1, 5)[:, None]
    brier = (issued * ((probability - frequency) ** 2 + frequency * (1 - frequency))).sum(0)
    assert_allclose(scores.sel(metric="brier", source="forecast"), brier, rtol=1e-5)


def test_categorical_scores_agree_with_an_independent_library():
    truth = weather(latitude=np.array([-5.0, 5.0]), columns=180)  # cells of equal area
    forecast = noisy(truth)
    scores = gl.evaluate(forecast, truth, variables="msl", threshold=[EVENT, "t850<-13degC"])
    events = {
        NAME: lambda data: data[MSL] > VALUE,
        "temperature_850_below_minus13degC": lambda data: data.temperature.sel(level=850) < 260.15,
    }
    for name, event in events.items():
        pair = (event(data).astype(float) for data in (forecast, perfect(truth)))
        table = library.categorical.BinaryContingencyManager(*pair).transform(preserve_dims=[LEAD])
        assert_allclose(curve(scores, "frequency_bias", name=name), table.frequency_bias())
        assert_allclose(curve(scores, "ets", name=name), table.equitable_threat_score())
        assert_allclose(curve(scores, "base_rate", name=name), table.base_rate())


def test_an_event_that_never_happens_has_no_ratio():
    truth = weather()
    scores = gl.evaluate(noisy(truth), truth, threshold="msl>1100hPa")
    found = scores[f"{MSL}_above_1100hPa"].sel(source="forecast")
    assert (found.sel(metric=["brier", "base_rate"]) == 0).all()
    assert found.sel(metric=["frequency_bias", "ets"]).isnull().all()


def test_perturbed_starts_give_no_probabilities(tmp_path):
    truth = weather()[[MSL]]
    forecast = noisy(truth, members=4)
    calibrated = gl.evaluate(forecast, truth, threshold=EVENT, report=tmp_path / "a.html")
    assert f"Calibration of {NAME}" in [
        image["alt"] for image in Page(tmp_path / "a.html").all("img")
    ]
    scores = gl.evaluate(forecast.assign_attrs(ensemble="perturbed starts"), truth, threshold=EVENT)
    assert "issued_0" not in scores.metric
    assert scores[NAME].sel(metric=["brier", "fair_brier"], source="forecast").isnull().all()
    assert scores[NAME].sel(metric="brier_difference").isnull().all()
    assert "perturbed starts" in scores.attrs["notes"]
    xr.testing.assert_equal(scores[MSL], calibrated[MSL].sel(metric=scores.metric))
