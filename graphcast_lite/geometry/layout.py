"""Edges arranged so that a network never has to scatter.

Adding messages to their receivers one by one is slow on every device, and on a GPU the order of
the additions, and so the last bits of the sum, change from run to run. So the edges into a node
are divided into *groups* with a fixed number of *slots*. Stored as `[slot, group]`, a group's sum
is a dense sum over the first axis. What remains, the groups of a node, goes through tables.

Groups are further cut into equal *chunks*, which a network can work through one at a time.
"""

from itertools import count
from math import prod
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import Bool, Float, Int
from numpy.typing import DTypeLike

from graphcast_lite.geometry.graph import Edges, Graph

NOWHERE = 2**30  # an index past the end of any array: reads give zero, writes are dropped
ALIGNMENT = 8  # a GPU copies a matrix with any other number of rows before multiplying it


class Segments(NamedTuple):
    """The node that each row of an array belongs to and, optionally, the rows of each node.

    Nodes with a similar number of rows share a table, in which a column lists one node's rows.
    `owners` names the node of every column, or is None when they simply count up.
    """

    ids: Int[np.ndarray, "*chunks rows"]
    tables: tuple[Int[np.ndarray, "*chunks depth columns"], ...] = ()
    owners: Int[np.ndarray, "*chunks all_columns"] | None = None


class Links(NamedTuple):
    """Who sends to whom. Edge arrays have one row for each `[chunk, slot, group]`, flattened."""

    senders: Segments  # of each chunk's edges
    receivers: Segments | None  # of all groups; None when group i is node i
    filled: Bool[np.ndarray, "chunks slots groups"]  # False where a slot is padding


class EdgeSet(NamedTuple):
    """The mesh and the grid share a threefold symmetry, so most edges' features repeat."""

    links: Links
    features: Float[np.ndarray, "distinct 4"]
    feature_rows: Segments  # which of them each chunk's edges have


class Layout(NamedTuple):
    """A `Graph`, ready for the network. It pads arrays of nodes, so that chunks divide them."""

    grid_nodes: Float[np.ndarray, "grid 3"]
    mesh_nodes: Float[np.ndarray, "mesh 3"]
    grid2mesh: EdgeSet
    mesh: EdgeSet
    mesh2grid: EdgeSet
    padding: tuple[np.ndarray, np.ndarray]  # only their lengths count, which `jax.jit` knows

    @property
    def grid_rows(self) -> int:
        """The grid's nodes and their padding."""
        return len(self.grid_nodes) + len(self.padding[0])

    @property
    def mesh_rows(self) -> int:
        """The mesh's nodes and their padding."""
        return len(self.mesh_nodes) + len(self.padding[1])


