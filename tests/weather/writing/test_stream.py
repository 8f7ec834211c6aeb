import itertools
import shutil
import signal
import subprocess
import sys
import weakref
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import xarray as xr

from graphcast_lite.errors import GraphCastError
from graphcast_lite.weather import open_forecast
from graphcast_lite.weather.forecasts import LEAD
from graphcast_lite.weather.writing import blocks, buffering, stream
from tests.weather.made_forecasts import STEP, made_forecast, pieces_of, write

pytestmark = pytest.mark.filterwarnings("error", "ignore:numpy.ndarray size changed")
ROOT = Path(__file__).parents[3]


@pytest.fixture(params=["nc", "zarr"])
def path(request, tmp_path):
    return tmp_path / f"out.{request.param}"


def load(path):
    with xr.open_zarr(path) if path.is_dir() else xr.open_dataset(path) as data:
        return data.load()


def failing(forecast, after, error):
    yield from itertools.islice(pieces_of(forecast), after)
    raise error


def draft_of(path):
    return path.with_name(f"{path.name}.unfinished")


def assert_holds_only(path, forecast, steps):
    """The first `steps` are readable, the rest is NaN, and nothing passes for finished."""
    assert not path.exists()
    kept = load(draft_of(path))
    done = {LEAD: slice(steps)}
    xr.testing.assert_equal(kept.isel(done), forecast.isel(done))
    assert kept.temperature.isel({LEAD: slice(steps, None)}).isnull().all()
    renamed = draft_of(path).rename(path)
    with pytest.raises(GraphCastError, match="unfinished"):
        open_forecast(renamed)


@pytest.mark.parametrize(
    ("options", "order"),
    [
        ({}, ("time", LEAD)),
        ({"members": [3, 7], "source_steps": [0 * STEP, STEP]}, (LEAD, "time", "number")),
        ({"upper_air": {}, "starts": 1, "leads": 1}, ("time", LEAD)),
    ],
)
def test_the_file_equals_the_forecast(path, options, order):
    forecast = made_forecast(**options)
    saved = load(write(forecast, path, pieces_of(forecast, order)))
    xr.testing.assert_identical(saved, forecast)
    assert saved[LEAD].dtype.kind == "m"
    assert saved.total_precipitation_6hr.accumulation_window == "6h"
    assert list(path.parent.iterdir()) == [path]


def test_batches_need_not_line_up_with_chunks(path, monkeypatch):
    monkeypatch.setattr(buffering, "BATCH_BYTES", 6000)
    monkeypatch.setattr(blocks, "CHUNK_BYTES", 1500)
    forecast = made_forecast(leads=7)
    xr.testing.assert_equal(load(write(forecast, path)), forecast)


def test_written_steps_are_let_go(path, monkeypatch):
    monkeypatch.setattr(buffering, "BATCH_BYTES", 1)
    forecast, arrays = made_forecast(1, 6), []

    def pieces():
        for piece in pieces_of(forecast):
            assert sum(array() is not None for array in arrays) <= 1
            piece = piece.copy(deep=True)
            arrays.append(weakref.ref(piece.temperature.values))
            yield piece

    write(forecast, path, pieces())
    assert len(arrays) == 6


@pytest.mark.parametrize("error", [GraphCastError("NaN at step 4."), KeyboardInterrupt()])
def test_a_stopped_run_keeps_its_steps_and_says_where(path, error, monkeypatch):
    notes = []
    monkeypatch.setattr(stream.log, "warning", notes.append)
    forecast = made_forecast(1, 5)
    with pytest.raises(type(error)) as stop:
        write(forecast, path, failing(forecast, 3, error))
    assert (
        f"3 of 5 steps were written, and can be read in {draft_of(path)}" in f"{stop.value}{notes}"
    )
    assert_holds_only(path, forecast, 3)


def test_too_few_pieces_do_not_make_a_finished_file(path):
    forecast = made_forecast(1, 3)
    with pytest.raises(GraphCastError, match="ended early"):
        write(forecast, path, itertools.islice(pieces_of(forecast), 2))
    assert_holds_only(path, forecast, 2)


def test_no_first_piece_no_output(path):
    forecast = made_forecast()
    with pytest.raises(GraphCastError, match="bad input"):
        write(forecast, path, failing(forecast, 0, GraphCastError("bad input")))
    assert not list(path.parent.iterdir())


