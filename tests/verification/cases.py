"""Small weather and forecasts whose scores are known."""

from html.parser import HTMLParser

import numpy as np
import xarray as xr

from graphcast_lite.weather.forecasts import LEAD

MSL = "mean_sea_level_pressure"
U10, V10, RAIN = "10m_u_component_of_wind", "10m_v_component_of_wind", "total_precipitation_6hr"
STEP = np.timedelta64(6, "h").astype("timedelta64[ns]")
FIRST = np.datetime64("2022-01-01T00", "ns")
POLES = np.linspace(-90, 90, 19)
NO_POLES = np.arange(-85.0, 90, 10)


def weather(frames=16, latitude=POLES, columns=36, seed=0):
    """Pressure, and temperature on two levels, that drift at random."""
    random = np.random.default_rng(seed)
    drift = random.standard_normal((frames, 3, len(latitude), columns)).cumsum(0)
    grid = ("latitude", "longitude")
    return xr.Dataset(
        {
            MSL: (("time", *grid), 101000 + 200 * drift[:, 0], {"units": "Pa"}),
            "temperature": (("time", "level", *grid), 260 + drift[:, 1:], {"units": "K"}),
        },
        {
            "time": FIRST + STEP * np.arange(frames),
            "level": [500, 850],
            "latitude": latitude,
            "longitude": np.arange(columns) * 360 / columns,
        },
    ).astype(np.float32)


def winds(frames=16, seed=0):
    """Pressure and the wind at 10 m."""
    pressure = weather(frames, seed=seed)[MSL]
    u, v = np.random.default_rng(seed).normal(0, 5, (2, *pressure.shape)).astype(np.float32)
    fields = {name: (pressure.dims, x, {"units": "m s-1"}) for name, x in ((U10, u), (V10, v))}
    return pressure.to_dataset().assign(fields)


def rain(frames=16, seed=0):
    """Dry half of the time."""
    pressure = weather(frames)[MSL]
    amounts = np.random.default_rng(seed).normal(0, 0.004, pressure.shape).clip(0)
    return (
        pressure.copy(data=amounts.astype(np.float32)).assign_attrs(units="m").to_dataset(name=RAIN)
    )


def with_past(truth, frames=20):
    """With enough earlier weather for a climatology."""
    past = weather(frames, truth.latitude.values, truth.sizes["longitude"], seed=9)[list(truth)]
    past = past.assign_coords(time=truth.time.values[0] + STEP * np.arange(-frames, 0))
    return xr.concat([past, truth], "time")


def perfect(truth, starts=slice(6, 11), leads=3):
    """The truth itself, laid out as a forecast."""
    times, periods = truth.time.values[starts], STEP * np.arange(1, leads + 1)
    valid = xr.DataArray(times[:, None] + periods, dims=("start", LEAD))
    forecast = truth.sel(time=valid).drop_vars("time").rename(start="time")
    return forecast.assign_coords({"time": times, LEAD: periods})


def noisy(truth, members=None, seed=1, **layout):
    """A forecast with a bias and random errors."""
    random = np.random.default_rng(seed)
    forecast = perfect(truth, **layout)
    if members:
        forecast = forecast.expand_dims(number=np.arange(members))

    def spoil(field):
        error = (0.1 + 0.3 * random.standard_normal(field.shape)) * float(field.std())
        return field.copy(data=(field.values + error).astype(np.float32))

    return forecast.map(spoil, keep_attrs=True)


def shifted(data, by):
    """In float64, where the sum is exact."""
    return data.map(lambda field: (field.astype(float) + by).assign_attrs(field.attrs))


def cell_areas(data):
    """Exact for evenly spaced rows."""
    half = np.diff(data.latitude)[0] / 2
    edges = [np.deg2rad((data.latitude + side).clip(-90, 90)) for side in (half, -half)]
    return np.sin(edges[0]) - np.sin(edges[1])


def curve(scores, metric="rmse", source="forecast", name=MSL):
    return scores[name].sel(metric=metric, source=source).values


class Page(HTMLParser):
    """A report's tags and text."""

    def __init__(self, path):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(path.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.text += data

    def all(self, wanted):
        return [attributes for tag, attributes in self.tags if tag == wanted]
