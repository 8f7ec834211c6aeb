"""Joining the centres of one time to those of the next."""

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist

from graphcast_lite.products.cyclones.centres import EARTH_RADIUS, Centres, unit_vectors
from graphcast_lite.weather.times import HOUR

LONGEST_STEP = 12 * HOUR  # Lows move too far in a longer time to be told apart.
SLACK = 200.0  # km by which a centre may jump in no time
TOP_SPEED = 100.0  # km/h, of a centre whose motion is not yet known
SURPRISE = 60.0  # km/h by which a centre may miss the place that its motion points to
PERSISTENCE = 0.75  # the share of its last motion that a centre is expected to keep


def reach(hours: float, speed: float | np.ndarray = TOP_SPEED) -> float | np.ndarray:
    """How far from its expected place a centre may be, on the unit sphere."""
    return (SLACK + speed * hours) / EARTH_RADIUS


def match(expected: np.ndarray, found: np.ndarray, limits: np.ndarray) -> np.ndarray:
    """For each point `found`, the position of the `expected` point that it is, or -1.

    The pairs are those with the least total distance, each within its expected point's limit.
    """
    gain = (cdist(expected, found) - limits[:, None]).clip(max=0)
    old, new = linear_sum_assignment(gain)
    near = gain[old, new] < 0
    partner = np.full(len(found), -1)
    partner[new[near]] = old[near]
    return partner


class Linker:
    """Numbers the centres of successive times, so that the centres of one track share a number."""

    def __init__(self) -> None:
        self.time: np.datetime64 | None = None
        self.count = 0
        self.numbers = np.empty(0, int)
        self.points = np.empty((0, 3))
        self.motion = np.empty((0, 3))  # per hour, and NaN for a track's first centre

    def add(self, time: np.datetime64, centres: Centres) -> np.ndarray:
        """The track number of each of the centres at `time`, which is later than the last."""
        points = unit_vectors(centres.latitude, centres.longitude)
        partner, hours = np.full(len(points), -1), 1.0
        if self.time is not None and time - self.time <= LONGEST_STEP:
            hours = float((time - self.time) / HOUR)
            expected = self.points + PERSISTENCE * hours * np.nan_to_num(self.motion)
            speed = np.where(np.isnan(self.motion[:, 0]), TOP_SPEED, SURPRISE)
            partner = match(expected, points, np.asarray(reach(hours, speed)))
        old = partner >= 0
        numbers = self.count + (~old).cumsum()
        numbers[old] = self.numbers[partner[old]]
        self.motion = np.full_like(points, np.nan)
        self.motion[old] = (points[old] - self.points[partner[old]]) / hours
        self.time, self.numbers, self.points = time, numbers, points
        self.count += int((~old).sum())
        return numbers
