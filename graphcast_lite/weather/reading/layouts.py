"""How the points of a stored field are brought into our order."""

from collections.abc import Callable
from functools import lru_cache, partial
from typing import NamedTuple

import numpy as np

from graphcast_lite.weather.grid import TOLERANCE, Grid
from graphcast_lite.weather.lazy import as_slice
from graphcast_lite.weather.reading.pieces import Unreadable
from graphcast_lite.weather.regrid import Stencil, stencil


class Layout(NamedTuple):
    """A grid in our order, and the function that takes stored fields to it."""

    grid: Grid
    arrange: Callable[[np.ndarray], np.ndarray]


def tidy(labels: np.ndarray) -> np.ndarray:
    """Labels in float64, without float32's noise: 0.1, not 0.10000000149."""
    labels = np.asarray(labels, float)
    noise = np.minimum(3e-5, 1e-4 * np.abs(labels) + 1e-9)
    return np.where(np.abs(labels - labels.round(3)) < noise, labels.round(3), labels) + 0.0


def rectangular(latitude: np.ndarray, longitude: np.ndarray) -> Layout:
    """For fields stored as (latitude, longitude), each in any order."""
    return _rectangular(latitude.astype(float).tobytes(), longitude.astype(float).tobytes())


@lru_cache(maxsize=16)  # the files of an archive share one grid
def _rectangular(latitude: bytes, longitude: bytes) -> Layout:
    north, east = np.frombuffer(latitude), np.frombuffer(longitude)
    if not ((np.abs(north) <= 90 + TOLERANCE).all() and (np.abs(east) <= 720).all()):
        raise Unreadable("its latitudes or longitudes are not in degrees, or have gaps.")
    north, rows = np.unique(tidy(north).clip(-90, 90), return_index=True)
    east, columns = np.unique(tidy(tidy(east) % 360) % 360, return_index=True)
    distinct = np.diff(east, prepend=east[-1] - 360) > TOLERANCE  # a repeated end, give or take
    grid = Grid(north, east[distinct])
    return Layout(grid, partial(_reorder, as_slice(rows), as_slice(columns[distinct])))


def _reorder(
    rows: slice | np.ndarray, columns: slice | np.ndarray, values: np.ndarray
) -> np.ndarray:
    values = values[..., rows, :]
    return values[..., columns] if isinstance(columns, slice) else values.take(columns, axis=-1)


def reduced(latitude: np.ndarray, longitude: np.ndarray) -> Layout:
    """For fields stored as a list of points, in rings that have fewer points towards the poles."""
    order = np.argsort(latitude, kind="stable")
    north, firsts, counts = np.unique(latitude[order], return_index=True, return_counts=True)
    if counts.min() < 3 or len(north) * counts.max() > 4 * len(latitude):
        raise Unreadable("its points do not lie in rings of latitude. Regrid it first.")
    rings = np.split(order, firsts[1:])
    east = np.sort(tidy(longitude[rings[counts.argmax()]] % 360))
    parts = [(ring, stencil(longitude[ring], east, periodic=True)) for ring in rings]
    whole = Stencil(
        np.concatenate([ring[part.lower] for ring, part in parts]),
        np.concatenate([ring[part.upper] for ring, part in parts]),
        np.concatenate([part.share for _, part in parts]),
    )
    grid = Grid(tidy(north), east)
    return Layout(grid, partial(_fill_rings, whole, grid.shape))


def _fill_rings(whole: Stencil, shape: tuple[int, int], values: np.ndarray) -> np.ndarray:
    return whole.apply(values, -1).reshape(*values.shape[:-1], *shape)
