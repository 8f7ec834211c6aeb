"""The starts that some weather can give a model, and what keeps it from giving others."""

import logging
from functools import cached_property

import numpy as np
import xarray as xr

from graphcast_lite.errors import GraphCastError, advice
from graphcast_lite.weather.checks import list_range, list_some, refuse
from graphcast_lite.weather.facts import Assume
from graphcast_lite.weather.inventory import (
    count_absent,
    frame_times,
    gaps,
    held,
    lacking,
    latest_starts,
    trained_on,
)
from graphcast_lite.weather.needs import Needs
from graphcast_lite.weather.opening import open_catalogue
from graphcast_lite.weather.reading import Inputs
from graphcast_lite.weather.reading.catalogue import Catalogue
from graphcast_lite.weather.regrid import announce, coarseness
from graphcast_lite.weather.start_frames import NEEDS_GLOBAL, FrameReader
from graphcast_lite.weather.times import (
    DurationLike,
    TimeLike,
    format_time,
    parse_duration,
    parse_time,
)

log = logging.getLogger(__name__)

_HEADLINE = "The input cannot start this model"
_NOTICE_AFTER = 64  # unusable starts: the rest of a long range may take hours to read
_MAX_STARTS = 1_000_000


class UnusableStart(GraphCastError):
    """The frames of one start are missing or implausible. Other starts may be sound."""


def find_starts(
    inputs: Inputs | Catalogue,
    needs: Needs,
    start: TimeLike | None = None,
    end: TimeLike | None = None,
    every: DurationLike | None = None,
    allow_coarse: bool = False,
    assume: Assume = None,
) -> "Starts":
    """The starts from `start` to `end`, `every` apart, or else the latest possible.

    A range skips those that the input cannot give. If there is none, one error lists all that is
    missing. `allow_coarse` accepts data over twice as coarse as the model's grid, and `inputs` and
    `assume` are as in `open_weather`.
    """
    times = _requested(start, end, every, needs)
    catalogue = open_catalogue(inputs, assume, needs=needs, start=start, end=end, every=every)
    starts = Starts(catalogue, needs)
    refuse(_HEADLINE, starts.choose(times, allow_coarse))
    starts.announce()
    return starts


def missing_for(
    weather: Inputs, needs: Needs, start: TimeLike | None = None, assume: Assume = None
) -> list[str]:
    """Everything that keeps `weather` from starting a model, values included. Empty if it can."""
    starts = Starts(open_catalogue(weather, assume, needs=needs, start=start), needs)
    return [advice(problem) for problem in starts.choose(_requested(start, None, None, needs))]


