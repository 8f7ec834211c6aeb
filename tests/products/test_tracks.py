from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from pyproj import Geod

from graphcast_lite.errors import GraphCastError
from graphcast_lite.plots.tracks import track_map
from graphcast_lite.products.cyclones import tracks
from graphcast_lite.weather.forecasts import LEAD, as_forecast
from graphcast_lite.weather.grid import Grid

PRESSURE = "mean_sea_level_pressure"
START, STEP = np.datetime64("2024-01-10T00", "ns"), np.timedelta64(6, "h")
EARTH = Geod(a=6371e3, b=6371e3)
GRID = Grid.from_resolution(2)


def path(latitude, longitude, bearing, speed=15, steps=8):
    """Positions along a great circle, every 6 hours from 6 hours after the start."""
    metres = speed * 21600.0 * np.arange(1, steps + 1)
    east, north, _ = EARTH.fwd(*np.broadcast_arrays(longitude, latitude, bearing, metres))
    return np.c_[north, east]


def lows(*paths, grid=GRID, depth=3000):
    """Gaussian lows of 500 km on a flat background, shaped (time, latitude, longitude)."""
    y, x = np.radians(grid.latitude)[:, None], np.radians(grid.longitude)
    pressure = 101300.0
    for b, a in (np.radians(positions).T[..., None, None] for positions in paths):
        cosine = np.sin(y) * np.sin(b) + np.cos(y) * np.cos(b) * np.cos(x - a)
        pressure = pressure - depth * np.exp(
            -((6371 * np.arccos(cosine.clip(-1, 1)) / 500) ** 2) / 2
        )
    return pressure.astype("f4")


def forecast_of(pressure, grid=GRID):
    """From maps shaped ([member,] start, lead, latitude, longitude)."""
    starts, leads = pressure.shape[-4:-2]
    return as_forecast(
        {PRESSURE: pressure},
        starts=START + STEP * np.arange(starts),
        leads=STEP * np.arange(1, leads + 1),
        level=None,
        time_step=STEP,
        members=np.arange(len(pressure)) if pressure.ndim == 5 else None,
        attrs={},
        **grid._asdict(),
    )


def analyses_of(pressure, grid=GRID):
    coords = {"time": START + STEP * np.arange(1, len(pressure) + 1), **grid._asdict()}
    return xr.Dataset({"msl": (tuple(coords), pressure, {"units": "Pa"})}, coords)


def errors_in_km(table, positions):
    return EARTH.inv(table.longitude, table.latitude, positions[:, 1], positions[:, 0])[2] / 1000


@pytest.mark.parametrize(
    ("origin", "grid", "limit"),
    [
        ((45, 170, 80), GRID, 5),  # over the date line
        ((-50, -15, 100), GRID, 5),  # over Greenwich
        ((15, -40, 290), GRID, 5),
        ((78, 30, 0), GRID, 112),  # over the pole, where a centre stays on a grid point
        ((-78, 30, 180), Grid(np.arange(-89.0, 90, 2), GRID.longitude), 125),
        ((45, -15, 80), Grid(np.arange(30.0, 66, 2), np.arange(-30.0, 40, 2)), 5),
    ],
)
def test_a_moving_vortex_is_followed_between_grid_points(origin, grid, limit):
    positions = path(*origin)
    pressure = lows(positions, grid=grid)
    for data in (forecast_of(pressure[None], grid), analyses_of(pressure, grid)):
        table = tracks(data)
        assert list(table["name"]) == ["1"] * 8
        assert list(table.valid_time) == list(START + STEP * np.arange(1, 9))
        assert errors_in_km(table, positions).max() < limit
        np.testing.assert_allclose(table[PRESSURE], 98300, atol=100)
        np.testing.assert_allclose(table.depth, 3000 * (1 - np.exp(-0.5)), rtol=0.1)


def test_a_fast_low_that_follows_another_keeps_its_own_track():
    ahead, behind = path(0, 13, 90, speed=30), path(0, 0, 90, speed=30)
    table = tracks(analyses_of(lows(ahead, behind)))
    for (_, track), positions in zip(table.groupby("name"), (behind, ahead), strict=True):
        assert errors_in_km(track, positions).max() < 60


