"""When each field of a NetCDF or Zarr variable is valid, and how far into a forecast it is."""

import copy
import math
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from graphcast_lite.weather.facts import Statements
from graphcast_lite.weather.reading.arrays import Stored
from graphcast_lite.weather.reading.axes import labels, role_of
from graphcast_lite.weather.reading.calendars import (
    climatological_dates,
    dates,
    durations,
    holds_dates,
    holds_durations,
)
from graphcast_lite.weather.reading.cycles import dates_in_cycle, labelled_cycle
from graphcast_lite.weather.reading.pieces import (
    MAX_LABELS,
    MAX_SLABS,
    ZERO,
    Unreadable,
    check_size,
)
from graphcast_lite.weather.times import HOUR, parse_time

ROLES = ("valid", "start", "time", "step", "source_step", "expver")
_STATED_AS: dict[str | None, str] = {"valid": "time", "time": "time", "step": "step"}
_MAX_REPEATS = 100


class Run(NamedTuple):
    """Fields that lie along one axis and differ only in their time."""

    fixed: dict[Any, int]  # the position on any other axis of time
    axis: tuple[Any, np.ndarray] | None  # its name, and where on it each of `times` is
    times: np.ndarray | None
    step: np.timedelta64 = ZERO
    preliminary: bool = False  # ERA5T, which final ERA5 replaces
    before: np.timedelta64 = ZERO  # how far the time's bounds reach to each side of it
    after: np.timedelta64 = ZERO
    offsets_from: np.datetime64 | None = None  # as in Piece
    cycles: tuple[str, ...] = ()


def with_stated_units(
    variables: Mapping[Any, Stored], statements: Statements, origin: str
) -> dict[Any, Stored]:
    """The variables, with the user's units on times and steps that cannot be read without."""
    stated = {s.variable: s.value for s in statements if s.fact == "units" and s.covers(origin)}
    result = dict(variables)
    for name, variable in variables.items() if stated else ():
        role = _STATED_AS.get(role_of(str(name), variable))
        units = role and stated.get(name, stated.get(role))
        if units and not (holds_dates(variable) or holds_durations(variable)):
            labelled: Any = copy.copy(variable)
            labelled.attrs = variable.attrs | {"units": units}
            result[name] = labelled
    return result


def runs_of(
    coords: Mapping[str, Stored], variables: Mapping[Any, Stored], attrs: Mapping[Any, Any]
) -> list[Run]:
    """Sort out whichever time coordinates there are, given by their role."""
    clock = coords.get("valid", coords.get("time"))
    if clock is not None and (climate := climatological_dates(clock)):
        days, cycles = labelled_cycle(climate)
        return _in_cycles(xr.Variable(clock.dims, days.reshape(clock.shape)), cycles)
    times = _valid_and_step(coords)
    if times is None:
        return [Run({}, None, None)]
    valid, step = times
    # ARCO-ERA5 pads its time axis, and names the first and last day that it has filled.
    first = attrs.get("valid_time_start")
    if first and (last := attrs.get("valid_time_stop_era5t", attrs.get("valid_time_stop"))):
        filled = (valid.values >= parse_time(first)) & (valid.values < parse_time(last) + 24 * HOUR)
        valid = valid.copy(data=np.where(filled, valid.values, np.datetime64("NaT", "ns")))
    traits = {"step": step}
    if "expver" in coords:
        versions = np.char.lstrip(labels(coords["expver"]).astype(str), "0")
        preliminary = np.char.startswith(versions, "5")
        traits["preliminary"] = xr.Variable(coords["expver"].dims, preliminary)
    bounds = (
        variables.get((clock.encoding | clock.attrs).get("bounds")) if clock is not None else None
    )
    if clock is not None and bounds is not None and bounds.shape == (*valid.shape, 2):
        edges = np.sort(dates(bounds, clock.attrs))
        reaches = {"before": valid.values - edges[..., 0], "after": edges[..., 1] - valid.values}
        for side, reach in reaches.items():
            traits[side] = xr.Variable(valid.dims, np.where(np.isnat(reach), ZERO, reach))
    if "valid" in coords and "time" in coords and holds_durations(coords["time"]):
        offsets = xr.Variable(coords["time"].dims, durations(coords["time"]))
        if (offsets.values > ZERO).all():
            traits["offsets_from"] = valid - offsets
    across = step.dims if "step" in coords and step.ndim < valid.ndim else ()
    if runs := list(_split(valid, traits, across)):
        return runs
    raise Unreadable("none of its times is valid.")


def cycle_runs(cycles: Mapping[str, Stored]) -> list[Run]:
    """The same for a climatology's axes."""
    check_size("times", math.prod(axis.size for axis in cycles.values()), MAX_LABELS)
    days = dates_in_cycle({name: labels(axis) for name, axis in cycles.items()})
    return _in_cycles(xr.Variable(tuple(cycles), days), tuple(cycles))


