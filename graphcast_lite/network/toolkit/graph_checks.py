"""Mistakes in a graph or a block, which JAX would report obscurely or not at all."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jraph import GraphsTuple

from graphcast_lite.errors import GraphCastError
from graphcast_lite.network.aggregation import Aggregation, Attention
from graphcast_lite.network.toolkit.globals import GlobalNode, Registers


def check_graph(graph: GraphsTuple) -> None:
    """JAX reads an index that is out of range without complaint, and gives a wrong answer."""
    if not isinstance(graph, GraphsTuple) or graph.nodes is None:
        raise GraphCastError("A graph is a jraph.GraphsTuple with node features: see make_graph.")
    indices = graph.senders, graph.receivers, graph.n_node, graph.n_edge
    if not all(jnp.issubdtype(getattr(x, "dtype", float), jnp.integer) for x in indices):
        raise GraphCastError("Senders, receivers, n_node and n_edge must be arrays of integers.")
    if graph.senders.ndim != 1 or graph.senders.shape != graph.receivers.shape:
        raise GraphCastError("Senders and receivers must be two lists of equal length.")
    _check_features("nodes", graph.nodes, None)
    _check_features("edges", graph.edges, len(graph.senders))
    _check_features("globals", graph.globals, len(graph.n_node))

    if any(isinstance(x, jax.core.Tracer) for x in indices):
        return  # under `jax.jit` the values are not known yet
    senders, receivers, n_node, n_edge = map(np.asarray, indices)
    nodes = len(graph.nodes)
    if (n_node.sum(), n_edge.sum()) != (nodes, len(senders)):
        raise GraphCastError(
            f"n_node and n_edge add up to {n_node.sum()} and {n_edge.sum()}, but the graph has "
            f"{nodes} nodes and {len(senders)} edges."
        )
    if any(((ends < 0) | (ends >= nodes)).any() for ends in (senders, receivers)):
        raise GraphCastError(f"Senders and receivers must be node numbers from 0 to {nodes - 1}.")


def check_block(graph: GraphsTuple, aggregation: Aggregation, hub: GlobalNode | Registers) -> None:
    """Whether a block's parts are what they should be, and suit the graph's globals."""
    check_graph(graph)
    if not isinstance(hub, GlobalNode | Registers):
        raise GraphCastError(f"A hub is GlobalNode(aggregation) or Registers(...), not {hub!r}.")
    pooling = hub.aggregation if isinstance(hub, GlobalNode) else hub.write
    for each in (aggregation, pooling):
        if not isinstance(each, Aggregation):
            raise GraphCastError(
                f"An aggregation is Sum(), Mean(), Max(), Min() or Attention(...), not {each!r}."
            )
    if isinstance(pooling, Attention) and graph.globals is None:
        raise GraphCastError("This hub makes queries from the globals, and the graph has none.")
    if isinstance(hub, Registers) != (np.ndim(graph.globals) == 3):
        raise GraphCastError(
            "Registers, and only they, need globals of shape [graphs, registers, width]. "
            f"This block has {type(hub).__name__}, and the graph's globals have shape "
            f"{getattr(graph.globals, 'shape', None)}."
        )


def _check_features(name: str, features: Any, rows: int | None) -> None:
    if features is None:
        return
    shape: tuple[int, ...] = getattr(features, "shape", ())
    axes = (2, 3) if name == "globals" else (2,)
    if len(shape) not in axes or rows not in (None, shape[0]):
        raise GraphCastError(
            f"The graph's {name} must be one array of shape [{name if rows is None else rows}, "
            f"width], not {shape or type(features).__name__}. For a width of 1, use x[:, None]."
        )
    if not jnp.issubdtype(features.dtype, jnp.floating):
        raise GraphCastError(f"The graph's {name} must be floats, not {features.dtype}.")
