import numpy as np
import pandas as pd
import pytest
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal

import graphcast_lite as gl
from tests.verification.cases import MSL, U10, V10, Page, curve, perfect, shifted, weather, winds

PLACES = {"Oslo": (59.9, 10.7), "Suva": (-18.1, 178.4), "Quito": (-0.2, 281.5)}


def observed(truth):
    """A row for each station and time, by xarray's own interpolation."""
    latitude, longitude = (
        xr.DataArray(list(axis), {"name": list(PLACES)})
        for axis in zip(*PLACES.values(), strict=True)
    )
    return truth.interp(latitude=latitude, longitude=longitude).to_dataframe().reset_index()


def test_each_observation_counts_once(command, tmp_path):
    truth = weather()[[MSL]]
    perfect(truth).to_netcdf(tmp_path / "forecast.nc")
    rows = observed(truth)
    rows["msl (hPa)"] = rows.pop(MSL) / 100 - rows.name.map({"Oslo": 1, "Suva": 2, "Quito": 4})
    rows.loc[(rows.name == "Quito") & (rows.time != truth.time.values[7]), "msl (hPa)"] = np.nan
    rows[rows.time != truth.time.values[13]].to_csv(tmp_path / "stations.csv", index=False)
    outputs = ["-o", tmp_path / "scores.csv", "--report", tmp_path / "report.html"]
    sites = ["--sites", tmp_path / "stations.csv"]
    assert command("evaluate", tmp_path / "forecast.nc", *sites, *outputs)[0] == 0
    found = pd.read_csv(tmp_path / "scores.csv").query("source == 'forecast' and metric == 'bias'")
    assert_allclose(found.value, [(5 * 300 + 400) / 11, 150, 150], rtol=1e-3)
    assert found.starts.tolist() == [5, 5, 4]
    assert_allclose(found.coverage, [11 / 15, 2 / 3, 2 / 3])
    assert set(found.region) == {"stations"}
    assert "3 stations" in Page(tmp_path / "report.html").text
    again = command("evaluate", tmp_path / "forecast.nc", *sites, "-o", sites[1], "--overwrite")
    assert "would change the input" in again[1]


def test_an_observed_speed_is_compared_with_the_speed_of_the_interpolated_wind():
    rows = observed(winds()[[U10, V10]])
    rows["10m_wind_speed (m/s)"] = np.hypot(rows.pop(U10), rows.pop(V10)) + 1
    scores = gl.evaluate(perfect(winds()), sites=rows, threshold="ws10>4m/s")
    assert list(scores) == ["10m_wind_speed", "10m_wind_speed_above_4m_per_s"]
    assert_allclose(curve(scores, "bias", name="10m_wind_speed"), -1, rtol=1e-4)


def test_stations_outside_the_forecast_or_a_region_are_left_out():
    truth = weather()[[MSL]]
    forecast = shifted(perfect(truth), xr.where(truth.latitude > 30, 8, 2)).sel(
        latitude=slice(-10, 90)
    )
    scores = gl.evaluate(forecast, sites=observed(truth), region=["global", "tropics"])
    assert list(scores.region) == ["stations", "stations in tropics"]
    assert_allclose(curve(scores, "bias")[:, 0], [5, 2], atol=0.02)
    assert "outside the grid: Suva" in scores.attrs["notes"]


def test_sites_without_observations_take_the_gridded_truth():
    truth = weather()
    sites = observed(truth[[MSL]])[["name", "latitude", "longitude"]].drop_duplicates()
    scores = gl.evaluate(shifted(perfect(truth), 2), truth, sites=sites)
    assert_allclose(curve(scores, name="temperature"), 2, rtol=1e-4)
    assert_array_equal(curve(scores, "starts"), 5)
    with pytest.raises(gl.GraphCastError, match="Give the truth"):
        gl.evaluate(perfect(truth), sites=sites)
