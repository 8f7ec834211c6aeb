"""GraphCast: encode the grid onto the mesh, process on the mesh, decode back onto the grid.

`reference` has the same network with none of the speed-ups.
"""

from functools import partial
from typing import NamedTuple

import haiku as hk
import jax
import jax.numpy as jnp
from jax.typing import DTypeLike
from jaxtyping import Array, Float, PRNGKeyArray, PyTree

from graphcast_lite.geometry.layout import Layout, Links
from graphcast_lite.network.architecture import Architecture
from graphcast_lite.network.block import Block
from graphcast_lite.network.execution.choice import executor_for
from graphcast_lite.network.execution.executor import Edges, GridInputs, pad_rows
from graphcast_lite.network.execution.schedule import Schedule
from graphcast_lite.network.learned import mlp_block
from graphcast_lite.network.mlp import MLP
from graphcast_lite.network.toolkit.globals import Batch

NODE_FEATURES, EDGE_FEATURES = 3, 4

GridNodes = Float[Array, "grid latent"]
MeshNodes = Float[Array, "mesh latent"]


class Embedded(NamedTuple):
    """All that depends on the weights and the graph, but not on the weather."""

    mesh_nodes: MeshNodes
    mesh_edges: PyTree
    grid2mesh: Edges
    mesh2grid: Edges


