"""A layout's edges in the kernel's order: a tile holds whole groups, each in adjacent rows."""

from typing import NamedTuple

import jax.numpy as jnp
from jax.typing import ArrayLike
from jaxtyping import Array, Int32

from graphcast_lite.geometry.layout import EdgeSet
from graphcast_lite.network.execution.hopper.operands import ROW_MULTIPLE, TILE, Groups


class Tiling(NamedTuple):
    """Row indices for each edge. Those of the padding are 0, because the kernel checks none."""

    features: Int32[Array, " rows"]
    senders: Int32[Array, " rows"]
    receivers: Int32[Array, " rows"]
    groups: Groups


def tile_edges(edges: EdgeSet) -> Tiling:
    """Reorder an edge set that is in one chunk."""
    links = edges.links
    _, slots, groups = links.filled.shape
    per_tile = TILE // slots
    more_groups = -groups % (per_tile * ROW_MULTIPLE // TILE)

    def in_tiles(values: ArrayLike) -> Array:
        by_group = jnp.where(links.filled[0], jnp.reshape(values, (-1, groups)), 0).T
        tiles = jnp.pad(by_group, ((0, more_groups), (0, 0))).reshape(-1, per_tile * slots)
        return jnp.pad(tiles, ((0, 0), (0, TILE % slots))).ravel().astype(jnp.int32)

    receivers = jnp.arange(groups) if links.receivers is None else links.receivers.ids
    return Tiling(
        in_tiles(edges.feature_rows.ids),
        in_tiles(links.senders.ids),
        in_tiles(receivers),
        Groups(in_tiles(links.filled).astype(jnp.float32), slots, groups),
    )