def lay_out(
    graph: Graph,
    chunk_rows: int | None = None,
    mesh_rows: int | None = None,
    reverse: bool = False,
    dtype: DTypeLike = np.float32,
    alignment: int = ALIGNMENT,
) -> Layout:
    """The fast layout.

    Args:
        graph: The nodes and edges.
        chunk_rows: About how many nodes, or grid links, make a chunk. None is all.
        mesh_rows: The same for the mesh's own edges.
        reverse: Add the tables of each node's outgoing edges, which only gradients use.
        dtype: The type in which edges' features count as the same.
        alignment: The rows of an array that is not in chunks are a multiple of this.
    """

    def padded(rows: int) -> int:
        return alignment * _ceiling(prod(chunking(rows, chunk_rows)), alignment)

    def edge_set(
        edges: Edges, sources: int, targets: int, slots: int, limit: int | None
    ) -> EdgeSet:
        links, edge = in_slots(edges, sources, targets, slots, limit, reverse)
        features, rows = distinct_rows(edges.features.astype(dtype))
        features = np.pad(features, ((0, padded(len(features)) - len(features)), (0, 0)))
        rows = np.where(edge >= 0, rows[edge], NOWHERE)
        return EdgeSet(
            links, features, tabulate(rows, len(features)) if reverse else Segments(rows)
        )

    counts = len(graph.grid_nodes), len(graph.mesh_nodes)
    grid, mesh = map(padded, counts)
    # Eight slots suit real grids; where the grid is as coarse as the mesh they would stay empty.
    gathered = int(np.clip(len(graph.grid2mesh.senders) // (2 * counts[1]), 2, 8))
    return Layout(
        graph.grid_nodes,
        graph.mesh_nodes,
        edge_set(graph.grid2mesh, grid, mesh, gathered, chunk_rows),
        edge_set(graph.mesh, mesh, mesh, 6, mesh_rows),
        edge_set(graph.mesh2grid, mesh, grid, 3, chunk_rows),
        (np.zeros(grid - counts[0], bool), np.zeros(mesh - counts[1], bool)),
    )


def lay_out_plainly(graph: Graph) -> Layout:
    """The edges just as they are listed, for jraph's segment operations."""

    def edge_set(edges: Edges) -> EdgeSet:
        own = Segments(np.arange(len(edges.senders))[None])
        return EdgeSet(edge_list(edges.senders, edges.receivers), edges.features, own)

    none = np.zeros(0, bool)
    edge_sets = edge_set(graph.grid2mesh), edge_set(graph.mesh), edge_set(graph.mesh2grid)
    return Layout(graph.grid_nodes, graph.mesh_nodes, *edge_sets, (none, none))


def edge_list(senders: Int[np.ndarray, " edges"], receivers: Int[np.ndarray, " edges"]) -> Links:
    """The links of any graph, from its edges' ends: one chunk, with a group for each edge."""
    return Links(Segments(senders[None]), Segments(receivers), np.ones((1, 1, len(senders)), bool))


def in_slots(
    edges: Edges, sources: int, targets: int, slots: int, chunk_rows: int | None, reverse: bool
) -> tuple[Links, Int[np.ndarray, "chunks rows"]]:
    """Put the edges from `sources` nodes to `targets` nodes into groups of `slots`.

    Returns the links, and the number of the edge in each slot, or -1 if it is empty.
    """
    order = np.argsort(edges.receivers, kind="stable")
    degree = np.bincount(edges.receivers)
    groups = _ceiling(degree, slots)
    owner = np.repeat(np.arange(len(degree)), groups)
    if one_each := (groups == 1).all():  # the groups are the nodes, padding included
        fewest = min(chunking(targets, chunk_rows)[0] * slots, targets) if chunk_rows else 1
        chunks, size = next(n for n in count(fewest) if targets % n == 0), targets
    else:
        chunks, size = chunking(len(owner), chunk_rows and _ceiling(chunk_rows, slots), ALIGNMENT)
        size *= chunks  # empty groups make up the numbers

    edge: np.ndarray = np.full(size * slots, -1, np.int32)
    edge[_starts(groups * slots).repeat(degree) + _count_within(degree)] = order
    edge = edge.reshape(chunks, -1, slots).transpose(0, 2, 1).reshape(chunks, -1)
    senders = np.where(edge >= 0, edges.senders[edge], NOWHERE)
    owner = np.pad(owner, (0, size - len(owner)), constant_values=NOWHERE).astype(np.int32)
    links = Links(
        tabulate(senders, sources) if reverse else Segments(senders),
        None if one_each else tabulate(owner, targets),
        (edge >= 0).reshape(chunks, slots, -1),
    )
    return links, edge


def distinct_rows(rows: Float[np.ndarray, "rows 4"]) -> tuple[np.ndarray, Int[np.ndarray, " rows"]]:
    """Each row once, in order of first appearance, and the place of every row among those."""
    first, *others = rows.view(np.uint64).T
    places, distinct = pd.factorize(first)  # by hashing, several times faster than `np.unique`
    for column in others:
        places, distinct = pd.factorize(pd.factorize(column)[0] * len(distinct) + places)
    source = np.empty(len(distinct), int)
    source[places] = np.arange(len(rows))
    return rows[source], places.astype(np.int32)


def chunking(rows: int, limit: int | None, unit: int = 3 * ALIGNMENT) -> tuple[int, int]:
    """The number and size of the fewest equal chunks of about `limit` that hold `rows`.

    The size is a multiple of `unit`. The default suits the decoder, which has three edges for each
    node, and so cuts each chunk of nodes in three.
    """
    chunks = max(_ceiling(rows, unit * _ceiling(limit or rows, unit)), 1)
    return chunks, unit * _ceiling(rows, chunks * unit)


def _ceiling(dividend: Any, divisor: int) -> Any:
    return -(-dividend // max(divisor, 1))


def tabulate(ids: Int[np.ndarray, "*chunks rows"], nodes: int) -> Segments:
    """Invert `ids`, chunk by chunk, into tables that are at least a quarter full."""
    flat = ids.reshape(-1, ids.shape[-1])
    chunk, row = np.nonzero(flat != NOWHERE)
    key = chunk * nodes + flat[chunk, row]
    row = row[np.argsort(key, kind="stable")]
    key, sizes = np.unique(key, return_counts=True)
    chunk, node = np.divmod(key, nodes)
    size_class = np.ceil(np.log2(sizes) / 2)

    tables, owners = [], []
    for mine in (size_class == each for each in np.unique(size_class)[::-1]):
        column = _count_within(np.bincount(chunk[mine]))
        table = np.full((len(flat), sizes[mine].max(), column.max() + 1), NOWHERE, np.int32)
        cells = (np.repeat(axis, sizes[mine]) for axis in (chunk[mine], column))
        table[next(cells), _count_within(sizes[mine]), next(cells)] = row[np.repeat(mine, sizes)]
        tables.append(table.reshape(*ids.shape[:-1], *table.shape[1:]))
        owners.append(np.full((len(flat), table.shape[2]), NOWHERE, np.int32))
        owners[-1][chunk[mine], column] = node[mine]
    owner = np.concatenate(owners, axis=1).reshape(*ids.shape[:-1], -1)
    in_order = (owner == np.arange(owner.shape[-1])).all()
    return Segments(ids, tuple(tables), None if in_order else owner)


def _count_within(sizes: Int[np.ndarray, " runs"]) -> Int[np.ndarray, " total"]:
    """0, 1, ... within each run: sizes [2, 3] give [0, 1, 0, 1, 2]."""
    starts = _starts(sizes).repeat(sizes)
    return np.arange(len(starts)) - starts


def _starts(sizes: Int[np.ndarray, " runs"]) -> Int[np.ndarray, " runs"]:
    return sizes.cumsum() - sizes
