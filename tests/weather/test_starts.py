import logging

import numpy as np
import pytest
import xarray as xr

from graphcast_lite.errors import GraphCastError
from graphcast_lite.weather import find_starts, missing_for, open_weather
from tests.weather.made_weather import HOUR, LATITUDE, LONGITUDE, at, needs, save, times, weather

DATA = weather("t", "msl")
GRID = {"latitude": LATITUDE, "longitude": LONGITUDE}


def refusal(data, wanted=None, **options):
    with pytest.raises(GraphCastError) as error:
        find_starts(data, wanted or needs(), **options)
    return str(error.value)


def test_only_what_is_needed_is_loaded():
    data = weather("t", "msl", "w", time=times(15, "1h"), level=[400, 500, 550])
    starts = find_starts(data, needs(), start="2022-01-01T07")
    for _ in range(2):
        frames = starts.load(starts.times[0])
        assert set(frames) == {"temperature", "mean_sea_level_pressure"}
        expected = data.t.isel(time=[1, 7], level=[1, 2])
        xr.testing.assert_equal(frames.temperature, expected)
        assert frames.temperature.dtype == np.float32


def test_the_default_start_is_the_latest_at_a_trained_hour():
    hourly = weather("t", "msl", time=times(24, "1h"))
    assert find_starts(hourly, needs()).times == at("2022-01-01T23")
    assert find_starts(hourly, needs(start_hours=(0, 12))).times == at("2022-01-01T12")
    shorter = [hourly[["t"]], hourly[["msl"]].isel(time=slice(11))]
    assert find_starts(shorter, needs(start_hours=(0, 6, 12, 18))).times == at("2022-01-01T06")
    assert "(03 UTC). Choose another with start=" in refusal(DATA, needs(start_hours=(3,)))


def test_the_default_start_steps_back_over_empty_frames(tmp_path):
    data = weather("t", "msl", time=times(8))
    data["msl"][5:] = data["t"][4, 1] = np.nan
    starts = find_starts(save(data, tmp_path / "padded.nc"), needs())
    assert starts.times == at("2022-01-01T18")
    xr.testing.assert_equal(starts.load(starts.times[0]).temperature, data.t[2:4])


def test_a_range_of_starts():
    data = weather("t", "msl", time=times(8))
    starts = find_starts(data, needs(), "2022-01-01T06", "2022-01-02T12", "12h")
    np.testing.assert_array_equal(starts.times, times(3, "12h", "2022-01-01T06"))
    xr.testing.assert_equal(starts.load(starts.times[2]).temperature, data.t[4:6])


@pytest.mark.parametrize("by_label", [True, False])
def test_a_range_skips_the_starts_that_the_data_cannot_give(by_label):
    data = weather("t", "msl", time=times(8))
    msl = data.msl.drop_isel(time=[1, 2])
    inputs = [data[["t"]], msl if by_label else msl.reindex(time=data.time)]
    starts = find_starts(inputs, needs(), times(8)[1], times(9)[8])
    np.testing.assert_array_equal(starts.times, times(8)[4:])
    assert sorted(starts.skipped) == list(times(9)[[1, 2, 3, 8]])
    assert starts.skipped[times(8)[3]] == "Missing: mean_sea_level_pressure at 2022-01-01T12:00."
    assert "Missing: mean_sea" in refusal(inputs, start=times(8)[1], end=times(8)[3])


def test_a_range_finds_good_starts_after_many_bad_ones(caplog):
    data = weather("t", "msl", time=times(70))
    data["msl"][:67] /= 100
    starts = find_starts(data, needs(), times(70)[1], times(70)[-1])
    np.testing.assert_array_equal(starts.times, times(70)[68:])
    assert list(starts.skipped) == list(times(70)[1:68])
    assert "The first 64 starts are unusable. mean_sea_level_pressure runs from" in caplog.text


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"end": "2022-01-01"}, "Give start="),
        ({"start": "2022-01-01", "every": "6h"}, "end="),
        ({"start": "2022-01-02", "end": "2022-01-01"}, "before start="),
        ({"start": "1900-01-01", "end": "2100-01-01", "every": "1s"}, "the limit"),
        ({"start": "2023-01-01"}, "3 times from 2022-01-01T00:00 to 2022-01-01T12:00, 6h apart"),
    ],
)
def test_impossible_requests(options, cause):
    assert cause in refusal(DATA, **options)


