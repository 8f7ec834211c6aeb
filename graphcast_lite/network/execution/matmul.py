"""The matrix product that every layer uses, in the form that each device runs fastest."""

from functools import partial

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

TILE = 32  # accelerators multiply whole tiles, and fall back to slow code for ragged sizes
OVER_ROWS = (((0,), (0,)), ((), ()))  # `x.T @ y`, which a CPU multiplies without transposing `x`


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
    # A CPU uses its bfloat16 instructions only for a float32 result. An accelerator is held back
    # by memory traffic, so there the result is stored in bfloat16.
    return jax.lax.platform_dependent(
        x,
        w.astype(x.dtype),
        cpu=partial(jnp.dot, preferred_element_type=jnp.float32),
        default=lambda x, w: jnp.dot(x, w).astype(jnp.float32),
    )


def _backward(saved: tuple[Array, Array], cotangent: Array) -> tuple[Array, Array]:
    """Left to itself, JAX would multiply by the float32 cotangent, at half the speed or less."""
    x, w = saved
    cotangent = cotangent.astype(x.dtype)
    return (
        _low_precision(cotangent, w.T).astype(x.dtype),
        jax.lax.dot_general(x, cotangent, OVER_ROWS, preferred_element_type=jnp.float32),
    )


_low_precision.defvjp(lambda x, w: (_low_precision(x, w), (x, w)), _backward)
