"""One pass over the data, for their statistics, missing values and checksums."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int, UInt32

from graphcast_lite.progress import progress
from graphcast_lite.training.data.archive import Archive, read_ahead

BLOCK = 2**22  # bytes of frames read at a time

Moments = Float[np.ndarray, "3 channels"]  # count, mean, sum of squared deviations


class Survey(NamedTuple):
    """What some of the frames show. `merge` joins two, so processes can share the work."""

    values: Moments  # of the training frames
    changes: Moments  # from one training frame to the next
    nan_mask: Bool[np.ndarray, "channels lat lon"]  # NaN in every frame
    most_missing: Int[np.ndarray, " channels"]  # points, in any one frame
    missing: Int[np.ndarray, " times"]  # points, in each frame
    checksums: UInt32[np.ndarray, " times"]  # 0 for a frame that was not looked at

    @property
    def usable(self) -> Bool[np.ndarray, " times"]:
        """Whether a frame is complete: it lacks only the points that every frame lacks."""
        return self.missing == self.nan_mask.sum()


def survey(archive: Archive, training: np.ndarray, part: int = 0, parts: int = 1) -> Survey:
    """Look at the `part`-th share of the frames. Only those in `training` enter the moments."""
    times, step = archive.times, archive.task.step
    # In this order each frame follows the one a step before it, even in hourly data.
    order = np.argsort((times - times[0]) % step, kind="stable")
    follows = np.r_[
        False, (np.diff(times[order]) == step) & training[order][1:] & training[order][:-1]
    ]
    share = np.array_split(np.arange(len(order)), parts)[part]
    size = max(1, BLOCK // archive.frame_bytes)
    blocks = [share[first : first + size] for first in range(0, len(share), size)]

    total = _nothing(archive.channels, archive.grid.shape, len(times))
    previous = archive.read(order[[share[0] - 1 if len(share) and share[0] else 0]]).stacked()
    reads = read_ahead(lambda block: archive.read(order[block]), blocks, size * archive.frame_bytes)
    with progress(total=len(share), desc="Statistics", unit=" frames", disable=part > 0) as bar:
        for block, read in zip(blocks, reads, strict=True):
            frames, checksums = read.stacked(), np.zeros(len(times), np.uint32)
            checksums[order[block]] = read.checksums()
            absent = np.isnan(frames)
            counts, missing = np.count_nonzero(absent, axis=(2, 3)), np.zeros(len(times), int)
            missing[order[block]] = counts.sum(axis=1)
            changes = np.diff(frames, axis=0, prepend=previous)[follows[block]]
            seen = Survey(
                moments(frames[training[order[block]]]),
                moments(changes),
                absent.all(axis=0),
                counts.max(axis=0),
                missing,
                checksums,
            )
            total, previous = merge(total, seen), frames[-1:]
            bar.update(len(block))
    return total


def merge(first: Survey, second: Survey) -> Survey:
    """The survey of two sets of frames together."""
    joins: tuple[Callable, ...] = (_pool, _pool, np.logical_and, np.maximum, np.add, np.add)
    return Survey(*(join(a, b) for join, a, b in zip(joins, first, second, strict=True)))


def moments(frames: Float[np.ndarray, "times channels lat lon"]) -> Moments:
    """Each channel's moments, skipping NaN. Two passes keep a small spread accurate."""
    columns = []
    for channel in frames.swapaxes(0, 1):
        values = channel.astype(np.float64).ravel()
        if np.isnan(total := values.sum()):
            values = values[~np.isnan(values)]
            total = values.sum()
        mean = total / max(len(values), 1)
        values -= mean
        columns.append((len(values), mean, np.einsum("i,i", values, values)))
    return np.array(columns).T


def _pool(first: Moments, second: Moments) -> Moments:
    """The moments of two sets of values together (Chan, Golub and LeVeque's update)."""
    count, gap = first[0] + second[0], second[1] - first[1]
    share = second[0] / np.maximum(count, 1)
    return np.array(
        [count, first[1] + gap * share, first[2] + second[2] + gap**2 * first[0] * share]
    )


def _nothing(channels: int, grid: tuple[int, int], times: int) -> Survey:
    none, nan_mask = np.zeros((3, channels)), np.ones((channels, *grid), bool)
    counts = np.zeros(channels, int), np.zeros(times, int)
    return Survey(none, none, nan_mask, *counts, np.zeros(times, np.uint32))
