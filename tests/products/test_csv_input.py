import numpy as np
import pandas as pd
import pytest
import xarray as xr

from graphcast_lite.errors import GraphCastError
from graphcast_lite.products import csv_input, extract
from graphcast_lite.products.observations import read_observations
from graphcast_lite.products.sites import read_sites
from tests.products.made_ensemble import made


@pytest.fixture
def saved(tmp_path):
    def save(text, encoding="utf-8"):
        (tmp_path / "a.csv").write_bytes(text.encode(encoding))
        return tmp_path / "a.csv"

    return save


@pytest.mark.parametrize(
    "text",
    [
        "name,latitude,longitude\nTromsø,69.5,18.75\n007,-0.25,-78.5",
        "\ufeffsep=;\r\nName;Lat;Lon;\r\nTromsø;69,5;18,75;\r\n;;;\r\n007;-0,25;-78,5;\r\n\r\n",
        "Our sites, 2024\n\nLongitude (°E)\tid\tSite name\tlat_deg\r"
        "18.75\t1\tTromsø\t69.5\r-78.5\t2\t007\t\u22120.25",
        '# sites\n"name", "lat", "lon"\n "Tromsø" , "69,5", 18.75\n# south\n007, 0.25 S, W78.5,,\n',
        "name,lat,lon\nTromsø,69°30'N,18°45'00\"E\nname,lat,lon\n007,-0°15',78.5°W\n007,-.25,281.5\n",
    ],
)
def test_sites_read_as_people_save_them(saved, text):
    sites = read_sites(saved(text))
    assert list(sites.names) == ["Tromsø", "007"]
    assert list(sites.latitude) == [69.5, -0.25] and list(sites.longitude) == [18.75, -78.5]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "no column for name or latitude or longitude"),
        ("Oslo,59.9,10.7", "needs a header line"),
        ("name,x,lon\na,1,2", "no column for latitude; found 'name', 'x', 'lon'"),
        ("name,lat,lon\n", "no rows"),
        ("name,lat,lat,lon\na,1,2,3", "2 columns for latitude"),
        ("name,lat,lon\nOslo,59,9,10,7", "line 2, has more cells"),
        ("name,lat,lon\nOslo" + ",1" * 40, "more cells"),
        ('name,lat,lon\n"Oslo,59.9,10.7', "unclosed quote"),
        ("Title\nname,lat,lon\n\nTokyo,139.7,35.7", "line 4: latitude '139.7'.*swapped"),
        ("name,lat,lon\na,1,2\nb,,2", "line 3: latitude '' is not in degrees"),
        ("name,lat,lon\na,10E,2", "not in degrees"),
        ("name,lat,lon\na,-10S,2", "not in degrees"),
        ("name,lat,lon (°W)\na,1,2", "minus sign for south and west"),
        ("name,lat,lon\na,1,2\nTotal,1,2", "row of totals"),
        ("name,lat,lon\n,1,2", "name '' is empty"),
        ("name,lat,lon\na,1,2\na,1,3", "line 3: name 'a' is also the name of another place"),
    ],
)
def test_what_is_wrong_with_sites_is_named(saved, text, cause):
    with pytest.raises(GraphCastError, match=cause):
        read_sites(saved(text))


def test_other_encodings_and_huge_files_are_refused(saved, monkeypatch):
    with pytest.raises(GraphCastError, match="CSV UTF-8"):
        read_sites(saved("name,lat,lon\nTromsø,1,2", "cp1252"))
    monkeypatch.setattr(csv_input, "LARGEST_FILE", 10)
    with pytest.raises(GraphCastError, match="is over"):
        read_sites(saved("name,lat,lon\na,1,2"))


def test_sites_come_from_python_objects_too():
    columns = {"name": ["a"], "lat": [1.5], "lon": [-1e-5]}
    for source in ({"a": (1.5, -1e-5)}, columns, pd.DataFrame(columns).set_index("name")):
        assert [list(v) for v in vars(read_sites(source)).values()] == list(columns.values())


