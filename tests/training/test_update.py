import jax
import numpy as np
import optax
import pytest

from graphcast_lite.model.channels import pack
from graphcast_lite.model.forcings import Forcings, forcing_fields, read_clock
from graphcast_lite.model.model_file import statistics_dataset
from graphcast_lite.network import Schedule
from graphcast_lite.training.config.settings import Augment, Optimizer
from graphcast_lite.training.data.augment import augment
from graphcast_lite.training.initial_weights import random_weights
from graphcast_lite.training.soap import scale_by_soap
from graphcast_lite.training.update import Gradient, State, apply, optimizer


def one_update(settings, params, gradient, update=0):
    state = State(params, params, optimizer(settings, 0.0).init(params))
    total = Gradient(jax.tree.map(lambda g: np.stack([g / 2, g / 2]), gradient), np.ones((2, 1)))
    return apply(settings, jax.tree.map(np.array, state), total, np.zeros((2, 2)), 0.1, update)


def test_adamw_decays_only_matrices_and_the_average_trails():
    params = {"layer": {"w1": np.full((2, 2), 2.0, "f4"), "b1": np.full(2, 2.0, "f4")}}
    settings = Optimizer(name="adamw", weight_decay=0.1, average=0.75)
    state, outcome = one_update(settings, params, params, update=1000)
    np.testing.assert_allclose(state.params["layer"]["b1"], 2 - 0.1, rtol=1e-5)
    np.testing.assert_allclose(state.params["layer"]["w1"], 2 - 0.1 * (1 + 0.1 * 2), rtol=1e-5)
    np.testing.assert_allclose(state.average["layer"]["b1"], 2 - 0.1 / 4, rtol=1e-5)
    assert outcome.gradient_norm == pytest.approx(24**0.5)


def test_muon_takes_equal_steps_in_all_directions_of_hidden_matrices_only():
    turn = np.linalg.qr(np.random.default_rng(0).normal(size=(4, 4)))[0]
    slope = (turn * [1, 0.5, 0.1, 0.02]).astype("f4")
    gradient = {"processor_0_edges": {"w1": slope}, "output": {"w1": slope}}
    params = jax.tree.map(np.zeros_like, gradient)
    state, _ = one_update(Optimizer(name="muon"), params, gradient)
    assert np.linalg.cond(state.params["processor_0_edges"]["w1"]) < 2
    assert np.ptp(np.abs(state.params["output"]["w1"])) < 1e-4


def test_soap_is_adam_on_vectors_and_does_not_depend_on_a_matrixs_basis():
    random = np.random.default_rng(0)
    left, right = (np.linalg.qr(random.normal(size=(3, 3)))[0] for _ in range(2))
    slopes = random.normal(size=(25, 3, 3)).astype("f4") * np.float32([1, 0.3, 0.1])
    gradients = {"plain": slopes, "turned": (left @ slopes @ right).astype("f4"), "b": slopes[:, 0]}

    def last_step(method):
        state = method.init(jax.tree.map(lambda x: x[0], gradients))
        _, steps = jax.lax.scan(lambda s, g: method.update(g, s)[::-1], state, gradients)
        return jax.tree.map(lambda x: np.asarray(x[-1]), steps)

    soap, adam = last_step(scale_by_soap(0.9, 0.95)), last_step(optax.scale_by_adam(0.9, 0.95))
    np.testing.assert_allclose(soap["b"], adam["b"], rtol=1e-5)
    np.testing.assert_allclose(soap["turned"], left @ soap["plain"] @ right, atol=1e-4)
    assert not np.allclose(adam["turned"], left @ adam["plain"] @ right, atol=0.05)
    assert np.linalg.norm(soap["plain"]) == pytest.approx(np.linalg.norm(adam["plain"]), rel=0.3)


def test_initial_weights_see_differences_in_time_and_between_neighbours(unbroken):
    _, model = unbroken
    task = model.task
    slow = statistics_dataset(task, {name: np.array([0, 5.0, 1]) for name in task.variables})
    params = random_weights(task, model.architecture, slow, 0)
    older, newer = params["embed_grid_nodes"]["w0"][
        [c.name == "tracer" for c in task.inputs] + [False] * 3
    ]
    assert np.linalg.norm(newer - older) > 5 * np.linalg.norm(newer + older)
    _, sender, receiver = np.split(params["processor_0_edges"]["w0"], 3)
    assert sender.any()
    np.testing.assert_array_equal(sender, -receiver)


def test_land_and_sun_turn_and_flip_with_the_weather(parity_model, parity_weather):
    task, static_inputs = parity_model.task, parity_model.static_inputs(Schedule(), parity_weather)
    clock = read_clock(parity_weather.time.values)

    def sunlight(static_inputs):
        fields = forcing_fields(clock, static_inputs.latitude, static_inputs.longitude)
        return np.array(fields["toa_incident_solar_radiation"])

    heat, rain, wind = (
        task.slices[name].start
        for name in ("2m_temperature", "total_precipitation_6hr", "10m_v_component_of_wind")
    )
    window = pack(task, parity_weather, parity_model.nan_mask)
    window[:, heat], window[:, rain], window[:, wind] = (
        sunlight(static_inputs),
        static_inputs.static[0],
        1,
    )
    seen, forcings = set(), Forcings(clock, {"sea": window[:, heat]})
    for seed in range(6):
        both, key = Augment(rotate=True, mirror=True), jax.random.key(seed)
        moved, frames, forced = augment(both, task, key, static_inputs, window, forcings)
        np.testing.assert_array_equal(forced.given["sea"], frames[:, heat])
        np.testing.assert_allclose(frames[:, heat], sunlight(moved), atol=5)
        np.testing.assert_array_equal(frames[0, rain], moved.static[0])
        assert (frames[:, wind] == (1 if moved.latitude[0] < 0 else -1)).all()
        seen.add((float(moved.latitude[0]), float(moved.longitude[0])))
    assert len(seen) > 3
    assert {latitude for latitude, _ in seen} == {-90, 90}

    zeros = jax.numpy.zeros_like(window)
    _, noisy, _ = augment(Augment(noise=0.5), task, key, static_inputs, zeros, forcings)
    assert np.std(noisy[:2] / static_inputs.scales.output_stddev) == pytest.approx(0.5, rel=0.02)
    assert not noisy[2:].any()
