"""One update, as pure functions: each device's gradient, then one step of the optimiser."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import haiku as hk
import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, Float, PRNGKeyArray, PyTree

from graphcast_lite.model.step import StaticInputs, Stepper
from graphcast_lite.runtime.compiling import jit
from graphcast_lite.training.config.settings import Augment, Optimizer
from graphcast_lite.training.data.augment import augment
from graphcast_lite.training.data.loader import Samples
from graphcast_lite.training.losses import Loss
from graphcast_lite.training.objective import LossWeights, forecast_loss
from graphcast_lite.training.sharding import SPLIT, WHOLE, Devices
from graphcast_lite.training.soap import scale_by_soap


class State(NamedTuple):
    """All that an update changes. Frozen weights are no part of it."""

    params: hk.Params
    average: hk.Params  # a running mean of `params`: the weights that are validated and kept
    optimizer: optax.OptState


@dataclass(frozen=True)
class Objective:
    """What a stage minimises. The gradient is compiled once for each."""

    loss: Loss
    members: int  # 0 for one forecast without noise
    augment: Augment


class Gradient(NamedTuple):
    """Sums over samples, with a leading axis of devices."""

    params: hk.Params
    losses: Float[Array, "devices outputs"]


class Outcome(NamedTuple):
    """What the host reads of an update."""

    losses: Float[Array, " outputs"]
    gradient_norm: Float[Array, ""]
    votes: Float[Array, " questions"]


def optimizer(settings: Optimizer, rate: float | Array) -> optax.GradientTransformation:
    """Clipping, then the chosen optimiser at the learning rate `rate`."""

    def is_matrix(params: hk.Params) -> PyTree:
        return jax.tree.map(lambda weight: weight.ndim > 1, params)

    b1, b2, decay = settings.beta1, settings.beta2, settings.weight_decay
    step = optax.adamw(rate, b1, b2, weight_decay=decay, mask=is_matrix)
    if settings.name == "soap":
        decayed = optax.add_decayed_weights(decay, is_matrix)
        step = optax.chain(scale_by_soap(b1, b2), decayed, optax.scale_by_learning_rate(rate))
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


def initial_state(settings: Optimizer, params: hk.Params) -> State:
    """The state before the first update of `params`, in NumPy arrays."""
    shapes = jax.eval_shape(optimizer(settings, 0.0).init, params)
    moments = jax.tree.map(lambda x: np.zeros(x.shape, x.dtype), shapes)
    return jax.tree.map(np.array, State(params, params, moments))


def _hidden_matrix(
    module: str, name: str, weight: Array
) -> optax.contrib.MuonDimensionNumbers | None:
    """Muon is for matrices between latent vectors. The other weights are left to Adam."""
    outer = (module == "output" and name != "w0") or (module.startswith("embed") and name == "w0")
    hidden = getattr(weight, "ndim", 0) == 2 and not outer
    return optax.contrib.MuonDimensionNumbers() if hidden else None


def over_devices(
    devices: Devices, function: Callable[..., PyTree], shared: PyTree, samples: Samples
) -> PyTree:
    """`function(*shared, its samples)` on each device, stacked. Nothing passes between them."""

    def on_device(shared: PyTree, samples: Samples) -> PyTree:
        return jax.tree.map(lambda x: x[None], function(*shared, samples))

    return jax.shard_map(
        on_device, mesh=devices.mesh, in_specs=(WHOLE, SPLIT), out_specs=SPLIT, check_vma=False
    )(shared, samples)


def sum_over(samples: Samples, function: Callable[[Samples], Array]) -> Array:
    """The sum of `function(sample)`, each weighted by its share."""
    if len(samples.share) == 1:  # the compiler does better without an axis of length one
        return function(jax.tree.map(lambda x: x[0], samples)) * samples.share[0]
    return jnp.tensordot(samples.share, jax.vmap(function)(samples), 1, precision="highest")


def member_keys(seed: Array, members: int) -> PRNGKeyArray | None:
    """A key for each member's noise, independent of the augmentation's."""
    key = jax.random.fold_in(jax.random.key(seed), 2**31)
    return jax.random.split(key, members) if members else None


@partial(jit, static_argnums=(0, 1, 2))
def gradient(
    devices: Devices,
    stepper: Stepper,
    objective: Objective,
    params: hk.Params,
    frozen: hk.Params,
    static_inputs: StaticInputs,
    weights: LossWeights,
    samples: Samples,
) -> Gradient:
    """The gradient of each device's samples' loss with respect to `params`, not to `frozen`."""

    def loss(
        params: hk.Params,
        frozen: hk.Params,
        static_inputs: StaticInputs,
        weights: LossWeights,
        samples: Samples,
    ) -> tuple[Array, Array]:
        def of_sample(sample: Samples) -> Array:
            key, keys = jax.random.key(sample.seed), member_keys(sample.seed, objective.members)
            plain = static_inputs, sample.window, sample.forcings
            varied = augment(objective.augment, stepper.task, key, *plain)
            whole = {**params, **frozen}
            return forecast_loss(stepper, whole, *varied, weights, objective.loss, keys).mean(0)

        losses = sum_over(samples, of_sample)
        return losses.sum(), losses

    shared = params, frozen, static_inputs, weights
    return Gradient(*over_devices(devices, jax.grad(loss, has_aux=True), shared, samples))


@partial(jax.jit, donate_argnums=0)
def accumulate(total: PyTree, more: PyTree) -> PyTree:
    """The sum of two trees, in the memory of the first."""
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
    """Sum the gradients over the devices, which is all their communication, and take the step.

    `votes` are summed too, so that all processes agree on when to save and when to stop.
    """
    total, votes = jax.tree.map(lambda x: x.sum(axis=0), (total, votes))
    steps, moments = optimizer(settings, rate).update(total.params, state.optimizer, state.params)
    params = optax.apply_updates(state.params, steps)
    # Early on, the mean reaches back over about a tenth of the updates so far.
    decay = jnp.minimum(settings.average, update / (update + 10))
    average = optax.incremental_update(params, state.average, 1 - decay)
    outcome = Outcome(total.losses, optax.tree.norm(total.params), votes)
    return State(params, average, moments), outcome
