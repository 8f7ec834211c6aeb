"""The centres of lows in one map of sea-level pressure."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float
from scipy.spatial import KDTree

from graphcast_lite.products.sites import SiteInterpolator, Sites, inside
from graphcast_lite.weather.grid import Grid

EARTH_RADIUS = 6371.0  # km
SEPARATION = 400.0  # km. Of two minima this close, only the lower is a centre.
RING_RADIUS = 500.0  # km. A low's depth is the mean pressure this far away, less its own.
RING_POINTS = 16
LEAST_DEPTH = 50.0  # Pa


class Centres(NamedTuple):
    """Positions in degrees, with longitude from -180 to 180. Pressure and depth are in Pa."""

    latitude: np.ndarray
    longitude: np.ndarray
    pressure: np.ndarray
    depth: np.ndarray


def unit_vectors(latitude: np.ndarray, longitude: np.ndarray) -> Float[np.ndarray, "... 3"]:
    """Positions in degrees as points on the unit sphere, which has no date line and no poles."""
    y, x = np.radians(latitude), np.radians(longitude)
    return np.stack([np.cos(y) * np.cos(x), np.cos(y) * np.sin(x), np.sin(y)], axis=-1)


def find_centres(pressure: Float[np.ndarray, "lat lon"], grid: Grid) -> Centres:
    """The lows of a map in Pa, placed between the grid's points. Both axes must ascend."""
    rows, columns = _local_minima(pressure, grid)
    points = unit_vectors(grid.latitude[rows], grid.longitude[columns])
    pairs = KDTree(points).query_pairs(SEPARATION / EARTH_RADIUS, output_type="ndarray")
    higher = np.take_along_axis(pairs, pressure[rows, columns][pairs].argmax(1)[:, None], 1)
    rows, columns = np.delete(rows, higher.ravel()), np.delete(columns, higher.ravel())
    latitude, longitude, lowest = _between_points(pressure, grid, rows, columns)
    depth = _ring_mean(pressure, grid, latitude, longitude) - lowest
    found = latitude, (longitude + 180) % 360 - 180, lowest, depth
    return Centres(*(values[depth >= LEAST_DEPTH] for values in found))


def _local_minima(pressure: np.ndarray, grid: Grid) -> tuple[np.ndarray, np.ndarray]:
    """Points below their eight neighbours. Of equal neighbours the first counts.

    A region's edge has no minima: the pressure may fall further outside it.
    """
    height, width = grid.shape
    padded = np.pad(pressure, 1, constant_values=np.nan)
    if grid.sides == (0, 360):
        padded[:, 0], padded[:, -1] = padded[:, -2], padded[:, 1]
    lowest = np.ones(grid.shape, bool)
    for dy, dx in np.ndindex(3, 3):
        neighbour = padded[dy : dy + height, dx : dx + width]
        lowest &= pressure < neighbour if (dy, dx) < (1, 1) else pressure <= neighbour
    if grid.is_global:  # The points of the outermost rows are all neighbours, across the pole.
        for row, inner in ((0, 1), (-1, -2)):
            column = pressure[row].argmin()
            lowest[row, column] = pressure[row, column] <= pressure[inner].min()
    rows, columns = np.nonzero(lowest)
    return rows, columns


def _between_points(
    pressure: np.ndarray, grid: Grid, rows: np.ndarray, columns: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Latitude, longitude and value of the lowest point of a quadratic through 3 by 3 points."""
    height, width = grid.shape
    around = np.arange(-1, 2)
    near_rows = (rows + around[:, None]).clip(0, height - 1)[:, None]
    p = pressure[near_rows, (columns + around[:, None]) % width].astype(float)
    y, x = (p[2, 1] - p[0, 1]) / 2, (p[1, 2] - p[1, 0]) / 2
    yy, xx = p[2, 1] - 2 * p[1, 1] + p[0, 1], p[1, 2] - 2 * p[1, 1] + p[1, 0]
    xy = (p[2, 2] - p[2, 0] - p[0, 2] + p[0, 0]) / 4
    determinant = xx * yy - xy**2
    has_minimum = (determinant > 0) & (rows > 0) & (rows < height - 1)
    determinant = np.where(has_minimum, determinant, np.inf)
    dy, dx = (np.array([xy * x - xx * y, xy * y - yy * x]) / determinant).clip(-1, 1)
    lowest = p[1, 1] + np.minimum(y * dy + x * dx + (yy * dy**2 + xx * dx**2) / 2 + xy * dy * dx, 0)
    latitude = np.interp(rows + dy, np.arange(height), grid.latitude)
    return latitude, grid.longitude[columns] + dx * np.gradient(grid.longitude)[columns], lowest


def _ring_mean(
    pressure: np.ndarray, grid: Grid, latitude: np.ndarray, longitude: np.ndarray
) -> np.ndarray:
    """The mean on a circle around each position, over those of its points that have data."""
    if not len(latitude):
        return np.empty(0)
    north = unit_vectors(latitude + 90, longitude)
    east = unit_vectors(0 * latitude, longitude + 90)
    bearing = np.linspace(0, 2 * np.pi, RING_POINTS, endpoint=False)[:, None, None]
    outward, angle = np.cos(bearing) * north + np.sin(bearing) * east, RING_RADIUS / EARTH_RADIUS
    ring = np.cos(angle) * unit_vectors(latitude, longitude) + np.sin(angle) * outward
    x, y, z = ring.reshape(-1, 3).T
    points = Sites(
        np.empty(len(x), object), *np.degrees([np.arcsin(z.clip(-1, 1)), np.arctan2(y, x)])
    )
    covered = inside(grid, points)
    values = np.full(len(points), np.nan)
    if covered.any():
        values[covered] = SiteInterpolator(grid, points.subset(covered))(pressure)
    return np.ma.masked_invalid(values.reshape(RING_POINTS, -1)).mean(0).filled(np.nan)