@pytest.mark.parametrize(("kept", "absent"), [([1], "T00"), ([0, 2], "T06")])
def test_the_missing_time_is_named(kept, absent):
    assert f"Missing times: 2022-01-01{absent}:00." in refusal(DATA.isel(time=kept))


def test_one_error_lists_everything():
    data = weather("t", "z", "w").isel(time=[0])
    data.w.attrs["units"] = "m/s"
    aloft = ("temperature", "geopotential", "vertical_velocity")
    wanted = needs(aloft, static=("land_sea_mask",), levels=(300, 500, 850))
    assert missing_for(data, wanted)[:3] == [
        "Missing levels of temperature, geopotential: 300, 850 hPa.",
        "Missing: vertical_velocity. It is there in m/s only, and the model needs omega, in Pa/s.",
        "Missing: mean_sea_level_pressure, land_sea_mask.",
    ]
    assert refusal(data, wanted).count("\n") == 4
    assert missing_for(DATA, needs()) == []


def test_a_padded_slot_is_missing_not_corrupt():
    parts = [DATA[["msl"]], DATA[["t"]].isel(level=[0]), DATA[["t"]].isel(level=[1], time=[0, 1])]
    for data in (parts, open_weather(parts), open_weather(parts).compute()):
        assert missing_for(data, needs(), "2022-01-01T12") == [
            "Missing: temperature at 2022-01-01T12:00, on 550 hPa."
        ]
        assert find_starts(data, needs()).times == at("2022-01-01T06")


def test_a_subset_of_opened_weather_has_only_that_subset():
    opened = open_weather(DATA)
    assert find_starts(opened.isel(time=[0, 1]), needs()).times == at("2022-01-01T06")
    assert "550 hPa" in refusal(opened.sel(level=[500]))
    assert "global" in refusal(opened.sel(latitude=slice(0, 90)))
    thinned = opened.isel(longitude=slice(None, None, 2))
    frames = find_starts(thinned, needs()).load("2022-01-01T12")
    xr.testing.assert_equal(frames.temperature, DATA.t[1:, :, :, ::2])


@pytest.mark.parametrize(
    "data",
    [
        DATA.sel(latitude=slice(-30, 90)),
        DATA.isel(longitude=[0, 1, 2, 10, 11]),
        DATA.where(DATA.latitude + DATA.longitude < 200),
    ],
)
def test_regional_data_is_refused(data):
    assert "needs global data" in refusal(data, needs(**GRID))


def test_holes_by_nature_are_allowed_and_infinity_is_not():
    data = DATA.assign(sst=(DATA.msl * 0 + 280).where(DATA.latitude < 50))
    name = ("sea_surface_temperature",)
    assert missing_for(data, needs(surface=name, masked=name)) == []
    assert "infinite" in refusal(data.fillna(np.inf), needs(surface=name, masked=name))


def test_a_model_may_do_without_some_levels_of_a_variable():
    parts = [weather("z", level=[500]), weather("t", level=[550])]
    unused = frozenset({("geopotential", 550), ("temperature", 500)})
    wanted = needs(("geopotential", "temperature"), (), absent=unused)
    for data in (parts, open_weather(parts).compute()):
        frames = find_starts(data, wanted).load("2022-01-01T12")
        np.testing.assert_array_equal(frames.temperature[:, 1], DATA.t[1:, 1])
    assert "levels of temperature: 550 hPa" in refusal(weather("z", "t", level=[500]), wanted)


