import numpy as np
import pytest
import xarray as xr

from graphcast_lite.errors import GraphCastError
from graphcast_lite.weather import area_weights, is_global, regrid, regrid_conservative
from tests.weather.made_weather import pattern, weather


def grid(spacing, poles=True):
    half = 0 if poles else spacing / 2
    latitude = np.arange(-90 + half, 90.01, spacing)
    return {"latitude": latitude, "longitude": np.arange(half, 360, spacing)}


def area_mean(field):
    return np.average(field.mean("longitude"), weights=area_weights(field.latitude), axis=-1)


def test_a_contained_grid_is_subsampled_whatever_lies_between():
    fine = weather("t", **grid(5))
    fine["t"][..., 1::3] = np.nan
    xr.testing.assert_equal(regrid(fine, **grid(15)), weather("t", **grid(15)))


def test_interpolation_crosses_the_poles_and_the_date_line():
    result = regrid(weather("x", **grid(4, poles=False)).transpose(), **grid(3))
    np.testing.assert_allclose(result.x, weather("x", **grid(3)).x, atol=0.006)
    assert np.ptp(result.x.values[0, -1]) == 0


def test_wind_at_a_pole_turns_with_the_longitude():
    data = weather("x", **grid(4, poles=False))
    wind = (data.x * 0 + np.sin(np.radians(data.longitude))).rename("10m_u_component_of_wind")
    pole = regrid(wind, **grid(3))[0, -1]
    np.testing.assert_allclose(pole, np.sin(np.radians(pole.longitude)), atol=0.002)


def test_outside_a_region_is_nan():
    box = weather("x", **grid(5)).sel(latitude=slice(0, 30), longitude=[0, 5, 10, 350, 355])
    result = regrid(box, [12, 16, 50], [-16, -8, -2.5, 7, 180]).x[0]
    expected = pattern(result.latitude, result.longitude)
    np.testing.assert_array_equal(result.notnull(), [[0, 1, 1, 1, 0]] * 2 + [[0] * 5])
    assert abs(result - expected).max() < 0.01


def test_coarse_sources_need_permission():
    assert regrid(weather("x", **grid(30)), **grid(15)).x.notnull().all()
    with pytest.raises(GraphCastError, match="allow_coarse=True"):
        regrid(weather("x", **grid(30)), **grid(10), allow_coarse=False)
    with pytest.raises(GraphCastError, match="or a coarser grid"):
        regrid(weather("x", **grid(30)), **grid(10))


@pytest.mark.parametrize("poles", [True, False])
def test_conservative_regridding_keeps_the_global_mean(poles):
    data = weather("x", **grid(4, poles)).x
    data = data + np.random.default_rng(0).gamma(1, size=data.shape)
    np.testing.assert_allclose(
        area_mean(regrid_conservative(data, **grid(15))), area_mean(data), 1e-5
    )


def test_conservative_regridding_of_holes_and_boxes():
    data = xr.ones_like(weather("x", **grid(5))).where(lambda d: d.latitude > 0)
    result = regrid_conservative(data, [-30, -15, 0, 15], [-15, 0, 15]).x[0]
    np.testing.assert_allclose(result, [[np.nan] * 3] * 2 + [[1] * 3] * 2, rtol=1e-6)


def test_area_weights():
    cap = 1 - np.sqrt(0.5)
    np.testing.assert_allclose(area_weights([90, 0, -90]), np.array([cap, 2 - 2 * cap, cap]) * 1.5)
    for latitude in (grid(10, poles=False)["latitude"], np.array([40.0, 50, 60])):
        cosine = np.cos(np.radians(latitude))
        np.testing.assert_allclose(area_weights(latitude), cosine / cosine.mean())
    nodes, weights = np.polynomial.legendre.leggauss(64)
    np.testing.assert_allclose(area_weights(np.degrees(np.arcsin(nodes))), weights * 32, rtol=0.06)


def test_is_global():
    data = weather("x", **grid(5))
    assert is_global(data)
    assert is_global(data.isel(latitude=slice(1, None)))
    assert is_global(weather("x", **grid(5, poles=False)))
    assert not is_global(data.sel(latitude=slice(-80, 80)))
    assert not is_global(data.drop_isel(longitude=[71]))
    assert not is_global(data.drop_isel(latitude=[10, 11]))
