import shutil
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import xarray as xr

from graphcast_lite.errors import GraphCastError
from graphcast_lite.model.formats.official import OFFICIAL, fetch_official
from graphcast_lite.weather import find_starts, open_weather
from graphcast_lite.weather.sources import feeds, fetch_source, gfs, ifs
from graphcast_lite.weather.sources.feeds import RAIN, USUAL
from tests import standins

LATEST = pd.Timestamp("2026-05-12T06")  # The frames straddle ECMWF's change of streams.
CYCLE = standins.CYCLE
NEEDS = replace(USUAL, levels=(500, 850), static=("land_sea_mask",))


@pytest.fixture(scope="module")
def published(tmp_path_factory):
    folder = tmp_path_factory.mktemp("public")
    recent = standins.parity_weather(LATEST).isel(time=slice(2, None)).sel(level=[300, 500, 850])
    standins.publish_weights(folder)
    standins.publish_era5(folder, standins.parity_weather())
    standins.publish_ifs(folder, recent)
    standins.publish_gfs(folder, recent, v17_since=LATEST)  # and GFS's change of layout
    return folder


@pytest.fixture
def server(published, tmp_path, monkeypatch):
    standins.retry_at_once(monkeypatch)
    monkeypatch.setattr(feeds, "now", lambda: (LATEST + 2.5 * CYCLE).to_datetime64())
    monkeypatch.setenv("GRAPHCAST_LITE_CACHE", str(tmp_path))
    with standins.stand_in(published) as server:
        yield server


def assert_starts_from(starts, time, weather):
    assert starts.times[-1] == np.datetime64(time)
    frames = starts.load(starts.times[-1])
    assert "source_step" not in frames.coords
    for name, field in frames.items():
        expected = weather[name].sel(field.indexes)
        np.testing.assert_allclose(field, expected, atol=1e-6 * float(abs(expected).max()))


def cached(folder):
    return [path for path in folder.rglob("*") if path.is_file()]


@pytest.mark.parametrize("name", ["ifs", "gfs"])
def test_the_latest_run_is_found_and_only_what_is_needed_is_fetched(server, name):
    starts = find_starts(name, NEEDS)
    assert_starts_from(starts, LATEST, standins.parity_weather(LATEST))
    assert starts.source == name
    messages = [path for path, size in server.log if size and not path.endswith(("idx", "index"))]
    assert len(messages) == 2 * (6 * 2 + 5 + 1)


@pytest.mark.parametrize("name", ["ifs", "gfs"])
def test_a_range_of_starts_works_again_offline(server, name):
    request = {"start": LATEST - 2 * CYCLE, "end": LATEST, "every": "12h"}
    assert len(find_starts(name, NEEDS, **request).times) == 2
    server.faults["/"] = [503] * 9
    assert_starts_from(find_starts(name, NEEDS, **request), LATEST, standins.parity_weather(LATEST))


@pytest.mark.parametrize(
    ("name", "late"),
    [("ifs", "20260512060000-0h-oper-fc.grib2"), ("gfs", "gfs.t06z.pres_b.0p25.f000.grib2.idx")],
)
def test_a_run_that_is_still_arriving_is_passed_over(server, name, late):
    server.faults[late] = [404] * 99
    assert find_starts(name, NEEDS).times[0] == LATEST - CYCLE


def test_a_mirror_that_refuses_what_it_lacks(server, monkeypatch):
    server.absent = 403
    assert find_starts("gfs", NEEDS).times[0] == LATEST


def test_the_latest_run_is_at_an_hour_that_the_model_knows(server):
    assert find_starts("ifs", replace(NEEDS, start_hours=(0, 12))).times[0] == LATEST - CYCLE


