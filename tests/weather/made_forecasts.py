"""A small random forecast, whole and in pieces."""

import itertools

import numpy as np

from graphcast_lite.weather.forecasts import LEAD, as_forecast
from graphcast_lite.weather.writing import write_forecast

STEP = np.timedelta64(6, "h")
SURFACE = {"2m_temperature": 280, "total_precipitation_6hr": 0.004, "mean_sea_level_pressure": 1e5}
UPPER_AIR = {"temperature": 250, "geopotential": 5e4}


def made_forecast(starts=2, leads=3, members=None, surface=SURFACE, upper_air=UPPER_AIR, **changes):
    labels = {
        "starts": np.datetime64("2021-12-31T18") + 2 * STEP * np.arange(starts),
        "leads": STEP * np.arange(1, leads + 1),
        "level": [500, 850],
        "latitude": np.linspace(-90, 90, 7),
        "longitude": np.arange(0.0, 360, 30),
        **changes,
    }
    outer = (*([] if members is None else [len(members)]), starts, leads)
    grid = (len(labels["latitude"]), len(labels["longitude"]))
    random = np.random.default_rng(0)
    fields = {
        name: (typical * random.uniform(0.95, 1.05, (*outer, *vertical, *grid))).astype("f4")
        for names, vertical in [(surface, []), (upper_air, [len(labels["level"])])]
        for name, typical in names.items()
    }
    if "geopotential" in fields:  # lower down, a level is nearer the ground
        fields["geopotential"] *= np.log2(1000 / np.float32(labels["level"]))[:, None, None]
    attrs = {"model": "made up", "source": "random numbers"}
    return as_forecast(fields, **labels, time_step=STEP, members=members, attrs=attrs)


def pieces_of(forecast, order=("number", "time", LEAD)):
    dims = [dim for dim in order if dim in forecast.dims]
    for place in itertools.product(*(range(forecast.sizes[dim]) for dim in dims)):
        yield forecast.isel({dim: [i] for dim, i in zip(dims, place, strict=True)})


def write(forecast, path, pieces=None, **options):
    write_forecast(
        pieces_of(forecast) if pieces is None else pieces,
        path,
        starts=forecast.time.values,
        leads=forecast[LEAD].values,
        members=forecast.coords.get("number"),
        **options,
    )
    return path
