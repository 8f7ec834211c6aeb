"""The training data as numbered frames, and the windows of consecutive frames among them."""

import zlib
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from functools import reduce
from typing import NamedTuple, TypeVar

import numpy as np
import xarray as xr
from jaxtyping import Bool, Float, Int, UInt32

from graphcast_lite.model import Task
from graphcast_lite.model.channels import pack
from graphcast_lite.model.given_forcings import ForcingSource
from graphcast_lite.weather import regrid
from graphcast_lite.weather.grid import Grid

READERS = 4  # threads
READ_AHEAD = 2**30  # bytes; two items are always read ahead, however large

Item = TypeVar("Item")
Result = TypeVar("Result")


class Frames(NamedTuple):
    """What the data hold at some times. Every missing or infinite value is NaN."""

    targets: Float[np.ndarray, "times outputs lat lon"]
    given: dict[str, Float[np.ndarray, "times lat lon"]]  # as in `Forcings`

    def checksums(self) -> UInt32[np.ndarray, " times"]:
        """A CRC-32 of all the values at each time."""
        times = zip(self.targets, *self.given.values(), strict=True)
        sums = [reduce(lambda crc, x: zlib.crc32(x.ravel().data, crc), each, 0) for each in times]
        return np.array(sums, np.uint32)

    def stacked(self) -> Float[np.ndarray, "times channels lat lon"]:
        """The targets and then the given forcings, as in `Archive.slices`."""
        shape = self.targets[:, :1].shape
        given = [np.broadcast_to(values[:, None], shape) for values in self.given.values()]
        return np.concatenate([self.targets, *given], axis=1) if given else self.targets


class Archive:
    """Reads only the frames that it is asked for, on the task's levels and the model's grid."""

    def __init__(
        self, weather: xr.Dataset, task: Task, grid: Grid, forcings: ForcingSource | None = None
    ) -> None:
        self.task, self.grid, self.forcings = task, grid, forcings
        self.times: np.ndarray = weather.time.values
        fields = weather[list(task.target_variables)]
        if task.levels:
            fields = fields.sel(level=list(task.levels))
        fields = regrid(fields, *grid)
        self.fields = fields.drop_vars(list(fields.coords))  # labels would slow every read
        given = enumerate(task.given_forcings, len(task.outputs))
        self.slices = task.slices | {name: slice(n, n + 1) for n, name in given}
        self.channels = len(task.outputs) + len(task.given_forcings)
        self.frame_bytes = 4 * self.channels * grid.shape[0] * grid.shape[1]

    def read(self, frames: Int[np.ndarray, " frames"]) -> Frames:
        """The frames at these positions in `times`."""
        targets = pack(self.task, self.fields.isel(time=frames), xr.Dataset())
        source, names = self.forcings, self.task.given_forcings
        given = {name: source.values(name, self.times[frames]) for name in names} if source else {}
        for values in (targets, *given.values()):
            np.copyto(values, np.nan, where=~np.isfinite(values))
        return Frames(targets, given)


def find_windows(
    times: np.ndarray, usable: Bool[np.ndarray, " times"], step: np.timedelta64, length: int
) -> Int[np.ndarray, "windows length"]:
    """Every run of `length` usable frames that are `step` apart."""
    wanted = times[:, None] + np.arange(length) * step
    frames = times.searchsorted(wanted).clip(max=len(times) - 1)
    return frames[((times[frames] == wanted) & usable[frames]).all(axis=1)]


def count_skipped(
    times: np.ndarray, usable: np.ndarray, allowed: np.ndarray, step: np.timedelta64, length: int
) -> int:
    """How many more windows there would be in `allowed` if no frame were missing or damaged."""
    series = [
        np.arange(times[0] + p, times[-1] + np.timedelta64(1, "ns"), step)
        for p in np.unique((times - times[0]) % step)
    ]
    complete = np.unique(np.concatenate(series))
    before = times.searchsorted(complete, "right") - 1
    inside = allowed[before] & allowed[times.searchsorted(complete)]
    found = find_windows(times, usable & allowed, step, length)
    return len(find_windows(complete, inside, step, length)) - len(found)


def read_ahead(
    read: Callable[[Item], Result], items: Iterable[Item], size: int
) -> Iterator[Result]:
    """`map(read, items)`, worked out in advance by threads. A result has about `size` bytes."""
    depth = int(np.clip(READ_AHEAD // size, 2, 2 * READERS))
    pending: deque[Future[Result]] = deque()
    pool = ThreadPoolExecutor(READERS)
    try:
        for item in items:
            pending.append(pool.submit(read, item))
            if len(pending) > depth:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(wait=False, cancel_futures=True)  # a stalled read must not delay Ctrl-C
