"""Runs that stop and resume, starts that are skipped, and outputs that are not maps."""

import json
import os
import random
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
import xarray as xr

from graphcast_lite.errors import GraphCastError
from graphcast_lite.weather.forecasts import LEAD
from graphcast_lite.weather.writing import buffering, fingerprint, paths, write_forecast
from tests.weather.made_forecasts import STEP, made_forecast, pieces_of, write

JOB = {"seed": 0}
FORECAST = made_forecast(3, 2, [0, 4], {"2m_temperature": 280}, source_steps=STEP * np.arange(3))


@pytest.fixture(params=["nc", "zarr", "grib2"])
def path(request, tmp_path, monkeypatch):
    monkeypatch.setattr(buffering, "BATCH_BYTES", 1)
    (tmp_path / "out").mkdir()
    return tmp_path / f"out/a.{request.param}"


def run(path, stop_after=None, skip=(), order=("time", "number", LEAD), job=JOB, **options):
    """Write FORECAST. Returns how many steps were computed."""
    computed = []

    def pieces(done):
        for piece in pieces_of(FORECAST, order):
            start = piece.time.values[0]
            if (start, piece.number.item()) not in done and start not in skip:
                if len(computed) == stop_after:
                    raise GraphCastError("Stopped.")
                computed.append(start)
                yield piece

    write(FORECAST, path, pieces, job=job, **options)
    return len(computed)


def stop(path, after, **options):
    with pytest.raises(GraphCastError, match=r"Stopped.\n.*resume=True"):
        run(path, after, **options)
    return path.with_name(f"{path.name}.unfinished")


def assert_holds(path, forecast, pieces=None):
    assert list(path.parent.iterdir()) == [path]
    if path.suffix == ".grib2":
        expected = write(forecast, path.parent.parent / "expected.grib2", pieces)
        assert path.read_bytes() == expected.read_bytes()
    else:
        xr.testing.assert_identical(xr.load_dataset(path, engine=engine(path)), forecast)


def engine(path):
    return "zarr" if path.is_dir() else "netcdf4"


def by_start(forecast):
    return pieces_of(forecast, ("time", "number", LEAD))


def test_finished_runs_are_kept_through_several_stops(path):
    stop(path, 5)
    stop(path, 3, resume=True)
    assert run(path, resume=True) == 12 - 6
    assert_holds(path, FORECAST, by_start(FORECAST))


def test_runs_that_were_computed_side_by_side(path):
    order = ("time", LEAD, "number")
    stop(path, 7, order=order)
    assert run(path, order=order, resume=True) == 12 - 4
    assert_holds(path, FORECAST, pieces_of(FORECAST, order))


def test_a_stop_after_the_last_step(path, monkeypatch):
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(paths, "publish", lambda *_: 1 / 0)
        run(path)
    assert run(path, resume=True) == 2
    assert_holds(path, FORECAST, by_start(FORECAST))


