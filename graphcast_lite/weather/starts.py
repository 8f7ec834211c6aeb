"""The frames that start a forecast: which there are, what is missing, and their values."""

import logging
from typing import Any

import numpy as np
import xarray as xr

from graphcast_lite.errors import GraphCastError
from graphcast_lite.weather.checks import implausible, list_range, list_some, list_times, refuse
from graphcast_lite.weather.grid import Grid
from graphcast_lite.weather.inventory import (
    frame_times,
    gaps,
    held,
    lacking,
    latest_starts,
    names_needed,
    trained_on,
)
from graphcast_lite.weather.needs import Needs
from graphcast_lite.weather.reading import Inputs, open_inputs
from graphcast_lite.weather.reading.merging import series_of
from graphcast_lite.weather.regrid import Bilinear, announce, coarseness
from graphcast_lite.weather.times import (
    DurationLike,
    TimeLike,
    format_time,
    parse_duration,
    parse_time,
)

log = logging.getLogger(__name__)

_HEADLINE = "The input cannot start this model"
_GLOBAL = "The model needs global data; --region crops the output."
_MAX_STARTS = 1_000_000


def find_starts(
    inputs: Inputs,
    needs: Needs,
    start: TimeLike | None = None,
    end: TimeLike | None = None,
    every: DurationLike | None = None,
    allow_coarse: bool = False,
    assume: Any = None,
) -> "Starts":
    """The starts from `start` to `end`, or the latest possible. One error lists all that lacks."""
    times = _requested(start, end, every, needs)
    starts = Starts(open_inputs(inputs, needs=needs, start=start, end=end, every=every), needs)
    refuse(_HEADLINE, starts.choose(times, allow_coarse))
    starts.announce()
    return starts


