"""What every file format is reduced to: labelled blocks of fields that can be read on demand."""

import dataclasses
import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import Any, NamedTuple

import numpy as np

from graphcast_lite.errors import GraphCastError
from graphcast_lite.weather.facts import Facts
from graphcast_lite.weather.grid import Grid
from graphcast_lite.weather.units import UNCHANGED, Conversion

log = logging.getLogger(__name__)

# From positions among a piece's times and levels to (time, level, latitude, longitude).
Read = Callable[[np.ndarray, np.ndarray], np.ndarray]

NO_GRID = Grid(np.zeros(1), np.zeros(1))  # of a plain time series
ZERO = np.timedelta64(0, "ns")
FIRST = np.zeros(1, int)

# Sizes beyond these are a damaged header, not weather. A 0.05 degree grid has 26 million points.
MAX_POINTS = 100_000_000
MAX_LABELS = 5_000_000  # along any other axis: 570 years of hours
MAX_LEVELS = 2_000  # or members
MAX_SLABS = 500_000  # steps times members of one variable

UNFINISHED = "unfinished"  # both an attribute of a file that we are still writing, and its suffix
FORMAT = 1  # the newest `graphcast_lite_format` that we can read
SOURCE_STEPS = "source_steps"  # in `about`: pairs of a forecast's start and its `source_step`
UNFINISHED_RUN = (
    "it is unfinished: the run that wrote it stopped early. Resume it or run it again. "
    "The steps that it reached can be read with xarray or ecCodes."
)
NO_FIELDS = "it has no fields on latitude and longitude."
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


@lru_cache(maxsize=64)
def say_once(notice: str) -> None:
    """Log this, but not once for each file of an archive."""
    log.info("%s", notice)


class Field(NamedTuple):
    """What a file says that a field is. `naming` turns it into what we call it."""

    name: str
    facts: Facts
    long_name: str = ""
    standard_name: str = ""
    height: float | None = None  # metres above the ground
    level_type: str = ""  # GRIB's typeOfLevel
    window_rule: str = ""  # for a total whose window is not stated: see `precipitation`
    as_analysis: bool = False  # the user said so, whatever its step
    maybe_aloft: bool = False  # a geopotential taken for the surface's as it has no level


@dataclass(eq=False, slots=True)
class Piece:
    """One variable of one member, at some times and levels, from one place."""

    field: Field
    times: np.ndarray | None  # valid times, ascending
    levels: np.ndarray | None  # hPa, ascending
    grid: Grid
    read: Read  # in the file's units
    origin: str  # the file, for messages
    member: int | None = None
    step: np.timedelta64 = ZERO  # how far into a forecast
    preliminary: bool = False  # ERA5T, which final ERA5 replaces
    precision: float | Callable[[], float] = 0.0  # the spacing of the values that packing allows
    about: dict[str, Any] = dataclasses.field(default_factory=dict)  # its file's attributes
    cycles: tuple[str, ...] = ()  # a climatology's axes, which `times` stand for
    has_start: bool = True  # false if `step` only tells where a frame of weather came from
    offsets_from: np.datetime64 | None = None  # in DeepMind's layout, what may be the start
    rank: int = 0  # where pieces of one step overlap, the lowest wins
    to_our_units: Conversion = UNCHANGED

    @property
    def name(self) -> str:
        return self.field.name

    @property
    def facts(self) -> Facts:
        return self.field.facts

    @property
    def is_forecast(self) -> bool:
        return not self.field.as_analysis and bool(self.step)

    @property
    def is_our_result(self) -> bool:
        """Whether it is from one of our forecasts or gradients. A prepared store is weather."""
        return "graphcast_lite_version" in self.about and "graphcast_lite_format" not in self.about

    def values(self, times: np.ndarray, levels: np.ndarray) -> np.ndarray:
        """As `read`, in our units."""
        return self.to_our_units(self.read(times, levels))

    def packing_step(self) -> float:
        """The `precision`, in our units."""
        step = self.precision() if callable(self.precision) else self.precision
        return abs(step * self.to_our_units.scale)

    def at(self, positions: np.ndarray) -> "Piece":
        """Only these of its times."""
        times = None if self.times is None else self.times[positions]
        return dataclasses.replace(self, times=times, read=partial(_read_at, self.read, positions))

    def with_field(self, **changes: Any) -> "Piece":
        """Under another name, or with other facts."""
        return dataclasses.replace(self, field=self.field._replace(**changes))


def _read_at(read: Read, kept: np.ndarray, times: np.ndarray, levels: np.ndarray) -> np.ndarray:
    return read(kept[times], levels)


def check_size(what: str, size: int, limit: int) -> None:
    """Refuse a header that would have us allocate without bound."""
    if size > limit:
        raise Unreadable(f"it declares {size:,} {what}, and the limit is {limit:,}.")
