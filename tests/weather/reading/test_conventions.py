"""The same weather, saved in the ways that real tools save it."""

import warnings

import netCDF4
import numpy as np
import pandas as pd
import pytest
import xarray as xr

from graphcast_lite.errors import GraphCastError
from graphcast_lite.weather import open_weather
from tests.weather.made_weather import HOUR, at, pattern, save, times, weather

pytestmark = pytest.mark.filterwarnings("error")

PLAIN = weather("t", "msl")


def assert_plain(read, atol=0.0):
    assert read.temperature.dims == ("time", "level", "latitude", "longitude")
    assert set(read) == {"temperature", "mean_sea_level_pressure"}
    for dim in PLAIN.dims:
        np.testing.assert_array_equal(read[dim], PLAIN[dim])
    np.testing.assert_allclose(read.temperature, PLAIN.t, atol=atol)
    np.testing.assert_allclose(read.mean_sea_level_pressure, PLAIN.msl, atol=atol)


def labelled(data, **attributes):
    data = data.copy()
    for name, attrs in attributes.items():
        data[name] = data[name].assign_attrs(attrs)
    return data


def deepminds(data):
    dates = (("batch", "time"), data.time.values[None])
    hours = ("time", [0, 6, 12], {"units": "hours"})
    return data.expand_dims("batch").assign_coords(datetime=dates, time=hours)


