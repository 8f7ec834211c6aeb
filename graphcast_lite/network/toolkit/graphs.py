"""Between `jraph.GraphsTuple` and the arrays that a block works on."""

from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array
from jraph import GraphsTuple

from graphcast_lite.geometry.layout import Links, Segments, edge_list
from graphcast_lite.network.toolkit.globals import Batch
from graphcast_lite.network.toolkit.graph_checks import check_graph


def make_graph(
    nodes: Any, senders: Any, receivers: Any, edges: Any = None, globals: Any = None
) -> GraphsTuple:
    """One graph, from arrays or lists. `globals` is one vector, or one per register."""
    nodes, edges, globals = (
        x if x is None else jnp.asarray(x, _float_type(x)) for x in (nodes, edges, globals)
    )
    senders, receivers = (jnp.asarray(x, None if len(x) else int) for x in (senders, receivers))
    graph = GraphsTuple(
        nodes=nodes,
        edges=edges,
        senders=senders,
        receivers=receivers,
        globals=None if globals is None else jnp.atleast_1d(globals)[None],
        n_node=jnp.array(nodes.shape[:1]),
        n_edge=jnp.array(senders.shape[:1]),
    )
    check_graph(graph)
    return graph


def unpack(graph: GraphsTuple) -> tuple[Links, Array | None, Array, Array | None, Batch]:
    """The links, edges, nodes, globals (registers one below the other) and batch."""
    graph = jax.tree.map(jnp.asarray, graph)
    graphs = jnp.arange(len(graph.n_node))
    of_nodes: Any = jnp.repeat(graphs, graph.n_node, total_repeat_length=len(graph.nodes))
    of_edges: Any = jnp.repeat(graphs, graph.n_edge, total_repeat_length=len(graph.senders))
    batch = Batch(graphs, Segments(of_nodes), Segments(of_edges))
    globals_ = None if graph.globals is None else jax.lax.collapse(graph.globals, 0, -1)
    return edge_list(graph.senders, graph.receivers), graph.edges, graph.nodes, globals_, batch


def repack(graph: GraphsTuple, edges: Any, nodes: Array, globals_: Any) -> GraphsTuple:
    if graph.globals is not None:
        globals_ = globals_.reshape(*graph.globals.shape[:-1], globals_.shape[-1])
    return graph._replace(edges=edges, nodes=nodes, globals=globals_)


def _float_type(x: Any) -> Any:
    """Keep a precision that was chosen. Python's numbers and integer arrays become float32."""
    return None if jnp.issubdtype(getattr(x, "dtype", int), jnp.floating) else jnp.float32