def _in_cycles(days: xr.Variable, cycles: tuple[str, ...]) -> list[Run]:
    return [run._replace(cycles=cycles) for run in _split(days, {"step": xr.Variable((), ZERO)})]


def like_era5(run: Run) -> bool:
    """ERA5's hourly sums come from runs at 06 and 18 UTC, at steps of up to 18 hours."""
    if run.times is None or run.step > 18 * HOUR:
        return False
    return bool(((run.times - run.step - np.datetime64(6, "h")) % (12 * HOUR) == ZERO).all())


def _valid_and_step(coords: Mapping[str, Stored]) -> tuple[xr.Variable, xr.Variable] | None:
    sizes = {d: n for c in coords.values() for d, n in zip(c.dims, c.shape, strict=True)}
    check_size("times and steps", math.prod(sizes.values()), MAX_LABELS)
    dated = {
        role: xr.Variable(coords[role].dims, dates(coords[role], coords[role].attrs))
        for role in ("valid", "start", "time")
        if role in coords and holds_dates(coords[role])
    }
    if not dated:
        if any(coords[role].size > 1 for role in ("valid", "time", "step") if role in coords):
            raise Unreadable(
                "its times have no dates. State their units, like 'hours since 2020-1-1', with "
                "--assume time.units=UNITS."
            )
        return None
    steps = coords.get("step", coords.get("source_step"))
    step = xr.Variable((), ZERO) if steps is None else xr.Variable(steps.dims, durations(steps))
    if "valid" in dated:
        valid = dated["valid"]
    elif "time" in dated and ("start" in dated or not _is_a_start(coords)):
        valid = dated["time"]
    else:
        valid = dated["time" if "time" in dated else "start"] + step
    return valid, valid - dated["start"] if "start" in dated and steps is None else step


def _is_a_start(coords: Mapping[str, Stored]) -> bool:
    """Beside steps, `time` is the start, unless it calls itself valid and has one step each."""
    if "step" not in coords:
        return False
    time = coords["time"]
    return time.attrs.get("standard_name") != "time" or not {*coords["step"].dims} <= {*time.dims}


def _split(
    valid: xr.Variable, traits: dict[str, xr.Variable], across: tuple[Any, ...] = ()
) -> Iterator[Run]:
    """Cut an array of times of any shape into runs along its longest axis, but for `across`."""
    sizes = {dim: size for part in (valid, *traits.values()) for dim, size in part.sizes.items()}
    arrays = [_spread(part, sizes) for part in (valid, *traits.values())]
    along = max(sizes, key=lambda dim: (dim not in across, sizes[dim]), default=None)
    others = {dim: size for dim, size in sizes.items() if dim != along}
    check_size("steps", math.prod(others.values()), MAX_SLABS)
    for position in np.ndindex(*others.values()):
        fixed = dict(zip(others, position, strict=True))
        key = tuple(fixed.get(dim, slice(None)) for dim in sizes)
        times, *marks = (np.atleast_1d(array[key]) for array in arrays)
        for group in _groups(times, marks, math.prod(others.values())):
            axis = None if along is None else (along, group)
            marked = {name: mark[group[0]] for name, mark in zip(traits, marks, strict=True)}
            yield Run(fixed, axis, times[group], **marked)


def _groups(times: np.ndarray, marks: list[np.ndarray], repeats: int) -> Iterator[np.ndarray]:
    """The positions of ascending times that have the same marks. The first mark is the step."""
    kept = np.flatnonzero(~np.isnat(times) & ~np.isnat(marks[0]))
    if not len(kept):
        return
    if (times[1:] > times[:-1]).all() and all((mark == mark[0]).all() for mark in marks):
        yield kept
        return
    kept = kept[np.lexsort([mark[kept] for mark in marks])]
    cuts = np.flatnonzero(np.any([m[kept][1:] != m[kept][:-1] for m in marks], axis=0)) + 1
    check_size("steps", len(cuts) * repeats, MAX_SLABS)
    for group in np.split(kept, cuts):
        # A time that is there again goes into another run, to be compared with the first.
        for _ in range(_MAX_REPEATS):
            order = np.unique(times[group], return_index=True)[1]
            yield group[order]
            if not len(group := np.delete(group, order)):
                break
        else:
            raise Unreadable(f"it has the same time more than {_MAX_REPEATS} times.")


def _spread(part: xr.Variable, sizes: dict[Any, int]) -> np.ndarray:
    plain = part.ndim == 0 or part.dims == tuple(sizes)
    return np.broadcast_to((part if plain else part.set_dims(sizes)).values, tuple(sizes.values()))