def test_needs_without_levels_can_be_asked_about():
    assert missing_for(DATA, needs((), levels=())) == []
    assert needs(levels=()).uses("temperature").dtype == bool


def test_the_frames_come_on_the_models_grid(caplog):
    caplog.set_level(logging.INFO, "graphcast_lite")
    fine = {"latitude": np.arange(-90, 91, 10.0), "longitude": np.arange(0, 360, 10.0)}
    frames = find_starts(weather("t", "msl", **fine), needs(**GRID)).load("2022-01-01T12")
    xr.testing.assert_equal(frames.temperature, DATA.t[1:])
    assert "allow_coarse=True" in refusal(DATA, needs(**fine))
    frames = find_starts(DATA, needs(**fine), allow_coarse=True).load("2022-01-01T12")
    np.testing.assert_allclose(frames.temperature, weather("t", **fine).t[1:], atol=0.2)


@pytest.mark.parametrize(
    "attrs",
    [{"cell_methods": "time: mean"}, {"statistic": "Mean"}, {"GRIB_stepType": "avgua"}, {}],
)
def test_means_are_refused(attrs):
    data = weather("t", "msl", time=times(3, "6h" if attrs else "MS"))
    data.msl.attrs = attrs
    assert "not instantaneous" in refusal(data)


def test_a_model_of_days_may_start_from_daily_means():
    data = weather("t", "msl", time=times(3, "24h"))
    data.msl.attrs = {"cell_methods": "time: mean"}
    assert missing_for(data, needs(time_step=24 * HOUR)) == []


@pytest.mark.parametrize(
    ("name", "value", "units", "words"),
    [
        ("t", 15, "K", "temperature at 550 hPa runs from 15 to 15, but 120 to 380 K"),
        ("msl", 1013, "Pa", "pressure runs from 1013 to 1013, but 80000 to 115000 Pa"),
        ("z", 5500, "m2 s-2", "geopotential at 550 hPa runs from 5500 to 5500, but 13600 to"),
        ("z", 55_000, "m", "geopotential at 550 hPa runs from 539366"),
    ],
)
def test_mislabelled_units_are_refused(name, value, units, words):
    data = weather("t", "z", "msl")
    data[name] = xr.full_like(data[name], value).assign_attrs(units=units)
    assert words in refusal(data, needs(("temperature", "geopotential")))
    with pytest.raises(GraphCastError, match=words):
        open_weather(data).load()


def test_members_static_fields_and_source_steps():
    members = xr.concat([DATA[["t"]], DATA[["t"]] + 1], "number").assign_coords(number=[3, 7])
    forecast = DATA[["msl"]].assign_coords(reftime=at("2022-01-01")[0])
    mask = xr.ones_like(DATA.msl).rename("lsm")
    starts = find_starts([members, forecast, mask], needs(static=("land_sea_mask",)), times()[2])
    frames = starts.load(starts.times[0])
    assert starts.members.tolist() == [3, 7]
    np.testing.assert_array_equal(frames.temperature, members.t[:, 1:])
    np.testing.assert_array_equal(frames.mean_sea_level_pressure[1], DATA.msl[1:])
    np.testing.assert_array_equal(frames.source_step / HOUR, [6, 12])
    assert frames.land_sea_mask.dims == ("latitude", "longitude")


def test_values_that_are_masked_below_the_ground():
    data = DATA.assign(t=DATA.t.where((DATA.level < 550) | (DATA.latitude != 30)))
    assert "on 550 hPa). Where a level lies below the ground" in refusal(data)


def test_rows_that_widen_towards_the_poles_are_global():
    north = np.r_[1:70:2, 71.5, 74.2, 77.3, 80.8, 85, 90]
    rows = np.r_[-north[::-1], north]
    assert missing_for(weather("t", "msl", latitude=rows), needs()) == []
    assert "cover only" in refusal(weather("t", "msl", latitude=rows[np.abs(rows) > 10]))
