"""Which grid nodes are linked to which mesh nodes."""

import numpy as np
from jaxtyping import Float, Int

from graphcast_lite.geometry.mesh import Mesh, mesh_edges
from graphcast_lite.geometry.sphere import Points

BORDER = 1e-4  # a node this close to a face, in barycentric coordinates, lies on its border
FACES_AT_A_VERTEX = 6


def grid_to_mesh(
    grid: Points, mesh: Mesh, radius_fraction: float
) -> tuple[Int[np.ndarray, " edges"], Int[np.ndarray, " edges"]]:
    """An edge from each grid node to every mesh node within a fraction of the longest edge."""
    from scipy.spatial import KDTree  # slow to import, and not needed for a graph in the cache

    senders, receivers = mesh_edges([mesh])
    longest = np.linalg.norm(mesh.vertices[senders] - mesh.vertices[receivers], axis=1).max()
    grid_tree = KDTree(grid.xyz, leafsize=32, balanced_tree=False, compact_nodes=False)
    pairs = KDTree(mesh.vertices).sparse_distance_matrix(
        grid_tree, radius_fraction * longest, output_type="ndarray"
    )
    return pairs["j"], pairs["i"]


def mesh_to_grid(
    grid: Points, mesh: Mesh
) -> tuple[Int[np.ndarray, " edges"], Int[np.ndarray, " edges"]]:
    """Three edges to each grid node, from the corners of the face that contains it."""
    corners = mesh.faces[containing_faces(grid, mesh)]
    return corners.ravel(), np.repeat(np.arange(len(corners)), 3)


def containing_faces(grid: Points, mesh: Mesh) -> Int[np.ndarray, " nodes"]:
    """The face that each node lies in, seen from the sphere's centre."""
    from scipy.spatial import KDTree

    triangles = mesh.vertices[mesh.faces]
    to_barycentric = np.linalg.inv(triangles)
    # A face's plane is `q . x = 1`, and a ray leaves a convex solid through the face with the
    # largest `q . ray`. A fourth coordinate gives all q one length, and makes that the nearest q.
    q = to_barycentric.sum(axis=2)
    squared = (q**2).sum(axis=1)
    tree = KDTree(np.column_stack([q, np.sqrt(squared.max() - squared)]))
    rays = np.column_stack([*grid[:3], np.zeros_like(grid.x)])
    face = tree.query(rays, workers=-1)[1]

    # On a border several faces qualify. The one furthest east (and a little north) is chosen.
    near = np.flatnonzero(_margin(rays[:, :3], to_barycentric[face]) < 10 * BORDER)
    candidates = tree.query(rays[near], k=FACES_AT_A_VERTEX)[1]
    touches = _margin(rays[near, None, :3], to_barycentric[candidates]) > -BORDER
    _, east, north = grid.take(near).local(*triangles[candidates].mean(axis=2).T)
    chosen = np.where(touches, (east + 0.1 * north).T, -np.inf).argmax(axis=1)
    face[near] = candidates[np.arange(len(near)), chosen]
    return face


def _margin(
    rays: Float[np.ndarray, "*nodes 3"], to_barycentric: Float[np.ndarray, "*nodes 3 3"]
) -> Float[np.ndarray, "*nodes"]:
    """The smallest barycentric coordinate: positive inside the face, zero on its border."""
    a, b, c = np.einsum("...i,...ij->j...", rays, to_barycentric)
    return np.minimum(np.minimum(a, b), c) / (a + b + c)
