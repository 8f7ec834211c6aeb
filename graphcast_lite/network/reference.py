"""GraphCast as the paper states it, with nothing done for speed. The tests hold ours to this.

With `g` the grid's nodes, `h` the mesh's nodes, `e` the edges and `[a, b]` a concatenation:

    MLP(x)      = LayerNorm(swish(x W0 + b0) W1 + b1)
    a block     m = MLP([e, sender, receiver]);  e += m;  receiver += MLP([receiver, sum of m])
    encoder     g, h, e = an MLP each of their features;  a block from g to h;  g += MLP(g)
    processor   e = MLP(features);  a block from h to h for each layer
    decoder     e = MLP(features);  a block from h to g;  outputs = MLP(g) without the LayerNorm
"""

from collections.abc import Mapping

import haiku as hk
import jax
import jax.numpy as jnp
import jraph
from jaxtyping import Array, ArrayLike, Float

from graphcast_lite.geometry.graph import Edges, Graph


def mlp(p: Mapping[str, Array], *inputs: ArrayLike) -> Float[Array, "rows outputs"]:
    """The MLP with the weights `p`, on the concatenation of `inputs`."""
    x = jax.nn.swish(jnp.concatenate(inputs, axis=1) @ p["w0"] + p["b0"]) @ p["w1"] + p["b1"]
    if "scale" not in p:
        return x
    x = (x - x.mean(axis=1, keepdims=True)) / jnp.sqrt(x.var(axis=1, keepdims=True) + 1e-5)
    return x * p["scale"] + p["offset"]


def block(
    params: hk.Params, name: str, edges: Edges, e: Array, senders: Array, receivers: Array
) -> tuple[Array, Array]:
    """The new edges and receivers after one round of messages, with the weights under `name`."""
    m = mlp(params[f"{name}_edges"], e, senders[edges.senders], receivers[edges.receivers])
    summed = jraph.segment_sum(m, edges.receivers, len(receivers))
    return e + m, receivers + mlp(params[f"{name}_nodes"], receivers, summed)


def graphcast(
    params: hk.Params, graph: Graph, inputs: Float[Array, "grid inputs"], layers: int
) -> Float[Array, "grid outputs"]:
    """The outputs of each grid node, for an `Architecture` with `layers` layers and no options."""
    g = mlp(params["embed_grid_nodes"], inputs)
    h = mlp(params["embed_mesh_nodes"], graph.mesh_nodes)
    e = mlp(params["embed_grid2mesh_edges"], graph.grid2mesh.features)
    _, h = block(params, "encoder", graph.grid2mesh, e, g, h)
    g += mlp(params["encoder_grid_nodes"], g)

    e = mlp(params["embed_mesh_edges"], graph.mesh.features)
    for layer in range(layers):
        e, h = block(params, f"processor_{layer}", graph.mesh, e, h, h)

    e = mlp(params["embed_mesh2grid_edges"], graph.mesh2grid.features)
    _, g = block(params, "decoder", graph.mesh2grid, e, h, g)
    return mlp(params["output"], g)
