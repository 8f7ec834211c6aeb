"""The pure step and rollout, and the helpers between Datasets and arrays."""

from dataclasses import replace
from functools import partial

import haiku as hk
import jax
import numpy as np
import pytest
import xarray as xr
from jax.flatten_util import ravel_pytree

import graphcast_lite as gl
from graphcast_lite.network import GraphCast, Schedule
from graphcast_lite.weather.grid import Grid
from tests.model import tiny


@pytest.fixture(scope="module")
def arrays(parity_model, parity_weather):
    frames, forcings = parity_model.to_arrays(parity_weather.isel(time=[0, 1]), steps=2)
    return parity_model.params, parity_model.static_inputs(weather=parity_weather), frames, forcings


def test_arrays_and_back(parity_model, parity_weather):
    frames, forcings = parity_model.to_arrays(parity_weather)
    back = parity_model.to_dataset(frames, parity_weather.time)
    xr.testing.assert_equal(back, parity_weather[list(parity_model.task.target_variables)])
    assert (back.temperature.units, len(forcings.clock)) == ("K", 6)


@pytest.mark.parametrize("own_grid", [True, False])
def test_the_helpers_agree_on_weather_that_runs_from_north_to_south(
    parity_model, parity_weather, own_grid
):
    coords = Grid.of(parity_weather)._asdict() if own_grid else None
    model = replace(parity_model, static=xr.Dataset(coords=coords))
    turned = parity_weather.isel(latitude=slice(None, None, -1))
    turned = turned.assign_coords(longitude=(turned.longitude + 180) % 360 - 180)
    turned = turned.sortby("longitude")

    back = model.to_dataset(model.to_arrays(turned)[0], turned.time, turned)
    xr.testing.assert_equal(back, parity_weather[list(model.task.target_variables)])
    static_inputs = model.static_inputs(weather=turned)
    np.testing.assert_array_equal(static_inputs.latitude, parity_weather.latitude)
    np.testing.assert_array_equal(static_inputs.longitude, parity_weather.longitude)
    expected = parity_weather[list(model.task.static_variables)].to_dataarray()
    np.testing.assert_array_equal(static_inputs.static, expected)


def test_the_advice_on_coarse_weather_can_be_followed():
    model, coarse = tiny.model(), tiny.weather().isel(latitude=slice(0, None, 3))
    with pytest.raises(gl.GraphCastError, match="allow_coarse=True"):
        model.to_arrays(coarse)
    frames, _ = model.to_arrays(coarse, allow_coarse=True)
    np.testing.assert_allclose(frames[:, 0, 3], coarse[tiny.T2M][:, 1])


def test_a_gap_in_time_is_refused(parity_model, parity_weather):
    with pytest.raises(gl.GraphCastError, match="2022-01-01T00"):
        parity_model.to_arrays(parity_weather.isel(time=[0, 1, 3]))


@pytest.mark.slow
def test_the_rollout_is_the_forecast_and_maps_over_starts(parity_model, parity_weather, arrays):
    params, static_inputs, frames, forcings = arrays
    rollout = jax.jit(jax.vmap(parity_model.stepper().rollout, (None, None, 0, None)))
    ours = rollout(params, static_inputs, np.stack([frames[::-1], frames]), forcings)[1]
    forecast = parity_model.forecast(parity_weather.isel(time=[0, 1]), "12h", clip=False)
    labelled = parity_model.to_dataset(ours, forecast.valid_time[0])
    for name, field in labelled.items():
        change = float(parity_model.statistics[name][2].max())
        np.testing.assert_allclose(field, forecast[name][0], atol=1e-3 * change)


def test_forcings_of_the_wrong_length_are_refused(parity_model, arrays):
    with pytest.raises(ValueError, match="not 2 and 4"):
        parity_model.stepper().step(*arrays)
    with pytest.raises(IndexError, match="3 times from position 2"):
        arrays[-1].window(2, 3)


class Unconnected(GraphCast):
    """Its processor leaves the mesh as it is, and has one more weight than GraphCast."""

    def process(self, graph, embedded, mesh):
        return mesh * self.gain

    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.gain = hk.get_parameter("gain", (), init=hk.initializers.Constant(1))


@pytest.mark.slow
def test_a_variant_forecasts_and_loads_only_with_its_class(tmp_path):
    plain, weather = tiny.model(), tiny.weather()
    variant = plain.with_network(Unconnected)
    assert variant.params["~"]["gain"] == 1
    np.testing.assert_array_equal(variant.params["output"]["w0"], plain.params["output"]["w0"])
    forecast = variant.forecast(weather, "6h")
    assert not forecast.equals(plain.forecast(weather, "6h"))
    variant.save(tmp_path / "model.safetensors")
    with pytest.raises(gl.GraphCastError, match="network=Unconnected"):
        gl.load_model(tmp_path)
    with pytest.raises(gl.GraphCastError, match="network Unconnected"):
        variant.export(tmp_path / "exported")
    loaded = gl.load_model(tmp_path, precision="float32", network=Unconnected)
    xr.testing.assert_identical(loaded.forecast(weather, "6h"), forecast)


def test_making_a_model_changes_no_setting_of_jax(monkeypatch):
    monkeypatch.setattr(jax.config, "update", lambda *setting: pytest.fail(f"set {setting}"))
    assert gl.load_model("demo").stepper().task.frames == 2


@pytest.mark.slow
def test_a_bfloat16_gradient_passes_through_vmap_and_chunks():
    # On a CPU, chunks of bfloat16 pass as other bits, whose gradients must never be added up.
    exact = tiny.model(noise=2)
    frames, forcings = exact.to_arrays(tiny.weather().isel(time=[0, 1]), steps=2)
    keys = jax.random.split(jax.random.key(0), 2)

    def gradient(model, schedule):
        def loss(params, static_inputs):
            rollout = partial(model.stepper(schedule).rollout, params, static_inputs)
            return ((jax.vmap(partial(rollout, frames, forcings))(keys) - frames[-1]) ** 2).mean()

        return jax.jit(jax.grad(loss))(model.params, model.static_inputs(schedule))

    ours = gradient(replace(exact, precision="bfloat16"), Schedule(32, 64, cpu=True))
    for module, weights in gradient(exact, Schedule()).items():
        found, expected = (ravel_pytree(each)[0] for each in (ours[module], weights))
        assert np.linalg.norm(found - expected) < 0.1 * np.linalg.norm(expected), module
