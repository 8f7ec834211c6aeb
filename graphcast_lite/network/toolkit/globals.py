"""How a graph's global features and its nodes exchange information, however large the graph."""

from dataclasses import dataclass, field
from typing import NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from graphcast_lite.geometry.layout import NOWHERE, Links, Segments
from graphcast_lite.network.aggregation import Aggregation, Attention, Sum
from graphcast_lite.network.execution.chunks import map_chunks
from graphcast_lite.network.execution.schedule import Schedule
from graphcast_lite.network.execution.segments import gather, segment_max, segment_sum


class Batch(NamedTuple):
    """Which graph each node, and each group of edges, belongs to."""

    graphs: Array  # an entry per graph: unlike a number, a length stays known under `jax.jit`
    nodes: Segments
    groups: Segments

    @classmethod
    def of_one(cls, links: Links, nodes: int, rows: int | None = None) -> Self:
        """A single graph, whose `nodes` may be padded to `rows`."""

        def all_in_one(count: int, rows: int) -> Segments:
            index = np.arange(rows, dtype=np.int32)
            graph = np.zeros_like(index)
            graph[count:] = NOWHERE
            return Segments(graph, (index[:count, None],))

        groups = links.filled.shape[0] * links.filled.shape[2]
        return cls(jnp.zeros(1), all_in_one(nodes, rows or nodes), all_in_one(groups, groups))


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False)
class GlobalNode:
    """One vector per graph. Every node sees it, and it sees all nodes and all edges, aggregated."""

    aggregation: Aggregation = field(default_factory=Sum)
    schedule: Schedule = field(default_factory=Schedule, metadata={"static": True})

    def spread(
        self, globals_: Float[Array, "graphs width"], nodes: Array, batch: Batch
    ) -> Float[Array, "nodes width"]:
        """The globals of each node's graph."""
        return gather(globals_, batch.nodes)

    def pool(
        self, globals_: Array | None, nodes: Array, edges: Array | None, links: Links, batch: Batch
    ) -> tuple[Array | None, Array | None]:
        """Each graph's nodes in one row, and its edges in another."""
        queries = None if globals_ is None else self.aggregation.queries(globals_)

        def over_slots(rows: Array, filled: Array, queries: Array | None) -> Array:
            rows = rows.reshape(*filled.shape[1:], rows.shape[1])
            return self.aggregation.over_slots(rows, filled[0, ..., None], queries)

        def reduce(rows: Array, filled: Array | np.ndarray, of: Segments) -> Array:
            each = None if queries is None else gather(queries, of)
            summary = map_chunks(self.schedule, over_slots, len(filled), rows, filled, each)
            return self.aggregation.over_groups(summary, of, len(batch.graphs))

        return (
            reduce(nodes, jnp.ones((1, 1, len(nodes)), bool), batch.nodes),
            None if edges is None else reduce(edges, links.filled, batch.groups),
        )


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False)
class Registers:
    """Several vectors per graph. Nodes attend to them to `read`, and they to nodes to `write`.

    Every node meets every register of its graph, so this attention needs no edges.
    """

    read: Attention
    write: Attention

    def spread(
        self, registers: Float[Array, "graphs*count width"], nodes: Array, batch: Batch
    ) -> Float[Array, "nodes width"]:
        """What each node takes from the registers."""
        read = self.read
        keys, values = (_beside_nodes(read, f(registers), batch) for f in (read.key, read.value))
        weights = jax.nn.softmax(_scores(read.split(read.query(nodes)), keys), axis=1)
        mixed = jnp.einsum("nrh,nrhs->nhs", weights, values, precision="highest")
        return jax.lax.collapse(mixed, 1).astype(nodes.dtype)

    def pool(
        self, registers: Array | None, nodes: Array, edges: Array | None, links: Links, batch: Batch
    ) -> tuple[Float[Array, "graphs*count width"], None]:
        """What each register takes from the nodes. It does not look at edges."""
        assert registers is not None
        write, graphs = self.write, len(batch.graphs)
        keys, values = (write.split(f(nodes)) for f in (write.key, write.value))
        scores = _scores(keys, _beside_nodes(write, write.query(registers), batch))
        # A softmax over the nodes of each graph, but for padding.
        scores = jnp.where(batch.nodes.ids[:, None, None] == NOWHERE, -jnp.inf, scores)
        top = segment_max(jax.lax.stop_gradient(scores), batch.nodes, graphs)
        weights = jnp.exp(scores - gather(top, batch.nodes))
        weights /= gather(segment_sum(weights, batch.nodes, graphs), batch.nodes)
        if graphs == 1:  # a matrix product, which never holds a vector per node and register
            mixed = jnp.einsum("nrh,nhs->rhs", weights, values, precision="highest")
        else:
            mixed = segment_sum(weights[..., None] * values[:, None], batch.nodes, graphs)
        return mixed.reshape(len(registers), -1).astype(nodes.dtype), None


def _beside_nodes(
    attention: Attention, registers: Array, batch: Batch
) -> Float[Array, "#nodes count heads share"]:
    """The registers of each node's graph. Those of a lone graph are left to broadcast."""
    graphs = len(batch.graphs)
    registers = attention.split(registers, (graphs, len(registers) // graphs))
    return registers if graphs == 1 else gather(registers, batch.nodes)


def _scores(nodes: Array, registers: Array) -> Float[Array, "nodes count heads"]:
    products = jnp.einsum("nhs,nrhs->nrh", nodes, registers, precision="highest")
    return products / nodes.shape[-1] ** 0.5
