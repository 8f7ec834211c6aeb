"""The icosahedral meshes M0, M1, ... and the multi-mesh that merges their edges."""

from collections.abc import Iterable
from functools import cache
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int

FINEST_LEVEL = 8  # 655,362 nodes about 30 km apart; GraphCast stops at 6


class Mesh(NamedTuple):
    """Triangles on the unit sphere, their corners counter-clockwise seen from outside."""

    vertices: Float[np.ndarray, "nodes 3"]
    faces: Int[np.ndarray, "faces 3"]


def icosahedron() -> Mesh:
    """M0, turned so that a face is centred on each pole, with a corner at longitude 0."""
    import trimesh  # slow to import, and not needed for a graph that is in the cache

    solid = trimesh.creation.icosahedron()
    corners = solid.vertices[solid.faces[0]]
    z = trimesh.unitize(corners.mean(axis=0))
    y = trimesh.unitize(np.cross(z, corners[0]))
    turned = np.asarray(solid.vertices) @ np.stack([np.cross(y, z), y, z], axis=1)
    return Mesh(trimesh.unitize(turned), np.asarray(solid.faces))


def refine(mesh: Mesh) -> Mesh:
    """Split each face into four. Old vertices keep their numbers and the new ones follow."""
    import trimesh
    from scipy.spatial import KDTree

    vertices, faces = trimesh.remesh.subdivide(mesh.vertices, mesh.faces)
    old = len(mesh.vertices)
    # In a k-d tree's order neighbours lie close in memory, so gathers hit the cache.
    order = np.concatenate([np.arange(old), old + KDTree(vertices[old:]).indices])
    return Mesh(trimesh.unitize(vertices[order]), np.argsort(order)[faces])


@cache
def mesh_hierarchy(level: int) -> tuple[Mesh, ...]:
    """M0 up to and including M`level`."""
    if not 0 <= level <= FINEST_LEVEL:
        raise ValueError(f"Mesh levels run from 0 to {FINEST_LEVEL}, not {level}.")
    if level == 0:
        return (icosahedron(),)
    coarser = mesh_hierarchy(level - 1)
    return (*coarser, refine(coarser[-1]))


def mesh_edges(
    meshes: Iterable[Mesh],
) -> tuple[Int[np.ndarray, " edges"], Int[np.ndarray, " edges"]]:
    """Senders and receivers of the edges of all these meshes, in both directions."""
    # The two faces that share an edge run along it in opposite directions.
    faces = np.concatenate([mesh.faces for mesh in meshes])
    return faces.ravel(), np.roll(faces, -1, axis=1).ravel()
