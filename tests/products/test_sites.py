import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy.interpolate import RegularGridInterpolator

from graphcast_lite.errors import GraphCastError
from graphcast_lite.products import extract, site_table, to_table
from graphcast_lite.products.sites import SiteInterpolator, Sites, read_sites
from graphcast_lite.weather.grid import Grid
from tests.products.made_ensemble import made

SITES = {"Oslo": (59.91, 10.75), "Suva": (-18.1, 178.4), "Quito": (-0.2, -78.5)}


def at(latitude, longitude):
    return Sites(np.arange(len(latitude)).astype(str), np.array(latitude), np.array(longitude))


@pytest.mark.parametrize("west", [0, -180])
def test_values_agree_with_scipy_everywhere(west):
    random = np.random.default_rng(1)
    grid = Grid(np.linspace(-90, 90, 19), west + np.arange(0.0, 360, 10))
    field = random.normal(size=grid.shape).astype("f4")
    latitude = np.r_[random.uniform(-90, 90, 200), 90, -90, 5, 5, 5, 5]
    longitude = np.r_[random.uniform(-360, 360, 200), 33, 0, 180, -180, 359.9, -0.1]
    closed = (grid.latitude, np.r_[grid.longitude, west + 360]), np.c_[field, field[:, 0]]
    expected = RegularGridInterpolator(*closed)((latitude, (longitude - west) % 360 + west))
    ours = SiteInterpolator(grid, at(latitude, longitude))(field)
    np.testing.assert_allclose(ours, expected, atol=1e-5)


def test_a_grid_without_poles_has_one_value_at_each():
    grid = Grid(np.arange(-85.0, 90, 10), np.arange(0.0, 360, 10))
    field = np.random.default_rng(2).normal(size=grid.shape).astype("f4")
    interpolate = SiteInterpolator(grid, at([90, 90, -90, 87.5], [0, 123, 45, 20]))
    north, south = field[-1].mean(), field[0].mean()
    expected = [north, north, south, (north + field[-1, 2]) / 2]
    np.testing.assert_allclose(interpolate(field), expected, atol=1e-6)
    assert interpolate(field, "u_component_of_wind")[3] == field[-1, 2]


def test_a_box_across_greenwich_gives_its_sites_and_refuses_others():
    forecast = made()
    box = extract(forecast, region="0,90,-60,60")
    near = {"a": (40, -10), "b": (40, 350), "c": (0, 60)}
    xr.testing.assert_allclose(extract(box, sites=near), extract(forecast, sites=near))
    with pytest.raises(GraphCastError, match=r"outside the data.*Suva, Quito"):
        extract(box, sites=SITES)


def test_stored_directions_are_interpolated_across_north():
    forecast = extract(made(leads=1), variables="10m_wind_direction")
    forecast["10m_wind_direction"].values[...] = np.where(np.arange(12) % 2, 20, 350)
    result = extract(forecast, sites={"between": (0, 15)})
    np.testing.assert_allclose(result["10m_wind_direction"], 5, atol=1e-4)


@pytest.mark.parametrize("options", [{}, {"daily": True}, {"quantiles": 0.5, "daily": True}])
def test_csv_netcdf_and_memory_hold_the_same(tmp_path, options, monkeypatch):
    monkeypatch.setattr(site_table, "READ_TOGETHER", 200)
    monkeypatch.setattr(site_table, "FORMATTED_TOGETHER", 50)
    forecast = made(["2024-01-10T00", "2024-01-10T06"], members=3)
    forecast["2m_temperature"].values[0, 0, 0] = np.nan
    options = {"sites": SITES, "variables": "t2m,tp,wind_speed", **options}
    values = extract(forecast, **options)
    extract(forecast, tmp_path / "a.nc", **options)
    xr.testing.assert_equal(xr.load_dataset(tmp_path / "a.nc", decode_timedelta=True), values)
    extract(forecast, tmp_path / "a.csv", **options)
    expected = to_table(values)
    table = pd.read_csv(tmp_path / "a.csv", parse_dates=list(expected.select_dtypes("datetime")))
    pd.testing.assert_frame_equal(table, expected, check_dtype=False, rtol=1e-6)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a.csv", "a.nc"]


def test_the_table_has_the_agreed_columns_and_each_value_in_its_row(tmp_path):
    forecast = made(["2024-01-10T00", "2024-01-11T00"], members=2, leads=3)
    extract(forecast, tmp_path / "a.csv", sites={"x": (30, 60), "y": (0, 0)}, variables="t2m,t")
    table = pd.read_csv(tmp_path / "a.csv")
    values = ["2m_temperature", "temperature_500", "temperature_850"]
    keys = ["name", "latitude", "longitude", "time", "lead_hours", "valid_time", "number"]
    assert list(table) == [*keys, *values, *(f"{name}_units" for name in values)]
    assert len(table) == 24 and set(table.temperature_850_units) == {"K"}
    row = table.query("name == 'x' and valid_time == '2024-01-11T12:00:00' and number == 1")
    assert row.lead_hours.item() == 12
    assert row.temperature_850.item() == pytest.approx(
        forecast.temperature.values[1, 1, 1, 1, 4, 2], 1e-6
    )


def test_names_stay_text(tmp_path):
    names = [
        "007",
        "NA",
        "=1+1",
        "-x",
        "'=y",
        'a "b", c',
        "Tromsø",
        "#1",
        "nan",
        "%s",
        "two\nlines",
    ]
    pd.DataFrame({"name": names, "lat": 1, "lon": 2}).replace("'=y", "''=y").to_csv(
        tmp_path / "s.csv", index=False
    )
    for output in ("a.csv", "a.nc"):
        extract(made(leads=1), tmp_path / output, sites=tmp_path / "s.csv", variables="t2m")
    text = (tmp_path / "a.csv").read_text("utf-8")
    assert all(f'\n"{cell}",1,2,' in text for cell in ("007", "NA", "'=1+1", "'-x", "nan"))
    assert list(read_sites(tmp_path / "a.csv").names) == names
    assert list(xr.load_dataset(tmp_path / "a.nc").site.values) == names


def test_the_sites_file_is_never_replaced_and_a_table_needs_sites(tmp_path):
    (tmp_path / "s.csv").write_text("name,lat,lon\na,1,2\n")
    with pytest.raises(GraphCastError, match="would change the input"):
        extract(made(), tmp_path / "s.csv", sites=tmp_path / "s.csv", overwrite=True)
    with pytest.raises(GraphCastError, match="Add sites="):
        extract(made(), tmp_path / "a.csv")
