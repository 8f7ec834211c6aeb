import numpy as np
import pytest

from graphcast_lite.errors import GraphCastError
from graphcast_lite.weather.selection import Selection
from tests.weather.made_forecasts import made_forecast


@pytest.mark.parametrize(
    ("west", "east", "expected"),
    [
        (30, 90, [30, 60, 90]),
        (-130, -60, [240, 270, 300]),
        (-60, 30, [-60, -30, 0, 30]),
        (300, 30, [-60, -30, 0, 30]),
        (150, -150, [150, 180, 210]),
        (-30, 0, [-30, 0]),
        (60, 60, [60]),
        (-180, 180, list(range(0, 360, 30))),
        (0, 360, list(range(0, 360, 30))),
    ],
)
def test_a_box_is_whole_and_keeps_its_values(west, east, expected):
    forecast = made_forecast()
    box = Selection.parse(region=f"-30,60,{west},{east}").apply(forecast)
    assert box.longitude.values.tolist() == expected
    assert box.latitude.values.tolist() == [-30, 0, 30, 60]
    assert box.longitude.attrs["units"] == "degrees_east"
    same = forecast.sel(latitude=box.latitude.values, longitude=np.mod(expected, 360))
    np.testing.assert_array_equal(box.temperature, same.temperature)


def test_edges_are_included_despite_float32_labels():
    labels = np.arange(0, 20, 0.1).astype("f4")
    cut = Selection.parse(region=[0.7, 1.1, 10.3, 10.7]).indices([], None, labels, labels)
    assert cut.latitude_index.tolist() == [7, 8, 9, 10, 11]
    assert cut.longitude_index.tolist() == [103, 104, 105, 106, 107]


@pytest.mark.parametrize("names", ["T2M, z,tp,geopotential", ["2m_temperature", "Z", "tp"]])
def test_short_and_long_names(names):
    cut = Selection.parse(names, 850).apply(made_forecast())
    assert list(cut) == ["2m_temperature", "geopotential", "total_precipitation_6hr"]
    assert cut.level.values.tolist() == [850]


def test_levels_stay_ascending_and_do_not_trouble_surface_fields():
    forecast = made_forecast()
    assert Selection.parse(levels="850,500").apply(forecast).level.values.tolist() == [500, 850]
    assert "level" not in Selection.parse("t2m", "500").apply(forecast).dims


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"variables": "snow"}, "no variable 'snow'. Choose from: 2m_temperature"),
        ({"variables": " ,"}, "variables= is empty"),
        ({"levels": "500,700"}, "no level 700 hPa. Choose from: 500,850"),
        ({"levels": "500hPa"}, "Cannot read levels="),
        ({"region": "70,35,0,30"}, "south, north"),
        ({"region": "35,70,0"}, "south, north"),
        ({"region": "35,70,0,nan"}, "south, north"),
        ({"region": "1,2,1,2"}, "holds no grid point"),
    ],
)
def test_mistakes_are_named(options, message):
    with pytest.raises(GraphCastError, match=message):
        Selection.parse(**options).apply(made_forecast())


def test_any_collection_names_variables():
    for names in ({"t2m"}, {"t2m": None}.keys(), iter(["t2m"])):
        assert Selection.parse(names).variables == ("t2m",)
