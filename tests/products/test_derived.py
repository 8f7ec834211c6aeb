import numpy as np
import pytest
import xarray as xr

from graphcast_lite.errors import GraphCastError
from graphcast_lite.products import extract
from graphcast_lite.products.derived import (
    DERIVED,
    resolve,
    saturation_pressure,
    wind_direction,
    with_derived,
)
from graphcast_lite.weather.forecasts import LEAD
from tests.products.made_ensemble import made


@pytest.fixture(scope="module")
def forecast():
    return made(members=2, leads=3)


def test_every_derived_variable_agrees_with_metpy(forecast):
    calc = pytest.importorskip("metpy.calc")
    from metpy.units import units

    f = {
        name: units.Quantity(
            v.values.astype(float),
            v.units.replace("m2 s-2", "m^2/s^2").replace("m s-1", "m/s").replace("kg kg-1", ""),
        )
        for name, v in forecast.items()
    }
    pressure = forecast.level.values[:, None, None] * units.hPa
    wind = f["u_component_of_wind"], f["v_component_of_wind"]
    wind_10m = f["10m_u_component_of_wind"], f["10m_v_component_of_wind"]
    humidity, surface = f["specific_humidity"], (f["2m_temperature"], f["2m_dewpoint_temperature"])
    expected = {
        "wind_speed": calc.wind_speed(*wind),
        "wind_direction": calc.wind_direction(*wind),
        "10m_wind_speed": calc.wind_speed(*wind_10m),
        "10m_wind_direction": calc.wind_direction(*wind_10m),
        "relative_humidity": calc.relative_humidity_from_specific_humidity(
            pressure, f["temperature"], humidity
        ).to("percent"),
        "2m_relative_humidity": calc.relative_humidity_from_dewpoint(*surface).to("percent"),
        "dewpoint_temperature": calc.dewpoint_from_specific_humidity(pressure, humidity).to("K"),
        # MetPy's geopotential_to_height is the geometric height.
        "geopotential_height": f["geopotential"] / (1 * units.standard_gravity).to("m/s^2"),
        "total_precipitation_since_start": f["total_precipitation_6hr"].m.cumsum(2) * units.m,
    }
    assert set(expected) == set(DERIVED)
    ours = extract(forecast, variables=list(DERIVED))
    for name, theirs in expected.items():
        np.testing.assert_allclose(
            ours[name], theirs.m, rtol=3e-5, atol=1e-4 * ("direction" in name), err_msg=name
        )


def test_humidity_agrees_with_metpy_in_the_cold():
    calc = pytest.importorskip("metpy.calc")
    from metpy.units import units

    kelvin = np.linspace(180, 320, 15, dtype="f4")
    theirs = calc.saturation_vapor_pressure(kelvin.astype(float) * units.K).m_as("hPa")
    np.testing.assert_allclose(saturation_pressure(kelvin), theirs, rtol=3e-5)


def test_north_is_360_and_calm_is_0():
    u, v = np.array([[0, -5], [-5, 0], [0, 5], [5, 0], [0, 0], [np.nan, 1]], "f4").T
    np.testing.assert_allclose(wind_direction(u, v), [360, 90, 180, 270, 0, np.nan])


def test_negative_humidity_gives_dry_air_and_no_nan(forecast):
    dry = forecast.assign(
        specific_humidity=forecast.specific_humidity.copy(
            data=-1e-3 * forecast.specific_humidity.values
        )
    )
    result = extract(dry, variables="rh,dew_point")
    assert 0 <= result.relative_humidity.min() <= result.relative_humidity.max() < 0.1
    assert (result.dewpoint_temperature < 180).all()


@pytest.mark.parametrize(
    "place", [{}, {LEAD: 2, "level": 1}, {LEAD: [2, 0], "number": 1}, {"latitude": slice(2, 4)}]
)
def test_lazy_and_streamed_values_are_the_same(forecast, place):
    lazy = with_derived(forecast, DERIVED)[list(DERIVED)].isel(place)
    xr.testing.assert_allclose(lazy, extract(forecast, variables=list(DERIVED)).isel(place))


def test_variables_are_derived_at_sites_and_on_a_single_level(forecast):
    sites = {"a": (10, 20), "b": (-33, 151)}
    expected = extract(forecast, sites=sites, variables=list(DERIVED)).sel(level=850)
    derived = with_derived(extract(forecast, sites=sites).sel(level=850), DERIVED)
    xr.testing.assert_allclose(derived[list(DERIVED)], expected)


def test_nothing_is_derived_from_an_ensemble_mean(forecast):
    mean = forecast.isel(number=0, drop=True)
    mean["u_component_of_wind"] = mean.u_component_of_wind.assign_attrs(ensemble_statistic="mean")
    with pytest.raises(GraphCastError, match="a statistic over members"):
        extract(mean, variables="wind_speed")


def test_a_stored_variable_wins_and_a_missing_input_is_named():
    assert resolve("gh", ["geopotential"]) == ["geopotential_height"]
    assert resolve("z", ["geopotential"]) == ["geopotential"]
    assert resolve("tp", ["total_precipitation_6hr"]) == ["total_precipitation_6hr"]
    assert resolve("RH", ["relative_humidity"]) == ["relative_humidity"]
    with pytest.raises(GraphCastError, match="without 10m_v_component_of_wind"):
        resolve("10m_wind_speed", ["10m_u_component_of_wind"])


@pytest.mark.parametrize("leads", [[1, 2], [0, 2]])
def test_precipitation_since_the_start_needs_every_lead(forecast, leads):
    with pytest.raises(GraphCastError, match="a lead every 6h"):
        extract(forecast.isel({LEAD: leads}), variables="total_precipitation_since_start")
