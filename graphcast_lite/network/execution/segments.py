"""Moving between nodes and the rows that belong to them: gather one way, sum the other.

Each is the other's gradient. With tables (see `geometry.layout`) both only ever gather, so they
are fast and give the same bits on every run. Without, they are JAX's and jraph's own operations.
"""

from functools import partial

import jax
import jax.numpy as jnp
import jraph
import numpy as np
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
    return _per_node(
        [read(table).max(axis=0) for table in segments.tables], segments, count, -jnp.inf
    )


def add_to_segments(
    totals: Float[Array, "nodes width"], rows: Float[Array, "rows width"], segments: Segments
) -> Float[Array, "nodes width"]:
    """Add each row to the total of its node."""
    owners, unique = segments.ids, bool(segments.tables)
    if unique:
        rows = jnp.concatenate(_column_sums(rows, segments))
        owners = np.arange(len(rows)) if segments.owners is None else segments.owners
    return totals.at[owners].add(
        rows.astype(totals.dtype), mode="drop", unique_indices=unique, wrap_negative_indices=False
    )


@partial(jax.custom_vjp, nondiff_argnums=(2,))
def _gather(nodes: Array, segments: Segments, count: int) -> Array:
    return gather(nodes, Segments(segments.ids))


@partial(jax.custom_vjp, nondiff_argnums=(2,))
def _sum(rows: Array, segments: Segments, count: int) -> Array:
    return _per_node(
        [x.astype(rows.dtype) for x in _column_sums(rows, segments)], segments, count, 0
    )


def _column_sums(rows: Array, segments: Segments) -> list[Array]:
    return [_read(rows, table).sum(axis=0, dtype=jnp.float32) for table in segments.tables]


def _per_node(results: list[Array], segments: Segments, count: int, empty: float) -> Array:
    """From a result for each column of each table to one for each of `count` nodes."""
    _, *width = results[0].shape
    if segments.owners is None:
        rest = jnp.full((count - sum(map(len, results)), *width), empty, results[0].dtype)
        return jnp.concatenate([*results, rest])
    nothing = jnp.full((count, *width), empty, results[0].dtype)
    return nothing.at[segments.owners].set(
        jnp.concatenate(results), mode="drop", unique_indices=True
    )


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
