"""What a model asks of its input."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from graphcast_lite.weather.facts import Facts


@dataclass(frozen=True, eq=False)
class Needs:
    """The fields, grid and frames that start one forecast."""

    upper_air: tuple[str, ...]  # variables on every one of `levels`
    surface: tuple[str, ...]
    static: tuple[str, ...]  # only those that the model does not carry itself
    levels: tuple[float, ...]  # hPa, ascending
    time_step: np.timedelta64
    frames: int  # the start and the frames before it, `time_step` apart
    latitude: np.ndarray | None = None  # None: the model runs on any global grid
    longitude: np.ndarray | None = None
    start_hours: tuple[int, ...] | None = None  # hours of day seen in training; None: any
    masked: tuple[str, ...] = ()  # variables that are NaN in places, such as sea temperature
    absent: frozenset[tuple[str, float]] = frozenset()  # (variable, level) that it does without
    facts: Mapping[str, Facts] = field(default_factory=dict)  # of the data that it was trained on

    def uses(self, name: str) -> np.ndarray:
        """Which of `levels` a variable must have. One without levels counts as having one."""
        if name not in self.upper_air:
            return np.ones(1, bool)
        return np.array([(name, level) not in self.absent for level in self.levels], bool)
