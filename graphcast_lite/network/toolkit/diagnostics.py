"""What depth does to a graph network: how far its nodes see, and how alike they grow."""

from collections.abc import Callable, Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int
from jraph import GraphsTuple

from graphcast_lite.errors import GraphCastError
from graphcast_lite.geometry.mesh import mesh_edges, mesh_hierarchy
from graphcast_lite.network.architecture import Architecture
from graphcast_lite.network.toolkit.compositions import Network


def receptive_field(
    blocks: Sequence[Network], graph: GraphsTuple, node: int
) -> Float[Array, "blocks+1 nodes"]:
    """How strongly `node` depends on every node's input, after 0, 1, 2, ... of the blocks.

    These are sizes of gradients, and exactly zero outside the receptive field.
    """
    if not 0 <= node < len(graph.nodes):
        raise GraphCastError(f"The nodes run from 0 to {len(graph.nodes) - 1}, not {node}.")

    def probes(nodes: Array) -> Array:
        states = _node_states(blocks, graph._replace(nodes=nodes))
        # Uneven weights, because after a LayerNorm the plain sum of a node's features is constant.
        return jnp.stack([h[node] @ jnp.cos(jnp.arange(h.shape[1])) for h in states])

    return jnp.abs(jax.jacrev(probes)(jnp.asarray(graph.nodes))).sum(axis=-1)


def node_diversity(blocks: Sequence[Network], graph: GraphsTuple) -> Float[Array, " blocks+1"]:
    """Over-smoothing: how much one graph's nodes differ after 0, 1, 2, ... of the blocks.

    Their RMS distance from their mean, over their RMS size: 1 at most, and 0 when all are alike.
    """
    if len(graph.n_node) != 1:
        raise GraphCastError("Diversity is measured on one graph: see jraph.unbatch.")
    states = [jnp.asarray(h, jnp.float32) for h in _node_states(blocks, graph)]
    spread = jnp.stack([jnp.linalg.norm(h - h.mean(axis=0)) for h in states])
    size = jnp.stack([jnp.linalg.norm(h) for h in states])
    return spread / jnp.where(size == 0, 1, size)


def hops(
    senders: Int[np.ndarray, " edges"], receivers: Int[np.ndarray, " edges"], nodes: int, to: int
) -> Float[np.ndarray, " nodes"]:
    """The fewest edges from each of the `nodes` to node `to`: infinite if no path leads there."""
    return _hops_to(senders, receivers, nodes)(to)


def mesh_diameter(mesh_size: int, mesh_levels: Sequence[int] | None = None) -> float:
    """The most hops between two nodes of M`mesh_size`, by the edges of `mesh_levels` (all)."""
    levels = Architecture(mesh_size=mesh_size, mesh_levels=mesh_levels).mesh_levels
    meshes = mesh_hierarchy(mesh_size)
    vertices = meshes[-1].vertices
    edges = mesh_edges(meshes if levels is None else [meshes[k] for k in levels])
    hops_to = _hops_to(*edges, len(vertices))
    # Nodes that lie alike among the icosahedron's corners are mirror images: try one of each.
    places = np.sort(vertices @ vertices[:12].T, axis=1).round(6)
    _, distinct = np.unique(places, axis=0, return_index=True)
    return max(float(hops_to(i).max()) for i in distinct)


def _hops_to(senders: np.ndarray, receivers: np.ndarray, nodes: int) -> Callable[[int], np.ndarray]:
    from scipy.sparse import csgraph, csr_matrix  # slow to import, and no forecast needs it

    backwards = csr_matrix((np.ones(len(senders)), (receivers, senders)), (nodes, nodes))
    return lambda node: csgraph.dijkstra(backwards, unweighted=True, indices=node)


def _node_states(blocks: Sequence[Network], graph: GraphsTuple) -> list[Array]:
    states = [graph.nodes]
    for block in blocks:
        graph = block(graph)
        states.append(graph.nodes)
    return states
