"""Scoring the model on held-out weather, beside persistence: the forecast that nothing changes."""

from functools import partial, reduce
from typing import NamedTuple

import haiku as hk
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from graphcast_lite.model import StaticInputs, Stepper
from graphcast_lite.runtime.compiling import jit
from graphcast_lite.training.data.loader import Batch, Loader, Samples
from graphcast_lite.training.losses import Loss, Members, Truth, crps, mse
from graphcast_lite.training.objective import LossWeights, normalise, score_steps
from graphcast_lite.training.sharding import Devices
from graphcast_lite.training.update import accumulate, member_keys, over_devices, sum_over

fair_crps = partial(crps, bias=0.0)


class Scores(NamedTuple):
    """`by_channel` has RMSE and, for an ensemble, CRPS, in physical units, and spread over error.

    An ensemble's RMSE is that of its mean. A channel that is always missing has NaN.
    """

    loss: Float[np.ndarray, " steps"]
    persistence_loss: Float[np.ndarray, " steps"]
    by_channel: dict[str, Float[np.ndarray, "steps outputs"]]


def choose_windows(windows: np.ndarray, most: int) -> Batch:
    """At most `most` windows, from all parts of the period and all times of day.

    Their seeds are fixed, so every validation of an ensemble draws the same noise.
    """
    parts = np.array_split(windows, min(most, len(windows)))
    chosen = np.array([part[number % len(part)] for number, part in enumerate(parts)])
    return Batch(chosen, np.arange(len(chosen), dtype=np.uint32))


def validate(
    loader: Loader,
    batch: Batch,
    stepper: Stepper,
    params: hk.Params,
    static_inputs: StaticInputs,
    weights: LossWeights,
    loss: Loss,
    members: int,
) -> Scores:
    """Score forecasts of `members` members (0 for one without noise) on the windows of `batch`."""
    loss = fair_crps if loss is crps else loss
    fixed = loader.devices, stepper, loss, members, params, static_inputs, weights
    rounds = loader.load([batch], batch.frames.shape[1])
    total = reduce(accumulate, (jax.block_until_ready(_sums(*fixed, each)) for each in rounds))
    ours, theirs, covered, *sums = np.array(total, np.float64).swapaxes(0, 1)
    squares, persistence_squares, distance, variance = sums / np.where(covered > 0, covered, np.nan)
    unit = np.asarray(static_inputs.scales.output_stddev).ravel()
    by_channel = {
        "rmse": unit * np.sqrt(squares),
        "persistence_rmse": unit * np.sqrt(persistence_squares),
    }
    if members:  # the factor makes 1 the ratio of a calibrated ensemble of any size
        ratio = (members + 1) / members * variance / np.where(squares > 0, squares, np.nan)
        by_channel |= {"crps": unit * distance, "spread_over_error": np.sqrt(ratio)}
    channels = np.asarray(weights.channels)
    return Scores(ours @ channels, theirs @ channels, by_channel)


@partial(jit, static_argnums=(0, 1, 2, 3))
def _sums(
    devices: Devices,
    stepper: Stepper,
    loss: Loss,
    members: int,
    params: hk.Params,
    static_inputs: StaticInputs,
    weights: LossWeights,
    samples: Samples,
) -> Float[Array, "steps 7 outputs"]:
    """The means over the globe from which `validate` makes its scores, summed over samples."""

    def on_device(
        params: hk.Params, static_inputs: StaticInputs, weights: LossWeights, samples: Samples
    ) -> Array:
        scales, sphere = static_inputs.scales, weights.sphere

        def score(start: Truth, frames: Members, observed: Truth) -> Array:
            forecast, truth = normalise(scales, frames, observed)
            persistence, _ = normalise(scales, start[None], observed)
            means = [
                loss(forecast, truth, sphere),
                loss(jnp.broadcast_to(persistence, forecast.shape), truth, sphere),
                sphere.mean(jnp.isfinite(observed)),
                mse(forecast.mean(axis=0, keepdims=True), truth, sphere),
                mse(persistence, truth, sphere),
                fair_crps(forecast, truth, sphere),
                sphere.mean(forecast.var(axis=0, ddof=min(members, 1))),
            ]
            return jnp.stack(means)

        def of_sample(sample: Samples) -> Array:
            of_step = partial(score, jnp.asarray(sample.window)[stepper.task.frames - 1])
            arrays = params, static_inputs, sample.window, sample.forcings
            return score_steps(stepper, *arrays, of_step, member_keys(sample.seed, members))

        return sum_over(samples, of_sample)

    return over_devices(devices, on_device, (params, static_inputs, weights), samples).sum(axis=0)
