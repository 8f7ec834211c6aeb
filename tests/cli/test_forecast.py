import os
import shutil
import socket
import subprocess
import sys

import jax
import pytest
import xarray as xr

import graphcast_lite as gl


@pytest.fixture
def forecast(command, parity):
    model = ["--model", parity / "era5.npz", "--stats", parity / "stats", "--precision", "float32"]
    return lambda *arguments: command("forecast", *model, "--lead", "12h", *arguments)


@pytest.mark.parametrize("name", ["f.nc", "f.zarr"])
def test_a_range_of_starts_equals_python(forecast, parity, parity_model, tmp_path, name):
    starts = {"start": "2021-12-31T18", "end": "2022-01-01T18", "every": "12h"}
    options = [f"--{key}={value}" for key, value in starts.items()]
    status, printed = forecast(parity / "input.nc", *options, "-o", tmp_path / name)
    assert (status, "3 starts" in printed) == (0, True)
    expected = parity_model.forecast(parity / "input.nc", "12h", **starts)
    xr.testing.assert_equal(xr.load_dataset(tmp_path / name), expected)
    assert "Running on " in printed
    assert f"{4 * 83 * 13 * 24 * 3 * 2 / 1024:.1f} KiB" in printed


def test_nothing_is_overwritten_unasked_and_an_input_never(forecast, parity, tmp_path):
    weather, output = shutil.copy(parity / "input.nc", tmp_path / "in.nc"), tmp_path / "out.nc"
    output.write_text("mine")
    assert forecast(weather, "-o", output)[0] == 1
    assert output.read_text() == "mine"
    assert forecast(weather, "-o", output, "--overwrite")[0] == 0
    assert forecast(weather, "-o", weather, "--overwrite")[0] == 1
    assert weather.read_bytes() == (parity / "input.nc").read_bytes()


def test_sites_may_come_from_a_pipe(forecast, parity, tmp_path):
    source, sink = os.pipe()
    os.write(sink, b"name,latitude,longitude\nOslo,59.9,10.7\n")
    os.close(sink)
    options = ["--sites", f"/dev/fd/{source}", "-o", tmp_path / "f.nc"]
    status, printed = forecast(parity / "input.nc", *options)
    os.close(source)
    assert status == 0, printed
    assert xr.load_dataset(tmp_path / "f.nc").site.values.tolist() == ["Oslo"]


def test_a_dated_output_never_replaces_the_sites(forecast, parity, tmp_path):
    sites, text = tmp_path / "2022.csv", "name,latitude,longitude\nOslo,59.9,10.7\n"
    sites.write_text(text)
    options = ["--sites", sites, "-o", tmp_path / "{start:%Y}.csv", "--overwrite"]
    assert forecast(parity / "input.nc", "--start=2022-01-01T00", *options)[0] == 1
    assert sites.read_text() == text


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--precision", "float16"], "bfloat16 or float32"),
        (["--start", "01/02/2022"], "like 2022-01-01T06"),
        (["--model", "nowhere.npz"], "no model at nowhere.npz"),
        (["--members", "many"], "--members"),
        (["-o", "forecast.csv"], "Add --sites"),
        (["-o", "forecast.txt"], ".nc, .zarr or .grib2"),
        (["--members", "2"], "--config ensemble"),
        (["--members=2", "--perturb=0.5", "-o", "forecast.grib2"], "GRIB cannot record"),
    ],
)
def test_a_mistake_gets_a_few_lines_and_no_output(forecast, parity, tmp_path, arguments, message):
    status, printed = forecast(parity / "input.nc", "-o", tmp_path / "f.nc", *arguments)
    assert status in (1, 2)
    assert message in printed
    assert len(printed.splitlines()) < 6
    assert not list(tmp_path.iterdir())


def test_running_out_of_memory_is_no_traceback(forecast, parity, tmp_path, monkeypatch):
    def exhausted(*_):
        raise jax.errors.JaxRuntimeError("RESOURCE_EXHAUSTED: Out of memory")

    monkeypatch.setattr(gl.Model, "engine", exhausted)
    status, printed = forecast(parity / "input.nc", "-o", tmp_path / "f.nc")
    assert (status, "--memory" in printed) == (1, True)


@pytest.mark.slow
def test_help_imports_nothing_heavy():
    run = [sys.executable, "-X", "importtime", "-m", "graphcast_lite", "forecast", "--help"]
    result = subprocess.run(run, capture_output=True, text=True, check=True)
    imported = {line.split("|")[-1].strip() for line in result.stderr.splitlines()}
    assert "--lead" in result.stdout
    assert not imported & {"jax", "xarray", "numpy"}


@pytest.mark.slow
@pytest.mark.parametrize(("second_lead", "status"), [("12h", 0), ("6h", 1)])
def test_two_processes_share_the_starts(parity, parity_model, tmp_path, second_lead, status):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    starts = {"start": "2021-12-31T18", "end": "2022-01-01T12"}
    weather, broken = tmp_path / "weather.nc", gl.open_weather(parity / "input.nc").load()
    broken.temperature[4, 0, 0, 0] = float("nan")  # in the last start, which the second one takes
    broken.to_netcdf(weather)
    run = [sys.executable, "-m", "graphcast_lite", "forecast", weather]
    run += ["--model", parity / "era5.npz", "--stats", parity / "stats", "--precision=float32"]
    run += [f"--{key}={value}" for key, value in starts.items()]
    run += ["-o", tmp_path / "f.nc", f"--coordinator=127.0.0.1:{port}", "--processes=2"]
    processes = [
        subprocess.Popen([*run, f"--process-id={number}", f"--lead={lead}"])
        for number, lead in enumerate(["12h", second_lead])
    ]
    assert [process.wait(300) for process in processes] == [status, status]
    if status:
        assert list(tmp_path.iterdir()) == [weather]
    else:
        expected = parity_model.forecast(weather, "12h", **starts)
        assert expected.sizes["time"] == 3
        xr.testing.assert_equal(xr.load_dataset(tmp_path / "f.nc"), expected)
