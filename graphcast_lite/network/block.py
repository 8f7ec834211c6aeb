"""One round of message passing: the block that every network here is made of, GraphCast too.

edge    = update_edge(edge, its sender, its receiver, globals)       the message
node    = update_node(node, aggregate(the messages into it), globals)
globals = update_global(globals, aggregate(all nodes), aggregate(all edges))
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float
from jraph import GraphsTuple

from graphcast_lite.geometry.layout import Links, Segments
from graphcast_lite.network.aggregation import Aggregation, Sum
from graphcast_lite.network.execution.schedule import Schedule
from graphcast_lite.network.execution.segments import gather
from graphcast_lite.network.mlp import Projected, project
from graphcast_lite.network.toolkit.globals import Batch, GlobalNode, Registers
from graphcast_lite.network.toolkit.graph_checks import check_block, check_update
from graphcast_lite.network.toolkit.graphs import repack, unpack

Update = Callable[..., Float[Array, "rows width"]]


class Listener(NamedTuple):
    """All that an edge needs from its receiving end."""

    receiver: Array | Projected | None
    context: Array | Projected | None
    query: Array | None


@dataclass(frozen=True, eq=False)
class Block:
    """A function from a graph to a graph with the same edges and new features.

    An update is any function that treats each row by itself. It gets None for features that the
    graph lacks. Without an update, those features pass through unchanged.
    """

    update_edge: Update | None = None
    update_node: Update | None = None
    update_global: Update | None = None
    aggregation: Aggregation = field(default_factory=Sum)
    hub: GlobalNode | Registers = field(default_factory=GlobalNode)
    residual: bool = False  # add each update to the old features, rather than replace them
    schedule: Schedule = field(default_factory=Schedule)
    embed_edge: Update | None = None  # for edges that only carry a message, and are not kept

    def __call__(self, graph: GraphsTuple) -> GraphsTuple:
        """Update a graph, or a batch of graphs, given as a plain list of edges."""
        check_block(graph, self.aggregation, self.hub)
        links, edges, nodes, globals_, batch = unpack(graph)
        return repack(graph, *self.update(links, edges, nodes, nodes, globals_, batch))

    def update(
        self,
        links: Links,
        edges: Float[Array, "edges width"] | Projected | None,
        senders: Float[Array, "senders width"],
        receivers: Float[Array, "receivers width"],
        globals_: Any = None,  # a row for each graph, or for each register
        batch: Batch | None = None,
    ) -> tuple[Any, Array, Any]:
        """The new edges, receivers and globals. The senders may be another set of nodes.

        `links` is a plain edge list, or the slots and chunks of `geometry.layout`.
        """
        batch = batch or Batch.of_one(links, len(receivers))
        # The globals as each receiver sees them. An edge sees what its receiver sees.
        context = None if globals_ is None else self.hub.spread(globals_, receivers, batch)
        received = None
        if self.update_edge or edges is not None:
            edges, received = self._pass_messages(links, edges, senders, receivers, context)
        if self.update_node:
            update = partial(self._apply, self.update_node)
            receivers = self.schedule.rowwise(update, receivers, received, context)
        if self.update_global:
            pooled = self.hub.pool(globals_, receivers, edges, links, batch)
            globals_ = self._apply(self.update_global, globals_, *pooled)
        return edges, receivers, globals_

    def _pass_messages(
        self, links: Links, edges: Any, senders: Array, receivers: Array, context: Array | None
    ) -> tuple[Array | None, Array]:
        """The new edges, and what each receiver gets from them."""
        rowwise, stow = self.schedule.rowwise, self.schedule.stow
        # There are fewer nodes than edges, so an MLP multiplies first and gathers afterwards.
        sent = stow(rowwise(partial(project, self.update_edge, 1), senders))
        ends: Any = receivers, context
        if links.receivers is not None:  # hand each group of edges its receiver
            ends = self._gather(stow(rowwise(self._listen, *ends)), links.receivers)

        def chunk(senders: Segments, filled: Array, edges: Any, ends: Any) -> Any:
            senders, filled = jax.tree.map(lambda x: x[0], (senders, filled))
            if links.receivers is None:  # each group is a node, so there was nothing to gather
                ends = self._listen(*ends)
            return self._messages(filled, edges, self._gather(sent, senders), ends)

        edges, summary = self.schedule.in_chunks(
            chunk, len(links.filled), links.senders, links.filled, edges, ends
        )
        return edges, self.aggregation.over_groups(summary, links.receivers, len(receivers))

    def _messages(
        self, filled: Array, edges: Any, senders: Array | Projected, ends: Listener
    ) -> tuple[Array | None, Any]:
        """One chunk's new edges, and its messages reduced over the slots of each group."""
        if self.embed_edge and not isinstance(edges, Projected):
            edges = self.embed_edge(edges)
        messages = edges
        if self.update_edge:
            each = jax.tree.map(lambda group: jnp.tile(group, (len(filled), 1)), ends)  # per slot
            messages = self.update_edge(edges, senders, each.receiver, each.context)
            edges = None if self.embed_edge else self._merge(edges, messages, rows=filled.size)
        slots = messages.reshape(*filled.shape, messages.shape[-1])
        return edges, self.aggregation.over_slots(slots, filled[..., None], ends.query)

    def _listen(self, receivers: Array, context: Array | None) -> Listener:
        return Listener(
            project(self.update_edge, 2, receivers),
            project(self.update_edge, 3, context),
            self.aggregation.ask(receivers),
        )

    def _gather(self, stowed: Any, rows: Segments) -> Any:
        return self.schedule.fetch(jax.tree.map(lambda nodes: gather(nodes, rows), stowed))

    def _apply(self, update: Update, old: Array | None, *others: Array | None) -> Array:
        return self._merge(old, update(old, *others), rows=len(jax.tree.leaves((old, others))[0]))

    def _merge(self, old: Array | None, new: Array, rows: int) -> Array:
        kept = old if self.residual else None
        check_update(new, rows, kept)
        return new if kept is None else kept + new
