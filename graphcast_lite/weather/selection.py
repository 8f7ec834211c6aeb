"""The part of the weather that a user asks for: variables, levels and a box."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence, Set
from dataclasses import dataclass
from typing import Any

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from graphcast_lite.errors import GraphCastError
from graphcast_lite.weather.grid import Grid
from graphcast_lite.weather.variables import canonical_name

Words = str | float | Iterable[str] | Iterable[float]  # "500,850", 500 or [500, 850]

TOLERANCE = 1e-4  # degrees or hPa; labels stored as float32 are this far off


@dataclass(frozen=True, eq=False)
class Indices:
    """A selection worked out for one grid: where to cut, and the labels of what is left."""

    variables: tuple[str, ...]
    level_index: np.ndarray
    latitude_index: np.ndarray
    longitude_index: np.ndarray
    level: np.ndarray
    latitude: np.ndarray
    longitude: np.ndarray


@dataclass(frozen=True)
class Selection:
    """None means all. `region` is south, north, west, east, in degrees."""

    variables: tuple[str, ...] | None = None
    levels: tuple[float, ...] | None = None
    region: tuple[float, ...] | None = None

    @classmethod
    def parse(
        cls,
        variables: Words | None = None,
        levels: Words | None = None,
        region: Words | None = None,
    ) -> "Selection":
        """From strings as on the command line (`"t2m,z"`, `"35,70,-15,30"`), or from lists."""
        return cls(
            None if variables is None else _words(variables, "--variables", "t2m,z"),
            None if levels is None else _numbers(levels, "--levels", "500,850"),
            None if region is None else _box(region),
        )

    def indices(
        self,
        names: Iterable[str],
        levels: ArrayLike | None,
        latitude: ArrayLike,
        longitude: ArrayLike,
    ) -> Indices:
        """Find the selection among these labels, or say what there is to choose from."""
        names = list(names)
        levels = np.asarray([] if levels is None else levels)
        latitude, longitude = np.asarray(latitude), np.asarray(longitude)
        rows, columns, labels = np.arange(latitude.size), np.arange(longitude.size), longitude
        if self.region:
            south, north, west, east = self.region
            rows = np.flatnonzero((latitude >= south - TOLERANCE) & (latitude <= north + TOLERANCE))
            columns, labels = _columns(longitude, west, east)
            if not (rows.size and columns.size):
                raise GraphCastError(
                    f"--region {_listed(self.region)} holds no grid point. "
                    "Widen it; the order is south, north, west, east."
                )
        chosen = tuple(names) if self.variables is None else find_variables(self.variables, names)
        layers = np.arange(levels.size) if self.levels is None else _find(self.levels, levels)
        return Indices(chosen, layers, rows, columns, levels[layers], latitude[rows], labels)

    def apply(self, dataset: xr.Dataset) -> xr.Dataset:
        """Cut weather or a forecast. Lazy data stays lazy."""
        names = map(str, dataset.data_vars)
        cut = self.indices(names, dataset.coords.get("level"), dataset.latitude, dataset.longitude)
        dataset = dataset[list(cut.variables)]
        if self.levels:
            dataset = dataset.isel(level=cut.level_index, missing_dims="ignore")
        if self.region:
            dataset = dataset.isel(latitude=cut.latitude_index, longitude=cut.longitude_index)
            dataset = dataset.assign_coords(longitude=dataset.longitude.copy(data=cut.longitude))
        return dataset


def extent(data: xr.Dataset) -> Selection:
    """The box that a grid covers."""
    grid = Grid.of(data)
    return Selection(region=(grid.latitude[0], grid.latitude[-1], *grid.sides))


def _words(value: Any, option: str, example: str) -> tuple[str, ...]:
    if isinstance(value, Set | Mapping | Iterator):  # which NumPy would take for one thing
        value = list(value)
    items = value.split(",") if isinstance(value, str) else np.atleast_1d(value)
    words = tuple(word for item in items if (word := str(item).strip()))
    if not words:
        raise GraphCastError(f"{option} is empty. Write it like {example}, or leave it out.")
    return words


def _numbers(value: Any, option: str, example: str) -> tuple[float, ...]:
    words = _words(value, option, example)
    try:
        return tuple(float(word) for word in words)
    except ValueError:
        raise GraphCastError(f"Cannot read {option} {value}. Write it like {example}.") from None


def _box(value: Any) -> tuple[float, ...]:
    box = _numbers(value, "--region", "35,70,-15,30")
    if len(box) != 4 or not -90 <= box[0] <= box[1] <= 90 or not (np.abs(box) <= 360).all():
        raise GraphCastError(
            f"Cannot use --region {_listed(box)}. Give south, north (-90 to 90), west and east "
            "(-180 to 360) in that order, like 35,70,-15,30."
        )
    return box


def _columns(longitude: np.ndarray, west: float, east: float) -> tuple[np.ndarray, np.ndarray]:
    """The columns met going east from `west` to `east`, and ascending labels for them."""
    if east - west >= 360:
        return np.arange(longitude.size), longitude
    distance = (longitude - west + TOLERANCE) % 360
    columns = np.flatnonzero(distance <= (east - west) % 360 + 2 * TOLERANCE)
    columns = columns[np.argsort(distance[columns])]
    labels = longitude[columns] % 360
    if labels.size:  # Across Greenwich the western part counts as negative, so the box is whole.
        labels = np.where(labels > labels[-1], labels - 360, labels)
    return columns, labels


def find_variables(wanted: Sequence[str], names: list[str]) -> tuple[str, ...]:
    """Those of `names` that the user's words, which may be aliases, stand for."""
    found: list[str] = []
    for word in wanted:
        long_name = canonical_name(word).lower()
        # `tp` finds precipitation over any window: hourly values alone may not add up to a total.
        matches = [name for name in names if name == word] or [
            name for name in names if long_name in (name.lower(), _without_window(name))
        ]
        if not matches:
            raise GraphCastError(f"There is no variable {word!r}. Choose from: {', '.join(names)}.")
        found += matches
    return tuple(dict.fromkeys(found))


def _without_window(name: str) -> str:
    return re.sub(r"_\d+hr$", "", name)


def _find(wanted: Sequence[float], levels: np.ndarray) -> np.ndarray:
    matches = np.abs(np.subtract.outer(wanted, levels)) <= TOLERANCE
    if missing := [level for level, row in zip(wanted, matches, strict=True) if not row.any()]:
        remedy = f"Choose from: {_listed(levels)}." if levels.size else "Leave --levels out."
        raise GraphCastError(f"There is no level {_listed(missing)} hPa. {remedy}")
    return np.flatnonzero(matches.any(axis=0))


def _listed(numbers: Iterable[float]) -> str:
    return ",".join(f"{number:g}" for number in numbers)
