"""Reading fields a block at a time, so that memory does not grow with the number of starts."""

from collections.abc import Callable, Hashable, Iterable, Iterator

import numpy as np
import xarray as xr

from graphcast_lite.weather.grid import AXES
from graphcast_lite.weather.lazy import as_slice

BLOCK = 2**22  # values to read at once: enough to make the cost of each request small


def slices(count: int, size: int, limit: int | None = None) -> Iterator[slice]:
    """Cut `count` things of `size` values each into runs of `limit` values, or of one thing."""
    step = max(1, (limit or BLOCK) // size)
    return (slice(first, min(first + step, count)) for first in range(0, count, step))


def at_stations(data: xr.Dataset | xr.DataArray) -> bool:
    """Whether these are stations, which are scored as a grid of one row."""
    return "site_latitude" in data.coords


def points_of(data: xr.Dataset) -> int:
    """How many grid points or stations one field has."""
    return data.sizes["latitude"] * data.sizes["longitude"]


def read(field: xr.Variable, *outer: str) -> np.ndarray:
    """Values shaped (*outer, level, latitude, longitude). A dimension it lacks has length 1."""
    values = field.compute().set_dims((*outer, "level", *AXES)).values
    return np.ascontiguousarray(values, np.result_type(values, np.float32))


class Frames:
    """A variable's frames by time. Neighbouring starts share most of theirs, so they are kept."""

    def __init__(
        self,
        place: Callable[[np.datetime64], Hashable | None],
        load: Callable[[list], Iterable[np.ndarray]],
    ) -> None:
        """`place` says where a time is stored, if anywhere, and `load` reads such places."""
        self._place, self._load = place, load
        self._held: dict[Hashable, np.ndarray] = {}
        self._places: dict[np.datetime64, Hashable | None] = {}

    def hold(self, times: np.ndarray) -> None:
        """Have these times in memory, and no others."""
        self._places = {time: self._place(time) for time in np.unique(times)}
        wanted = dict.fromkeys(place for place in self._places.values() if place is not None)
        self._held = {place: self._held[place] for place in wanted if place in self._held}
        if new := [place for place in wanted if place not in self._held]:
            self._held.update(zip(new, self._load(new), strict=True))

    def __getitem__(self, time: np.datetime64) -> np.ndarray:
        """Every level at a time that is held, and that the data has."""
        return self._held[self._places[time]]

    def stack(self, times: np.ndarray, level: int, like: np.ndarray) -> np.ndarray:
        """One level at times that are held, read-only. A missing one is NaN, shaped `like`."""
        places = [self._places[time] for time in times]
        maps = [np.full_like(like, np.nan) if p is None else self._held[p][level] for p in places]
        if len(set(places)) > 1:
            return np.stack(maps)
        return np.broadcast_to(maps[0], (len(maps), *like.shape))


def no_frames() -> Frames:
    """Frames that lack every time."""
    return Frames(lambda time: None, list)


def series_frames(field: xr.DataArray) -> Frames:
    """The frames of a variable along `time`."""
    rows = {time: row for row, time in enumerate(field.time.values.astype("datetime64[ns]"))}
    return Frames(
        rows.get, lambda wanted: read(field.variable.isel(time=as_slice(np.array(wanted))), "time")
    )