def test_shallow_brief_and_weak_stationary_lows_are_left_out():
    assert tracks(analyses_of(lows(path(40, 0, 90), depth=500))).empty
    still = analyses_of(lows(path(40, 0, 90, speed=0), depth=1200))
    assert tracks(still).empty and len(tracks(still, min_distance=0)) == 8
    assert len(tracks(still.isel(time=[0]))) == 1
    assert len(tracks(analyses_of(lows(path(40, 0, 90, speed=0))))) == 8
    brief = lows(path(40, 0, 90))
    brief[3:] = 101300
    assert tracks(analyses_of(brief)).empty
    assert len(tracks(analyses_of(brief), min_duration="12h")) == 3


def test_a_gap_in_time_ends_a_track():
    table = tracks(analyses_of(lows(path(40, 0, 90, 0, 14))).drop_isel(time=[6, 7]))
    assert list(table.groupby("name").size()) == [6, 6]
    pressure = lows(path(40, 0, 90))
    pressure[3] = np.nan  # one missing map is bridged
    assert list(tracks(analyses_of(pressure))["name"]) == ["1"] * 7
    with pytest.raises(GraphCastError, match="24h apart"):
        tracks(analyses_of(lows(path(40, 0, 90))).isel(time=[0, 4]))


@pytest.fixture(scope="module")
def ensemble():
    members = [lows(path(45, 170, bearing), path(-40, 0, 90)) for bearing in (60, 110)]
    return forecast_of(np.stack(members)[:, None])


def test_given_storms_are_followed_in_every_member(ensemble, caplog):
    table = tracks(ensemble, storms={"007": (45.5, 169), "none": (0, 100)})
    assert "No low was found for none" in caplog.text
    assert set(table["name"]) == {"007"} and list(table.lead_hours[:2]) == [6, 12]
    for member, bearing in enumerate((60, 110)):
        assert errors_in_km(table[table.number == member], path(45, 170, bearing)).max() < 5


def test_each_start_takes_the_storms_position_at_its_own_time():
    positions = path(45, 0, 90, steps=9)
    forecast = forecast_of(np.stack([lows(positions[:-1]), lows(positions[1:])]))
    best_track = pd.DataFrame([(45, 0), *positions], columns=["lat", "lon"])
    best_track = best_track.assign(name="A", time=START + STEP * np.arange(10))
    assert list(tracks(forecast, storms=best_track).groupby("time").size()) == [8, 8]
    assert list(tracks(forecast, storms=best_track[4:]).groupby("time").size()) == [5, 6]
    with pytest.raises(GraphCastError, match="several starts"):
        tracks(forecast, storms={"A": (45, 0)})


def test_pieces_in_any_order_give_the_same_and_a_region_picks_tracks(ensemble):
    pieces = (ensemble.isel({LEAD: [i], "number": [n]}) for i in range(8) for n in (1, 0))
    pd.testing.assert_frame_equal(tracks(pieces), tracks(ensemble))
    pacific = tracks(ensemble, region="20,70,175,-170")
    assert list(pacific.groupby("name").size()) == [8, 8] and pacific.latitude.min() > 0


def test_the_map_keeps_tracks_whole_across_the_date_line(ensemble):
    for region, width in ((None, 100), ("-90,90,-180,180", 360)):
        axes = track_map(tracks(ensemble, storms={"A": (45, 170)}), region=region).axes[0]
        segments = np.array(axes.collections[0].get_segments())
        assert len(segments) >= 14 and np.ptp(segments[..., 0], axis=1).max() < 10
        assert np.ptp(axes.get_xlim()) <= width


@pytest.mark.parametrize(("position", "rows"), [("45,170", 16), ("0,100", 0)])
def test_the_command_writes_a_table_and_a_map(
    ensemble, tmp_path, monkeypatch, command, position, rows
):
    monkeypatch.chdir(tmp_path)
    ensemble.assign_attrs(license="Data: made up.").to_netcdf("f.nc")
    Path("s.csv").write_text(f"name,lat,lon\n=1+1,{position}\n")
    assert command("tracks", "f.nc", "-o", "t.csv", "--map", "t.png", "--storms", "s.csv")[0] == 0
    assert "Data: made up." in Path("t.csv-metadata.json").read_text()
    assert list(pd.read_csv("t.csv")["name"]) == ["'=1+1"] * rows
    assert Path("t.png").read_bytes().startswith(b"\x89PNG")
