import numpy as np
import pytest
import xarray as xr
from matplotlib.text import Text
from numpy.testing import assert_allclose, assert_array_equal

import graphcast_lite as gl
from graphcast_lite.products import extract
from graphcast_lite.verification import frames, report
from tests.verification.cases import (
    MSL,
    RAIN,
    U10,
    V10,
    cell_areas,
    curve,
    noisy,
    perfect,
    rain,
    shifted,
    weather,
    winds,
)

SINCE_START = "total_precipitation_since_start"


def mean(field, grid):
    return field.weighted(cell_areas(grid)).mean(["time", "latitude", "longitude"])


def turned(data, degrees):
    wind = (data[U10] + 1j * data[V10]) * np.exp(-1j * np.deg2rad(degrees))
    return xr.Dataset({U10: wind.real, V10: wind.imag})


def test_wind_speed_is_scored_by_default_and_member_by_member():
    truth = winds(30)
    opposite = turned(perfect(truth, [24]), xr.DataArray([0, 180], {"number": [0, 1]}))
    scores = gl.evaluate(opposite, truth)
    assert (curve(scores, name=U10) > 4).all()
    assert_allclose(curve(scores, name="10m_wind_speed"), 0, atol=1e-5)
    # The climate's speed is the mean of the speeds, and not the speed of the mean wind.
    assert_allclose(curve(scores, "bias", "climatology", "10m_wind_speed"), 0, atol=0.4)
    assert list(gl.evaluate(opposite, truth, variables="u10,v10")) == [U10, V10]
    given = gl.evaluate(opposite, truth, climatology=truth.mean("time"))
    assert np.isnan(curve(given, source="climatology", name="10m_wind_speed")).all()


@pytest.mark.parametrize("angles", [30, xr.DataArray([10, 50], {"number": [0, 1]})])
def test_directions_differ_by_the_short_way_round(angles):
    truth = winds()
    scores = gl.evaluate(turned(perfect(truth), angles), truth, variables="10m_wind_direction")
    for metric in ("rmse", "bias"):
        assert_allclose(curve(scores, metric, name="10m_wind_direction"), 30, rtol=1e-4)


@pytest.mark.parametrize("block", [1, 2**22])
def test_precipitation_since_the_start_adds_up_the_truth_too(block, monkeypatch):
    monkeypatch.setattr(frames, "BLOCK", block)
    truth = rain()
    forecast = shifted(perfect(truth), 0.001)
    for stored in (forecast, extract(forecast, variables=SINCE_START)):
        scores = gl.evaluate(stored, truth.drop_isel(time=8), variables=SINCE_START)
        assert_allclose(curve(scores, name=SINCE_START), [0.001, 0.002, 0.003], rtol=1e-4)
        assert_array_equal(curve(scores, "starts", name=SINCE_START), [4, 3, 3])


def test_totals_that_do_not_add_up_to_the_leads_are_refused():
    truth = rain()
    forecast, overlapping = perfect(truth), truth.rename({RAIN: "total_precipitation_24hr"})
    for pair in ((forecast, overlapping), (forecast.isel(prediction_timedelta=[0, 2]), truth)):
        with pytest.raises(gl.GraphCastError, match="need a lead at each"):
            gl.evaluate(*pair, variables=SINCE_START)


@pytest.mark.parametrize("zone", ["UTC", "Asia/Kolkata"])
def test_daily_scores_are_those_of_the_daily_product(zone):
    truth = weather(24)[[MSL]].merge(rain(24))
    layout = {"starts": slice(8, 12), "leads": 10}
    forecast = noisy(truth, **layout).clip(0)
    scores = gl.evaluate(forecast, truth, daily=True, timezone=zone, threshold="tp>5mm")
    ours, theirs = (
        extract(f, daily=True, timezone=zone) for f in (forecast, perfect(truth, **layout))
    )
    assert len(ours) == 4
    for name in ours:
        expected = np.sqrt(mean((ours[name] - theirs[name]) ** 2, truth))
        assert_allclose(curve(scores, name=name), expected, rtol=1e-4)
    total = theirs.total_precipitation_daily_total
    wet = mean((total > 0.005).where(total.notnull()), truth)
    assert_allclose(curve(scores, "base_rate", name=f"{total.name}_above_5mm"), wet, rtol=1e-6)


def test_daily_persistence_repeats_the_last_whole_day():
    truth = weather(24)[[MSL]]
    scores = gl.evaluate(perfect(truth, [9], 7), truth, daily=True)
    error = truth[MSL][5:9].max("time") - truth[MSL][13:17].max("time")
    found = curve(scores, "bias", "persistence", f"{MSL}_daily_max")
    assert_allclose(found, mean(error.expand_dims("time"), truth), rtol=1e-4)


@pytest.mark.parametrize("place", ["stations", "points", "conservative"])
def test_a_stored_direction_is_interpolated_across_north(place):
    def with_direction(data, degrees):
        field = xr.zeros_like(data[MSL]) + degrees
        return field.drop_attrs().assign_attrs(units="degree").to_dataset(name="10m_wind_direction")

    fine = weather()
    forecast = perfect(with_direction(fine, xr.where(fine.longitude % 20 == 0, 350, 10)))
    coarse = weather(columns=18).assign_coords(longitude=np.arange(5.0, 360, 20))
    truth = with_direction(coarse, 357)
    if place == "stations":
        rows = truth.sel(latitude=[50], longitude=[5]).to_dataframe().reset_index()
        scores = gl.evaluate(forecast, sites=rows.assign(name="a"))
    else:
        scores = gl.evaluate(forecast, truth, regrid=place)
    assert_allclose(curve(scores, "bias", name="10m_wind_direction"), 3, atol=1e-3)


def test_a_daily_climatology_is_counted_in_days():
    truth = weather(24)[[MSL]]
    scores = gl.evaluate(perfect(truth, slice(12, 13), 4), truth, daily=True)
    assert "has 2 whole days" in scores.attrs["climatology"]
    assert "at least 20 whole days." in scores.attrs["climatology"]


def test_a_daily_report_names_local_days(tmp_path, monkeypatch):
    figures = []
    monkeypatch.setattr(report, "_embed", figures.append)
    truth = rain()
    forecast = noisy(truth, members=2, starts=[4], leads=8).clip(0)
    gl.evaluate(forecast, truth, daily=True, timezone="Europe/Oslo", report=tmp_path / "a.html")
    text = "\n".join(one.get_text() for figure in figures for one in figure.findobj(Text))
    assert "2022-01-03 in Europe/Oslo" in text  # the start is 01:00 there on the 2nd
    assert "Rank histogram at day 1" in text
    assert "24h" not in text
    title = next(one for one in figures[-1].findobj(Text) if "Europe/Oslo" in one.get_text())
    assert title.get_window_extent().x1 < figures[-1].bbox.x1
