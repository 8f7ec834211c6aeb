"""Header entries that change what values mean or where they lie, on generated messages."""

import eccodes
import numpy as np
import pytest
import xarray as xr

from graphcast_lite.errors import GraphCastError
from graphcast_lite.weather import open_weather
from graphcast_lite.weather.facts import Facts

HOUR = np.timedelta64(1, "h")
RAIN = "total_precipitation_6hr"
NUMBERS = np.arange(12.0)
T500 = {"typeOfLevel": "isobaricInhPa", "level": 500, "shortName": "t"}


def message(values=250 + NUMBERS, edition=2, mode=0, **keys):
    """On a grid of 3 by 4 points. `values` are in stored order."""
    handle = eccodes.codes_grib_new_from_samples(f"regular_ll_sfc_grib{edition}")
    latitudes, longitudes = [60, 0][:: -1 if mode & 64 else 1], [0, 90][:: -1 if mode & 128 else 1]
    grid = {"Ni": 4, "Nj": 3, "scanningMode": mode, "dataDate": 20220101, "dataTime": 0}
    grid |= {f"{axis}DirectionIncrementInDegrees": 30 for axis in "ij"}
    for end, latitude, longitude in zip(("First", "Last"), latitudes, longitudes, strict=True):
        grid[f"latitudeOf{end}GridPointInDegrees"] = latitude
        grid[f"longitudeOf{end}GridPointInDegrees"] = longitude
    for key, value in {**grid, **keys, "bitsPerValue": 16}.items():
        eccodes.codes_set(handle, key, value)
    eccodes.codes_set_values(handle, np.broadcast_to(values, 12).astype(float))
    content = eccodes.codes_get_message(handle)
    eccodes.codes_release(handle)
    return content


@pytest.fixture
def path(tmp_path):
    return tmp_path / "a.grib"


@pytest.fixture
def read(path):
    def read(*messages):
        path.write_bytes(b"".join(messages))
        return open_weather(path)

    return read


def template(number, **keys):
    return {"productDefinitionTemplateNumber": number, **keys}


@pytest.mark.parametrize(
    ("edition", "mode"), [(1, m) for m in range(0, 256, 32)] + [(2, m) for m in range(0, 256, 16)]
)
def test_every_scanning_order(read, path, edition, mode):
    """Points are visited as WMO's flag table describes. cfgrib follows rows going east."""
    rows, columns = [2, 1, 0][:: -1 if mode & 64 else 1], [0, 1, 2, 3][:: -1 if mode & 128 else 1]
    expected = 250 + NUMBERS.reshape(3, 4)
    lines = expected[rows][:, columns]
    lines = lines.T if mode & 32 else lines
    stored = [line[::-1] if mode & 16 and i % 2 else line for i, line in enumerate(lines)]
    ours = read(message(np.concatenate(stored), edition, mode, **T500)).temperature.squeeze()
    np.testing.assert_array_equal(ours, expected)
    if not mode & (32 | 128):
        theirs = xr.load_dataset(path, engine="cfgrib", indexpath="").t
        np.testing.assert_array_equal(ours, theirs.sel(ours.indexes))


@pytest.mark.parametrize("packing", ["simple", "complex", "ccsds", "jpeg", "ieee"])
def test_missing_points_in_every_packing_match_cfgrib(read, path, packing):
    values = np.where(NUMBERS % 5, 250 + NUMBERS / 7, 9999)
    ours = read(message(values, **T500, bitmapPresent=1, packingType=f"grid_{packing}"))
    theirs = xr.load_dataset(path, engine="cfgrib", indexpath="").t.sortby("latitude")
    np.testing.assert_array_equal(ours.temperature.squeeze(), theirs)
    assert theirs.isnull().sum() == 3


@pytest.mark.parametrize(("unit", "count"), [(0, 90), (1, 6), (2, 2), (10, 1), (12, 3), (13, 30)])
def test_every_unit_of_the_step_matches_cfgrib(read, path, unit, count):
    ours = read(message(**T500, indicatorOfUnitOfTimeRange=unit, forecastTime=count))
    theirs = xr.load_dataset(path, engine="cfgrib", indexpath="")
    assert abs(ours.time.values[0] - theirs.valid_time.values) < np.timedelta64(1, "ms")