class GraphCast:
    """The weather network. Build it inside `hk.transform`.

    The MLPs' names are the keys of the parameters, and so part of the model file's format.

    Args:
        architecture: Its sizes and options.
        inputs: The number of channels that each grid node gives it.
        outputs: The number that each grid node gets back.
        schedule: How the work is done. The graph must come from this schedule's `lay_out`.
    """

    def __init__(
        self, architecture: Architecture, inputs: int, outputs: int, schedule: Schedule
    ) -> None:
        self.architecture, self.schedule = architecture, schedule
        self.run = executor_for(schedule)
        latent, depth = architecture.latent_size, architecture.hidden_layers
        mlp = partial(MLP, latent=latent, hidden_layers=depth)
        block = partial(mlp_block, latent, hidden_layers=depth, schedule=schedule)

        self.embed_grid = mlp([inputs], name="embed_grid_nodes")
        self.embed_mesh = mlp([NODE_FEATURES], name="embed_mesh_nodes")
        self.embed_mesh_edges = mlp([EDGE_FEATURES], name="embed_mesh_edges")
        self.embed_grid2mesh = mlp([EDGE_FEATURES], name="embed_grid2mesh_edges")
        self.encoder = block(name="encoder")
        self.update_grid = mlp([latent], name="encoder_grid_nodes")
        layers = range(architecture.gnn_msg_steps)
        if architecture.shared_processor:
            self.processor = [self.processor_block("processor_shared")] * len(layers)
        else:
            self.processor = [self.processor_block(f"processor_{i}") for i in layers]
        self.embed_mesh2grid = mlp([EDGE_FEATURES], name="embed_mesh2grid_edges")
        self.decoder = block(name="decoder")
        self.output = mlp([latent], outputs=outputs, name="output")
        # The global node or the registers begin every step as the same learned vectors.
        count = architecture.registers or int(architecture.global_node)
        self.globals = _vectors(count, latent, "embed_globals", hk.initializers.TruncatedNormal())
        self.noise = _vectors(
            architecture.noise, latent, "embed_noise", hk.initializers.RandomNormal(0.1)
        )

    def processor_block(self, name: str) -> Block:
        """One layer of the processor, whose weights go under `name`. Override it for a variant."""
        architecture = self.architecture
        return mlp_block(
            architecture.latent_size,
            aggregation=architecture.aggregation,
            heads=architecture.attention_heads,
            global_node=architecture.global_node,
            registers=architecture.registers > 0,
            hidden_layers=architecture.hidden_layers,
            schedule=self.schedule,
            name=name,
        )

    def __call__(
        self,
        graph: Layout,
        embedded: Embedded,
        inputs: Float[Array, "grid inputs"] | GridInputs,
        key: PRNGKeyArray | None = None,
    ) -> Float[Array, "grid outputs"]:
        """Run the network.

        Args:
            graph: The nodes and edges.
            embedded: What `embed` gave for that graph and these weights.
            inputs: The channels of each grid node. Their type is that of the activations.
            key: Draws the noise of a network that has any. Without a key the noise is zero.

        Returns:
            The output channels of each grid node.
        """
        embedded = self.run.load(embedded)
        padded, points = self.run.pad_inputs(inputs, graph.grid_rows)
        grid, mesh = self.encode(graph, embedded, padded, key)
        mesh = self.process(graph, embedded, mesh)
        return self.decode(graph, embedded, grid, mesh)[:points]

    def encode(
        self, graph: Layout, embedded: Embedded, inputs: PyTree, key: PRNGKeyArray | None
    ) -> tuple[GridNodes, MeshNodes]:
        """Embed the grid's nodes, and pass their messages to the mesh."""
        grid, mesh = self.run.update_rows(self.embed_grid, inputs), embedded.mesh_nodes
        if self.noise is not None and key is not None:
            noise = jax.random.normal(key, (len(graph.mesh_nodes), len(self.noise)))
            mesh = (mesh + pad_rows(noise, len(mesh)) @ self.noise).astype(mesh.dtype)
        _, mesh, _ = self.encoder.update(graph.grid2mesh.links, embedded.grid2mesh, grid, mesh)
        # In this order, the grid's nodes can be updated in place.
        grid, mesh = jax.lax.optimization_barrier((grid, mesh))
        return self.run.update_rows(self.update_grid, grid, residual=True), mesh

    def process(self, graph: Layout, embedded: Embedded, mesh: MeshNodes) -> MeshNodes:
        """Pass messages along the mesh's edges, once for each layer."""
        links = graph.mesh.links
        batch = Batch.of_one(links, len(graph.mesh_nodes), len(mesh))
        edges = self.run.expand_edges(embedded.mesh_edges)
        globals_ = None if self.globals is None else self.globals.astype(mesh.dtype)
        state = edges, mesh, globals_
        _, mesh, _ = self.run.run_layers(_layer, self.processor, (links, batch), state)
        return mesh

    def decode(
        self, graph: Layout, embedded: Embedded, grid: GridNodes, mesh: MeshNodes
    ) -> Float[Array, "grid outputs"]:
        """Pass the mesh's messages to the grid, and read the outputs from its nodes."""
        _, grid, _ = self.decoder.update(graph.mesh2grid.links, embedded.mesh2grid, mesh, grid)
        return self.run.update_rows(self.output, grid)

    def embed(self, graph: Layout, dtype: DTypeLike) -> Embedded:
        """Embed the mesh and the edges as `dtype`: once per forecast, or per training update."""
        run, nodes = self.run, pad_rows(jnp.asarray(graph.mesh_nodes, dtype), graph.mesh_rows)
        embedded = Embedded(
            run.update_rows(self.embed_mesh, nodes),
            run.embed_edges(self.embed_mesh_edges, self.processor, graph.mesh, dtype),
            run.embed_links(self.embed_grid2mesh, self.encoder.update_edge, graph.grid2mesh, dtype),
            run.embed_links(self.embed_mesh2grid, self.decoder.update_edge, graph.mesh2grid, dtype),
        )
        return run.store(embedded)


def _layer(block: Block, graph: tuple[Links, Batch], state: PyTree) -> PyTree:
    (links, batch), (edges, mesh, globals_) = graph, state
    return block.update(links, edges, mesh, mesh, globals_, batch)


def _vectors(count: int, width: int, name: str, init: hk.initializers.Initializer) -> Array | None:
    return hk.Embed(count, width, w_init=init, name=name).embeddings if count else None
