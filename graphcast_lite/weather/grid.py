"""Latitude-longitude grids, and the areas of their cells."""

from typing import NamedTuple

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

TOLERANCE = 1.5e-3  # degrees; GRIB 1 stores coordinates in thousandths
AXES = ("latitude", "longitude")


class Grid(NamedTuple):
    """Ascending latitudes and longitudes, in degrees."""

    latitude: np.ndarray
    longitude: np.ndarray

    @classmethod
    def of(cls, data: xr.Dataset | xr.DataArray) -> "Grid":
        return cls(*(np.asarray(data[axis].values, float) for axis in AXES))

    @classmethod
    def from_resolution(cls, degrees: float) -> "Grid":
        """The global grid with rows on both poles and a column at Greenwich."""
        rows = round(180 / degrees)
        return cls(np.linspace(-90, 90, rows + 1), np.linspace(0, 360, 2 * rows, endpoint=False))

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.latitude), len(self.longitude)

    @property
    def spacing(self) -> float:
        return max(axis_spacing(self.latitude), axis_spacing(self.longitude))

    @property
    def is_global(self) -> bool:
        """No gap, between rows or at a pole, is much wider than those around it."""
        if min(self.shape) < 2:
            return False
        rows, columns = np.sort(self.latitude), np.sort(self.longitude % 360)
        gaps, usual = np.diff(rows), axis_spacing(rows)
        beside = np.maximum(np.r_[gaps[1:], usual], np.r_[usual, gaps[:-1]]).clip(usual)
        caps = np.array([90 + rows[0], 90 - rows[-1]])
        return bool(
            (gaps <= 1.5 * beside + TOLERANCE).all()
            and (caps <= gaps[[0, -1]].clip(usual) + TOLERANCE).all()
            and np.diff(columns, append=columns[0] + 360).max() <= 1.5 * axis_spacing(columns)
        )

    @property
    def sides(self) -> tuple[float, float]:
        """West and east. In 0..360, a box across Greenwich lies at both ends of the axis."""
        gaps = np.diff(self.longitude, append=self.longitude[0] + 360)
        if len(gaps) > 1 and gaps.max() < 1.5 * gaps.min():
            return 0, 360
        return self.longitude[(gaps.argmax() + 1) % len(gaps)], self.longitude[gaps.argmax()]

    def matches(self, other: "Grid") -> bool:
        return self is other or (
            self.shape == other.shape
            and all(np.abs(a - b).max() <= TOLERANCE for a, b in zip(self, other, strict=True))
        )

    def too_coarse_for(self, target: "Grid") -> bool:
        return min(target.shape) > 1 and self.spacing > 2 * target.spacing + TOLERANCE

    def __str__(self) -> str:
        size = f"{self.shape[0]} x {self.shape[1]} points, {self.spacing:.3g} degrees"
        if self.is_global:
            return f"global, {size}"
        rows, (west, east) = self.latitude, self.sides
        return f"latitude {rows[0]:g} to {rows[-1]:g}, longitude {west:g} to {east:g}, {size}"


def axis_spacing(axis: np.ndarray) -> float:
    """The usual distance between neighbouring labels."""
    return float(np.median(np.abs(np.diff(axis)))) if len(axis) > 1 else 0.0


def is_global(data: xr.Dataset | xr.DataArray) -> bool:
    """Whether the grid covers the whole sphere. It need not have rows on the poles."""
    return Grid.of(data).is_global


def area_weights(latitude: ArrayLike) -> np.ndarray:
    """The area of each row's cells, scaled to mean 1. Cells reach halfway to their neighbours."""
    rows = np.asarray(latitude, float)
    if len(rows) == 1:
        return np.ones(1)
    area = np.abs(np.diff(sine_edges(rows)))
    return area / area.mean()


def _edges(centres: np.ndarray) -> np.ndarray:
    padded = np.pad(centres, 1, mode="reflect", reflect_type="odd")
    return (padded[1:] + padded[:-1]) / 2


def sine_edges(latitude: np.ndarray) -> np.ndarray:
    """Area on the sphere is proportional to differences of these."""
    edges = _edges(latitude)
    for end, inner in ((0, 1), (-1, -2)):
        # A Gaussian grid's last row is less than a spacing from the pole, and owns the cap.
        spacing = abs(latitude[end] - latitude[inner]) if len(latitude) > 1 else 0
        if 90 - abs(latitude[end]) < 0.9 * spacing:
            edges[end] = np.copysign(90, latitude[end])
    return np.sin(np.radians(edges.clip(-90, 90)))
