"""Bringing datasets onto one grid: the coarsest of them, where all of them have data."""

import numpy as np
import xarray as xr

from graphcast_lite.errors import GraphCastError, advice
from graphcast_lite.weather.grid import TOLERANCE, Grid
from graphcast_lite.weather.lazy import as_slice
from graphcast_lite.weather.regrid import regrid, regrid_conservative
from graphcast_lite.weather.selection import Selection

METHODS = ("points", "conservative")


def on_one_grid(
    datasets: dict[str, xr.Dataset], method: str, notes: list[str]
) -> dict[str, xr.Dataset]:
    """The datasets, lazily, with a note of each change. Of equally coarse grids the first wins.

    "points" is how data comes to a model's grid in training and in a forecast, so a model is scored
    against what it learned to predict. "conservative" takes area means.
    """
    if method not in METHODS:
        raise GraphCastError(f"--regrid is {' or '.join(METHODS)}, not {method}.")
    grids = {name: Grid.of(data) for name, data in datasets.items()}
    grid = max(grids.values(), key=lambda grid: round(float(_steps(grid).prod()), 4))
    step = _steps(grid)
    for name, other in grids.items():
        try:
            box = Selection(region=_covered(other, step)).indices((), None, *grid)
        except GraphCastError:
            raise GraphCastError(
                f"The data share no grid cell: the {name} covers {other}. "
                "Give truth and climatology that cover the forecast's area."
            ) from None
        grid = Grid(box.latitude, box.longitude)

    points, results = {name: _same_points(own, grid, step) for name, own in grids.items()}, {}
    for name, data in datasets.items():
        if points[name] is not None:
            data = data.isel(points[name])
        elif method == "conservative":
            notes.append(f"Regridded the {name} conservatively to the grid: {grid}.")
            data = regrid_conservative(data, *grid)
        else:
            notes.append(f"Took the {name}'s values at the points of the grid: {grid}.")
            data = regrid(data, *grid, allow_coarse=True)
        results[name] = data.assign_coords(grid._asdict())
    if method == "points" and points["forecast"] is None and points["truth"] is not None:
        notes.append(advice("If the truth holds area means, set --regrid to conservative."))
    first = next(iter(grids.values()))
    if (grid.shape * step < first.shape * _steps(first) - step).any():
        notes.append(f"Scored only the area that all the data covers: {grid}.")
    return results


def _steps(grid: Grid) -> np.ndarray:
    """Degrees between rows and between columns; 0 where there is only one."""
    gaps = [np.sort(np.diff(axis)) for axis in grid]
    return np.array([gap[(len(gap) - 1) // 2] if len(gap) else 0 for gap in gaps])


def _covered(grid: Grid, step: np.ndarray) -> tuple[float, ...]:
    """The box that holds the centre of every cell of size `step` that `grid` fills."""
    own = _steps(grid)
    inset = np.maximum(step - own, 0) / 2
    south, north = grid.latitude[[0, -1]]
    # A row within a step of a pole stands for it. The tolerance is for rounded coordinates.
    south = -90 if south - own[0] < -90 + TOLERANCE else south + inset[0] - TOLERANCE
    north = 90 if north + own[0] > 90 - TOLERANCE else north - inset[0] + TOLERANCE
    west, east = grid.sides
    if east - west == 360:
        return south, north, west, east
    if (east - west) % 360 < 2 * inset[1]:  # narrower than one cell, so an empty box
        return 90, -90, 0, 360
    return south, north, west + inset[1] - TOLERANCE, east - inset[1] + TOLERANCE


def _same_points(source: Grid, target: Grid, step: np.ndarray) -> dict | None:
    """Where `source` has the cells of `target`, or None if its cells are other ones."""
    own, points = _steps(source), {}
    if ((own > 0) & (np.abs(own - step) > 0.02 * step)).any():
        return None
    for name, held, wanted in zip(Grid._fields, source, target, strict=True):
        apart = np.abs((wanted[:, None] - held + 180) % 360 - 180)
        if apart.min(1).max() > TOLERANCE:
            return None
        points[name] = as_slice(apart.argmin(1))
    return points
