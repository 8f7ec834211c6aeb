"""What the kernel computes, in plain jax.numpy. It rounds where the kernel does."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, BFloat16

from graphcast_lite.network.execution.activations import EPSILON
from graphcast_lite.network.execution.hopper.operands import (
    THREAD_ORDER,
    TILE,
    WIDTH,
    Groups,
    Results,
    Term,
    Weights,
)

BF16, F32 = jnp.bfloat16, jnp.float32


def plain_mlp(
    weights: Weights,
    x: BFloat16[Array, "rows 512"] | None,
    terms: tuple[Term, ...] = (),
    residual: BFloat16[Array, "rows 512"] | None = None,
    groups: Groups | None = None,
) -> Results:
    """`out = LayerNorm(swish(2 (x @ w0 + b0 + terms)) @ w1 + b1)`, on any device.

    Returns `out`, added to `residual` if there is one, and the sums of `out` over `groups`.
    """
    parts = [table if rows is None else table[rows] for table, rows in terms]
    if len(parts) > 1:
        parts[-2:] = [parts[-2] + parts[-1]]
    halved = sum(part.astype(F32)[:, THREAD_ORDER] for part in parts)
    if weights.b0 is not None:
        halved += weights.b0
    if x is not None and weights.w0 is not None:
        halved += jnp.dot(x, weights.w0, preferred_element_type=F32)
    hidden = jax.nn.swish(2 * halved).astype(BF16)
    exact = jnp.dot(hidden, weights.w1, preferred_element_type=F32) + weights.b1

    out = exact.astype(BF16)
    if weights.scale is not None and weights.offset is not None:
        out *= jax.lax.rsqrt(jnp.mean(exact**2, axis=1, keepdims=True) + EPSILON).astype(BF16)
        out = out * weights.scale[:, THREAD_ORDER] + weights.offset[:, THREAD_ORDER]
    if groups is None:
        return Results(out if residual is None else residual + out, None)

    out *= groups.filled[:, None].astype(BF16)
    grouped = out.reshape(-1, TILE, WIDTH)[:, : TILE // groups.slots * groups.slots]
    sums = grouped.reshape(-1, groups.slots, WIDTH).sum(axis=1, dtype=F32).astype(BF16)
    return Results(None if residual is None else residual + out, sums[: groups.count])