LAYOUTS = {
    "deepmind": deepminds,
    "north first": lambda d: d.isel(latitude=slice(None, None, -1)),
    "from -180": lambda d: d.assign_coords(longitude=(d.longitude + 180) % 360 - 180).sortby(
        "longitude"
    ),
    "end repeated": lambda d: xr.concat(
        [d, d.isel(longitude=[0]).assign_coords(longitude=[360])], "longitude"
    ),
    "longitude first": lambda d: d.transpose("longitude", "level", "latitude", "time"),
    "shuffled": lambda d: d.isel(level=[1, 0], time=[1, 2, 0]),
    "time twice": lambda d: d.isel(time=[0, 1, 1, 2]),
    "pascals": lambda d: labelled(d.assign_coords(level=d.level * 100), level={"units": "Pa"}),
    "unlabelled pascals": lambda d: d.assign_coords(level=d.level * 100),
    "new CDS": lambda d: d.rename(time="valid_time", level="pressure_level").assign_coords(
        number=0, expver=("valid_time", ["0001", "0001", "0005"])
    ),
    "cfgrib": lambda d: d.rename(level="isobaricInhPa").assign_coords(
        step=0 * HOUR, valid_time=d.time.variable, meanSea=0.0
    ),
    "CMIP": lambda d: d.rename(t="ta", msl="psl", level="plev", latitude="lat", longitude="lon"),
    "upper case": lambda d: d.rename({name: name.upper() for name in d.variables}),
    "standard names": lambda d: labelled(
        d.rename(t="a", msl="b", latitude="y", longitude="x", level="p", time="when"),
        a={"standard_name": "air_temperature"},
        b={"standard_name": "air_pressure_at_mean_sea_level"},
        y={"units": "degrees_north"},
        x={"standard_name": "longitude"},
        p={"units": "mbar"},
    ),
    "CDO codes": lambda d: labelled(
        d.rename(t="var130", msl="var151"), var130={"table": 128}, var151={"table": 128}
    ),
    "wgrib2": lambda d: xr.Dataset(
        {f"TMP_{level}mb": d.t.sel(level=level, drop=True) for level in (500, 550)}
    ).assign(PRMSL_meansealevel=d.msl),
    "CDO absolute time": lambda d: d.assign_coords(
        time=("time", 20220101 + np.arange(3) / 4, {"units": "day as %Y%m%d.%f"})
    ),
    "NCEP's year 1": lambda d: d.assign_coords(
        time=("time", 17715768 + 6.0 * np.arange(3), {"units": "hours since 1-1-1 00:00:0.0"})
    ),
    "no leap days": lambda d: d.assign_coords(
        time=(
            "time",
            365 * 22 + np.arange(3) / 4,
            {"units": "days since 2000-1-1", "calendar": "noleap"},
        )
    ),
    "surface with a level": lambda d: d.assign(msl=d.msl.expand_dims(lev=[0.0], axis=1)),
    "bounds and a map": lambda d: d.assign(lat_bnds=(("latitude", "nv"), np.ones((7, 2))), crs=0),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_layouts_read_the_same(layout, tmp_path):
    data = LAYOUTS[layout](PLAIN)
    assert_plain(open_weather(data))
    assert_plain(open_weather(save(data, tmp_path / "a.nc")))


@pytest.mark.parametrize(
    ("name", "units", "stored", "ours", "expected"),
    [
        ("gh", "gpm", 5500, "geopotential", 53936.6),
        ("gh", None, 5500, "geopotential", 53936.6),
        ("z", "m", 5500, "geopotential", 53936.6),
        ("z", "dam", 550, "geopotential", 53936.6),
        ("z", "m^2/s^2", 53936.6, "geopotential", 53936.6),
        ("t", "degC", 15, "temperature", 288.15),
        ("t", "°F", 59, "temperature", 288.15),
        ("t", "degK", 288, "temperature", 288),
        ("w", "Pascal/s", 1, "vertical_velocity", 1),
        ("w", "m s**-1", 1, "upward_air_velocity", 1),
        ("msl", "hPa", 1013, "mean_sea_level_pressure", 101_300),
    ],
)
def test_units_are_converted_exactly_once(name, units, stored, ours, expected, tmp_path):
    data = xr.full_like(weather(name), stored)
    data[name].attrs = {"units": units} if units else {}
    once = open_weather(data)
    again = open_weather(save(once, tmp_path / "saved.nc"))
    for read in (once, again, open_weather(once), open_weather(once.compute())):
        assert list(read) == [ours]
        np.testing.assert_allclose(read[ours], expected, rtol=1e-6)


def test_a_time_zone_is_taken_to_utc():
    local = pd.date_range("2022-01-01T09:00+09:00", periods=3, freq="6h")
    with warnings.catch_warnings(action="ignore"):  # pandas warns of how xarray holds such times
        assert_plain(open_weather(PLAIN.assign_coords(time=local)))


def test_geopotential_beats_height():
    data = weather("gh", "z")
    np.testing.assert_array_equal(open_weather(data).geopotential, data.z)


def test_cdos_second_z():
    data = weather("z").rename(z="z_2")
    data.z_2.attrs["standard_name"] = "geopotential"
    data["z"] = data.z_2[0, 0].drop_vars(["time", "level"]) * 0
    assert set(open_weather(data)) == {"geopotential", "geopotential_at_surface"}


def test_unknown_variables_pass_through():
    data = weather("Dust", "t", time=times(every="90s"), latitude=[1.0, 1.1], longitude=[5.0, 7.0])
    data["Dust"].attrs = {"units": "ppb"}
    data["t_anomaly"] = (data.t - 250).assign_attrs(standard_name="air_temperature", units="K")
    data["q"] = data.t.assign_attrs(units="PVU")
    read = open_weather(data)
    assert set(read) == {"Dust", "temperature", "t_anomaly", "q"}
    xr.testing.assert_equal(read.Dust, data.Dust)
    assert read.Dust.units == "ppb"


def test_height_decides_what_a_near_surface_field_is():
    flat = weather("t2m")
    ncep = labelled(flat.rename(t2m="air"), air={"level_desc": "2 m", "units": "degK"})
    assert list(open_weather(ncep)) == ["2m_temperature"]
    assert list(open_weather(flat.rename(t2m="air"))) == ["air"]
    name = "Temperature_height_above_ground"
    thredds = flat.rename(t2m=name).expand_dims(height_above_ground1=[2, 80])
    assert list(open_weather(thredds)) == ["2m_temperature", f"{name}_80m"]
    wind = labelled(flat.rename(t2m="u100"), u100={"standard_name": "eastward_wind"})
    assert list(open_weather(wind)) == ["u100"]


def test_scalar_time_and_level_and_a_gaussian_grid():
    latitude = np.degrees(np.arcsin(np.polynomial.legendre.leggauss(8)[0]))
    data = weather("t", "msl", latitude=latitude).isel(time=1, level=0).transpose()
    read = open_weather(data)
    assert read.temperature.shape == (1, 1, 8, 12)
    assert read.mean_sea_level_pressure.shape == (1, 8, 12)
    point = read.temperature.sel(time="2022-01-01T06", level=500, longitude=60)
    np.testing.assert_allclose(point, 251 + pattern(latitude, 60), rtol=1e-6)


def test_float32_coordinates_can_be_selected_by_label():
    data = weather("msl", latitude=np.float32([50.1, 50.2]), longitude=np.float32([-0.1, 0, 0.1]))
    assert open_weather(data).sel(latitude=50.1, longitude=359.9).sizes == {"time": 3}


def test_steps_become_valid_times_and_the_shortest_wins():
    steps = np.array([0, 6, 12]) * HOUR
    runs = weather("msl", time=times(2, "12h")).expand_dims(step=steps, axis=1)
    runs = runs * 0 + 1e5 + xr.DataArray([0, 6, 12], dims="step")
    for data in (runs, runs.rename(step="prediction_timedelta")):
        read = open_weather(data)
        np.testing.assert_array_equal(read.time, times(5))
        np.testing.assert_array_equal(read.mean_sea_level_pressure[:, 0, 0] - 1e5, [0, 6, 0, 6, 12])
        np.testing.assert_array_equal(read.source_step / HOUR, [0, 6, 0, 6, 12])
        xr.testing.assert_equal(open_weather(read.compute()), read)


def test_a_valid_time_is_not_moved_by_its_step():
    data = labelled(PLAIN, time={"standard_name": "time"})
    read = open_weather(data.assign_coords(step=("time", np.array([0, 6, 12]) * HOUR)))
    assert_plain(read)
    read = open_weather(PLAIN.assign_coords(reftime=at("2021-12-31")[0]))
    np.testing.assert_array_equal(read.source_step / HOUR, [24, 30, 36])


def test_a_padded_time_axis_is_cut_to_the_stated_days():
    data = weather("msl", time=times(16))
    data.attrs = {"valid_time_start": "2022-01-02", "valid_time_stop": "2022-01-03"}
    np.testing.assert_array_equal(open_weather(data).time, times(8, first="2022-01-02"))


def test_a_reduced_grid_saved_as_a_list_of_points():
    rings = {-60: 12, -20: 24, 20: 24, 60: 12}
    north = np.repeat(list(rings), list(rings.values())).astype(float)
    east = np.concatenate([np.arange(count) * 360 / count for count in rings.values()])
    points = {"latitude": ("values", north), "longitude": ("values", east)}
    read = open_weather(xr.Dataset({"x": ("values", pattern(north, east))}, points))
    assert read.x.shape == (4, 24)
    np.testing.assert_allclose(read.x, pattern(read.latitude, read.longitude), atol=0.05)


def test_climatologies_keep_their_axes():
    cycles = {"hour": [0, 12], "dayofyear": [1, 60, 366]}
    data = weather("msl").isel(time=0, drop=True).expand_dims(cycles)
    data = (data + data.hour + 20 * data.dayofyear).assign_attrs(time_coverage_end="2019-12-31")
    read = open_weather(data)
    np.testing.assert_allclose(read.mean_sea_level_pressure.transpose(*data.msl.dims), data.msl)
    assert read.time_coverage_end == "2019-12-31"


def test_fill_values_and_unwritten_records_are_nan(tmp_path):
    data = weather("a", "b").where(lambda d: d.latitude > 0)
    encoding = {"a": {"_FillValue": -9e33}, "b": {"_FillValue": None}}
    path = save(data, tmp_path / "a.nc", encoding=encoding)
    with netCDF4.Dataset(path, "a") as file:
        file["b"][:, :4] = np.ma.masked
    xr.testing.assert_equal(open_weather(path), data)


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (PLAIN[["t"]].rename(level="model_level"), "model levels, not pressure levels"),
        (labelled(PLAIN[["t"]], level={"long_name": "model_level_number"}), "model levels"),
        (labelled(PLAIN[["t"]], level={"units": "K"}), "does not hold pressure levels"),
        (PLAIN[["t"]].rename(level="depth"), "'depth' is not a time, level or member"),
        (PLAIN.assign_coords(time=[0, 1, 2]), "no dates"),
        (PLAIN.assign_coords(latitude=PLAIN.latitude * 1000), "not in degrees"),
        (PLAIN.isel(time=[]), "empty"),
        (PLAIN.isel(latitude=0), "no fields on latitude and longitude"),
        (
            PLAIN.rename(latitude="y", longitude="x").pipe(
                lambda d: d.assign_coords(lat=d.y + 0 * d.x, lon=0 * d.y + d.x)
            ),
            "rotated or projected",
        ),
        (
            PLAIN.assign_coords(
                time=("time", [58, 59, 60], {"units": "days since 2000-1-1", "calendar": "360_day"})
            ),
            "calendar has 360 days",
        ),
    ],
)
def test_what_has_no_place_is_refused(data, cause):
    with pytest.raises(GraphCastError, match=cause):
        open_weather(data)


def test_a_surface_z_that_could_be_a_height_must_state_its_units():
    terrain = weather("z").isel(time=0, level=0, drop=True) * 0 + 5000
    with pytest.raises(GraphCastError, match="could be a height or a geopotential"):
        open_weather(terrain).load()
    for units, expected in [("m", 49033.25), ("m2/s2", 5000)]:
        read = open_weather([terrain, weather("z")], f"geopotential_at_surface.units={units}")
        np.testing.assert_allclose(read.geopotential_at_surface, expected, rtol=1e-6)
        np.testing.assert_array_equal(read.geopotential, weather("z").z)
    np.testing.assert_array_equal(open_weather(terrain * 10).geopotential_at_surface, 50_000)
