"""The matrix product that every layer uses, in the form that each device runs fastest."""

from functools import partial

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

TILE = 32  # accelerators multiply whole tiles, and fall back to slow code for ragged sizes


def matmul(x: Float[Array, "rows inputs"], w: Float[Array, "inputs outputs"]) -> Array:
    """`x @ w` as float32, from factors in the precision of `x`. The weights are float32."""
    outputs = w.shape[1]
    more_in, more_out = (-size % TILE if size > 2 * TILE else 0 for size in w.shape)
    if more_in or more_out:
        x, w = jnp.pad(x, ((0, 0), (0, more_in))), jnp.pad(w, ((0, more_in), (0, more_out)))
    if x.dtype == jnp.float32:
        return jnp.dot(x, w, precision="highest")[:, :outputs]
    return _low_precision(x, w)[:, :outputs]


@jax.custom_vjp
def _low_precision(x: Array, w: Array) -> Array:
    return _rows_times(x, w, axis=0)


def _backward(saved: tuple[Array, Array], cotangent: Array) -> tuple[Array, Array]:
    """Left to itself, JAX would multiply by the float32 cotangent, at half the speed or less."""
    x, w = saved
    cotangent = cotangent.astype(x.dtype)
    return _rows_times(cotangent, w, axis=1).astype(x.dtype), _dot(
        x, cotangent, (0, 0), jnp.float32
    )


_low_precision.defvjp(lambda x, w: (_low_precision(x, w), (x, w)), _backward)


@partial(jax.jit, static_argnames="axis")
def _rows_times(x: Array, w: Array, axis: int) -> Array:
    # A CPU uses its bfloat16 instructions only for a float32 result. An accelerator is held back
    # by memory traffic, so there the result is stored in bfloat16.
    return jax.lax.platform_dependent(
        x,
        w.astype(x.dtype),
        cpu=lambda x, w: _dot(_untransposed(x), w, (1, axis), jnp.float32),
        default=lambda x, w: _dot(x, w, (1, axis), x.dtype).astype(jnp.float32),
    )


def _untransposed(x: Array) -> Array:
    """Before 0.12, the CPU compiler may merge a transpose of `x` into a product that then fails."""
    return x if jax.__version_info__ >= (0, 12) else jax.lax.optimization_barrier(x)


def _dot(a: Array, b: Array, axes: tuple[int, int], result: jax.typing.DTypeLike) -> Array:
    """Sum over one axis of each. After an explicit transpose, a CPU would work in float32."""
    return jnp.tensordot(a, b, axes, preferred_element_type=result)
