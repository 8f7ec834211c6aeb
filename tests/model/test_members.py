"""Ensembles: from noise, from perturbed starts, and from an ensemble of analyses."""

import os
import subprocess
import sys

import jax
import numpy as np
import pytest
import xarray as xr

import graphcast_lite as gl
from graphcast_lite.model import member_key, runs
from tests.model import tiny
from tests.model.tiny import T2M, TIMES

LEAD = "prediction_timedelta"
WEATHER = tiny.weather()
RANGE = {"start": TIMES[1], "end": TIMES[2]}


@pytest.fixture(scope="module")
def noisy():
    return tiny.model(noise=2)


@pytest.fixture(scope="module")
def five(noisy):
    return noisy.forecast(WEATHER, "18h", members=5, seed=3, **RANGE)


def test_members_differ_and_say_why(five):
    assert (five[T2M].std("number") > 0).all()
    assert (five.attrs["ensemble"], five.attrs["seed"]) == ("noise", "3")
    assert "perturbation" not in five.attrs


@pytest.mark.parametrize("threads", [1, 3])
def test_a_member_depends_on_seed_number_and_start_alone(noisy, five, monkeypatch, threads):
    monkeypatch.setattr(runs, "cores", lambda: threads)
    fewer = noisy.forecast(WEATHER, "12h", members=3, seed=3, start=TIMES[2])
    xr.testing.assert_equal(fewer, five.isel({"number": [0, 1, 2], "time": [1], LEAD: [0, 1]}))
    other = noisy.forecast(WEATHER, "12h", members=3, seed=4, start=TIMES[2])
    assert (other[T2M] != fewer[T2M]).mean() > 0.99


def test_without_members_a_noisy_model_gives_member_0(noisy, five):
    single = noisy.forecast(WEATHER, "18h", seed=3, **RANGE)
    xr.testing.assert_equal(single, five.sel(number=0, drop=True))
    assert "ensemble" not in single.attrs


@pytest.mark.slow
def test_the_pure_rollout_gives_a_member_from_its_key(noisy, five):
    frames, forcings = noisy.to_arrays(WEATHER.isel(time=[0, 1]), steps=3)
    arguments = noisy.params, noisy.static_inputs(), frames, forcings
    ours = jax.jit(noisy.stepper().rollout)(*arguments, member_key(3, 4, TIMES[1]))
    np.testing.assert_allclose(ours[:, 0], five[T2M][4, 0], atol=1e-3)


def test_the_noise_is_new_at_every_step_and_start(noisy):
    # With no weights on the weather, a step's change is a function of its noise alone.
    blind = {**noisy.params["embed_grid_nodes"]}
    blind["w0"] = 0 * blind["w0"]
    model = noisy.with_params({**noisy.params, "embed_grid_nodes": blind})
    changes = model.forecast(WEATHER, "18h", **RANGE)[T2M].diff(LEAD).values.reshape(4, -1)
    differences = np.abs(changes[:, None] - changes).max(axis=-1)
    assert (differences + np.eye(4) > 1e-2).all()


def test_by_lead_has_all_members_in_each_piece(noisy, five):
    pieces = list(noisy.rollout(WEATHER, "18h", members=5, seed=3, **RANGE).by_lead())
    assert len(pieces) == 6
    for at, piece in zip(np.ndindex(2, 3), pieces, strict=True):
        xr.testing.assert_identical(piece, five.isel({"time": [at[0]], LEAD: [at[1]]}))


def test_an_ensemble_analysis_gives_each_member_its_own_noise(noisy, five):
    analyses = xr.concat([WEATHER, WEATHER], "number").assign_coords(number=[1, 4])
    forecast = noisy.forecast(analyses, "18h", seed=3, **RANGE)
    xr.testing.assert_equal(forecast, five.sel(number=[1, 4]))
    assert forecast.attrs["ensemble"] == "analyses"
    with pytest.raises(gl.GraphCastError, match="members of its own"):
        noisy.forecast(analyses, members=2)


def test_statistics_equal_those_of_the_members(noisy, five):
    options = {"members": 5, "seed": 3, "variables": "t2m", "threshold": "t2m>7degC", **RANGE}
    mean, *_, probability = noisy.forecast(WEATHER, "18h", **options).values()
    np.testing.assert_allclose(mean, five[T2M].mean("number"), rtol=1e-6)
    np.testing.assert_allclose(probability, (five[T2M] > 280.15).mean("number"), atol=1e-6)


def test_perturbed_starts_say_so_and_give_no_probabilities(noisy):
    assert noisy.rollout(WEATHER, members=2, perturb=0.25).whole.attrs["perturbation"] == 0.25
    with pytest.raises(gl.GraphCastError, match="perturbed"):
        noisy.rollout(WEATHER, members=2, perturb=0.25, quantiles=0.5)


def test_members_need_noise():
    with pytest.raises(gl.GraphCastError, match=r"no noise.*--config ensemble.*perturb="):
        tiny.model().forecast(WEATHER, members=2)


def test_a_noisy_model_saves_and_is_not_exported(noisy, five, tmp_path):
    noisy.save(tmp_path / "noisy.safetensors")
    loaded = gl.load_model(tmp_path / "noisy.safetensors", precision="float32")
    xr.testing.assert_equal(loaded.forecast(WEATHER, "18h", members=5, seed=3, **RANGE), five)
    with pytest.raises(gl.GraphCastError, match="noise of an ensemble"):
        noisy.export(tmp_path / "exported")


@pytest.mark.slow
def test_three_devices_give_the_same_members(noisy, five, tmp_path):
    noisy.save(tmp_path / "model.safetensors")
    WEATHER.to_netcdf(tmp_path / "weather.nc")
    run = [sys.executable, "-m", "graphcast_lite", "forecast", "weather.nc", "--model=.", "-o"]
    run += ["f.nc", "--lead=18h", "--members=5", "--seed=3", "--precision=float32"]
    run += ["--start=2020-01-01T06", "--end=2020-01-01T12"]
    subprocess.run(run, cwd=tmp_path, env={**os.environ, "JAX_NUM_CPU_DEVICES": "3"}, check=True)
    xr.testing.assert_equal(xr.load_dataset(tmp_path / "f.nc"), five)
