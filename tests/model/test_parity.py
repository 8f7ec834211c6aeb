"""The same weights and input give the numbers of DeepMind's code."""

import json

import jax
import numpy as np
import pytest
import xarray as xr

import graphcast_lite as gl
from graphcast_lite.model.formats.deepmind import export_weights
from graphcast_lite.network import Schedule
from graphcast_lite.training import forecast_loss, loss_weights
from graphcast_lite.weather.grid import Grid

START = "2021-12-31T18"


def scaled_errors(parity, name, precision):
    """(step, channel, point) errors of a one-day forecast, in units of `diffs_stddev`."""
    model = gl.load_model(parity / f"{name}.npz", stats=parity / "stats", precision=precision)
    ours = model.forecast(parity / "input.nc", lead="1d", start=START, clip=False)
    theirs = xr.load_dataset(parity / f"{name}_forecast.nc", decode_timedelta=False)
    scale = xr.load_dataset(parity / "stats" / "diffs_stddev_by_level.nc")
    assert set(ours) == set(theirs)
    errors = [(theirs[v] - ours[v].values[0]) / scale[v] for v in theirs]
    return np.concatenate([error.values.reshape(4, -1, 13 * 24) for error in errors], axis=1)


@pytest.mark.parametrize("name", ["era5", "operational"])
def test_float32_forecast(parity, name):
    assert np.abs(scaled_errors(parity, name, "float32")).max() < 1e-3


@pytest.mark.parametrize("name", ["era5", "operational"])
def test_bfloat16_forecast(parity, name):
    assert 1e-4 < np.sqrt(np.mean(scaled_errors(parity, name, "bfloat16")[0] ** 2)) < 0.015


def loss_function(model, weather, steps, schedule=Schedule()):  # noqa: B008
    weather = weather.isel(time=slice(2 + steps))
    arguments = (
        model.static_inputs(schedule, weather),
        *model.to_arrays(weather),
        loss_weights(model.task, Grid.of(weather)),
    )
    return lambda params: forecast_loss(model.stepper(schedule), params, *arguments).sum(axis=1)


@pytest.mark.parametrize("name", ["era5", "operational"])
def test_losses(parity, parity_weather, name):
    model = gl.load_model(parity / f"{name}.npz", stats=parity / "stats", precision="float32")
    per_step = np.array(jax.jit(loss_function(model, parity_weather, 4))(model.params))
    expected = json.loads((parity / "losses.json").read_text())[name]
    for steps in (1, 2, 4):
        assert per_step[:steps].mean() == pytest.approx(expected[f"loss_{steps}_steps"], rel=1e-4)


LEAN = Schedule(200, keep_link_terms=False, recompute_layers=True, recompute_steps=True)


@pytest.mark.parametrize(
    ("precision", "schedule", "tolerance"),
    [
        ("float32", Schedule(), 1e-4),
        pytest.param("float32", LEAN, 1e-4, marks=pytest.mark.slow),
        pytest.param("bfloat16", Schedule(), 0.03, marks=pytest.mark.slow),
    ],
)
def test_gradient(parity, parity_weather, precision, schedule, tolerance):
    model = gl.load_model(parity / "era5.npz", stats=parity / "stats", precision=precision)
    loss = loss_function(model, parity_weather, 2, schedule)
    gradient = jax.jit(jax.grad(lambda params: loss(params).mean()))(model.params)
    ours = export_weights(gradient, model.architecture)
    theirs = np.load(parity / "era5_gradient_2_steps.npz")
    assert set(ours) == set(theirs)
    ours, theirs = (np.concatenate([g[key].ravel() for key in theirs]) for g in (ours, theirs))
    assert np.linalg.norm(ours - theirs) < tolerance * np.linalg.norm(theirs)


def test_unit_error_everywhere_weighs_7_4(parity_model, parity_weather):
    weights = loss_weights(parity_model.task, Grid.of(parity_weather))
    assert weights.channels.sum() == pytest.approx(7.4)
