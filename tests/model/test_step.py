"""The pure step and rollout, and the helpers between Datasets and arrays."""

import jax
import numpy as np
import pytest
import xarray as xr

import graphcast_lite as gl


@pytest.fixture(scope="module")
def arrays(parity_model, parity_weather):
    frames, forcings = parity_model.to_arrays(parity_weather.isel(time=[0, 1]), steps=2)
    return parity_model.params, parity_model.static_inputs(weather=parity_weather), frames, forcings


def test_arrays_and_back(parity_model, parity_weather):
    frames, forcings = parity_model.to_arrays(parity_weather)
    back = parity_model.to_dataset(frames, parity_weather.time)
    xr.testing.assert_equal(back, parity_weather[list(parity_model.task.target_variables)])
    assert (back.temperature.units, len(forcings.clock)) == ("K", 6)


def test_a_gap_in_time_is_refused(parity_model, parity_weather):
    with pytest.raises(gl.GraphCastError, match="2022-01-01T00"):
        parity_model.to_arrays(parity_weather.isel(time=[0, 1, 3]))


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
