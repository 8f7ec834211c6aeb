"""Meshes, grids and the edges between them, in plain NumPy."""

from graphcast_lite.geometry.graph import Edges, Graph, build_graph
from graphcast_lite.geometry.layout import edge_list
from graphcast_lite.geometry.mesh import Mesh, mesh_edges, mesh_hierarchy
from graphcast_lite.geometry.sphere import Points

__all__ = [
    "Edges",
    "Graph",
    "Mesh",
    "Points",
    "build_graph",
    "edge_list",
    "mesh_edges",
    "mesh_hierarchy",
]
