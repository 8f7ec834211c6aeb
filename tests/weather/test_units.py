import numpy as np
import pytest

from graphcast_lite.errors import GraphCastError
from graphcast_lite.weather import Facts, find_starts, open_weather
from graphcast_lite.weather.lazy import in_units
from graphcast_lite.weather.units import conversion, convert
from tests.weather.made_weather import HOUR, needs, save, times, uniform

WIND = "10m_u_component_of_wind"


def one(name, value, **attrs):
    return uniform(name, [value] * 3, times(), **attrs)


def start(inputs, name, assume=None, **changes):
    starts = find_starts(inputs, needs((), (name,), **changes), assume=assume)
    return starts.load(starts.times[0])[name]


@pytest.mark.parametrize(
    ("value", "units", "target", "expected"),
    [
        *((30, units, "K", 303.15) for units in ("degC", "C", "deg C", "Degrees Celsius", "°C")),
        (212, "F", "degC", 100),
        (10, "mph", "m s-1", 4.4704),
        *((10, units, "m/s", 5.14444) for units in ("kn", "kt", "KNOTS", "KTS")),
        *((36, units, "m s**-1", 10) for units in ("kph", "km/h")),
        (3, "ms-1", "m s^{-1}", 3),
        (1013, "mb", "Pa", 101_300),
        (5, "G/KG", "kg kg**-1", 0.005),
        (2, "kg m**-2", "m", 0.002),
        (1, "in", "kg m-2", 25.4),
        (0.5, "(0 - 1)", "%", 50),
        (4e-4, "mol mol-1", "ppm", 400),
    ],
)
def test_conversions(value, units, target, expected):
    assert convert(value, units, target) == pytest.approx(expected, rel=1e-6)


@pytest.mark.parametrize(
    ("units", "target"), [("s", "s-1"), ("mm/day", "m"), ("psu", "K"), ("", "K")]
)
def test_what_does_not_convert(units, target):
    assert conversion(units, target) is None


@pytest.mark.parametrize(
    ("name", "units"), [(WIND, "Beaufort"), ("total_precipitation_6hr", "mm/h")]
)
def test_our_names_in_units_that_do_not_convert_are_refused(name, units):
    data = one(name, 0.1, units=units)
    for use in (lambda: start(data, name), lambda: open_weather(data).load()):
        with pytest.raises(GraphCastError, match=f'does not convert.*assume="{name}.units='):
            use()
    assert start([data, one("msl", 1e5)], "mean_sea_level_pressure").mean() == 1e5


def test_any_variable_is_converted_across_files_in_any_order():
    parts = [
        one("dust", 2, units="g m-3").isel(time=[0]),
        one("dust", 2, units="kg m-3").isel(time=[1]),
    ]
    for inputs in (parts, parts[::-1]):
        dust = open_weather(inputs).dust
        assert (dust.units, dust[:, 0, 0].values.tolist()) == ("g m-3", [2, 2000])
    assert in_units(dust, "kg m-3")[1, 0, 0] == pytest.approx(2)
    for attrs in ({"units": "K"}, {}):
        with pytest.raises(GraphCastError, match=r"dust is in .* but"):
            open_weather([parts[0], one("dust", 2, **attrs).isel(time=[1])])


def test_a_start_comes_in_the_units_of_the_model():
    model = {"facts": {"soil": Facts("K")}}
    soil = start(one("soil", 20, units="degC"), "soil", **model)
    assert (soil.units, float(soil.mean())) == ("K", pytest.approx(293.15))
    for attrs in ({"units": "m"}, {}):
        with pytest.raises(GraphCastError, match=r"soil.units="):
            start(one("soil", 20, **attrs), "soil", **model)
    np.testing.assert_allclose(start(one("soil", 20), "soil", "soil.units=degC", **model), 293.15)


def test_a_start_has_the_time_statistic_of_the_model():
    daily = {"facts": {"x": Facts("", "mean", 24 * HOUR)}}
    assert start(one("x", 1, cell_methods="time: mean"), "x", **daily).mean() == 1
    with pytest.raises(GraphCastError, match="instantaneous in the input, but a mean over 24h"):
        start(one("x", 1), "x", **daily)
    assert start(one("x", 1), "x", "x.statistic=mean", **daily).mean() == 1
    with pytest.raises(GraphCastError, match="a mean over 6h in the input"):
        start(one("x", 1, cell_methods="time: mean", time_window="6h"), "x", **daily)


def test_a_statement_corrects_only_the_files_that_it_names(tmp_path):
    save(one("t2m", 280, units="K").isel(time=[0]), tmp_path / "era5.nc")
    save(one("t2m", 7, units="K").isel(time=[1]), tmp_path / "mine.nc")
    with pytest.raises(GraphCastError, match=r"mine.nc are not plausible"):
        open_weather(tmp_path)["2m_temperature"][1].load()
    for assume in ("mine.nc:t2m.units=degC", {"mine*:2m_temperature.units": "degC"}):
        read = open_weather(tmp_path, assume)["2m_temperature"]
        np.testing.assert_allclose(read[:, 0, 0], [280, 280.15])


@pytest.mark.parametrize("text", ["tp", "tp.colour=red", "units=K", "kind=obs", "tp.window=six"])
def test_a_statement_that_makes_no_sense(text):
    with pytest.raises(GraphCastError, match="Cannot"):
        open_weather(one("x", 1), text)