def _requested(
    start: TimeLike | None, end: TimeLike | None, every: DurationLike | None, needs: Needs
) -> np.ndarray | None:
    if every is not None and end is None:
        raise GraphCastError("--every spaces the starts of a range. Give --start and --end too.")
    if start is None:
        if end is not None:
            raise GraphCastError("--end closes a range of starts. Give --start too.")
        return None
    first, last = parse_time(start), parse_time(start if end is None else end)
    spacing = needs.time_step if every is None else parse_duration(every)
    if last < first:
        raise GraphCastError(f"--end {format_time(last)} is before --start {format_time(first)}.")
    if (count := (last - first) // spacing + 1) > _MAX_STARTS:
        raise GraphCastError(f"That is {count:,} starts, and the limit is {_MAX_STARTS:,}.")
    return first + np.arange(count) * spacing


class Starts:
    """Start times, and the means to load the frames of each.

    Attributes:
        times: The starts, ascending.
        skipped: Those of a range that the input cannot give, each with the reason.
        members: The numbers of the input's members, if it is an ensemble.
    """

    def __init__(self, catalogue: Catalogue, needs: Needs) -> None:
        self.catalogue, self.needs, self.source = catalogue, needs, catalogue.source
        self.times = np.array([], "datetime64[ns]")
        self.skipped: dict[np.datetime64, str] = {}
        self._reader = FrameReader(catalogue, needs)
        self.members = self._reader.members
        self.latitude, self.longitude = self._reader.grid
        self._examined: dict[np.datetime64, xr.Dataset] = {}  # at most one, until it is loaded

    @cached_property
    def weather(self) -> xr.Dataset:
        """All of the input, lazily."""
        return self.catalogue.weather()

    def load(self, start: TimeLike) -> xr.Dataset:
        """The frames up to `start` in memory: float32, checked, in the model's grid and units."""
        start = start.astype("M8[ns]") if isinstance(start, np.datetime64) else parse_time(start)
        frames, self._examined = self._examined.get(start), {}
        if frames is None:
            frames, problems, _ = self._reader.examine(start)
            refuse(_HEADLINE, problems, UnusableStart)
        return frames

    def source_steps(self, times: np.ndarray) -> np.ndarray:
        """The lead of the forecast that each frame comes from, or zero for an analysis."""
        return self._reader.source_steps(times)

    def choose(self, times: np.ndarray | None, allow_coarse: bool = False) -> list[str]:
        """Take those of these starts that are possible, or the latest. Return why there is none.

        Labels are checked for every start, and values up to the first good one.
        """
        catalogue, needs, target = self.catalogue, self.needs, self._reader.grid
        problems, usable = lacking(catalogue, needs)
        if not catalogue.grid.is_global:
            problems.append(f"The data cover only {catalogue.grid}. {NEEDS_GLOBAL}")
        elif catalogue.grid.too_coarse_for(target) and not allow_coarse:
            problems.append(coarseness(catalogue.grid, target))
        if "time" not in catalogue.axes:
            return [*problems, "The data have no times."]
        if times is None:
            return self._choose_latest(usable, problems)
        possible = count_absent(catalogue, needs, usable, times) == 0
        problems += [] if possible.any() else self._gaps(usable, times)
        if problems:
            return problems
        self.skipped = {t: " ".join(self._gaps(usable, t[None])) for t in times[~possible]}
        self.times = times[possible]
        return self._skip_to_good_values()

    def _gaps(self, names: list[str], starts: np.ndarray) -> list[str]:
        wanted = np.unique(frame_times(starts, self.needs))
        slots = held(self.catalogue, self.needs, names, wanted)
        return gaps(slots, wanted, self.needs, self.catalogue)

    def _choose_latest(self, usable: list[str], problems: list[str]) -> list[str]:
        candidates = latest_starts(self.catalogue, self.needs, usable)
        self.times = candidates[:1]
        if not trained_on(self.times, self.needs).all():
            problems.append(f"No time is at {self._hours()}. Choose another with --start.")
        if absent := self._gaps(usable, self.times):
            problems += absent
            if self.catalogue.source_steps.any() and not self.source_steps(self.times).any():
                problems.append("Other times are forecasts. To start from one, give --start.")
        if problems:
            return problems
        problems, empty = self._examine(candidates[0])
        # An archive's time axis may run ahead of its data. One variable is enough to tell.
        for start in candidates[1:]:
            if empty and not self._reader.is_blank(empty[0], start):
                remaining, empty = self._examine(start)
                if not empty:
                    self.times, problems = np.array([start]), remaining
        return problems

    def _skip_to_good_values(self) -> list[str]:
        first: list[str] = []
        for i, start in enumerate(self.times):
            problems, _ = self._examine(start)
            if not problems:
                self.times = self.times[i:]
                return []
            self.skipped[start], first = " ".join(problems), first or problems
            if i + 1 == _NOTICE_AFTER:
                reason = advice(self.skipped[start])
                log.warning("The first %d starts are unusable. %s Trying the rest.", i + 1, reason)
        return first

    def _examine(self, start: np.datetime64) -> tuple[list[str], list[str]]:
        self._examined = {}
        self._examined[start], problems, empty = self._reader.examine(start)
        if problems:
            self._examined = {}
        return problems, empty

    def announce(self) -> None:
        """Say what the user may not expect."""
        if bilinear := self._reader.bilinear:
            announce(self.catalogue.grid, self._reader.grid, bilinear.subsamples)
        if (steps := self.source_steps(self.times)).any():
            log.info("The start is itself a forecast, at step %s.", list_range(steps))
        if not trained_on(self.times, self.needs).all():
            log.info("A start is not at %s.", self._hours())
        if self.skipped:
            log.info("Skipping %d of the starts: the input cannot give them.", len(self.skipped))

    def _hours(self) -> str:
        hours = list_some(f"{hour:02}" for hour in self.needs.start_hours or ())
        return f"an hour that the model was trained on ({hours} UTC)"
