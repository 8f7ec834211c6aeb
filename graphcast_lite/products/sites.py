"""Named places, and bilinear values at them."""

from collections.abc import Mapping
from dataclasses import dataclass
from os import PathLike
from typing import TypeAlias

import numpy as np
import pandas as pd

from graphcast_lite.errors import GraphCastError
from graphcast_lite.products.csv_input import PLACE, Table
from graphcast_lite.weather.checks import list_some
from graphcast_lite.weather.grid import Grid
from graphcast_lite.weather.regrid import Bilinear

MOST_SITES = 1_000_000


@dataclass(frozen=True, eq=False)
class Sites:
    """Places with different names. Coordinates are in degrees, as the user gave them."""

    names: np.ndarray
    latitude: np.ndarray
    longitude: np.ndarray

    @classmethod
    def of(cls, table: Table) -> "Sites":
        """The places of a table in their order. A name may be repeated for the same place."""
        names, latitude, longitude = table.names(), *table.positions()
        codes, distinct = pd.factorize(names)
        first = np.unique(codes, return_index=True)[1]
        east = (longitude - longitude[first][codes] + 180) % 360 - 180
        moved = np.hypot(latitude - latitude[first][codes], east) > 1e-6
        table.refuse(moved, "name", "is also the name of another place. Give each its own name")
        if len(distinct) > MOST_SITES:
            raise GraphCastError(f"{table.origin} has over {MOST_SITES:,} sites. Split it.")
        return cls(np.asarray(distinct, object), latitude[first], longitude[first])

    def subset(self, chosen: np.ndarray) -> "Sites":
        """The sites at these positions, or where this mask is true."""
        return Sites(self.names[chosen], self.latitude[chosen], self.longitude[chosen])

    def __len__(self) -> int:
        return len(self.names)


SitesLike: TypeAlias = str | PathLike | pd.DataFrame | Mapping[str, tuple[float, float]] | Sites


def read_sites(sites: SitesLike) -> Sites:
    """Sites from a CSV file or a DataFrame with the columns name, latitude and longitude, or
    from a mapping such as `{"Oslo": (59.9, 10.7)}`."""
    return sites if isinstance(sites, Sites) else Sites.of(Table.read(sites, PLACE))


def inside(grid: Grid, sites: Sites) -> np.ndarray:
    """For each site, whether the grid surrounds it."""
    bilinear = Bilinear(grid, Grid(sites.latitude, sites.longitude))
    return ~np.isnan(bilinear.rows.share + bilinear.columns.share)


class SiteInterpolator:
    """Bilinear values at sites, by the rules of `weather.regrid`.

    Only the grid's `points` (positions in a flattened map) are used.
    """

    def __init__(self, grid: Grid, sites: Sites) -> None:
        if len(outside := sites.names[~inside(grid, sites)]):
            raise GraphCastError(
                f"These sites are outside the data ({grid}): {list_some(outside)}. "
                "Leave them out, or check that latitude and longitude are not swapped."
            )
        bilinear = Bilinear(grid, Grid(sites.latitude, sites.longitude))
        height, width = grid.shape
        rows = np.stack([bilinear.rows.lower, bilinear.rows.upper])[:, None]
        columns = np.stack([bilinear.columns.lower, bilinear.columns.upper])[None]
        self._shares = bilinear.rows.share, bilinear.columns.share

        # Rows `height` and `height + 1` are poles that the grid lacks. The nearest row stands in.
        rings = np.array(bilinear.rings, int)
        corners = np.r_[np.arange(height), rings][rows] * width + columns
        rings = rings[:, None] * width + np.arange(width)
        self.points = np.union1d(corners, rings).astype(np.int32)
        self._rings = np.searchsorted(self.points, rings)
        self._corners = np.searchsorted(self.points, corners)
        self._with_poles = np.where(rows < height, self._corners, len(self.points) + rows - height)

    def __call__(self, values: np.ndarray, name: str = "") -> np.ndarray:
        """The variable `name`, shaped (..., latitude, longitude), as (..., site)."""
        return self.from_points(values.reshape(*values.shape[:-2], -1).take(self.points, -1), name)

    def from_points(self, values: np.ndarray, name: str = "") -> np.ndarray:
        """The variable `name`, given at `points` along the last axis, as (..., site)."""
        corners = self._corners
        # A scalar has one value at a pole. A wind's components turn with the longitude.
        if self._rings.size and "component_of_wind" not in name and "direction" not in name:
            values = np.concatenate([values, values.take(self._rings, -1).mean(-1)], axis=-1)
            corners = self._with_poles
        north, east = self._shares
        values = values.take(corners, -1)
        values = values[..., 0, :, :] + north * (values[..., 1, :, :] - values[..., 0, :, :])
        return values[..., 0, :] + east * (values[..., 1, :] - values[..., 0, :])
