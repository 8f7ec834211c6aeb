"""Real processes: killed at random, on several devices, and two at once on loopback."""

import os
import random
import socket
import subprocess
import sys
import time

import numpy as np
import psutil
import pytest
import tomli_w
import xarray as xr

import graphcast_lite as gl
from tests.training.made import TINY, table, tracer, weights_of

pytestmark = pytest.mark.slow

PATIENCE = 240  # seconds
BATCHED = TINY | {"batch_size": 6, "microbatch": 1, "stages": [{"updates": 6}]}
LONG = {"checkpoint_every": 10, "validation": TINY["validation"] | {"every": 50}}


@pytest.fixture
def launch(tmp_path):
    """Start the program in `tmp_path`, where `tracer()` is data.nc."""
    tracer().to_netcdf(tmp_path / "data.nc")
    started = []

    def launch(*arguments, devices=1):
        command = [sys.executable, "-m", "graphcast_lite", *map(str, arguments)]
        environment = os.environ | {"JAX_PLATFORMS": "cpu", "JAX_NUM_CPU_DEVICES": str(devices)}
        started.append(subprocess.Popen(command, cwd=tmp_path, env=environment))
        return started[-1]

    yield launch
    for process in started:
        process.kill()
        process.wait()


@pytest.fixture
def train(launch, tmp_path):
    def train(config, run, *options, **others):
        path = tmp_path / f"{run}.toml"
        if not path.exists():
            path.write_text(tomli_w.dumps(config))
        return launch(
            "train", "data.nc", "--config", path, "-o", run, "--resume", *options, **others
        )

    return train


def pair(train, config, run):
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = f"127.0.0.1:{free.getsockname()[1]}"
    options = ("--coordinator", address, "--processes", 2, "--process-id")
    return [train(config, run, *options, number) for number in range(2)]


def wait_for_checkpoint(run, update, process):
    deadline = time.monotonic() + PATIENCE
    while not any(p.stem.isdecimal() and int(p.stem) >= update for p in run.glob("checkpoints/*")):
        assert process.poll() is None
        assert time.monotonic() < deadline
        time.sleep(0.01)


def assert_close(run, other):
    for name in ("training", "validation"):
        np.testing.assert_allclose(table(run, name), table(other, name), rtol=1e-5)
    ours, theirs = (weights_of(gl.load_model(each)) for each in (run, other))
    np.testing.assert_allclose(ours, theirs, atol=1e-5)


def test_kill_9_at_random_moments(tmp_path, train):
    config = TINY | LONG | {"updates": 180, "augment": {"rotate": True, "noise": 0.1}}
    assert train(config, "whole").wait(PATIENCE) == 0
    moments = random.Random(0)
    for update in (10, 60, 110):
        process = train(config, "broken")
        wait_for_checkpoint(tmp_path / "broken", update, process)
        time.sleep(moments.uniform(0, 0.15))
        process.kill()
        assert process.wait() == -9
    assert train(config, "broken").wait(PATIENCE) == 0
    whole, broken = tmp_path / "whole", tmp_path / "broken"
    assert table(whole).equals(table(broken))
    assert table(whole, "validation").equals(table(broken, "validation"))
    np.testing.assert_array_equal(*(weights_of(gl.load_model(run)) for run in (whole, broken)))


def test_four_devices_and_two_processes_match_one_device(tmp_path, train):
    gl.train(tracer(), BATCHED, tmp_path / "one")
    assert train(BATCHED, "four", devices=4).wait(PATIENCE) == 0
    assert_close(tmp_path / "four", tmp_path / "one")
    assert [process.wait(PATIENCE) for process in pair(train, BATCHED, "two")] == [0, 0]
    assert_close(tmp_path / "two", tmp_path / "one")


def test_when_one_process_dies_the_other_stops_and_the_run_resumes(tmp_path, train, capfd):
    config, run = BATCHED | LONG | {"updates": 100}, tmp_path / "two"
    leader, other = pair(train, config, "two")
    wait_for_checkpoint(run, 10, leader)
    sockets = psutil.Process(leader.pid).net_connections()
    listening = {each.laddr.ip for each in sockets if each.status == psutil.CONN_LISTEN}
    other.kill()
    assert listening & {"127.0.0.1", "::ffff:127.0.0.1"}
    assert not listening & {"0.0.0.0", "::"}
    assert leader.wait(PATIENCE) != 0
    assert "lost another process" in capfd.readouterr().err

    leader, other = pair(train, config, "two")
    wait_for_checkpoint(run, 40, leader)
    other.terminate()  # either can ask both to save and stop
    assert [leader.wait(PATIENCE), other.wait(PATIENCE)] == [130, 130]

    gl.train(tracer(), out=run, resume=True)  # on fewer devices, too
    gl.train(tracer(), config, tmp_path / "one")
    np.testing.assert_allclose(table(run), table(tmp_path / "one"), rtol=1e-3)


def test_one_file_gives_the_same_forecast_in_a_new_process(tmp_path, launch, unbroken):
    run, model = unbroken
    (tmp_path / "m.safetensors").write_bytes((run / "model.safetensors").read_bytes())
    arguments = ("data.nc", "--model", "m.safetensors", "--lead", "1d", "-o", "out.nc")
    assert launch("forecast", *arguments).wait(PATIENCE) == 0
    written = xr.load_dataset(tmp_path / "out.nc", decode_timedelta=True)
    np.testing.assert_array_equal(written.tracer, model.forecast(tracer(), "1d").tracer)
    assert written.tracer.units == "ppm"
