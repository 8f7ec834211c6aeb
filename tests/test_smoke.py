"""One short use of each dependency. `.ci/run` also runs this with the lowest allowed versions."""

import numpy as np
import pytest

import graphcast_lite as gl
from tests.standins import stand_in
from tests.weather.made_forecasts import made_forecast, write

pytestmark = pytest.mark.slow
MSL = "mean_sea_level_pressure"


@pytest.fixture
def run(command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(line):
        status, printed = command(*line.split())
        assert status == 0, printed
        return printed

    return run


def test_prepare_forecast_score_and_plot(run, tmp_path):
    run("prepare demo -o in.zarr --start 2004-01-19T18 --end 2004-01-20T12")
    with stand_in(tmp_path) as server:
        for suffix in ("nc", "zarr"):
            run(
                f"forecast {server.url}/in.zarr --model demo --start 2004-01-20T00 --lead 12h "
                f"--variables msl -o out.{suffix}"
            )
        assert MSL in run(f"inspect {server.url}/out.nc")
    for suffix in ("nc", "zarr"):
        run(f"evaluate out.{suffix} in.zarr -o {suffix}.csv")
    assert (tmp_path / "nc.csv").read_text().count(MSL) >= 2
    (tmp_path / "sites.csv").write_text("name,latitude,longitude\nOslo,59.9,10.7\n")
    run("extract out.nc --sites sites.csv -o oslo.csv")
    run("plot out.nc -o map.png")
    assert MSL in run(f"inspect {write(made_forecast(), tmp_path / 'made.grib2')}")
    run("mesh --mesh-size 1")


def test_the_demos_sensitivity_with_its_defaults():
    """In bfloat16 and through several steps, which XLA's CPU compiler has failed to run."""
    box = {"variables": "z", "levels": 500, "region": "45,55,-25,-10"}
    gradient = gl.sensitivity(gl.load_model("demo"), "demo", **box).geopotential
    assert np.isfinite(gradient).all()
    assert (gradient != 0).any()


def test_a_bfloat16_gradient_through_two_steps(tmp_path):
    weather = gl.open_weather("demo")[[MSL]].isel(
        latitude=slice(1, None, 3), longitude=slice(0, None, 3)
    )
    config = {
        "precision": "bfloat16",
        "model": {"latent_size": 16, "gnn_msg_steps": 1},
        "validation": {"fraction": 0},
        "stages": [{"updates": 2, "steps": 2}],
    }
    gl.train(weather, config, out=tmp_path / "run")
    model = gl.load_model(tmp_path / "run", precision="bfloat16")
    gradient = gl.sensitivity(model, weather, variables=MSL, region="0,60,0,90", lead="12h")[MSL]
    assert np.isfinite(gradient).all()
    assert (gradient != 0).any()
