"""Training on the CRPS."""

from dataclasses import replace

import jax
import numpy as np
import pytest

import graphcast_lite as gl
from graphcast_lite.network import Schedule
from graphcast_lite.training import LOSSES, forecast_loss, loss_weights
from graphcast_lite.training.update import member_keys
from graphcast_lite.weather.grid import Grid, area_weights
from tests.training.made import DIMS, ONE_STAGE, TINY, table, tracer, weights_of

SHORT = ["stages=[{updates=4,learning_rate=3e-3}]", "validation.samples=2", "validation.lead=6h"]


@pytest.fixture(scope="module")
def ensemble(tmp_path_factory, unbroken):
    run = tmp_path_factory.mktemp("ensemble")
    return run, gl.train(tracer(), "ensemble", run, from_=unbroken[0], set=SHORT)


def test_validation_agrees_with_members_scored_by_hand(ensemble):
    run, model = ensemble
    model = replace(model, precision="float32")
    frames, forcings = model.to_arrays(tracer())
    rollout, static_inputs = jax.jit(model.stepper().rollout), model.static_inputs()

    def member(sample, key):
        window = frames[36 + sample : 38 + sample], forcings.window(36 + sample, 3)
        return rollout(model.params, static_inputs, *window, key)[0, 0]

    x = np.array([[member(n, key) for key in member_keys(np.uint32(n), 4)] for n in range(2)])
    truth, area = frames[38:, 0], area_weights(tracer().latitude)[:, None]
    crps = abs(x - truth[:, None]).mean(1) - abs(x[:, None] - x[:, :, None]).sum((1, 2)) / 24
    squared = np.mean(area * (x.mean(1) - truth) ** 2)
    ratio = np.sqrt(5 / 4 * np.mean(area * x.var(1, ddof=1)) / squared)
    parent, row = table(run, "validation").to_dict("records")
    assert row["crps/tracer"] == pytest.approx(np.mean(area * crps), rel=1e-5)
    assert row["loss"] == pytest.approx(
        row["crps/tracer"] / model.statistics.tracer.values[2], rel=1e-5
    )
    assert row["rmse/tracer"] == pytest.approx(squared**0.5, rel=1e-5)
    assert row["spread_over_error/tracer"] == pytest.approx(ratio, rel=1e-3)
    assert parent["spread_over_error/tracer"] < 1e-6 < ratio


def test_an_ensemble_no_better_than_its_parent_gets_no_noise(tmp_path, unbroken, notices):
    changes = [*SHORT, "stages.0.learning_rate=3"]
    model = gl.train(tracer(), "ensemble", tmp_path, from_=unbroken[0], set=changes)
    assert model.architecture == unbroken[1].architecture
    np.testing.assert_array_equal(weights_of(model), weights_of(unbroken[1]))
    assert "it is not an ensemble" in notices.text


@pytest.mark.slow
@pytest.mark.parametrize("steps", [1, 2])
def test_members_in_turn_give_the_gradient_of_members_together(ensemble, steps):
    model = replace(ensemble[1], precision="float32")
    window = model.to_arrays(tracer(2 + steps))
    rest = loss_weights(model.task, Grid.of(model.static)), LOSSES["crps"], member_keys(0, 2)

    def gradient(schedule):
        def loss(params, static_inputs):
            return forecast_loss(
                model.stepper(schedule), params, static_inputs, *window, *rest
            ).sum()

        return jax.jit(jax.grad(loss))(model.params, model.static_inputs(schedule))

    together, in_turn = gradient(Schedule()), gradient(Schedule(recompute_steps=True))
    assert together["embed_noise"]["embeddings"].any()
    for ours, theirs in zip(*map(jax.tree.leaves, (in_turn, together)), strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=1e-3, atol=1e-6)


@pytest.mark.slow
def test_from_scratch_the_spread_of_unpredictable_weather_is_learnt(tmp_path):
    """Every frame is one new standard normal number, so the best CRPS is 1 / sqrt(pi)."""
    weather = tracer(2000)
    draws = np.random.default_rng(0).normal(size=2000)
    weather["tracer"] = DIMS, np.broadcast_to(draws[:, None, None], weather.tracer.shape)
    stages = [{"updates": 20, "loss": "mse"}, {"updates": 1500, "learning_rate": 1e-2}]
    validation = {"samples": 190, "members": 8, "every": 2000}
    gl.train(
        weather, TINY | {"stages": stages, "validation": validation}, tmp_path, set="loss=crps"
    )
    row = table(tmp_path, "validation").iloc[-1]
    assert row["spread_over_error/tracer"] == pytest.approx(1, abs=0.2)
    assert row["crps/tracer"] == pytest.approx(np.pi**-0.5, rel=0.15)


@pytest.mark.slow
def test_deepminds_checkpoint_becomes_an_ensemble(tmp_path, parity, parity_weather):
    source = {"from_": parity / "era5.npz", "stats": parity / "stats"}
    changes = {"stages": ONE_STAGE["stages"]}
    model = gl.train(parity_weather, "ensemble", tmp_path, set=changes, **source)
    forecast = model.forecast(parity_weather, "6h", members=2)["2m_temperature"]
    assert forecast.std("number").mean() > 0
