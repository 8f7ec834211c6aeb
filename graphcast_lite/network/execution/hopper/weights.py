"""From an MLP's weights to the kernel's."""

from typing import NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, BFloat16, Float

from graphcast_lite.network.execution.hopper.operands import HALF, THREAD_ORDER, WIDTH, Weights
from graphcast_lite.network.mlp import MLP

BF16 = jnp.bfloat16


class Projection(NamedTuple):
    """An input's share of the first layer, which makes a term's table of it."""

    w: BFloat16[Array, "512 512"]
    b: BFloat16[Array, " 512"] | None

    def __call__(self, x: BFloat16[Array, "rows 512"]) -> BFloat16[Array, "rows 512"]:
        return x @ self.w if self.b is None else x @ self.w + self.b


class PreparedMLP(NamedTuple):
    """The kernel multiplies an MLP's first input. The others are projected before it starts."""

    weights: Weights
    projections: tuple[Projection, ...]


def fits(update: object) -> bool:
    """Whether `update` is an MLP that the kernel can compute."""
    if type(update) is not MLP or len(update.w) != 1:
        return False
    (first, *others), (hidden, outputs) = update.shares, update.w[0].shape
    narrow_enough = len(first) <= WIDTH and outputs <= WIDTH
    return hidden == WIDTH and narrow_enough and all(len(share) == WIDTH for share in others)


def prepare(mlp: MLP) -> PreparedMLP:
    """Halve, pad, reorder and round the weights of an MLP that `fits`."""
    (first, *others), (b0, b1) = mlp.shares, mlp.b
    more_outputs = 0, -len(b1) % HALF
    scale, offset = (
        None if v is None else v[None, THREAD_ORDER].astype(BF16) for v in (mlp.scale, mlp.offset)
    )
    weights = Weights(
        jnp.pad(first / 2, ((0, WIDTH - len(first)), (0, 0))).astype(BF16),
        None if others else b0 / 2,
        jnp.pad(mlp.w[0], ((0, 0), more_outputs)).astype(BF16),
        jnp.pad(b1, more_outputs),
        scale,
        offset,
    )
    # cuBLAS adds a bias at no cost, so the last projection takes it, if there is one.
    biases = [as_term(b0) if share is others[-1] else None for share in others]
    return PreparedMLP(weights, tuple(map(Projection, map(as_term, others), biases)))


def as_term(x: Float[Array, "*rows 512"]) -> BFloat16[Array, "*rows 512"]:
    """Part of the first layer, or of its result, in the form of a term."""
    # The same as x[..., THREAD_ORDER], but a transposition is cheaper than a gather.
    return (x / 2).reshape(-1, 4, 4, 2).swapaxes(1, 2).reshape(x.shape).astype(BF16)
