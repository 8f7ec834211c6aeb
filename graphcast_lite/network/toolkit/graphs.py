"""Between `jraph.GraphsTuple` and the arrays that a block works on."""

from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array
from jraph import GraphsTuple
from numpy.typing import ArrayLike

from graphcast_lite.geometry.layout import Links, Segments, edge_list
from graphcast_lite.network.toolkit.globals import Batch
from graphcast_lite.network.toolkit.graph_checks import check_graph


def make_graph(
    nodes: ArrayLike,
    senders: ArrayLike,
    receivers: ArrayLike,
    edges: ArrayLike | None = None,
    globals: ArrayLike | None = None,
) -> GraphsTuple:
    """One graph, from arrays or lists.

    Args:
        nodes: A row of features for each node.
        senders: The number of the node at which each edge starts.
        receivers: The number of the node at which it ends.
        edges: A row of features for each edge.
        globals: One vector, or one for each register.

    Returns:
        The graph, checked, as a batch of one.
    """
    graph = GraphsTuple(
        nodes=_floats(nodes),
        edges=None if edges is None else _floats(edges),
        senders=_indices(senders),
        receivers=_indices(receivers),
        globals=None if globals is None else jnp.atleast_1d(_floats(globals))[None],
        n_node=jnp.array(_floats(nodes).shape[:1]),
        n_edge=jnp.array(_indices(senders).shape[:1]),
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


def repack(
    graph: GraphsTuple, edges: Array | None, nodes: Array, globals_: Array | None
) -> GraphsTuple:
    """The graph with these features, in the form that `unpack` gave them."""
    if graph.globals is not None and globals_ is not None:
        globals_ = globals_.reshape(*graph.globals.shape[:-1], globals_.shape[-1])
    return graph._replace(edges=edges, nodes=nodes, globals=globals_)


def _floats(x: ArrayLike) -> Array:
    """Keep a precision that was chosen. Python's numbers and integer arrays become float32."""
    chosen = jnp.issubdtype(getattr(x, "dtype", int), jnp.floating)
    return jnp.asarray(x, None if chosen else jnp.float32)


def _indices(x: ArrayLike) -> Array:
    indices = jnp.asarray(x)
    return indices if indices.size else indices.astype(int)