def test_the_old_output_goes_only_when_the_new_one_is_whole(path):
    old, new = made_forecast(1, 1), made_forecast(1, 2)
    write(old, path)
    with pytest.raises(GraphCastError, match="overwrite=True"):
        write(new, path)
    with pytest.raises(GraphCastError):
        write(new, path, failing(new, 1, GraphCastError("NaN")), overwrite=True)
    xr.testing.assert_equal(load(path), old)
    xr.testing.assert_equal(load(write(new, path, overwrite=True)), new)
    assert sorted(path.parent.iterdir()) == [path, draft_of(path)]


def test_a_file_that_appears_meanwhile_is_kept(path):
    forecast = made_forecast(1, 1)

    def pieces():
        yield from pieces_of(forecast)
        path.write_text("another run's")

    with pytest.raises(GraphCastError, match="finished result is in"):
        write(forecast, path, pieces())
    assert path.read_text() == "another run's"
    xr.testing.assert_equal(load(draft_of(path)), forecast)


def test_what_cannot_fit_is_refused(path, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=1000))
    with pytest.raises(GraphCastError, match=r"its disk has 1000 B free"):
        write(made_forecast(), path)
    assert not list(path.parent.iterdir())


def test_an_unknown_suffix(tmp_path):
    with pytest.raises(GraphCastError, match=r"\.nc, \.zarr or \.grib2"):
        write(made_forecast(), tmp_path / "out.csv")


def run_python(code, path):
    start = """
import os, resource, sys, time
import numpy as np
from graphcast_lite.weather.writing import buffering, journal
from tests.weather.made_forecasts import *
path = sys.argv[1]
"""
    command = [sys.executable, "-c", start + code, path]
    return subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=False)


@pytest.mark.slow
def test_a_kill_leaves_the_earlier_steps(path):
    code = """
buffering.BATCH_BYTES = 1
forecast = made_forecast(1, 5)
add, added = journal.Journal.add, []
journal.Journal.add = lambda self, entries: add(self, entries) or added.extend(entries)
def pieces():
    yield from list(pieces_of(forecast))[:3]
    while len(added) < 3:
        time.sleep(0.01)
    os.kill(os.getpid(), 9)
write(forecast, path, pieces())
"""
    assert run_python(code, path).returncode == -signal.SIGKILL
    assert_holds_only(path, made_forecast(1, 5), 3)


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="reserves room with posix_fallocate")
def test_running_out_of_room_leaves_a_readable_netcdf_file(tmp_path):
    code = """
buffering.BATCH_BYTES = 1
resource.setrlimit(resource.RLIMIT_FSIZE, (15_000_000, 15_000_000))
write(made_forecast(1, 20, latitude=np.arange(-90, 91), longitude=np.arange(360)), path)
"""
    message = run_python(code, tmp_path / "out.nc").stderr.splitlines()[-2:]
    assert "Cannot write" in message[0]
    steps = int(message[1].split()[0])
    assert 0 < steps < 20
    forecast = made_forecast(1, 20, latitude=np.arange(-90, 91), longitude=np.arange(360))
    assert_holds_only(tmp_path / "out.nc", forecast, steps)


@pytest.mark.slow
def test_memory_does_not_grow_with_the_number_of_steps(path):
    code = """
piece = made_forecast(1, 1, latitude=np.arange(-90, 91, 3), longitude=np.arange(0, 360, 3))
for count in (4, 2000):  # 400 MB
    leads = STEP * np.arange(1, count + 1)
    pieces = (piece.copy(deep=True).assign_coords({LEAD: [lead]}) for lead in leads)
    write_forecast(pieces, path, starts=piece.time, leads=leads, overwrite=True)
    print([line.split()[1] for line in open("/proc/self/status") if "VmHWM" in line][0])
write(piece, path, overwrite=True)
"""
    if sys.platform != "linux":
        pytest.skip("reads the peak from /proc")
    run = run_python(code, path)
    assert run.returncode == 0, run.stderr
    few, many = map(int, run.stdout.split())
    assert many - few < 100_000  # kB


def test_a_store_goes_where_it_is_told_whatever_its_name(tmp_path):
    (tmp_path / "run").mkdir()
    (tmp_path / "run/notes.txt").write_text("mine")
    forecast, path = made_forecast(), tmp_path / "run::2.ZARR"
    for _ in range(2):
        write(forecast, path, overwrite=True)
    xr.testing.assert_equal(open_forecast(path), forecast)
    assert [file.name for file in (tmp_path / "run").iterdir()] == ["notes.txt"]
