"""Other people's files. The tests beside this one cover each quirk with a file of our own."""

import numpy as np
import pytest

from graphcast_lite.errors import GraphCastError
from graphcast_lite.weather import (
    area_weights,
    is_global,
    missing_for,
    open_weather,
    regrid,
)
from tests.weather.made_weather import needs

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("error")]

GFS = "gfs.t12z.pgrbf120.2p5deg.grib2"
OPEN_DATA = "ecmwf_opendata_0p4_2t_msl.grib2"
TOTAL = "total_precipitation_6hr"


@pytest.fixture
def read(real_weather):
    return lambda name: open_weather(real_weather / "files" / name)


@pytest.mark.parametrize(
    ("file", "name", "time", "level", "point", "expected"),
    [
        ("grib_to_netcdf_int16_pl_global_1deg.nc", "geopotential", None, 500, (50, 10), "53522.3"),
        ("cds_new_stepType-accum.nc", TOTAL, "2023-09-03T06", None, (18, 79), "0.0074625"),
        ("era5_static_0p25.nc", "geopotential_at_surface", None, None, (30, 90), "52157.3"),
        ("era5_tl31_19590102T00.nc", "temperature", None, 850, (47.07, 11.25), "272.04"),
        ("ncep_hgt.nc", "geopotential", "2022-01-01T00", 500, (50, 10), "56415.2"),
        (GFS, "geopotential", "2011-01-15T12", 500, (50, 10), "55216.6"),
        (GFS, "mean_sea_level_pressure", "2011-01-15T12", None, (50, 10), "102381.8"),
        (OPEN_DATA, "2m_temperature", "2023-11-25T06", None, (40, 280), "271.57"),
        (OPEN_DATA, "2m_temperature", "2023-11-25T12", None, (40, 280), "269.20"),
        ("ifs_pl_time_step_10deg.grib", "temperature", "2024-06-03T18", 850, (50, 10), "280.66"),
    ],
)
def test_known_values(read, file, name, time, level, point, expected):
    data = read(file)
    data.load()  # which checks the values
    labels = {key: value for key, value in {"time": time, "level": level}.items() if value}
    near = {"latitude": point[0], "longitude": point[1], "method": "nearest", "tolerance": 0.01}
    value = data[name].sel(labels).sel(**near).item()
    assert value == pytest.approx(float(expected), abs=0.6 * 10 ** -len(expected.split(".")[1]))


def test_climate_data_store_layouts(read):
    old = read("cds_old_expver_dim.nc")
    assert old.sizes["time"] == 22
    assert "expver" not in old.variables
    assert old.to_dataarray().notnull().all()
    assert {"sea_surface_temperature", "slhf"} <= set(read("cds_new_zip_named_nc.nc"))
    assert read("era5_static_0p25.nc").geopotential_at_surface.dims == ("latitude", "longitude")


def test_steps_and_windows(read):
    gfs = read(GFS)
    assert gfs[TOTAL].max().item() == pytest.approx(0.0671, abs=5e-5)
    assert gfs.v_component_of_wind.notnull().all()  # each shares a message with u
    assert gfs.source_step.values == np.timedelta64(120, "h")
    assert list(read("ecmwf_opendata_0p25_tp.grib2")) == ["total_precipitation_24hr"]
    assert read("ifs_pl_time_step_10deg.grib").sizes["time"] == 8


@pytest.mark.parametrize("file", ["ifs_regular_gaussian.grib", "ifs_octahedral_O32.grib"])
def test_gaussian_grids_regrid(read, file):
    (source,) = read(file).data_vars.values()
    result = regrid(source, np.arange(-90, 91, 2), np.arange(0, 360, 2))
    assert is_global(source)
    assert result.notnull().all()
    before, after = (
        np.average(field[0].mean("longitude"), weights=area_weights(field.latitude))
        for field in (source, result)
    )
    assert abs(after - before) < 0.01 * source.std()


@pytest.mark.parametrize(
    ("file", "cause"),
    [
        ("cds_new_model_level.nc", "not pressure levels"),
        ("ifs_spherical_harmonics.grib", "Request a latitude-longitude grid"),
        ("gencast_stats", "no fields on latitude and longitude"),
    ],
)
def test_refusals(read, file, cause):
    with pytest.raises(GraphCastError, match=cause):
        read(file)


def test_what_cannot_start_a_model(read):
    regional = missing_for(read("cds_new_pressure_level_regional.nc"), needs(surface=()))
    assert "latitude 33 to 43, longitude 275 to 289" in regional[0]
    assert "needs global data" in regional[0]
    daily = missing_for(read("ncep_hgt.nc"), needs(("geopotential",), (), levels=(500,)))
    assert "not instantaneous" in daily[0]


def test_the_winter_sample(real_weather):
    names = ("era5_msl.zarr", "era5_vo850.zarr", "era5_static_2p5.nc")
    data = open_weather([real_weather / name for name in names])
    assert dict(data.vorticity.sizes) == {"time": 360, "level": 1, "latitude": 73, "longitude": 144}
    assert data.mean_sea_level_pressure.notnull().all()
    data.load()  # which checks the values