@pytest.mark.parametrize("fault", [503, "cut", "corrupt"])
def test_faults_pass_or_leave_nothing_behind(server, tmp_path, fault):
    server.faults[".grib2"] = [fault] * 999
    with pytest.raises(GraphCastError, match=r"503|was cut|damaged"):
        find_starts("ifs", NEEDS)
    assert not cached(tmp_path)
    server.faults = {".grib2": [fault] * 2, "20260512060000-0h-oper-fc.index": [fault]}
    assert_starts_from(find_starts("ifs", NEEDS), LATEST, standins.parity_weather(LATEST))


@pytest.mark.parametrize(
    ("name", "start", "message"),
    [
        ("ifs", "2020-01-01T00", "run of 2020-01-01T00:00 is not there"),
        ("gfs", "2026-05-12T12", "run of 2026-05-12T12:00 is not there"),
        ("gfs", "2026-05-12T03", "runs at 00, 06, 12 and 18"),
        ("ifs", "2026-05-14T00", "in the future"),
        ("era5", "2024-01-01T00", "runs from 2021-12-31T00:00 to 2022-01-02T23:00"),
    ],
)
def test_a_date_that_is_not_there(server, name, start, message):
    with pytest.raises(GraphCastError, match=message):
        find_starts(name, NEEDS, start)


def test_a_silent_feed(server):
    server.faults["/"] = [404] * 99
    with pytest.raises(GraphCastError, match="no gfs run from the last 4 days"):
        find_starts("gfs", NEEDS)


def test_all_that_a_feed_lacks_is_listed_before_any_download(server):
    with pytest.raises(GraphCastError, match="vertical_velocity at 1, 125 hPa\n  pollen"):
        find_starts("ifs", replace(NEEDS, levels=(1, 125, 500), surface=("pollen",)))
    assert all(path.endswith(".index") for path, _ in server.log)


def test_addresses_before_the_providers_changed_them(server):
    assert ifs.layouts(pd.Timestamp("2026-05-11T18"), 6)[0][0][1].endswith(
        "/20260511/18z/ifs/0p25/scda/20260511180000-6h-scda-fc.index"
    )
    assert gfs.layouts(pd.Timestamp("2021-03-22T18"), 0)[0][0][0].endswith(
        "/gfs.20210322/18/gfs.t18z.pgrb2.0p25.f000"
    )


def test_gfs_records_are_chosen_by_name_level_and_window():
    lines = [
        "1:0:d=2024010100:DZDT:500 mb:anl:",
        "2.1:10:d=2024010100:UGRD:500 mb:anl:",
        "2.2:10:d=2024010100:VGRD:500 mb:anl:",
        "3:30:d=2024010100:TMP:30-0 mb above ground:anl:",
        "4:35:d=2024010100:APCP:surface:0-3 hour acc fcst:",
        "5:40:d=2024010100:APCP:surface:0-6 hour acc fcst:",
    ]
    assert gfs.read_index("\n".join(lines)) == {
        ("u_component_of_wind", 500): slice(10, 30),
        ("v_component_of_wind", 500): slice(10, 30),
        (RAIN, None): slice(40, None),
    }


def test_era5_for_an_old_date_takes_two_frames_from_weatherbench(server):
    starts = find_starts("era5", NEEDS, "2022-01-01T00")
    assert_starts_from(starts, "2022-01-01T00", standins.parity_weather())
    assert all("weatherbench2" in path for path, _ in server.log)
    assert len([path for path, _ in server.log if "/temperature/" in path]) == 2


def test_era5_is_the_same_data_whatever_grid_is_needed(server):
    grid = {"latitude": np.linspace(-90, 90, 121), "longitude": np.arange(0, 360, 1.5)}
    assert "temperature" in fetch_source("era5", replace(NEEDS, **grid), "2022-01-01T00")
    assert all("1440x721" in path for path, _ in server.log)


def test_the_latest_era5_is_the_last_with_values(server):
    starts = find_starts("era5", replace(NEEDS, start_hours=(0, 6, 12, 18)))
    assert_starts_from(starts, "2022-01-01T18", standins.parity_weather())


