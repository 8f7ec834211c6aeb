import numpy as np
import pandas as pd
import pytest
import xarray as xr
from numpy.testing import assert_allclose
from scipy.signal import lfilter

import graphcast_lite as gl
from graphcast_lite.verification.bootstrap import margin
from graphcast_lite.verification.scorecard import scorecard
from graphcast_lite.verification.tables import summary
from graphcast_lite.weather.forecasts import LEAD
from tests.verification.cases import MSL, Page, curve, noisy, perfect, shifted, weather


def rmse_difference(sums):
    rmse = np.sqrt(sums[..., 0] / sums[..., 1])
    return rmse[..., 0] - rmse[..., 1]


@pytest.mark.parametrize(
    ("starts", "correlation"), [(20, 0), (20, 0.5), (60, 0), (60, 0.5), (60, 0.8), (100, 0.9)]
)
def test_intervals_cover_the_true_difference_of_autocorrelated_errors(starts, correlation):
    """Two equally good forecasts, whose errors share a part, in 1,500 independent trials."""
    noise = np.random.default_rng(7).standard_normal((starts + 60, 1500, 3))
    series = lfilter([np.sqrt(1 - correlation**2)], [1, -correlation], noise, axis=0)[60:]
    squared = np.exp(0.3 * series[..., :1] + 0.2 * series[..., 1:])
    sums = np.stack([squared, np.ones_like(squared)], -1)
    covered = np.abs(rmse_difference(sums.sum(0))) < margin(sums, rmse_difference, np.array(starts))
    assert 0.93 <= covered.mean() <= 0.975


def test_any_number_of_baselines_each_keep_their_scores(command, tmp_path):
    truth = weather()[[MSL]]
    truth.to_netcdf(tmp_path / "truth.nc")
    (tmp_path / "old").mkdir()
    files = {"ours.nc": 1, "ifs.nc": 2, "gfs.nc": 4, "old/ifs.nc": 8}
    for name, error in files.items():
        shifted(perfect(truth), error).to_netcdf(tmp_path / name)
    baselines = [word for name in list(files)[1:] for word in ("--baseline", tmp_path / name)]
    output = ["-o", tmp_path / "scores.csv"]
    printed = command("evaluate", tmp_path / "ours.nc", tmp_path / "truth.nc", *baselines, *output)
    assert "rmse of gfs" in printed[1]
    rows = pd.read_csv(tmp_path / "scores.csv").query("metric == 'rmse' and lead_hours == 6")
    assert rows.source.tolist() == ["forecast", "ifs", "gfs", "ifs_3", "persistence"]
    assert_allclose(rows.value[:4], [1, 2, 4, 8], rtol=1e-2)
    assert_allclose(rows.difference[:4], [np.nan, -1, -3, -7], rtol=1e-2)


def test_the_scorecard_colours_only_what_is_significant(tmp_path):
    truth = weather(32)[[MSL]]
    exact = perfect(truth, slice(0, 30), leads=1)
    swings = xr.DataArray(np.tile([1.0, -1.0, -1.0, 1.0, 1.0, -1.0], 5), dims="time")
    others = {"worse": 101 + 0.1 * swings, "better": 70 + swings, "erratic": 90 + 60 * swings}
    baseline = {name: shifted(exact, error) for name, error in others.items()}
    scores = gl.evaluate(shifted(exact, 100), truth, baseline=baseline, report=tmp_path / "a.html")
    assert curve(scores, "rmse_difference", "erratic") < -8
    assert list(summary(scores)[0].columns[1].cells)[1:5] == ["100", "101", "70.0", "~108"]
    assert [cell["class"] for cell in Page(tmp_path / "a.html").all("td")] == [
        "better1",
        "worse5",
        "",
    ]


def test_a_difference_is_on_the_cases_that_both_have():
    truth = weather()[[MSL]]
    forecast = perfect(truth, [2, 6, 10], leads=1)
    forecast = shifted(forecast, xr.DataArray([1000, 3, 3], dims="time"))
    scores = gl.evaluate(forecast, truth.drop_isel(time=2))
    persistence = curve(scores, source="persistence")
    assert_allclose(curve(scores, "rmse_difference", "persistence"), 3 - persistence)


def test_scores_per_start(tmp_path):
    truth = weather(130, np.array([-45.0, 45.0]), 4)
    forecast = noisy(truth, starts=slice(0, 125), leads=2)
    scores = gl.evaluate(forecast, truth, per_start=True, output=tmp_path / "scores.csv")
    each = scores.temperature_per_start.sel(metric="rmse", source="forecast")
    errors = (forecast - perfect(truth, slice(0, 125), 2)).temperature
    expected = np.sqrt((errors**2).mean(["latitude", "longitude"]))
    assert_allclose(each.transpose("time", LEAD, "level"), expected, rtol=1e-5)
    pooled = gl.evaluate(forecast, truth)
    assert np.isfinite(curve(pooled, "rmse_difference_low", "persistence")).all()
    xr.testing.assert_allclose(scores[list(pooled)], pooled)
    rows = pd.read_csv(tmp_path / "scores.csv").query(
        "level == 500 and source == 'forecast' and metric == 'rmse' and lead_hours == 6"
    )
    assert rows.start.fillna("all").tolist()[:3] == ["all", "2022-01-01T00:00", "2022-01-01T06:00"]
    assert_allclose(rows.value[1:], expected[:, 0, 0], rtol=1e-5)


def test_a_tiny_gain_in_threat_score_is_shown_as_tiny():
    values = [[[0.005], [0.001]], [[np.nan], [0.004]], [[np.nan], [0.003]], [[np.nan], [0.005]]]
    metrics = ["ets", "ets_difference", "ets_difference_low", "ets_difference_high"]
    coords = {"metric": metrics, "source": ["forecast", "persistence"], LEAD: [0]}
    scores = xr.DataArray(values, coords).to_dataset(name="rain")
    ((_, (cell,)),) = scorecard(scores, "ets", "persistence")
    assert (cell.value, cell.change, cell.shade) == ("0.00500", "+0.00", "better1")
