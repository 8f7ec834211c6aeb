import numpy as np
import pytest
import xarray as xr

from graphcast_lite.errors import GraphCastError
from graphcast_lite.weather import Facts, open_catalogue, open_weather
from graphcast_lite.weather.writing import check_output
from tests.weather.made_weather import HOUR, at, save, times, uniform, weather


def test_it_tells_what_is_there_and_where_from(tmp_path):
    files = [
        save(weather("t", level=[500], time=times(2)).assign_attrs(license="B"), tmp_path / "a.nc"),
        save(weather("w", level=[550]).assign_attrs(licence="A"), tmp_path / "b.nc"),
    ]
    catalogue = open_catalogue(tmp_path)
    held = catalogue.variables["temperature"].holds(times(), np.array([500, 550]))
    assert held.tolist() == [[True, False], [True, False], [False, False]]
    assert catalogue.files == tuple(map(str, files))
    assert catalogue.weather().license == "A; B"
    assert not catalogue.has_leads


def test_an_input_is_protected_after_it_is_loaded(tmp_path):
    path = save(weather("msl"), tmp_path / "a.nc")
    read = open_weather(path)
    for data in (read.compute(), read.load().isel(time=[0]), open_weather(read), *read.values()):
        with pytest.raises(GraphCastError, match="would change the input"):
            check_output(path, True, data)


def test_facts_reach_the_dataset_and_survive_saving(tmp_path):
    data = uniform("gust", [1, 2, 3], times(), units="m/s", cell_methods="time: maximum")
    data["bounds"] = ("time", "side"), np.stack([times() - 6 * HOUR, times()], 1)
    data["t2m"] = data.gust.drop_attrs().assign_attrs(
        cell_methods="realization: standard_deviation"
    )
    data.time.attrs["bounds"] = "bounds"
    for read in (open_weather(data), open_weather(save(open_weather(data), tmp_path / "a.nc"))):
        assert Facts.of(read.gust.attrs) == Facts("m/s", "maximum", 6 * HOUR)
        assert list(read) == ["gust", "t2m_standard_deviation"]


def test_means_over_different_periods_are_not_mixed():
    means = [
        uniform("x", [i], times()[[i]], cell_methods="time: mean", time_window=window)
        for i, window in enumerate(("6h", "1d"))
    ]
    assert sorted(open_weather(means)) == ["x_24hr", "x_6hr"]


def test_a_series_without_a_grid(tmp_path):
    months = at("2021-12-01", "2022-01-01", "2022-02-01")
    co2 = xr.Dataset({"co2": ("time", [415, 416, 417.5], {"units": "ppm"})}, {"time": months})
    (tmp_path / "co2.csv").write_text(
        "Time , co2 ,\r\n2021-12,415,\r\n2022-01,416,\r\n2022-02,417.5,\r\n,,", "utf-8-sig"
    )
    for given in (co2, save(co2, tmp_path / "co2.nc"), tmp_path / "co2.csv"):
        catalogue = open_catalogue([weather("msl"), given], "co2.units=ppm")
        xr.testing.assert_identical(catalogue.series().co2, co2.co2)
        assert list(catalogue.series()) == ["co2"]
        xr.testing.assert_equal(catalogue.weather(), open_weather(weather("msl")))
    with pytest.raises(GraphCastError, match="no fields on latitude and longitude"):
        open_weather(co2)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("time,co2\n2020.5,415", "decimal years"),
        ("time,co2\n01/02/2020,415", "not dates"),
        ("time,co2\n2020-01-01,415\n,416", "numbers and no time"),
        ("date,co2\n2020-01-01,415", "that line has 'date', 'co2'"),
        ("time;co2\n2020-01-01;415,5", "needs commas"),
        ("time,co2\n2020-01-01,415,5", "needs commas"),
    ],
)
def test_a_doubtful_table_is_refused(text, cause, tmp_path):
    (tmp_path / "co2.csv").write_text(text)
    with pytest.raises(GraphCastError, match=cause):
        open_catalogue(tmp_path / "co2.csv")
