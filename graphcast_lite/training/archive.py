"""The training data as numbered frames, and the windows of consecutive frames among them."""

import zlib
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

import numpy as np
import xarray as xr
from jaxtyping import Bool, Float, Int

from graphcast_lite.errors import GraphCastError
from graphcast_lite.model import Task
from graphcast_lite.model.channels import pack
from graphcast_lite.training.config import Data, Validation
from graphcast_lite.weather import regrid
from graphcast_lite.weather.grid import Grid
from graphcast_lite.weather.inventory import describe_times
from graphcast_lite.weather.times import parse_time

READERS = 4  # threads
READ_AHEAD = 2**30  # bytes; two items are always read ahead, however large
NO_HOLES = xr.Dataset()

Item = TypeVar("Item")
Result = TypeVar("Result")


class Archive:
    """Reads only the frames that it is asked for, on the task's levels and the model's grid."""

    def __init__(self, weather: xr.Dataset, task: Task, grid: Grid) -> None:
        self.task, self.grid = task, grid
        self.times: np.ndarray = weather.time.values
        fields = weather[list(task.target_variables)]
        if task.levels:
            fields = fields.sel(level=list(task.levels))
        fields = regrid(fields, *grid)
        self.fields = fields.drop_vars(list(fields.coords))  # labels would slow every read
        self.frame_bytes = 4 * len(task.outputs) * grid.shape[0] * grid.shape[1]

    def read(
        self, frames: Int[np.ndarray, " frames"], holes: xr.Dataset = NO_HOLES
    ) -> Float[np.ndarray, "frames outputs lat lon"]:
        return pack(self.task, self.fields.isel(time=frames), holes)

    def fingerprint(self) -> str:
        """Tells other data from these, by the times and a few frames."""
        checksum = zlib.crc32(self.times.tobytes())
        for frame in np.linspace(0, len(self.times) - 1, 3).astype(int):
            checksum = zlib.crc32(np.nan_to_num(self.read(frame[None])).data, checksum)
        return f"{checksum:08x}"


def in_period(times: np.ndarray, period: Data | Validation) -> Bool[np.ndarray, " times"]:
    first = parse_time(period.start) if period.start else times[0]
    last = parse_time(period.end) if period.end else times[-1]
    return (first <= times) & (times <= last)


def held_out(times: np.ndarray, validation: Validation) -> Bool[np.ndarray, " times"]:
    return in_period(times, validation) & bool(validation.start or validation.end)


def within(weather: xr.Dataset, data: Data) -> xr.Dataset:
    """The part of `weather` that a run may see."""
    if "time" not in weather.dims:
        raise GraphCastError("The data have no times. Training needs a series of frames.")
    frames = np.flatnonzero(in_period(weather.time.values, data))
    if len(frames) < 2:
        limits = ", and fewer than 2 from data.start to data.end" * bool(data.start or data.end)
        raise GraphCastError(
            f"Training needs a series of frames. The data have "
            f"{describe_times(weather.time.values)}{limits}."
        )
    return weather.isel(time=slice(frames[0], frames[-1] + 1))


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
        pool.shutdown(cancel_futures=True)