def missing_for(weather: Inputs, needs: Needs, start: TimeLike | None = None) -> list[str]:
    """Everything that keeps `weather` from starting a model, values included. Empty if it can."""
    times = _requested(start, None, None, needs)
    return Starts(open_inputs(weather, needs=needs, start=start), needs).choose(times)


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
        raise GraphCastError(f"--end, {format_time(last)}, is before --start.")
    if (count := (last - first) // spacing + 1) > _MAX_STARTS:
        raise GraphCastError(f"That is {count:,} starts, and the limit is {_MAX_STARTS:,}.")
    return first + np.arange(count) * spacing


class Starts:
    """Start times, and the means to load the frames of each."""

    def __init__(self, weather: xr.Dataset, needs: Needs) -> None:
        self.weather, self.needs = weather, needs
        self.times = np.array([], "datetime64[ns]")
        self.source = str(weather.attrs.get("source", "the Dataset"))
        names = [name for name in names_needed(needs) if name in weather.data_vars]
        self._series = {name: series_of(weather, name) for name in names}
        ensemble = any("number" in weather.variables[name].dims for name in names)
        self.members = weather["number"].values if ensemble else None
        self._grid = self._target = Grid.of(weather)
        if needs.latitude is not None and needs.longitude is not None:
            self._target = Grid(np.asarray(needs.latitude), np.asarray(needs.longitude))
        self.latitude, self.longitude = self._target
        same = self._grid.matches(self._target)
        self._bilinear = None if same else Bilinear(self._grid, self._target)
        self._first: xr.Dataset | None = None
        self.skipped: dict[np.datetime64, str] = {}

    def load(self, start: TimeLike) -> xr.Dataset:
        """The frames up to `start` in memory: float32, on the model's grid, and checked."""
        start = start if isinstance(start, np.datetime64) else parse_time(start)
        frames, self._first = self._first, None
        if frames is None or start != self.times[0]:
            del frames
            frames, problems, _ = self._examine(start)
            refuse(_HEADLINE, problems)
        return frames

    def choose(self, times: np.ndarray | None, allow_coarse: bool = False) -> list[str]:
        """Take these starts, or the latest possible, and return what stands in their way.

        Labels are checked for every start, and values for the first, which is kept for `load`.
        """
        weather, needs = self.weather, self.needs
        problems, usable = lacking(weather, needs)
        if not self._grid.is_global:
            problems.append(f"The data cover only {self._grid}. {_GLOBAL}")
        elif self._grid.too_coarse_for(self._target) and not allow_coarse:
            problems.append(coarseness(self._grid, self._target))
        if "time" not in weather.dims:
            return [*problems, "The data have no times."]
        candidates = latest_starts(weather, needs, usable) if times is None else times[:1]
        self.times = candidates[:1] if times is None else times
        if times is None and not trained_on(self.times, needs).all():
            problems.append(f"No time is at {self._hours()}. Choose another with --start.")
        wanted = np.unique(frame_times(self.times, needs))
        problems += gaps(held(weather, needs, usable, wanted), wanted, needs, weather)
        if problems:
            return problems

        self._first, problems, empty = self._examine(candidates[0])
        # An archive's time axis may run ahead of its data. One variable is enough to tell.
        for start in candidates[1:]:
            if empty and not self._is_blank(empty[0], start):
                self._first = None
                self._first, remaining, empty = self._examine(start)
                if not empty:
                    self.times, problems = np.array([start]), remaining
        return problems

    def announce(self) -> None:
        """Say what the user may not expect."""
        if self._bilinear:
            announce(self._grid, self._target, self._bilinear.subsamples)
        if (steps := self.source_steps(self.times)).any():
            log.info("The start is itself a forecast, at step %s.", list_range(steps))
        if not trained_on(self.times, self.needs).all():
            log.info("A start is not at %s.", self._hours())

    def _hours(self) -> str:
        hours = list_some(f"{hour:02}" for hour in self.needs.start_hours or ())
        return f"an hour that the model was trained on ({hours} UTC)"

    def _read(self, name: str, times: np.ndarray) -> np.ndarray:
        """One variable as (member, time, level, latitude, longitude), on the model's grid."""
        series, dims = self._series[name], self.weather.variables[name].dims
        assert series is not None
        levels = np.array(self.needs.levels) if name in self.needs.upper_air else None
        members = self.members if "number" in dims and self.members is not None else [None]
        when = None if "time" not in dims else times[-1:] if name in self.needs.static else times
        if self._bilinear is None:
            parts = [series.read(when, levels, member) for member in members]
        else:  # frame by frame, so that little of a fine source is in memory at once
            frames = [None] if when is None else when[:, None]
            parts = [
                np.concatenate([self._bilinear(series.read(t, levels, m), name) for t in frames])
                for m in members
            ]
        return parts[0][None] if len(parts) == 1 else np.stack(parts)

    def _is_blank(self, name: str, start: np.datetime64) -> bool:
        values = self._read(name, frame_times(np.array([start]), self.needs)[0])
        return bool((np.isnan(values).all((-2, -1)) & self.needs.uses(name)).any())

    def _examine(self, start: np.datetime64) -> tuple[xr.Dataset, list[str], list[str]]:
        """The frames, what is wrong with their values, and the variables with empty fields."""
        needs = self.needs
        times, levels = frame_times(np.array([start]), needs)[0], np.array(needs.levels)
        variables, problems, filled = {}, [], {}
        for name in self._series:
            values = self._read(name, times)
            low, high = values.min((-2, -1)), values.max((-2, -1))
            if (holed := np.isnan(low) & needs.uses(name)).any():
                low, high = np.fmin.reduce(values, (-2, -1)), np.fmax.reduce(values, (-2, -1))
                if (blank := np.isnan(low) & holed).any():
                    filled[name] = ~blank.any(0)
                elif name not in needs.masked:
                    when = list_times(times[-values.shape[1] :][holed.any((0, 2))])
                    count = f"{np.isnan(values).sum():,} of {values.size:,} points"
                    problems.append(f"{name} is NaN at {count} ({when}). {_GLOBAL}")
            if np.isinf(low).any() or np.isinf(high).any():
                problems.append(f"{name} has infinite values.")
            else:
                low, high = np.fmin.reduce(low, (0, 1)), np.fmax.reduce(high, (0, 1))
                problems += implausible(
                    name, low, high, levels if name in needs.upper_air else None
                )
            variables[name] = self._labelled(name, values)
        coords: dict[str, Any] = {"time": times, **self._target._asdict()}
        coords |= {"level": levels} if needs.upper_air else {}
        coords |= {} if self.members is None else {"number": self.members}
        if (steps := self.source_steps(times)).any():
            coords["source_step"] = ("time", steps)
        return xr.Dataset(variables, coords), gaps(filled, times, needs) + problems, list(filled)

    def _labelled(self, name: str, values: np.ndarray) -> xr.Variable:
        changes = name not in self.needs.static
        wanted = {
            "number": changes and self.members is not None,
            "time": changes,
            "level": name in self.needs.upper_air,
        }
        if self.members is not None and len(values) == 1:  # all members share it
            values = np.broadcast_to(values, (len(self.members), *values.shape[1:]))
        values = values[tuple(slice(None) if keep else 0 for keep in wanted.values())]
        dims = (*(dim for dim, keep in wanted.items() if keep), "latitude", "longitude")
        return xr.Variable(dims, values, self.weather.variables[name].attrs)

    def source_steps(self, times: np.ndarray) -> np.ndarray:
        """The lead of the forecast that each frame comes from, or zero for an analysis."""
        if "source_step" not in self.weather.coords:
            return np.zeros(len(times), "timedelta64[ns]")
        return self.weather["source_step"].values[self.weather.indexes["time"].get_indexer(times)]
