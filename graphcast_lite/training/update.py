"""One update, as pure functions: each device's gradient, then one step of the optimiser."""

from functools import partial
from typing import Any, NamedTuple

import haiku as hk
import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Float

from graphcast_lite.model.step import StaticInputs, Stepper
from graphcast_lite.runtime.compiling import jit
from graphcast_lite.training.augment import augment
from graphcast_lite.training.config import Augment, Optimizer
from graphcast_lite.training.loader import Samples
from graphcast_lite.training.loss import forecast_loss
from graphcast_lite.training.sharding import SPLIT, WHOLE, Devices


class State(NamedTuple):
    params: hk.Params
    average: hk.Params  # a running mean of `params`: the weights that are validated and kept
    optimizer: optax.OptState


class Gradient(NamedTuple):
    """Sums over samples, with a leading axis of devices."""

    params: hk.Params
    losses: Float[Array, "devices outputs"]


class Outcome(NamedTuple):
    losses: Float[Array, " outputs"]
    gradient_norm: Float[Array, ""]
    votes: Float[Array, " questions"]


def optimizer(settings: Optimizer, rate: Any) -> optax.GradientTransformation:
    def is_matrix(params: hk.Params) -> Any:
        return jax.tree.map(lambda weight: weight.ndim > 1, params)

    b1, b2, decay = settings.beta1, settings.beta2, settings.weight_decay
    step = optax.adamw(rate, b1, b2, weight_decay=decay, mask=is_matrix)
    if settings.name == "muon":
        step = optax.contrib.muon(
            rate,
            beta=b1,
            weight_decay=decay,
            adam_b1=b1,
            adam_b2=b2,
            consistent_rms=0.2,  # steps the size of AdamW's, so that one learning rate suits both
            muon_weight_dimension_numbers=partial(hk.data_structures.map, _hidden_matrix),
        )
    return optax.chain(optax.clip_by_global_norm(settings.clip), step)


def _hidden_matrix(module: str, name: str, weight: Array) -> Any:
    """Muon is for matrices between latent vectors. The other weights are left to Adam."""
    outer = (module == "output" and name != "w0") or (module.startswith("embed") and name == "w0")
    hidden = getattr(weight, "ndim", 0) == 2 and not outer
    return optax.contrib.MuonDimensionNumbers() if hidden else None


def over_devices(devices: Devices, function: Any, shared: Any, samples: Samples) -> Any:
    """`function(*shared, its samples)` on each device, stacked. Nothing passes between them."""

    def on_device(shared: Any, samples: Samples) -> Any:
        return jax.tree.map(lambda x: x[None], function(*shared, samples))

    specs: dict[str, Any] = {"in_specs": (WHOLE, SPLIT), "out_specs": SPLIT}
    return jax.shard_map(on_device, mesh=devices.mesh, check_vma=False, **specs)(shared, samples)


def sum_over(samples: Samples, function: Any) -> Any:
    """The sum of `function(sample)`, each weighted by its share."""
    if len(samples.share) == 1:  # the compiler does better without an axis of length one
        return function(jax.tree.map(lambda x: x[0], samples)) * samples.share[0]
    return jnp.tensordot(samples.share, jax.vmap(function)(samples), 1, precision="highest")


@partial(jit, static_argnums=(0, 1, 2))
def gradient(
    devices: Devices,
    stepper: Stepper,
    settings: Augment,
    params: hk.Params,
    world: StaticInputs,
    weights: Float[Array, "outputs lat"],
    samples: Samples,
) -> Gradient:
    def loss(params: hk.Params, world: StaticInputs, weights: Array, samples: Samples) -> Any:
        def of_sample(sample: Samples) -> Array:
            planet, window = augment(settings, stepper.task, sample.seed, world, sample.window)
            return forecast_loss(stepper, params, planet, window, sample.clock, weights).mean(0)

        losses = sum_over(samples, of_sample)
        return losses.sum(), losses

    shared = params, world, weights
    return Gradient(*over_devices(devices, jax.grad(loss, has_aux=True), shared, samples))


@partial(jax.jit, donate_argnums=0)
def accumulate(total: Any, more: Any) -> Any:
    return jax.tree.map(jnp.add, total, more)


@partial(jit, static_argnums=0, donate_argnames="state")
def apply(
    settings: Optimizer,
    state: State,
    total: Gradient,
    votes: Float[Array, "devices questions"],
    rate: float,
    update: int,
) -> tuple[State, Outcome]:
    """Add up the devices' gradients, the only time that they talk, and take the step.

    `votes` travel with them, so that all processes agree on when to save and when to stop.
    """
    total, votes = jax.tree.map(lambda x: x.sum(axis=0), (total, votes))
    steps, moments = optimizer(settings, rate).update(total.params, state.optimizer, state.params)
    params = optax.apply_updates(state.params, steps)
    # Early on, the mean reaches back over about a tenth of the updates so far.
    decay = jnp.minimum(settings.average, update / (update + 10))
    average = optax.incremental_update(params, state.average, 1 - decay)
    outcome = Outcome(total.losses, optax.tree.norm(total.params), votes)
    return State(params, average, moments), outcome