def test_what_the_disk_lost_is_computed_again(path):
    draft = stop(path, 9)
    if draft.is_dir():
        (draft / "temperature/0.1.0.0.0.0").unlink()
    else:
        os.truncate(draft, draft.stat().st_size // 2)
    with draft.with_name(f"{draft.name}-journal").open("a") as journal:
        journal.write("[[0, 2], 1")
    assert run(path, resume=True) >= 8
    assert_holds(path, FORECAST, by_start(FORECAST))


def test_a_changed_job_is_refused(tmp_path):
    path, source = tmp_path / "a.nc", tmp_path / "in.nc"
    source.write_text("Monday")
    before = stop(path, 5, inputs=source).read_bytes()
    with pytest.raises(GraphCastError, match=r"changed: seed\."):
        run(path, job={"seed": 1}, inputs=source, resume=True)
    with pytest.raises(GraphCastError, match=r"changed: leads\."):
        write(FORECAST.isel({LEAD: [0]}), path, job=JOB, inputs=source, resume=True)
    source.write_text("Tuesday")
    with pytest.raises(GraphCastError, match=r"changed: inputs\."):
        run(path, inputs=source, resume=True)
    assert (tmp_path / "a.nc.unfinished").read_bytes() == before


def test_a_fingerprint_follows_values_in_memory_and_not_their_order():
    a, b = FORECAST, FORECAST.copy(deep=True)
    assert fingerprint([a, "era5"]) == fingerprint(["era5", b]) != fingerprint([b, "gfs"])
    b.temperature[1, 2, 1, 0, 3, 4] += 1
    assert fingerprint(a) != fingerprint(b)


@pytest.mark.parametrize("skipped", [0, 2])
def test_a_skipped_start_is_not_in_the_file(path, skipped):
    skip = FORECAST.time.values[[skipped]]
    stop(path, 3, skip=skip)
    run(path, skip=skip, resume=True)
    expected = FORECAST.drop_isel(time=skipped)
    assert_holds(path, expected, by_start(expected))


def test_no_start_at_all(path):
    with pytest.raises(GraphCastError, match="nothing to write"):
        run(path, skip=FORECAST.time.values, resume=True)
    assert not list(path.parent.iterdir())


def test_a_second_writer_is_refused(path):
    def pieces():
        yield from by_start(FORECAST)
        with pytest.raises(GraphCastError, match="Another run is writing"):
            run(path, resume=True, overwrite=True)

    write(FORECAST, path, pieces(), job=JOB)
    assert_holds(path, FORECAST, by_start(FORECAST))


@pytest.fixture
def daily():
    dates = FORECAST.time.values[:, None] + np.array([1, 2], "m8[D]")
    dates[1, 1] = "NaT"
    coords = {
        "time": FORECAST.time.variable,
        "day": [1, 2],
        "quantile": [0.1, 0.9],
        "site": ["Tromsø", "007"],
        "latitude": ("site", [69.6, 0.0]),
        "date": (("time", "day"), dates),
        "day_hours": (("time", "day"), [[24.0, 23], [24, np.nan], [24, 25]], {"long_name": "h"}),
    }
    values = np.arange(24, dtype="f4").reshape(3, 2, 2, 2)
    fields = {"wind": (("time", "day", "quantile", "site"), values)}
    return xr.Dataset(fields, coords, {"license": "CC BY 4.0"})


def write_daily(daily, path, **options):
    pieces = pieces_of(daily, ("time", "day"))
    write_forecast(pieces, path, starts=daily.time, leads=daily.day, **options)


def test_days_quantiles_and_sites(path, daily):
    if path.suffix == ".grib2":
        with pytest.raises(GraphCastError, match="no place for `day`"):
            write_daily(daily, path)
        assert not list(path.parent.iterdir())
    else:
        write_daily(daily, path)
        assert_holds(path, daily)


def test_a_table_is_converted_from_netcdf_and_has_its_credit_beside_it(tmp_path, daily):
    def convert(draft, table):
        xr.load_dataset(draft).to_dataframe().to_csv(table)

    write_daily(daily, tmp_path / "a.csv", convert=convert, job=JOB)
    table, metadata = sorted(tmp_path.iterdir())
    assert len(table.read_text().splitlines()) == 25
    assert json.loads(metadata.read_text())["dc:rights"] == "CC BY 4.0"


KILLED = """
import sys
from tests.weather.made_forecasts import *
from graphcast_lite.weather.writing import buffering
buffering.BATCH_BYTES = 1
forecast = made_forecast(30, 2)
def pieces(done):
    print(flush=True)
    return (p for p in pieces_of(forecast) if (p.time.values[0], None) not in done)
write(forecast, sys.argv[1], pieces, job={}, resume=True, overwrite=True)
"""


@pytest.mark.slow
def test_kills_at_random_moments(path):
    command, delays = [sys.executable, "-c", KILLED, path], random.Random(0)
    for delay in (delays.uniform(0.1, 0.4), delays.uniform(0, 0.3), None):
        with subprocess.Popen(
            command, cwd=Path(__file__).parents[3], stdout=subprocess.PIPE
        ) as job:
            job.stdout.readline()
            if delay is not None:
                time.sleep(delay)
                job.kill()
            job.communicate()
    assert job.returncode == 0
    assert_holds(path, made_forecast(30, 2))
