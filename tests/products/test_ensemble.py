import tracemalloc

import numpy as np
import pandas as pd
import pytest
import scipy.stats
import xarray as xr

from graphcast_lite.errors import GraphCastError
from graphcast_lite.products import Product, Request, Step, ensemble, extract
from graphcast_lite.products.extraction import stored_steps
from graphcast_lite.products.thresholds import Threshold
from graphcast_lite.weather.forecasts import as_forecast
from tests.products.made_ensemble import STEP, made


@pytest.fixture(scope="module")
def forecast():
    return made(["2024-01-10T00", "2024-01-11T00"], members=7, leads=4)


def test_statistics_agree_with_xarray_member_by_member(forecast, monkeypatch):
    monkeypatch.setattr(ensemble, "BLOCK", 350)
    forecast = forecast.copy(deep=True)
    forecast.geopotential.values[3, 0, 0, 0, 0, 0] = np.nan
    quantiles = {"q0": 0, "q2p5": 0.025, "q50": 0.5, "q100": 1}
    result = extract(forecast, variables="z,wind_speed", quantiles=list(quantiles.values()))
    speed = np.hypot(forecast.u_component_of_wind, forecast.v_component_of_wind)
    for name, field in {"geopotential": forecast.geopotential, "wind_speed": speed}.items():
        field = field.astype(float)
        expected = {k: field.quantile(q, "number", skipna=False) for k, q in quantiles.items()}
        expected["mean"] = field.mean("number", skipna=False)
        expected["spread"] = field.std("number", ddof=1, skipna=False)
        for suffix, values in expected.items():
            np.testing.assert_allclose(result[f"{name}_{suffix}"], values, rtol=1e-5)


def test_directions_get_circular_statistics(forecast):
    members = extract(forecast, variables="10m_wind_direction")["10m_wind_direction"].values
    result = extract(forecast, variables="10m_wind_direction", quantiles=0.5)
    mean, spread = result.values()
    np.testing.assert_allclose(mean, scipy.stats.circmean(members, 360, axis=0), atol=0.01)
    expected = scipy.stats.circstd(members, 360, axis=0).clip(max=180)
    np.testing.assert_allclose(spread, expected, atol=0.01)


def test_probabilities_count_members_in_any_units(forecast):
    thresholds = ["t2m>77degF", "tp >= 5 mm", "t850<-5°C", "ws10>36km/h", "t<260K"]
    result = extract(forecast, variables="z", threshold=thresholds)
    speed = np.hypot(forecast["10m_u_component_of_wind"], forecast["10m_v_component_of_wind"])
    expected = {
        "2m_temperature_above_77degF": forecast["2m_temperature"] > 298.15,
        "total_precipitation_6hr_at_least_5mm": forecast.total_precipitation_6hr >= 0.005,
        "temperature_850_below_minus5degC": forecast.temperature.sel(level=850) < 268.15,
        "10m_wind_speed_above_36km_per_h": speed > 10,
        "temperature_below_260K": forecast.temperature < 260,
    }
    assert list(result)[2:] == [f"probability_{name}" for name in expected]
    for name, passed in expected.items():
        np.testing.assert_array_equal(
            result[f"probability_{name}"], passed.mean("number").astype("f4")
        )


def test_a_day_passes_by_its_extreme_or_total_unless_told_otherwise(forecast):
    thresholds = ["t2m>30degC", "t2m<15degC", "tp>20mm", "t2m_daily_mean>22degC"]
    result = extract(forecast, variables="t2m", daily=True, threshold=thresholds)
    celsius, lead = forecast["2m_temperature"] - 273.15, "prediction_timedelta"
    rain = forecast.total_precipitation_6hr.sum(lead)
    expected = {
        "2m_temperature_daily_max_above_30degC": celsius.max(lead) > 30,
        "2m_temperature_daily_min_below_15degC": celsius.min(lead) < 15,
        "total_precipitation_daily_total_above_20mm": rain > 0.02,
        "2m_temperature_daily_mean_above_22degC": celsius.mean(lead) > 22,
    }
    for name, passed in expected.items():
        np.testing.assert_allclose(result[f"probability_{name}"][:, 0], passed.mean("number"))


