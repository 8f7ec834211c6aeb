import datetime

import numpy as np
import pytest
import xarray as xr

from graphcast_lite.errors import GraphCastError
from graphcast_lite.weather.times import HOUR, format_duration, parse_duration, parse_time


@pytest.mark.parametrize(
    "value",
    ["2022-01-01T06", "2022-01-01 06:00Z", "2022-01-01T07+01:00", datetime.datetime(2022, 1, 1, 6)],
)
def test_times_are_utc(value):
    assert parse_time(value) == np.datetime64("2022-01-01T06")


@pytest.mark.parametrize("value", ["01/02/2022", "yesterday", "now", "", "NaT", "9999-01-01", 6])
def test_doubtful_times_are_refused(value):
    with pytest.raises(GraphCastError, match="2022-01-01T06"):
        parse_time(value)


@pytest.mark.parametrize(
    "value",
    [
        "36h",
        "1d12h",
        "1.5D",
        "1 day 12 hours",
        "P1DT12H",
        "2160min",
        datetime.timedelta(hours=36),
        36 * HOUR,
    ],
)
def test_durations(value):
    assert format_duration(parse_duration(value)) == "36h"


@pytest.mark.parametrize(
    "value",
    [
        "10",
        10,
        "-6h",
        "0h",
        "soon",
        "1M",
        "nan",
        "0,5d",
        "24h,48h",
        "24h 48h",
        "1d-6h",
        "6ms",
        "P1M",
        "1_0d",
        np.timedelta64(6),
    ],
)
def test_doubtful_durations_are_refused(value):
    with pytest.raises(GraphCastError, match="10d or 36h"):
        parse_duration(value)


def test_labels_of_a_dataset_are_times_and_durations():
    time = np.datetime64("2022-01-01T06", "ns")
    data = xr.Dataset(coords={"time": [time], "lead": [6 * HOUR]})
    assert (parse_time(data.time[-1]), parse_duration(data.lead[-1])) == (time, 6 * HOUR)
