"""Swish and LayerNorm: computed in float32, rounded once, and with gradients that keep little."""

from functools import partial

import jax
import jax.numpy as jnp
from jax.ad_checkpoint import checkpoint_name
from jax.typing import DTypeLike
from jaxtyping import Array, Float

EPSILON = 1e-5
HIDDEN = "hidden"  # the name under which `jax.checkpoint` can keep the input of a swish
LANES = 16  # float32 numbers in a CPU's widest vector

Rows = Float[Array, "rows width"]
Vector = Float[Array, " width"]


def swish(x: Rows, bias: Vector, dtype: DTypeLike) -> Rows:
    """`swish(x + bias)` as `dtype`."""
    if dtype == jnp.float32:
        return _swish(checkpoint_name(x + bias, HIDDEN))
    return _rounded_swish(x, bias, dtype)


def layer_norm(x: Rows, bias: Vector, scale: Vector, offset: Vector, dtype: DTypeLike) -> Rows:
    """`LayerNorm(x + bias)` as `dtype`, where each row of `x + bias` already has mean zero."""
    if dtype == jnp.float32:
        return _layer_norm(x + bias, scale, offset)
    return _rounded_layer_norm(x, bias, scale, offset, dtype)


def _swish(x: Rows) -> Rows:
    half = 0.5 * x
    return half + half * jnp.tanh(half)  # x * sigmoid(x), in fewer instructions


def _layer_norm(x: Rows, scale: Vector, offset: Vector) -> Rows:
    return x * _inverse_stddev(x) * scale + offset


def _inverse_stddev(x: Rows) -> Float[Array, "rows 1"]:
    return jax.lax.rsqrt(_row_mean(x * x) + EPSILON)


# Below float32, a gradient keeps only the rounded input of each function.


@partial(jax.custom_vjp, nondiff_argnums=(2,))
def _rounded_swish(x: Rows, bias: Vector, dtype: DTypeLike) -> Rows:
    return _swish(x + bias).astype(dtype)


def _swish_forward(x: Rows, bias: Vector, dtype: DTypeLike) -> tuple[Rows, Array]:
    kept = checkpoint_name((x + bias).astype(dtype).view(jnp.uint16), HIDDEN)  # see `bits`
    return _swish(kept.view(dtype).astype(jnp.float32)).astype(dtype), kept


def _swish_backward(dtype: DTypeLike, kept: Array, cotangent: Rows) -> tuple[Rows, Vector]:
    x = _stored(kept).view(dtype).astype(jnp.float32)
    _, for_x = jax.jvp(_swish, (x,), (cotangent.astype(jnp.float32),))
    for_x = _stored(for_x.astype(dtype)).astype(jnp.float32)
    return for_x, _column_sum(for_x)


@partial(jax.custom_vjp, nondiff_argnums=(4,))
def _rounded_layer_norm(
    x: Rows, bias: Vector, scale: Vector, offset: Vector, dtype: DTypeLike
) -> Rows:
    return _layer_norm(x + bias, scale, offset).astype(dtype)


def _layer_norm_forward(
    x: Rows, bias: Vector, scale: Vector, offset: Vector, dtype: DTypeLike
) -> tuple[Rows, tuple[Array, ...]]:
    return _layer_norm(x + bias, scale, offset).astype(dtype), (x.astype(dtype), bias, scale)


def _layer_norm_backward(
    dtype: DTypeLike, kept: tuple[Array, ...], cotangent: Rows
) -> tuple[Array, ...]:
    x, bias, scale = kept
    inverse_stddev = _inverse_stddev(x := _stored(x) + bias)
    cotangent = jax.lax.platform_dependent(
        cotangent, cpu=_stored, default=lambda x: x
    )  # read 4 times
    unit, cotangent = x * inverse_stddev, cotangent.astype(jnp.float32)
    for_unit = cotangent * scale
    for_x = inverse_stddev * (for_unit - unit * _row_mean(for_unit * unit))
    for_x = _stored(for_x.astype(dtype)).astype(jnp.float32)
    return for_x, _column_sum(for_x), _column_sum(cotangent * unit), _column_sum(cotangent)


def _stored(x: Array) -> Array:
    """Make the compiler read `x` itself. It would rather keep a float32 array that `x` is from."""
    return jax.lax.optimization_barrier(x)


_rounded_swish.defvjp(_swish_forward, _swish_backward)
_rounded_layer_norm.defvjp(_layer_norm_forward, _layer_norm_backward)


# XLA's CPU compiler does not vectorise a sum, nor fuse it with what is summed. It does both for
# the addition of slices, which leaves little to sum.


@jax.custom_jvp
def _row_mean(x: Rows) -> Float[Array, "rows 1"]:
    return _sum(x, axis=1, slices=x.shape[1] // LANES)[:, None] / x.shape[1]


_row_mean.defjvps(lambda tangent, mean, x: tangent.mean(axis=1, keepdims=True))


def _column_sum(x: Rows) -> Vector:
    return _sum(x, axis=0, slices=8)


@partial(jax.jit, static_argnames=("axis", "slices"))
def _sum(x: Rows, axis: int, slices: int) -> Array:
    def on_cpu(x: Rows) -> Array:
        if slices > 1 and x.shape[axis] % slices == 0:
            first, *others = jnp.split(x, slices, axis)
            x = sum(others, first)
        return x.sum(axis)

    return jax.lax.platform_dependent(x, cpu=on_cpu, default=partial(jnp.sum, axis=axis))
