"""The multi-mesh, as globes."""

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Circle

from graphcast_lite.errors import GraphCastError
from graphcast_lite.geometry import Points, mesh_edges, mesh_hierarchy
from graphcast_lite.plots.canvas import Picture, house_style
from graphcast_lite.plots.layers import coastlines

FINEST = 6  # finer edges would be less than a pixel long
VIEWPOINT = Points.of_grid(np.array([30]), np.array([-20]))


@house_style()
def multi_mesh(level: int = 3) -> Figure:
    """The multi-mesh up to M`level`, above each of the meshes whose edges it merges.

    Args:
        level: The finest mesh, from 0 to 6.

    Returns:
        A figure of globes.
    """
    if not 0 <= level <= FINEST:
        raise GraphCastError(f"Cannot draw mesh level {level}. Choose 0 to {FINEST}.")
    meshes = mesh_hierarchy(level)
    size = min(1.7, 7 / len(meshes))
    figure = Picture(7, 5.6 + size)
    grid = figure.add_gridspec(2, len(meshes), height_ratios=[5, size])
    whole, total = _globe(figure.add_subplot(grid[0, :])), 0
    longitude, latitude = np.deg2rad(coastlines().T)
    x, y = np.cos(latitude) * [np.cos(longitude), np.sin(longitude)]
    coasts = _project(np.stack([x, y, np.sin(latitude)], axis=-1))
    whole.plot(*coasts.T, color="#505050", linewidth=0.5, zorder=7.5)
    for k, mesh in enumerate(meshes):
        senders, receivers = mesh_edges([mesh])
        total += len(senders)
        ends = mesh.vertices[np.stack([senders, receivers])[:, senders < receivers]]
        arcs = _project(_arcs(ends[0], ends[1], max(3, 48 >> k)))
        colour = matplotlib.colormaps["plasma"](0.8 * k / max(level, 1))
        whole.plot(*arcs.T, color=colour, linewidth=2.6 * 0.6**k, zorder=10 - k)
        alone = _globe(figure.add_subplot(grid[1, k]))
        alone.plot(*arcs.T, color=colour, linewidth=size * 0.7 * 0.6**k)
        alone.set_title(f"M{k}\n{len(mesh.vertices):,} nodes", loc="center", fontsize=8)
    title = (
        f"Multi-mesh M0 to M{level}: {len(meshes[-1].vertices):,} nodes, {total:,} directed edges"
    )
    whole.set_title(title, loc="center", fontweight="bold")
    return figure


def _globe(axes: Axes) -> Axes:
    axes.set(xlim=(-1.02, 1.02), ylim=(-1.02, 1.02), aspect=1)
    axes.add_patch(Circle((0, 0), 1, facecolor="#fafafa", edgecolor="#888888", linewidth=0.6))
    axes.set_axis_off()
    return axes


def _arcs(a: np.ndarray, b: np.ndarray, points: int) -> np.ndarray:
    """Points along the great circle from each a to its b, with NaN between one arc and the next."""
    share = np.append(np.linspace(0, 1, points), np.nan)[:, None]
    chords = a[:, None] * (1 - share) + b[:, None] * share
    return (chords / np.linalg.norm(chords, axis=-1, keepdims=True)).reshape(-1, 3)


def _project(positions: np.ndarray) -> np.ndarray:
    """As seen from far above `VIEWPOINT`. The far side is NaN."""
    up, east, north = VIEWPOINT.local(*positions.T)
    return np.where(up >= 0, [east, north], np.nan).T
