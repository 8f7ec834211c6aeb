"""Past frames as an ensemble: what is known of the weather without any forecast."""

from functools import cached_property

import numpy as np
from jaxtyping import Float

from graphcast_lite.products.thresholds import Threshold

Frame = Float[np.ndarray, "level row column"]


class PastFrames:
    """Some levels of one variable, from `first_level` on. Each point may lack some frames."""

    def __init__(
        self, values: Float[np.ndarray, "frame level row column"], first_level: int
    ) -> None:
        self.values, self.first_level = values, first_level
        present = len(values) - np.isnan(values).sum(0, dtype=np.float32)
        self._counts = np.where(present > 1, present, np.nan)
        self._has_gaps = bool((present < len(values)).any())
        self._probabilities: dict[tuple[str, int], np.ndarray] = {}

    def crps(self, truth: Frame) -> Frame:
        """The fair CRPS at each point."""
        total, distance = np.zeros_like(truth), np.empty_like(truth)
        for frame in self.values:
            np.abs(np.subtract(frame, truth, out=distance), out=distance)
            total += np.fmax(distance, 0, out=distance) if self._has_gaps else distance
        return total / self._counts - self._half_mean_distance

    def probability(self, threshold: Threshold, level: int) -> Float[np.ndarray, "row column"]:
        """The share of the frames that pass a threshold."""
        key, level = (threshold.name, level), level - self.first_level
        if key not in self._probabilities:
            passed = sum(threshold.passes(frame[level]) == 1 for frame in self.values)
            self._probabilities[key] = (passed / self._counts[level]).astype(np.float32)
        return self._probabilities[key]

    @cached_property
    def _half_mean_distance(self) -> Frame:
        """As in `statistics`, over the frames that a point has. NaN sorts last."""
        halves = []
        for level, counts in enumerate(self._counts):
            ordered = np.moveaxis(self.values[:, level], 0, -1).copy()
            ordered.sort()
            ordered = np.fmax(ordered - ordered[..., :1], 0)
            ranks = np.arange(len(self.values), dtype=ordered.dtype)
            apart = 2 * (ordered @ ranks) - (counts - 1) * ordered.sum(-1)
            halves.append(apart / (counts * (counts - 1)))
        return np.stack(halves)
