"""What every file format is reduced to: labelled blocks of fields that can be read on demand."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import lru_cache, partial
from typing import NamedTuple

import numpy as np

from graphcast_lite.errors import GraphCastError
from graphcast_lite.weather.facts import Facts
from graphcast_lite.weather.grid import TOLERANCE, Grid
from graphcast_lite.weather.lazy import as_slice
from graphcast_lite.weather.regrid import Stencil, stencil

ZERO = np.timedelta64(0, "ns")
FIRST = np.zeros(1, int)

# Sizes beyond these are a damaged header, not weather. A 0.05 degree grid has 26 million points.
MAX_POINTS = 100_000_000
MAX_LABELS = 5_000_000  # along any other axis: 570 years of hours
MAX_LEVELS = 2_000  # or members
MAX_SLABS = 500_000  # steps times members of one variable

UNFINISHED = "unfinished"  # both an attribute of a file that we are still writing, and its suffix
FORMAT = 1  # the newest `graphcast_lite_format` that we can read
MODEL_LEVELS = "it is on model levels, not pressure levels. Request the data on pressure levels."


class Unreadable(GraphCastError):
    """What is wrong with a file ("it is empty"), for `naming` to say which."""


@contextmanager
def naming(origin: str) -> Iterator[None]:
    """Around the reading of a header."""
    try:
        yield
    except Unreadable as error:
        raise GraphCastError(f"Cannot read {origin}: {error}") from error


@contextmanager
def reading_values(origin: str) -> Iterator[None]:
    """Around a library's read. Each library and codec has its own exceptions for bad bytes."""
    try:
        yield
    except (GraphCastError, MemoryError):
        raise
    except Exception as error:
        raise GraphCastError(f"Cannot read {origin}: it is damaged or gone ({error}).") from error


class Field(NamedTuple):
    """What a file says that a field is."""

    name: str
    facts: Facts
    long_name: str = ""
    standard_name: str = ""
    height: float | None = None  # metres above the ground
    level_type: str = ""  # GRIB's typeOfLevel


@dataclass(frozen=True, eq=False, slots=True)
class Piece:
    """One variable of one member, at some times and levels, from one place."""

    name: str
    times: np.ndarray | None  # valid times, ascending
    levels: np.ndarray | None  # hPa, ascending
    grid: Grid
    read: Callable[[np.ndarray, np.ndarray], np.ndarray]  # indices -> (time, level, lat, lon)
    origin: str  # the file, for messages
    attrs: dict[str, str]
    member: int | None = None
    step: np.timedelta64 = ZERO  # how far into a forecast
    window: np.timedelta64 | None = None  # the period that precipitation is summed over
    rank: int = 0  # where pieces of one step overlap, the lowest wins
    cycles: tuple[str, ...] = ()  # a climatology's axes, which `times` stand for
    guessed: bool = False  # a geopotential taken for the surface's only because it has no level
    about: dict[str, str] = field(default_factory=dict)  # what its file says of itself

    @property
    def averaged(self) -> bool:
        return is_averaged(self.attrs)

    @property
    def is_our_result(self) -> bool:
        """Whether it is from one of our forecasts or gradients. A prepared store is weather."""
        return "graphcast_lite_version" in self.about and "graphcast_lite_format" not in self.about


def is_averaged(attrs: dict) -> bool:
    """Whether a variable that we have read is a statistic over time, not an instant."""
    return attrs.get("cell_methods") in ("time: mean", "time: maximum", "time: minimum")


class Layout(NamedTuple):
    """A grid in our order, and the function that takes stored fields to it."""

    grid: Grid
    arrange: Callable[[np.ndarray], np.ndarray]


def check_size(what: str, size: int, limit: int) -> None:
    """Refuse a header that would have us allocate without bound."""
    if size > limit:
        raise Unreadable(f"it declares {size:,} {what}, and the limit is {limit:,}.")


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
        raise Unreadable("its latitudes or longitudes are not in degrees, or have holes.")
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
