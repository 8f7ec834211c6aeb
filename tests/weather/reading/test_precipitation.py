import numpy as np
import pytest
import xarray as xr

from graphcast_lite.errors import GraphCastError
from graphcast_lite.weather import find_starts, open_forecast, open_weather
from tests.weather.made_weather import (
    HOUR,
    at,
    message,
    needs,
    save,
    save_grib,
    times,
    uniform,
    weather,
)

TOTAL = "total_precipitation_6hr"
HOURLY = uniform("tp", np.arange(1, 13), times(12, "1h", "2022-01-01T01"), units="mm")


def totals(inputs):
    """Millimetres, by hours since the start of 2022."""
    read = open_weather(inputs)
    if TOTAL not in read:
        return {}
    values = read[TOTAL][:, 0, 0].dropna("time")
    hours = (values.time.values - np.datetime64("2022-01-01")) // HOUR
    return dict(zip(hours.tolist(), (values.values.astype(float) * 1000).round(3), strict=True))


def test_hourly_values_are_summed_across_files():
    halves = [HOURLY.isel(time=slice(3)).assign_coords(number=0), HOURLY.isel(time=slice(3, None))]
    for inputs in (HOURLY, halves, open_weather(HOURLY).compute()):
        assert totals(inputs) == {hour: 6 * hour - 15 for hour in range(6, 13)}
    assert totals(HOURLY)[6] == 21
    assert totals(HOURLY)[12] == 57


@pytest.mark.parametrize(("kept", "ends"), [([5, 11], []), (slice(2, None), [8, 9, 10, 11, 12])])
def test_no_total_is_made_up(kept, ends):
    data = HOURLY.isel(time=kept)
    assert list(totals(data)) == ends
    with pytest.raises(GraphCastError, match=f"Missing: {TOTAL}.*all six hourly values"):
        find_starts([data, weather("msl")], needs((), (TOTAL,)), start="2022-01-01T12")


def test_nceps_totals_are_not_taken_for_hourly_ones():
    read = open_weather(HOURLY.rename(tp="APCP_surface"))
    assert (
        list(read) == list(open_weather(read.compute())) == ["total_precipitation_unknown_window"]
    )


def test_a_ready_total_wins():
    ready = uniform(TOTAL, [0.005], at("2022-01-01T06"))
    assert totals([HOURLY, ready])[6] == 5


def runs(start, steps, values, **attrs):
    """As cfgrib lays out a forecast."""
    data = uniform("tp", [1], at(start), units="mm").squeeze("time").assign_attrs(attrs)
    scale = xr.DataArray(values, {"step": np.array(steps) * HOUR})
    return data.assign(tp=(data.tp * scale).assign_attrs(units="mm"))


def test_steps_hold_running_totals_except_in_era5():
    ifs = runs("2022-01-01T00", [0, 3, 6, 9, 12], [0, 1, 3, 6, 10], GRIB_centre="ecmf")
    assert totals(ifs) == {6: 3, 9: 5, 12: 7}
    assert totals(runs("2021-12-31T18", range(7, 13), range(1, 7))) == {6: 21}
    assert totals(runs("2022-01-01T00", [6, 12], [3, 1], GRIB_centre="kwbc")) == {6: 3}


@pytest.mark.parametrize("stamp", [0, 90, 180])
def test_time_bounds_give_the_window(stamp, tmp_path):
    begins = times(4, "3h")
    data = uniform("tp", [1, 2, 3, 4], begins + np.timedelta64(stamp, "m"), units="mm")
    data["time_bnds"] = ("time", "nv"), np.stack([begins, begins + 3 * HOUR], 1)
    data.time.attrs["bounds"], data.time.encoding["units"] = "time_bnds", "minutes since 2022-1-1"
    assert totals(save(data, tmp_path / "a.nc")) == {6: 3, 9: 5, 12: 7}


def test_grib_windows(tmp_path):
    def of(*messages):
        return totals(save_grib(tmp_path / "tp.grib", *messages))

    def gfs(millimetres, window, **keys):
        return message("tp", millimetres, step=window, centre="kwbc", paramId=228228, **keys)

    era5 = {"sample": "regular_ll_sfc_grib1", "run": "2021-12-31T18"}
    assert of(
        *(message("tp", (s - 6) / 1000, step=f"{s - 1}-{s}", **era5) for s in range(7, 13))
    ) == {6: 21}
    running = [message("tp", s / 1000, step=s, sample="regular_ll_sfc_grib1") for s in (0, 6, 12)]
    assert of(*running) == {6: 6, 12: 6}
    assert of(gfs(2, "0-6"), gfs(2, "0-6"), gfs(1, "6-9"), gfs(5, "6-12"), gfs(7, "0-12")) == {
        6: 2,
        12: 5,
    }
    # Totals of different runs are never subtracted from each other.
    assert of(gfs(7, "0-18"), gfs(2, "0-12", run="2022-01-01T06")) == {}


