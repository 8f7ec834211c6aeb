"""One round of message passing: the block that every network here is made of, GraphCast too.

edge    = update_edge(edge, its sender, its receiver, globals)       the message
node    = update_node(node, aggregate(the messages into it), globals)
globals = update_global(globals, aggregate(all nodes), aggregate(all edges))
"""

from dataclasses import dataclass, field

import jax
from jaxtyping import Array, Float
from jraph import GraphsTuple

from graphcast_lite.geometry.layout import Links
from graphcast_lite.network.aggregation import Aggregation, Sum
from graphcast_lite.network.execution.choice import executor_for
from graphcast_lite.network.execution.executor import Edges
from graphcast_lite.network.execution.schedule import Schedule
from graphcast_lite.network.mlp import Update
from graphcast_lite.network.toolkit.globals import Batch, GlobalNode, Registers
from graphcast_lite.network.toolkit.graph_checks import check_block
from graphcast_lite.network.toolkit.graphs import repack, unpack


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False)
class Block:
    """A function from a graph to a graph with the same edges and new features.

    An update is any function that treats each row by itself. It gets None for features that the
    graph lacks. Without an update, those features pass through unchanged.

    Attributes:
        update_edge: Takes the edges, their senders, their receivers and the globals.
        update_node: Takes the nodes, their aggregated messages and the globals.
        update_global: Takes the globals, the aggregated nodes and the aggregated edges.
        aggregation: How a node combines its messages.
        hub: How the globals and the nodes see each other.
        residual: Add each update to the old features, rather than replace them.
        schedule: How the work is done, which changes no result.
    """

    update_edge: Update | None = None
    update_node: Update | None = None
    update_global: Update | None = None
    aggregation: Aggregation = field(default_factory=Sum)
    hub: GlobalNode | Registers = field(default_factory=GlobalNode)
    residual: bool = field(default=False, metadata={"static": True})
    schedule: Schedule = field(default_factory=Schedule, metadata={"static": True})

    def __call__(self, graph: GraphsTuple) -> GraphsTuple:
        """Update a graph, or a batch of graphs, given as a plain list of edges."""
        check_block(graph, self.aggregation, self.hub)
        links, edges, nodes, globals_, batch = unpack(graph)
        return repack(graph, *self.update(links, edges, nodes, nodes, globals_, batch))

    def update(
        self,
        links: Links,
        edges: Edges,
        senders: Float[Array, "senders width"],
        receivers: Float[Array, "receivers width"],
        globals_: Float[Array, "globals width"] | None = None,
        batch: Batch | None = None,
    ) -> tuple[Edges, Array, Array | None]:
        """Pass messages from one set of nodes to another, or to the same.

        Args:
            links: Who sends to whom: `geometry.layout.edge_list`, or the links of a layout.
            edges: The features of the edges.
            senders: The features of the nodes that send.
            receivers: The features of the nodes that receive.
            globals_: A row for each graph, or for each register.
            batch: Which graph each node and edge belongs to. By default all belong to one.

        Returns:
            The new edges, receivers and globals.
        """
        run, residual = executor_for(self.schedule), self.residual
        batch = batch or Batch.of_one(links, len(receivers))
        # The globals as each receiver sees them. An edge sees what its receiver sees.
        context = None if globals_ is None else self.hub.spread(globals_, receivers, batch)

        received = None
        if self.update_edge or edges is not None:
            edges, received = run.update_edges(
                self.update_edge,
                self.aggregation,
                links,
                edges,
                senders,
                receivers,
                context,
                residual,
            )
        if self.update_node:
            receivers = run.update_rows(
                self.update_node, receivers, received, context, residual=residual
            )
        if self.update_global:
            pooled = self.hub.pool(globals_, receivers, edges, links, batch)
            globals_ = run.update_rows(self.update_global, globals_, *pooled, residual=residual)
        return edges, receivers, globals_
