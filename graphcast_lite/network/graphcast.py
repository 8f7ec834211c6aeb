"""GraphCast: encode the grid onto the mesh, process on the mesh, decode back onto the grid."""

from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import haiku as hk
import jax
import jax.numpy as jnp
from jax.typing import DTypeLike
from jaxtyping import Array, Float

from graphcast_lite.geometry.layout import EdgeSet, Layout
from graphcast_lite.network.architecture import Architecture
from graphcast_lite.network.block import Block
from graphcast_lite.network.execution.schedule import Schedule
from graphcast_lite.network.learned import mlp_block
from graphcast_lite.network.mlp import MLP, Projected, project

NODE_FEATURES, EDGE_FEATURES = 3, 4


class Embedded(NamedTuple):
    """All that depends on the weights and the graph, but not on the weather."""

    mesh_nodes: Float[Array, "mesh latent"]
    mesh_edges: Float[Array, "edges latent"]
    grid2mesh: Projected | Float[Array, "edges 4"]
    mesh2grid: Projected | Float[Array, "edges 4"]


class GraphCast:
    """The network, from `inputs` channels per grid node to `outputs`. Build it in `hk.transform`.

    The MLPs' names are the keys of the parameters, and so part of the model file's format.
    """

    def __init__(
        self, architecture: Architecture, inputs: int, outputs: int, schedule: Schedule
    ) -> None:
        latent, self.schedule = architecture.latent_size, schedule
        layers = architecture.gnn_msg_steps
        mlp = partial(MLP, latent=latent, hidden_layers=architecture.hidden_layers)
        block = partial(
            mlp_block, latent, hidden_layers=architecture.hidden_layers, schedule=schedule
        )

        def link_block(name: str, edges: str) -> Block:
            embed_edge = mlp([EDGE_FEATURES], name=f"embed_{edges}_edges")
            return replace(block(name=name), embed_edge=embed_edge)

        mesh_block = partial(
            block,
            aggregation=architecture.aggregation,
            heads=architecture.attention_heads,
            global_node=architecture.global_node,
            registers=architecture.registers > 0,
        )

        self.embed_grid = mlp([inputs], name="embed_grid_nodes")
        self.embed_mesh = mlp([NODE_FEATURES], name="embed_mesh_nodes")
        self.embed_mesh_edges = mlp([EDGE_FEATURES], name="embed_mesh_edges")
        self.encoder = link_block("encoder", "grid2mesh")
        self.update_grid = mlp([latent], name="encoder_grid_nodes")
        if architecture.shared_processor:
            self.processor = [mesh_block(name="processor_shared")] * layers
        else:
            self.processor = [mesh_block(name=f"processor_{i}") for i in range(layers)]
        self.decoder = link_block("decoder", "mesh2grid")
        self.output = mlp([latent], outputs=outputs, name="output")
        # The global node or the registers begin every step as the same learned vectors.
        count = architecture.registers or int(architecture.global_node)
        self.globals = hk.Embed(count, latent, name="embed_globals").embeddings if count else None
        self.noise = None
        if architecture.noise:
            init = hk.initializers.RandomNormal(0.1)
            self.noise = hk.Embed(
                architecture.noise, latent, w_init=init, name="embed_noise"
            ).embeddings

    def __call__(
        self,
        graph: Layout,
        embedded: Embedded,
        inputs: Float[Array, "grid inputs"],
        key: Array | None = None,
    ) -> Float[Array, "grid outputs"]:
        """A network with noise draws it from `key`. Without a key, the noise is zero."""
        embedded = self.schedule.fetch(embedded)
        if self.noise is not None and key is not None:
            mesh = embedded.mesh_nodes
            noise = jax.random.normal(key, (len(mesh), len(self.noise)))
            embedded = embedded._replace(mesh_nodes=(mesh + noise @ self.noise).astype(mesh.dtype))
        grid, mesh = self.encode(graph, embedded, inputs)
        mesh = self.process(graph, embedded, mesh)
        return self.decode(graph, embedded, grid, mesh)

    def encode(self, graph: Layout, embedded: Embedded, inputs: Array) -> tuple[Array, Array]:
        grid = self.schedule.rowwise(self.embed_grid, inputs)
        links = graph.grid2mesh.links
        _, mesh, _ = self.encoder.update(links, embedded.grid2mesh, grid, embedded.mesh_nodes)
        return self.schedule.rowwise(lambda node: node + self.update_grid(node), grid), mesh

    def process(self, graph: Layout, embedded: Embedded, mesh: Array) -> Array:
        def layers(blocks: list[Block], edges: Any, mesh: Array, globals_: Any) -> tuple[Any, ...]:
            for block in blocks:
                edges, mesh, globals_ = block.update(graph.mesh.links, edges, mesh, mesh, globals_)
            return edges, mesh, globals_

        edges = embedded.mesh_edges
        globals_ = None if self.globals is None else self.globals.astype(mesh.dtype)
        for first in range(0, len(self.processor), 2):  # in pairs, a gradient keeps half as much
            pair = partial(layers, self.processor[first : first + 2])
            run = jax.checkpoint(pair) if self.schedule.recompute_layers else pair
            edges, mesh, globals_ = run(edges, mesh, globals_)
        return mesh

    def decode(self, graph: Layout, embedded: Embedded, grid: Array, mesh: Array) -> Array:
        _, grid, _ = self.decoder.update(graph.mesh2grid.links, embedded.mesh2grid, mesh, grid)
        return self.schedule.rowwise(self.output, grid)

    def embed(self, graph: Layout, dtype: DTypeLike) -> Embedded:
        """Once per model when forecasting, and once per update when training."""

        def link_terms(block: Block, edges: EdgeSet) -> Projected | Array:
            features, embed_edge = jnp.asarray(edges.features, dtype), block.embed_edge
            if not (embed_edge and self.schedule.keep_link_terms):
                return features
            return self.schedule.in_chunks(
                lambda chunk: project(block.update_edge, 0, embed_edge(chunk)),
                len(edges.links.filled),
                features,
            )

        embedded = Embedded(
            self.embed_mesh(jnp.asarray(graph.mesh_nodes, dtype)),
            self.schedule.rowwise(self.embed_mesh_edges, graph.mesh.features.astype(dtype)),
            link_terms(self.encoder, graph.grid2mesh),
            link_terms(self.decoder, graph.mesh2grid),
        )
        return self.schedule.stow(embedded)
