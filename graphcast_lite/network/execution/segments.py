"""Moving between nodes and the rows that belong to them: gather one way, sum the other.

Each is the other's gradient. With tables (see `geometry.layout`) both only ever gather, so they
are fast and give the same bits on every run. Without, they are JAX's and jraph's own operations.
"""

from functools import partial

import jax
import jax.numpy as jnp
import jraph
from jax.typing import ArrayLike
from jaxtyping import Array, Float

from graphcast_lite.geometry.layout import Segments


def gather(nodes: Float[Array, "nodes width"], segments: Segments | None) -> Array:
    """Each row's node. A padding row gets an arbitrary one."""
    if segments is None:
        return nodes
    if not segments.tables:
        return nodes.at[segments.ids].get(mode="clip", wrap_negative_indices=False)
    return _gather(nodes, segments, len(nodes))


def segment_sum(rows: Float[Array, "rows width"], segments: Segments | None, count: int) -> Array:
    """The sum of the rows of each of `count` nodes, added up in float32."""
    if segments is None:
        return rows
    if not segments.tables:
        return jraph.segment_sum(rows.astype(jnp.float32), segments.ids, count).astype(rows.dtype)
    return _sum(rows, segments, count)


def segment_max(rows: Float[Array, "rows width"], segments: Segments | None, count: int) -> Array:
    """The largest of the rows of each of `count` nodes, or minus infinity if it has none."""
    if segments is None:
        return rows
    if not segments.tables:
        return jraph.segment_max(rows, segments.ids, count)
    # No row is listed twice, so the gradient of this gather writes to each place once.
    read = partial(_read, rows, fill_value=-jnp.inf, unique_indices=True)
    columns = jnp.concatenate([read(table).max(axis=0) for table in segments.tables])
    if segments.owners is None:
        return columns
    nothing = jnp.full((count, *rows.shape[1:]), -jnp.inf, rows.dtype)
    return nothing.at[segments.owners].set(columns, mode="drop", unique_indices=True)


@partial(jax.custom_vjp, nondiff_argnums=(2,))
def _gather(nodes: Array, segments: Segments, count: int) -> Array:
    return gather(nodes, Segments(segments.ids))


@partial(jax.custom_vjp, nondiff_argnums=(2,))
def _sum(rows: Array, segments: Segments, count: int) -> Array:
    sums = [_read(rows, table).sum(axis=0, dtype=jnp.float32) for table in segments.tables]
    columns = jnp.concatenate(sums).astype(rows.dtype)
    if segments.owners is None:
        return columns
    return jraph.segment_sum(columns, segments.owners, count, unique_indices=True)


def _read(
    array: Array, index: ArrayLike, fill_value: float = 0, unique_indices: bool = False
) -> Array:
    return array.at[index].get(
        mode="fill",
        fill_value=fill_value,
        unique_indices=unique_indices,
        wrap_negative_indices=False,
    )


_gather.defvjp(
    lambda nodes, segments, count: (_gather(nodes, segments, count), segments),
    lambda count, segments, cotangent: (_sum(cotangent, segments, count), None),
)
_sum.defvjp(
    lambda rows, segments, count: (_sum(rows, segments, count), segments.ids),
    lambda count, ids, cotangent: (_read(cotangent, ids), None),
)