def test_era5_without_a_model_is_lazy(server):
    era5 = open_weather("era5")
    assert era5.land_sea_mask.dims == ("latitude", "longitude")
    assert RAIN in era5
    assert "Copernicus" in era5.license
    assert not [path for path, _ in server.log if "/temperature/" in path]


def test_a_mirror_without_era5(server):
    server.faults["zarr"] = [404] * 9
    with pytest.raises(GraphCastError, match="GRAPHCAST_LITE_ERA5_URL"):
        open_weather("era5")


@pytest.mark.parametrize("name", OFFICIAL)
def test_official_weights_are_fetched_once(server, parity, name):
    checkpoint, stats, static = fetch_official(name)
    original = parity / ("operational.npz" if "operational" in name else "era5.npz")
    assert checkpoint.read_bytes() == original.read_bytes()
    assert {path.name for path in stats.iterdir()} == {p.name for p in (parity / "stats").iterdir()}
    mask = standins.parity_weather().land_sea_mask.sortby("latitude")
    xr.testing.assert_equal(xr.load_dataset(static).land_sea_mask, mask)
    server.log.clear()
    assert fetch_official(name) == (checkpoint, stats, static)
    assert not server.log


@pytest.mark.parametrize("checksums", [True, False])
@pytest.mark.parametrize("part", [".npz", "mean_by_level", "land_sea_mask/0"])
def test_corrupt_official_files_are_never_kept(server, tmp_path, parity, checksums, part):
    server.checksums, server.faults[part] = checksums, ["corrupt"] * 4
    with pytest.raises(GraphCastError, match=r"damaged|checksum"):
        fetch_official("graphcast-small")
    server.faults.clear()
    checkpoint, stats, _ = fetch_official("graphcast-small")
    assert checkpoint.read_bytes() == (parity / "era5.npz").read_bytes()
    name = "mean_by_level.nc"
    assert (stats / name).read_bytes() == (parity / "stats" / name).read_bytes()
    assert len(cached(tmp_path)) == 5


@pytest.mark.slow
@pytest.mark.parametrize(
    ("source", "model", "lead", "steps"),
    [
        ("ifs", "graphcast-operational", "10d", 40),
        ("gfs", "graphcast-small", "1d", 4),
        ("era5", "graphcast", "1d", 4),
        ("my_cds_downloads/", "graphcast-small", "5d", 20),
    ],
)
def test_from_nothing_to_a_forecast(
    tmp_path, monkeypatch, command, parity, source, model, lead, steps
):
    monkeypatch.setenv("GRAPHCAST_LITE_CACHE", str(tmp_path / "cache"))
    monkeypatch.chdir(tmp_path)
    weather = standins.parity_weather().isel(time=[0, 1])
    public = tmp_path / "public"
    standins.publish_weights(public)
    standins.publish_era5(public, weather)
    if source in ("ifs", "gfs"):
        run = standins.latest_run()
        weather = weather.assign_coords(time=[run - CYCLE, run])
        getattr(standins, f"publish_{source}")(public, weather)
    standins.save_as_cds_downloads(tmp_path / "my_cds_downloads", weather)
    weather.to_netcdf("plain.nc")
    options = ["--model", model, "--lead", lead]
    with standins.stand_in(public):
        status, printed = command("forecast", source, *options, "-o", "today.nc")
    assert status == 0, printed
    shutil.rmtree(public)
    assert command("forecast", "plain.nc", *options, "-o", "offline.nc")[0] == 0

    forecast, plain = xr.load_dataset("today.nc"), xr.load_dataset("offline.nc")
    assert forecast.time == weather.time[-1].values
    assert forecast.sizes["prediction_timedelta"] == steps
    with xr.open_dataset(parity / "stats" / "diffs_stddev_by_level.nc") as scale:
        error = (forecast - plain).isel(prediction_timedelta=0) / scale
    assert all(np.sqrt((field**2).mean()) < 0.02 for field in error.values())
