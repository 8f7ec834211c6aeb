import matplotlib
import numpy as np
import pytest
import xarray as xr
from matplotlib.contour import QuadContourSet
from matplotlib.text import Text

from graphcast_lite import GraphCastError, open_weather, plots
from graphcast_lite.plots.layers import coastlines
from tests.verification.cases import MSL, noisy, perfect, weather


def words(figure):
    return " | ".join(text.get_text() for text in figure.findobj(Text))


def contours(figure):
    return figure.axes[0].findobj(QuadContourSet)


def pixel(figure, latitude, longitude):
    figure.canvas.draw()
    x, y = figure.axes[0].transData.transform((longitude, latitude))
    return np.asarray(figure.canvas.buffer_rgba())[-int(y), int(x), :3].astype(int)


def test_a_pressure_map_has_isobars_units_and_its_valid_time():
    settings = dict(matplotlib.rcParams)
    figure = plots.weather_map(perfect(weather()), start="2022-01-02T12", lead="12h")
    assert "Mean sea level pressure (hPa)" in words(figure)
    assert "Valid 2022-01-03 00:00 UTC  ·  12h from 2022-01-02 12:00 UTC" in words(figure)
    shading, isobars = contours(figure)
    assert shading.filled
    assert not isobars.filled
    assert set(np.diff(isobars.levels)) == {4}
    assert 1012 in isobars.levels
    assert dict(matplotlib.rcParams) == settings


@pytest.mark.parametrize(
    ("region", "warm", "cold"),
    [(None, -140, 140), ("-60,60,-150,150", -140, 140), ("-60,60,120,-120", 220, 140)],
    ids=["globe", "across Greenwich", "across the date line"],
)
def test_weather_is_drawn_where_it_is(region, warm, cold):
    data = weather()
    warmth = xr.where((data.latitude < 0) & (data.longitude > 180), 30, 0)
    data["temperature"] = data.temperature.copy(data=(data.temperature + warmth).values)
    figure = plots.weather_map(data, variables="t", region=region)
    assert "Temperature at 850 hPa (°C)" in words(figure)
    redness = [
        np.dot(pixel(figure, *at), [1, 0, -1]) for at in [(-40, warm), (40, warm), (-50, cold)]
    ]
    assert redness[0] > 0 > max(redness[1:])


def test_two_variables_take_a_level_each():
    data = weather().assign(
        geopotential=lambda d: (d.temperature * 200).assign_attrs(units="m2 s-2")
    )
    figure = plots.weather_map(data, variables="t,z", levels="850,500")
    assert "at 850 hPa, and geopotential height at 500 hPa (dam) in lines" in words(figure)
    assert 500 < np.mean(contours(figure)[1].levels) < 560


def test_wind_speed_comes_from_the_components():
    calm = xr.zeros_like(weather()[MSL]).drop_attrs()
    data = xr.Dataset({"u10": calm + 3, "v10": calm - 4})
    figure = plots.meteogram(data, "0,0", variables="10m_wind_speed")
    assert set(figure.axes[0].lines[0].get_ydata()) == {5}
    assert "10m wind speed (m s⁻¹)" in words(plots.weather_map(data))


def test_an_ensemble_shows_its_mean_or_one_member():
    forecast = noisy(weather(), members=3)
    assert "mean of 3 members" in words(plots.weather_map(forecast))
    assert "member 2" in words(plots.weather_map(forecast, member=2))


@pytest.mark.parametrize(
    "place", [(-5.7, 50.07), (20.0, -34.8), (142.5, -10.7), (-81.1, 25.1), (77.5, 8.1)]
)
def test_the_bundled_coastlines_pass_by_well_known_capes(place):
    assert np.nanmin(np.hypot(*(coastlines() - place).T)) < 0.3


def test_the_datas_own_mask_draws_the_coasts():
    data = weather()
    island = (abs(data.latitude) < 15) & (abs(data.longitude - 50) < 15)
    figure = plots.weather_map(data.assign(land_sea_mask=island.astype(float)))
    coast = figure.axes[0].lines[0].get_xydata()
    assert [*np.nanmin(coast, 0), *np.nanmax(coast, 0)] == [35, -15, 65, 15]


@pytest.mark.parametrize("value", [0, 101000])
def test_flat_fields_can_be_drawn(value, tmp_path):
    forecast = xr.full_like(perfect(weather())[[MSL]], value).rename({MSL: "$x"})
    plots.save(plots.weather_map(forecast), tmp_path / "map.svg")
    assert "$x (Pa)" in (tmp_path / "map.svg").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"lead": "5h"}, "one of the 3 from 6h to 18h"),
        ({"start": "2030-01-01"}, "one of the 5 times from 2022-01-02T12:00"),
        ({"variables": "q"}, "Choose from: mean_sea"),
        ({"variables": "t", "levels": 300}, "Choose from: 500,850"),
        ({"member": 1}, "no ensemble"),
        ({"region": "0,5,0,5"}, "larger region"),
        ({"variables": "t,msl,t"}, "at most one to contour"),
    ],
)
def test_mistakes_say_what_there_is(options, message):
    with pytest.raises(GraphCastError, match=message):
        plots.weather_map(perfect(weather()), **options)


def test_simulated_weather_says_so_even_in_a_copy(tmp_path):
    open_weather("demo").isel(time=[0, 1]).to_netcdf(tmp_path / "copy.nc")
    assert "Simulated weather" in words(plots.weather_map(tmp_path / "copy.nc"))
    assert "Simulated weather" in words(plots.meteogram("demo", "50,0", variables="msl"))
    assert "Simulated" not in words(plots.weather_map(weather()[MSL]))


def test_a_climatology_is_no_single_map():
    with pytest.raises(GraphCastError, match="climatology along hour"):
        plots.weather_map(weather().groupby("time.hour").mean())
