"""GraphCast's graph: grid nodes, mesh nodes and the three sets of edges."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int

from graphcast_lite.geometry.links import grid_to_mesh, mesh_to_grid
from graphcast_lite.geometry.mesh import mesh_edges, mesh_hierarchy
from graphcast_lite.geometry.sphere import Points, edge_features, node_features

RADIUS_FRACTION = 0.5999912857713345  # as the official checkpoints have it


class Edges(NamedTuple):
    """One set of edges, as a plain list."""

    senders: Int[np.ndarray, " edges"]
    receivers: Int[np.ndarray, " edges"]
    features: Float[np.ndarray, "edges 4"]


class Graph(NamedTuple):
    """Grid nodes are numbered row by row; mesh nodes coarse levels first."""

    grid_nodes: Float[np.ndarray, "grid 3"]
    mesh_nodes: Float[np.ndarray, "mesh 3"]
    grid2mesh: Edges
    mesh: Edges
    mesh2grid: Edges


def build_graph(
    latitude: np.ndarray,
    longitude: np.ndarray,
    mesh_size: int,
    radius_fraction: float = RADIUS_FRACTION,
    mesh2grid_scale: float | None = None,
    mesh_levels: Sequence[int] | None = None,
) -> Graph:
    """Link a global grid to a multi-mesh.

    Args:
        latitude: Of the grid's rows, in degrees.
        longitude: Of its columns.
        mesh_size: The finest level of the mesh.
        radius_fraction: The reach of the grid-to-mesh edges, in longest edges of that level.
        mesh2grid_scale: Divides the mesh-to-grid edges' features. By default, the longest edge.
        mesh_levels: The levels whose edges the mesh has. By default, all.

    Returns:
        The features of the nodes, and the three sets of edges.
    """
    meshes = mesh_hierarchy(mesh_size)
    finest = meshes[-1]
    grid, mesh = Points.of_grid(latitude, longitude), Points.of_vertices(finest.vertices)

    def edges(
        sources: Points, targets: Points, ends: tuple[np.ndarray, ...], scale: float | None = None
    ) -> Edges:
        senders, receivers = (end.astype(np.int32) for end in ends)
        return Edges(senders, receivers, edge_features(sources, targets, senders, receivers, scale))

    merged = meshes if mesh_levels is None else [meshes[level] for level in mesh_levels]
    return Graph(
        grid_nodes=node_features(grid),
        mesh_nodes=node_features(mesh),
        grid2mesh=edges(grid, mesh, grid_to_mesh(grid, finest, radius_fraction)),
        mesh=edges(mesh, mesh, mesh_edges(merged)),
        mesh2grid=edges(mesh, grid, mesh_to_grid(grid, finest), mesh2grid_scale),
    )
