"""How a graph's global features and its nodes hear of each other, however large the graph."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from graphcast_lite.geometry.layout import Links, Segments
from graphcast_lite.network.aggregation import Aggregation, Attention, Sum
from graphcast_lite.network.execution.schedule import Schedule
from graphcast_lite.network.execution.segments import gather, segment_max, segment_sum


class Batch(NamedTuple):
    """Which graph each node, and each group of edges, belongs to."""

    graphs: Array  # an entry per graph: unlike a number, a length stays known under `jax.jit`
    nodes: Segments
    groups: Segments

    @classmethod
    def of_one(cls, links: Links, nodes: int) -> Self:
        def all_in_one(count: int) -> Segments:
            rows: Any = jnp.arange(count)
            return Segments(ids=0 * rows, tables=(rows[:, None],))

        chunks, _, groups = links.filled.shape
        return cls(jnp.zeros(1), all_in_one(nodes), all_in_one(chunks * groups))


@dataclass(frozen=True, eq=False)
class GlobalNode:
    """One vector per graph. Every node sees it, and it sees all nodes and all edges, aggregated."""

    aggregation: Aggregation = field(default_factory=Sum)
    schedule: Schedule = field(default_factory=Schedule)

    def spread(
        self, globals_: Float[Array, "graphs width"], nodes: Array, batch: Batch
    ) -> Float[Array, "nodes width"]:
        return gather(globals_, batch.nodes)

    def pool(
        self, globals_: Array | None, nodes: Array, edges: Array | None, links: Links, batch: Batch
    ) -> tuple[Array | None, Array | None]:
        """Each graph's nodes in one row, and its edges in another."""
        queries = None if globals_ is None else self.aggregation.ask(globals_)

        def over_slots(rows: Array, filled: Array, queries: Array | None) -> Array:
            rows = rows.reshape(*filled.shape[1:], rows.shape[1])
            return self.aggregation.over_slots(rows, filled[0, ..., None], queries)

        def reduce(rows: Array, filled: Any, of: Segments) -> Array:
            asked = None if queries is None else gather(queries, of)
            summary = self.schedule.in_chunks(over_slots, len(filled), rows, filled, asked)
            return self.aggregation.over_groups(summary, of, len(batch.graphs))

        return (
            reduce(nodes, jnp.ones((1, 1, len(nodes)), bool), batch.nodes),
            None if edges is None else reduce(edges, links.filled, batch.groups),
        )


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
        read = self.read
        keys, values = (_beside_nodes(read, f(registers), batch) for f in (read.key, read.value))
        weights = jax.nn.softmax(_scores(read.split(read.query(nodes)), keys), axis=1)
        heard = jnp.einsum("nrh,nrhs->nhs", weights, values, precision="highest")
        return jax.lax.collapse(heard, 1).astype(nodes.dtype)

    def pool(
        self, registers: Array, nodes: Array, edges: Array | None, links: Links, batch: Batch
    ) -> tuple[Float[Array, "graphs*count width"], None]:
        """What each register takes from the nodes. It does not look at edges."""
        write, graphs = self.write, len(batch.graphs)
        keys, values = (write.split(f(nodes)) for f in (write.key, write.value))
        scores = _scores(keys, _beside_nodes(write, write.query(registers), batch))
        # A softmax over the nodes of each graph.
        top = segment_max(jax.lax.stop_gradient(scores), batch.nodes, graphs)
        weights = jnp.exp(scores - gather(top, batch.nodes))
        weights /= gather(segment_sum(weights, batch.nodes, graphs), batch.nodes)
        if graphs == 1:  # a matrix product, which never holds a vector per node and register
            heard = jnp.einsum("nrh,nhs->rhs", weights, values, precision="highest")
        else:
            heard = segment_sum(weights[..., None] * values[:, None], batch.nodes, graphs)
        return heard.reshape(len(registers), -1).astype(nodes.dtype), None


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
