"""Samples on their way to the devices, in an order that follows from the seed and the update."""

from collections.abc import Generator, Iterable
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import NamedTuple

import jax
import numpy as np
from jaxtyping import Array, Float, Int, PyTree, UInt32

from graphcast_lite.errors import GraphCastError
from graphcast_lite.model.forcings import Forcings, read_clock
from graphcast_lite.training.data.archive import Archive, Frames, read_ahead
from graphcast_lite.training.sharding import Devices
from graphcast_lite.weather.checks import list_times

KEPT_IN_MEMORY = 2**26  # bytes; an archive up to this size is read only once


class Samples(NamedTuple):
    """As many samples as the devices take at a time."""

    window: Float[Array, "samples times outputs lat lon"]
    forcings: Forcings  # with a first axis of samples
    share: Float[Array, " samples"]  # of the batch; 0 for a sample that only fills a place
    seed: UInt32[Array, " samples"]


class Batch(NamedTuple):
    """The samples of one update, as positions in the archive, and a random seed for each."""

    frames: Int[np.ndarray, "samples times"]
    seeds: UInt32[np.ndarray, " samples"]


def draw_batch(
    windows: Int[np.ndarray, "windows times"], seed: int, update: int, size: int
) -> Batch:
    """Every window comes once in an epoch. No state is kept, so a run can resume anywhere."""
    epochs, places = np.divmod(update * size + np.arange(size), len(windows))
    chosen = [_shuffled(len(windows), seed, e)[p] for e, p in zip(epochs, places, strict=True)]
    return Batch(windows[chosen], np.random.SeedSequence([seed, update]).generate_state(size))


@lru_cache(maxsize=4)
def _shuffled(count: int, seed: int, epoch: int) -> np.ndarray:
    return np.random.default_rng([seed, epoch, count]).permutation(count)


@dataclass(frozen=True, eq=False)
class Loader:
    """Cuts a batch into rounds of `microbatch` samples a device, and reads this process's."""

    archive: Archive
    checksums: UInt32[np.ndarray, " times"]  # of the frames when the run began
    devices: Devices
    microbatch: int

    def rounds(self, batch_size: int) -> int:
        """How many rounds a batch takes."""
        return -(-batch_size // (self.devices.count * self.microbatch))

    def load(self, batches: Iterable[Batch], longest: int) -> Generator[Samples, None, None]:
        """The rounds of one batch after another. No window has more than `longest` frames."""
        _ = self._whole  # before the threads start, or each would read it
        rounds = ((batch, n) for batch in batches for n in range(self.rounds(len(batch.seeds))))
        size = len(self.devices.local) * self.microbatch * longest * self.archive.frame_bytes
        for samples in read_ahead(lambda each: self._read(*each), rounds, size):
            yield Samples(*self.devices.split(samples))

    @cached_property
    def _whole(self) -> Frames | None:
        frames = np.arange(len(self.archive.times))
        small = len(frames) * self.archive.frame_bytes <= KEPT_IN_MEMORY
        return read_unchanged(self.archive, frames, self.checksums) if small else None

    def _read(self, batch: Batch, number: int) -> tuple[PyTree, ...]:
        first = (number * self.devices.count + self.devices.local) * self.microbatch
        places = (first[:, None] + np.arange(self.microbatch)).ravel()
        size = len(batch.seeds)
        frames = batch.frames[places % size]
        if self._whole is None:
            read = read_unchanged(self.archive, frames.ravel(), self.checksums)
        else:
            read = jax.tree.map(lambda x: x[frames.ravel()], self._whole)
        window, given = jax.tree.map(lambda x: x.reshape(*frames.shape, *x.shape[1:]), read)
        return (
            window,
            Forcings(read_clock(self.archive.times[frames]), given),
            np.where(places < size, 1 / size, 0).astype(np.float32),
            batch.seeds[places % size],
        )


def read_unchanged(
    archive: Archive, frames: Int[np.ndarray, " frames"], checksums: UInt32[np.ndarray, " times"]
) -> Frames:
    """Read `frames`, and refuse any that no longer has its checksum."""
    read = archive.read(frames)
    if len(changed := frames[read.checksums() != checksums[frames]]):
        raise GraphCastError(
            f"These are not the data that the run began with: the values differ at "
            f"{list_times(archive.times[np.unique(changed)])}. Give the first data and --resume, "
            "or begin a new run with --from."
        )
    return read