def test_levels_between_whole_hectopascals(read):
    levels = ({"scaledValueOfFirstFixedSurface": pascals} for pascals in (1200, 1250))
    np.testing.assert_array_equal(read(*(message(**T500, **at) for at in levels)).level, [12, 12.5])


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        (template(5), "a probability"),
        (template(9), "a probability"),
        (template(6), "a percentile"),
        (template(7), "an error estimate"),
        (template(15), "over an area"),
        (template(3), "a cluster"),
        (template(2, derivedForecast=5), "ensemble statistic of code 5"),
        ({"typeOfGeneratingProcess": 7}, "an error estimate"),
        ({"typeOfGeneratingProcess": 21}, "an increment"),
        ({"edition": 1, "marsType": "4i"}, "an increment"),
        (template(8, typeOfStatisticalProcessing=4), "diff"),
        (template(8, typeOfStatisticalProcessing=1, lengthOfTimeRange=6), "a sum"),
        (template(8, typeOfStatisticalProcessing=255, lengthOfTimeRange=6), "unnamed statistic"),
        (template(8, typeOfStatisticalProcessing=0, lengthOfTimeRange=2**32 - 36), "impossible"),
        ({"indicatorOfUnitOfTimeRange": 3, "forecastTime": 1}, "in months"),
        ({"significanceOfReferenceTime": 2, "forecastTime": 6}, "valid time"),
        ({"mode": 8}, "scanning mode 8"),
        ({"mode": 16, "edition": 1}, "scanning mode 16"),
        ({"gridType": "rotated_ll"}, "rotated_ll"),
    ],
)
def test_what_is_not_the_field_itself_is_refused_or_left_out(read, keys, cause):
    other = message(**T500, **keys)
    with pytest.raises(GraphCastError, match=cause):
        read(other)
    both = read(other, message(280, **T500))
    assert list(both) == ["temperature"]
    assert (both.temperature == 280).all()


def test_a_bitmap_that_is_not_in_the_file(read):
    whole = message(**T500)
    with pytest.raises(GraphCastError, match="missing points"):
        read(whole.replace(b"\0\0\0\6\6\xff", b"\0\0\0\6\6\x05"))


@pytest.mark.parametrize(
    ("keys", "name", "ensemble"),
    [
        (template(2, derivedForecast=0), "temperature", "mean"),
        (template(2, derivedForecast=4), "t_spread", "spread"),
        ({"edition": 1, "marsType": "em"}, "temperature", "mean"),
        ({"edition": 1, "marsType": "es"}, "t_spread", "spread"),
    ],
)
def test_ensemble_statistics_say_what_they_are(read, keys, name, ensemble):
    weather = read(message(**T500, **keys))
    assert list(weather) == [name]
    assert Facts.of(weather[name].attrs).ensemble == ensemble


@pytest.mark.parametrize(("code", "statistic"), [(0, "mean"), (2, "maximum"), (3, "minimum")])
def test_statistics_over_time_keep_their_window(read, code, statistic):
    keys = template(8, typeOfStatisticalProcessing=code, forecastTime=6, lengthOfTimeRange=3)
    (field,) = read(message(**T500, **keys)).values()
    assert Facts.of(field.attrs)[1:3] == (statistic, 3 * HOUR)
    assert field.time == np.datetime64("2022-01-01T09")


@pytest.mark.parametrize("centre", [7, 34, 38, 54, 74, 78, 85, 98, 255])
@pytest.mark.parametrize("number", [7, 8, 52, "GRIB 1"])
def test_precipitation_reads_the_same_from_every_centre(read, centre, number):
    def total(millimetres, hours):
        if number == "GRIB 1":
            keys = {"table2Version": 2, "timeRangeIndicator": 4, "P2": hours}
            return message(millimetres, 1, centre=centre, **keys, indicatorOfParameter=61)
        keys = template(8, typeOfStatisticalProcessing=1, lengthOfTimeRange=hours)
        return message(
            millimetres, centre=centre, **keys, parameterCategory=1, parameterNumber=number
        )

    totals = total(2, 6), total(7, 12)
    np.testing.assert_allclose(read(*totals)[RAIN][:, 0, 0], [0.002, 0.005], rtol=1e-6)


def test_precipitation_with_no_window_is_not_given_one(read):
    weather = read(message(2, centre=7, parameterCategory=1, parameterNumber=8, forecastTime=6))
    assert RAIN not in weather
    ecmwf = read(message(0.002, edition=1, shortName="tp", stepType="instant", step=6))
    np.testing.assert_allclose(ecmwf[RAIN], 0.002, rtol=1e-6)
