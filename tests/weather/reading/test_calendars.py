import zipfile

import numpy as np
import pytest
import xarray as xr

from graphcast_lite.errors import GraphCastError
from graphcast_lite.weather import open_weather
from tests.weather.made_weather import HOUR, at, save, times, uniform


def dated(values, units, **attrs):
    data = uniform("x", np.arange(len(values)), times(len(values)))
    return data.assign_coords(time=("time", values, {"units": units, **attrs}))


@pytest.mark.parametrize(
    ("value", "units", "calendar", "expected"),
    [
        (6, "hours since 2020-01-01 00:00:00 -6:00", "standard", "2020-01-01T12"),
        (6, "hr since 2020-1-1 0:0:0 +05:30", "standard", "2020-01-01T00:30"),
        (0, "Days Since 2020-01-01 06", "gregorian", "2020-01-01T06"),
        (1, "weeks after 2020-01-01T00:00Z", "standard", "2020-01-08"),
        (2, "3 hours since 20200101", "proleptic_gregorian", "2020-01-01T06"),
        (17_067_072, "hours since 1-1-1 00:00:0.0", "standard", "1948-01-01"),  # NCEP's
        (737_424, "days since 0001-01-01", "proleptic_gregorian", "2020-01-01"),
        (59, "days since 2020-01-01", "noleap", "2020-03-01"),
        (365 * 2000, "days since 0000-01-01", "365_day", "2000-01-01"),
        (0, "days since 2020-01-01", "julian", "2020-01-14"),
        (13, "months since 1958-1-1 00:00:00", "standard", "1959-02-01"),
        (2, "years since 2000-07-01", "standard", "2002-07-01"),
        (1_577_836_800 * 10**9, "nanoseconds since 1970-01-01", "standard", "2020-01-01"),
    ],
)
def test_what_cf_allows(value, units, calendar, expected):
    assert open_weather(dated([value], units, calendar=calendar)).time.values == at(expected)


@pytest.mark.parametrize(
    ("value", "units", "reason"),
    [
        (0.5, "months since 1960-01-01", "not whole months"),
        (0, "days since 1500-01-01", "from 1678 to 2261"),
        (0, "metres since 2000-01-01", "not a unit of time"),
        (0, "days since the flood", "are not dates"),
    ],
)
def test_a_refusal_gives_the_true_reason(value, units, reason):
    with pytest.raises(GraphCastError, match=reason):
        open_weather(dated([value], units))


def test_a_time_that_was_never_written_is_left_out(tmp_path):
    data = dated([0, -999, 12], "hours since 2022-01-01", _FillValue=-999)
    read = open_weather(save(data, tmp_path / "a.nc"))
    np.testing.assert_array_equal(read.time, times(2, "12h"))


def test_steps_need_units():
    run = uniform("x", [1], times(1)).expand_dims(step=[1, 2])
    with pytest.raises(GraphCastError, match="steps have no units"):
        open_weather(run)
    run.step.attrs["units"] = "days"
    assert (open_weather(run).source_step / HOUR).values.tolist() == [24, 48]


@pytest.mark.parametrize("form", ["Dataset", "run.nc", "run.zarr", "run.zip"])
def test_the_units_of_steps_can_be_stated(form, tmp_path):
    run = uniform("x", [1], times(1)).expand_dims(lead_time=[1, 2])
    run.to_zarr(tmp_path / "run.zarr", zarr_format=2)
    with zipfile.ZipFile(tmp_path / "run.zip", "w") as archive:
        archive.write(save(run, tmp_path / "run.nc"), "member.nc")
    given, file = (run, "") if form == "Dataset" else (tmp_path / form, f"{form}:")
    with pytest.raises(GraphCastError, match=r'assume="step\.units=hours"'):
        open_weather(given, "other.nc:step.units=hours")
    for statement in ("step.units=6 hours", f"{file}lead_time.units=6 hours"):
        assert (open_weather(given, statement).source_step / HOUR).values.tolist() == [6, 12]
    assert not run.lead_time.attrs


def test_stated_units_serve_only_times_that_have_none():
    stated = "time.units=hours since 2022-01-01 06:00"
    np.testing.assert_array_equal(open_weather(dated([0, 6], ""), stated).time, times(3)[1:])
    own = open_weather(dated([0, 6], "hours since 2022-01-01"), stated)
    np.testing.assert_array_equal(own.time, times(2))


@pytest.mark.parametrize(
    ("days", "cycle"), [(np.arange(365), "dayofyear"), (np.arange(12) * 30.5 + 14, "month")]
)
def test_nceps_long_term_means_are_a_climatology(days, cycle, tmp_path):
    about = {"climatology": "climatology_bounds", "climo_period": "1991/01/01 - 2020/12/31"}
    data = dated(-15_769_752.0 + 24 * days, "hours since 1800-01-01 00:00:0.0", **about)
    read = open_weather(save(data, tmp_path / "ltm.nc"))
    labels = np.arange(len(days))
    expected = xr.DataArray(labels, {cycle: labels + 1})
    xr.testing.assert_equal(read.x.isel(latitude=0, longitude=0, drop=True), expected)
    assert read.time_coverage_end == "2020-12-31"
