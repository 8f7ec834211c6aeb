import numpy as np
import pandas as pd
import pytest

from graphcast_lite.errors import GraphCastError
from graphcast_lite.products import extract, to_table
from graphcast_lite.products.daily import parse_timezone, whole_days
from graphcast_lite.weather.forecasts import LEAD
from tests.products.made_ensemble import made

POINT = {"x": (30, 60)}


@pytest.mark.parametrize(
    ("zone", "start", "hours"),
    [
        ("UTC", "2024-01-10T00", [24] * 4),
        ("UTC", "2024-01-10T06", [24] * 3),
        ("Europe/Oslo", "2024-03-29T00", [24, 23, 24]),
        ("Europe/London", "2024-10-25T12", [24, 25, 24]),
        ("America/Chicago", "2024-03-08T06", [24, 24, 23, 24]),
        ("America/Havana", "2024-11-02T00", [24, 25, 24]),  # midnight comes twice
        ("America/Santiago", "2024-09-07T00", [24, 23, 24]),  # midnight never comes
        ("Asia/Kathmandu", "2024-01-10T18", [24] * 3),
        ("Pacific/Apia", "2011-12-28T00", [24] * 3),  # 30 December was left out
    ],
)
def test_days_agree_with_pandas_on_quarter_hours(zone, start, hours):
    forecast = made([start], leads=16)
    variables = "t2m,tp,total_precipitation_since_start"
    table = to_table(extract(forecast, sites=POINT, variables=variables, daily=True, timezone=zone))
    assert list(table.day_hours) == hours

    point = forecast.sel(latitude=30, longitude=60).isel(time=0)
    valid = pd.DatetimeIndex(point.valid_time.values, tz="UTC")
    quarters = pd.date_range(start, periods=16 * 24, freq="15min", tz="UTC")
    rain = pd.Series(point.total_precipitation_6hr.values.repeat(24) / 24, dtype=float)
    dates = quarters.tz_convert(zone).date
    by_day = pd.Series(point["2m_temperature"].values).groupby(
        (valid - pd.Timedelta("1s")).tz_convert(zone).date
    )
    expected = {
        "total_precipitation_daily_total": rain.groupby(dates).sum(),
        "total_precipitation_since_start": rain.cumsum().groupby(dates).last(),
        "day_values": by_day.count(),
        **{f"2m_temperature_daily_{how}": by_day.agg(how) for how in ("mean", "min", "max")},
    }
    for column, values in expected.items():
        np.testing.assert_allclose(table[column], values[table.date.dt.date], rtol=1e-6)


@pytest.mark.parametrize(("zone", "divided"), [("Europe/Oslo", True), ("Asia/Dhaka", False)])
def test_the_result_says_how_it_was_sampled(zone, divided, caplog):
    result = extract(made(), sites=POINT, variables="t2m,tp", daily=True, timezone=zone)
    assert "maximum of 6-hourly values" in result["2m_temperature_daily_max"].long_name
    sampling = to_table(result).sampling[0]
    assert sampling.startswith("6-hourly values") and ("in proportion" in sampling) == divided
    assert ("in proportion" in caplog.text) == divided


def test_starts_with_fewer_whole_days_are_padded_on_a_grid_and_not_in_a_table():
    forecast = made(["2024-01-10T00", "2024-01-10T06"])
    grid = extract(forecast, variables="t2m", daily=True)
    assert grid.date.isnull().values.tolist() == [[False, False], [False, True]]
    assert (grid["2m_temperature_daily_min"].isnull() == grid.date.isnull()).all()
    table = to_table(extract(forecast, sites=POINT, daily=True))
    assert list(table.lead_hours) == [24, 48, 42]


def test_a_gap_makes_its_day_nan_and_no_other(caplog):
    forecast = made()
    forecast["2m_temperature"].values[0, 3] = forecast.total_precipitation_6hr.values[0, 3] = np.nan
    for field in extract(forecast, sites=POINT, variables="t2m,tp", daily=True).values():
        assert field.isnull().values.ravel().tolist() == [True, False]
    assert caplog.text.count("lacks some maps") == 2


def test_the_mean_direction_is_taken_across_north():
    forecast = extract(made(leads=4), variables="10m_wind_direction")
    forecast["10m_wind_direction"].values[0] = np.array([350, 20, 340, 30])[:, None, None]
    result = extract(forecast, daily=True)
    assert list(result) == ["10m_wind_direction_daily_mean"]
    np.testing.assert_allclose(result["10m_wind_direction_daily_mean"], 5, atol=1e-4)


@pytest.mark.parametrize(
    ("leads", "options", "cause"),
    [
        (slice(3), {}, "no whole day"),
        ([0, 1, 3, 4, 5, 6, 7], {}, "evenly spaced"),
        (slice(1, None, 2), {}, "a sum over 6h, and the leads are 12h apart"),
        (slice(None), {"timezone": "oslo"}, "such as Europe/Oslo"),
        (slice(None), {"timezone": "America/New York"}, "such as America/New_York"),
        (slice(None), {"timezone": "UTC", "daily": False}, "only sets the days"),
    ],
)
def test_what_cannot_give_days_is_refused(leads, options, cause):
    with pytest.raises(GraphCastError, match=cause):
        extract(made().isel({LEAD: leads}), **{"daily": True, **options})


def test_a_positive_offset_is_east():
    first, last = np.array(["2024-01-10", "2024-01-12"], "M8[ns]")
    (day,) = whole_days(first, last, parse_timezone("UTC+05:30"))
    assert day.begin == np.datetime64("2024-01-10T18:30")