def test_the_order_of_members_and_leads_does_not_matter(forecast):
    variables = "t2m,total_precipitation_since_start"
    product = Product(Request.parse(variables, daily=True, quantiles=0.3), forecast)
    steps = list(stored_steps(product))
    by_lead = sorted(steps, key=lambda step: step.lead)
    xr.testing.assert_identical(product.collect(by_lead), product.collect(steps))


@pytest.mark.parametrize(
    "attrs", [{"ensemble": "perturbed starts"}, {"graphcast_lite_version": "0.1.0"}]
)
def test_perturbed_starts_give_a_mean_but_no_probabilities(attrs):
    perturbed = made(members=3, leads=1, attrs=attrs)
    assert "temperature_spread" in extract(perturbed, summary=True)
    for options in ({"quantiles": 0.5}, {"threshold": "t2m>0degC"}):
        with pytest.raises(GraphCastError, match=r"(?s)perturbed starts.*--config ensemble"):
            extract(perturbed, **options)


def test_no_output_hides_that_its_members_are_perturbed_starts(tmp_path):
    def table(forecast, **options):
        path, sites = tmp_path / "a.csv", {"a": (1, 2)}
        extract(forecast, path, sites=sites, variables="t2m", overwrite=True, **options)
        return pd.read_csv(path)

    perturbed = made(members=3, leads=1, attrs={"perturbation": 0.5})
    for summary in (False, True):
        assert set(table(perturbed, summary=summary).ensemble) == {"perturbed starts"}
    assert "ensemble" not in table(made(members=3, leads=1, attrs={"ensemble": "noise"}))
    assert "ensemble" not in table(made(leads=1, attrs={"graphcast_lite_version": "0.1.0"}))
    with pytest.raises(GraphCastError, match="GRIB cannot record"):
        extract(perturbed, tmp_path / "a.grib2")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("t2m", "needs the quotes"),
        ("t2m>1,5degC", "Cannot read"),
        ("t2m>30", "needs units"),
        ("t2m>30mm", "does not convert"),
        ("t700>0degC", "is on 500, 850 hPa"),
        ("wind_direction>90degree", "a direction"),
        ("snow>1m", "no variable 'snow'"),
    ],
)
def test_a_threshold_that_cannot_be_used_is_refused(forecast, text, cause):
    with pytest.raises(GraphCastError, match=cause):
        Threshold.parse(text).resolve(forecast)


def test_statistics_need_members_and_quantiles_are_shares(forecast):
    with pytest.raises(GraphCastError, match="needs an ensemble"):
        extract(made(), threshold="t2m>0degC")
    with pytest.raises(GraphCastError, match="from 0 to 1"):
        extract(forecast, quantiles="10,90")


def test_memory_is_flat_in_members_leads_and_starts(monkeypatch):
    monkeypatch.setattr(ensemble, "BLOCK", 2**14)
    grid = {"latitude": np.linspace(-90, 90, 91), "longitude": np.arange(0.0, 360, 2)}

    def peak(members, starts, leads):
        blank = np.broadcast_to(np.float32(0), (members, starts, leads, 91, 180))
        whole = as_forecast(
            {"total_precipitation_6hr": blank},
            starts=np.datetime64("2024-01-01") + 4 * STEP * np.arange(starts),
            leads=STEP * np.arange(1, leads + 1),
            level=None,
            time_step=STEP,
            members=np.arange(members),
            attrs={},
            **grid,
        )
        variables = "tp,total_precipitation_since_start"
        product = Product(Request.parse(variables, daily=True, quantiles=0.5), whole)
        steps = (
            Step(member, start, lead, {"total_precipitation_6hr": np.ones((91, 180), "f4")})
            for start, member, lead in np.ndindex(starts, members, leads)
        )
        tracemalloc.start()
        assert sum(1 for _ in product.apply(steps)) == len(product)
        size = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return size

    assert peak(8, 4, 24) < 1.2 * peak(2, 2, 8)