def test_a_daily_total_keeps_its_window_in_its_name(tmp_path):
    read = open_weather(save_grib(tmp_path / "tp.grib2", message("tp", 0.01, step="0-24")))
    assert list(read) == list(open_weather(read.compute())) == ["total_precipitation_24hr"]


def test_precipitation_from_the_run_before_does_not_make_the_start_a_forecast(tmp_path):
    analysis = message("msl", 1e5, run="2022-01-01T06")
    read = open_weather(save_grib(tmp_path / "a.grib2", analysis, message("tp", 0, step="0-6")))
    assert TOTAL in read
    assert "source_step" not in read.coords


@pytest.mark.parametrize("end", ["2023-01-02T06", "2023-01-02T03"])
def test_running_totals_without_labels_are_refused(end):
    """ERA5-Land's `tp` counts up from midnight, in a file that looks just like ERA5's."""
    random = np.random.default_rng(0)
    showers = random.exponential(1e-3, (2, 24, 20, 30)) * (random.random((2, 24, 20, 30)) < 0.3)
    coords = {
        "time": np.datetime64("2023-01-01T01", "ns") + np.arange(48) * np.timedelta64(1, "h"),
        "latitude": np.arange(20.0),
        "longitude": np.arange(30.0),
    }

    def total(values):
        tp = xr.DataArray(values.reshape(48, 20, 30), coords, name="tp", attrs={"units": "m"})
        return open_weather(tp)["total_precipitation_6hr"].sel(time=end).values

    last = 24 + int(end[-2:])
    expected = showers.reshape(48, 20, 30)[last - 6 : last].sum(0)
    np.testing.assert_allclose(total(showers), expected, rtol=1e-5)
    with pytest.raises(GraphCastError, match="running totals"):
        total(showers.cumsum(1) + random.normal(0, 1e-8, showers.shape))


UNKNOWN = ["total_precipitation_unknown_window"]


def test_a_window_that_the_file_leaves_open_must_be_stated():
    data = uniform("tp", [1, 2, 3, 4], times(4, "3h", "2022-01-01T03"), units="mm")
    assert list(open_weather(data)) == UNKNOWN
    with pytest.raises(GraphCastError, match=r'assume="tp.window=6h"'):
        find_starts(data, needs((), (TOTAL,)))
    for inputs in (data, open_weather(data)):
        assert totals(open_weather(inputs, "tp.window=3h")) == {6: 3, 9: 5, 12: 7}


def test_steps_alone_do_not_tell_running_totals_from_fresh_ones():
    data = runs("2022-01-01T00", [6, 12], [3, 5])
    assert list(open_weather(data)) == list(open_forecast(data)) == UNKNOWN
    assert totals(open_weather(data, "tp.window=6h")) == {6: 3, 12: 5}
    assert totals(open_weather(data, "tp.window=run")) == {6: 3, 12: 2}
    # IFS runs at 06 UTC too, as the forecasts behind ERA5 do.
    assert list(open_weather(runs("2022-01-01T06", [6, 12], [3, 5], GRIB_centre="ecmf"))) == UNKNOWN


def test_a_statement_never_replaces_a_window_that_the_file_gives():
    data = uniform("tp", [1, 2], times(2, "3h", "2022-01-01T03"), units="mm", time_window="3h")
    assert totals(open_weather(data, "tp.window=6h")) == {6: 3}


def test_era5_lands_totals_since_midnight():
    hours = np.arange(1, 31)
    data = uniform("tp", (hours - 1) % 24 + 1, times(30, "1h", "2022-01-01T01"), units="mm")
    data = data.assign_coords(latitude=np.arange(7) / 10, longitude=np.arange(12) / 10)
    assert list(open_weather(data)) == UNKNOWN
    assert totals(open_weather(data, "tp.window=day")) == dict.fromkeys([*range(6, 25), 30], 6)


def test_a_forecasts_short_totals_are_summed_within_each_run():
    both = [runs(f"2022-01-01T0{h}", [3, 6, 9, 12], np.arange(1, 5) * (h + 1)) for h in (0, 6)]
    forecast = open_forecast(both, "tp.window=3h")[TOTAL][:, :, 0, 0] * 1000
    np.testing.assert_allclose(forecast, [[3, 5, 7], [21, 35, 49]], rtol=1e-6)