@pytest.mark.parametrize(
    "text",
    [
        "name,lat,lon,time,t2m (degC),msl [hPa],flag,flag,remark\n"
        "a,1.5,2,2024-01-13T06:00Z,-1.5,1013.25,1,2,wet\na,1.5,2,2024-01-13T13:00+01:00,NA,1001,,,3",
        "Station;Lat;Lon;Date;Time;2m temperature (°C);MSL (Pa)\n"
        "a;1,5;2;13.01.2024;12:00;-999;100.100\na;1,5;2;13.01.2024;06:00;-1,5;101.325",
        "name,lat,lon,time,2m_temperature,msl\n"
        'a,1.5,2,1/13/2024 6:00 AM,271.65,"101,325"\na,1.5,2,1/13/2024 12:00 PM,,"100,100"',
        "name,lat,lon,time (UTC),t2m,msl,t2m_units,msl_units\n"
        "a,1.5,2,13 Jan 2024 06:00,29.3,101.325,degF,kPa\na,1.5,2,2024011312,-,100.1,,kPa",
    ],
)
def test_observations_read_as_people_save_them(saved, text):
    observed = read_observations(saved(text)).sel(site="a")
    assert list(observed.time.values) == list(
        np.array(["2024-01-13T06", "2024-01-13T12"], "M8[ns]")
    )
    assert list(observed) == ["2m_temperature", "mean_sea_level_pressure"]
    np.testing.assert_allclose(observed.to_dataarray(), [[271.65, np.nan], [101325, 100100]], 1e-6)


@pytest.mark.parametrize(
    ("heading", "rows", "cause"),
    [
        ("t2m", ["2024-01-13T06,15"], "line 2: t2m '15' is not plausible in K"),
        ("tp6", ["2024-01-13T06,0.4"], "not plausible in m"),
        ("tp6 (mm)", ["2024-01-13T06,-1"], "not plausible in mm"),
        ("tp (mm)", ["2024-01-13T06,0.4"], "over how long"),
        ("wind_speed (kt)", ["2024-01-13T06,4"], "at what height"),
        ("t2m (mm)", ["2024-01-13T06,4"], "does not convert"),
        ("t2m (K)", ["2024-01-13T06,warm"], "not a number"),
        ("msl (hPa)", ['2024-01-13T06,"1,013"'], "decimals or thousands"),
        ("t2m (K)", ["01/02/2024 06:00,280"], "day or the month first"),
        ("t2m (K)", ["2024-13-01 06:00,280"], "not a date and time"),
        ("t2m (K)", ["2024-01-13 06:00 CST,280"], "not a date and time"),
        ("t2m (K)", ["45304.25,280"], "not a date and time"),
        ("t2m (K)", ["2024-01-13,280"], "no time of day"),
        ("t2m (K)", ["2024-01-13T06,280", "2024-01-13T06,281"], "differs from another row"),
    ],
)
def test_what_is_wrong_with_observations_is_named(saved, heading, rows, cause):
    text = f"name,lat,lon,time,{heading}\n" + "\n".join(f"a,1,2,{row}" for row in rows)
    with pytest.raises(GraphCastError, match=cause):
        read_observations(saved(text))


@pytest.mark.parametrize(
    ("heading", "codes", "value", "expected"),
    [
        ("t2m (degC)", [-99, -99.9, 99.9, -999], -89.2, 183.95),
        ("tp6 (mm)", [999, 999.9, -99.9], 99.9, 0.0999),
        ("ws10 (km/h)", [999, 999.9, -99], 99, 27.5),
        ("ws10 (m/s)", [99, 99.9], 60, 60),
        ("msl (hPa)", [9999.9, -999], 999.9, 99990),
    ],
)
def test_gap_codes_are_not_scored_as_weather(saved, heading, codes, value, expected):
    rows = [f"a,1.5,2,2024-01-13T{hour:02},{x}" for hour, x in enumerate([*codes, value])]
    (field,) = read_observations(saved("\n".join([f"name,lat,lon,time,{heading}", *rows]))).values()
    np.testing.assert_allclose(field[:, 0], [*[np.nan] * len(codes), expected], 1e-6)


def test_our_own_table_reads_back_as_observations(tmp_path):
    options = {"sites": {"NA": (10, 20), "-1": (-33, 151)}, "variables": "t2m,tp,t,gh,wd10,rh"}
    forecast = made()
    extract(forecast, tmp_path / "a.csv", **options)
    expected = extract(forecast, **options).isel(time=0, drop=True)
    observed = read_observations(tmp_path / "a.csv")
    np.testing.assert_array_equal(observed.time, expected.valid_time)
    xr.testing.assert_equal(observed.site, expected.site)
    assert list(observed) == list(expected)
    for name, field in expected.items():
        np.testing.assert_allclose(observed[name], field, rtol=1e-6)
