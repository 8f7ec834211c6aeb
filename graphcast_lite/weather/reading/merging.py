"""From pieces to one lazy Dataset."""

from collections import Counter, defaultdict
from collections.abc import Hashable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import xarray as xr

from graphcast_lite.errors import GraphCastError
from graphcast_lite.weather.grid import Grid
from graphcast_lite.weather.lazy import LazyFields, lazy_variable, unwrap
from graphcast_lite.weather.reading.climatology import CYCLES, dates_in_cycle, labels_in_cycle
from graphcast_lite.weather.reading.pieces import FIRST, ZERO, Piece
from graphcast_lite.weather.reading.precipitation import with_six_hour_totals
from graphcast_lite.weather.reading.series import Series, differ, match, union
from graphcast_lite.weather.regrid import Bilinear, announce
from graphcast_lite.weather.variables import VARIABLES, is_non_negative, is_static

_AXIS_ATTRIBUTES = {
    "level": {"units": "hPa", "standard_name": "air_pressure", "positive": "down"},
    "latitude": {"units": "degrees_north", "standard_name": "latitude"},
    "longitude": {"units": "degrees_east", "standard_name": "longitude"},
}


@dataclass(frozen=True, eq=False)
class _Reader:
    """Turns positions along a Dataset's axes into the labels that a Series goes by."""

    series: Series
    axes: dict[str, np.ndarray]

    def __call__(self, *indices: np.ndarray) -> np.ndarray:
        labels = {
            dim: self.axes[dim][index] for dim, index in zip(self.axes, indices, strict=False)
        }
        cycles = {dim: labels[dim] for dim in CYCLES if dim in labels}
        times = dates_in_cycle(cycles).ravel() if cycles else labels.get("time")
        read = partial(self.series.read, times, labels.get("level"))
        values = np.stack([read(n) for n in labels["number"]]) if "number" in labels else read()
        return values.reshape(*map(len, indices), *values.shape[-2:])


def merge(pieces: list[Piece]) -> xr.Dataset:
    """Every variable on the union of all times and levels. Slots that it lacks read as NaN."""
    numbers = {piece.member for piece in pieces}
    if len(numbers) == 2 and None in numbers:  # no ensemble: some files call their one member 0
        pieces = [replace(piece, member=None) for piece in pieces]
    pieces = with_six_hour_totals(_on_one_grid(pieces))
    if not pieces:
        raise GraphCastError("The input holds only precipitation at step 0, which covers no time.")
    groups = _by_name(pieces)
    pieces = [piece for group in groups.values() for piece in group]
    axes: dict[str, np.ndarray] = {}
    if len(members := {piece.member for piece in pieces if piece.member is not None}) > 1:
        axes["number"] = np.array(sorted(members))
    for cycle in CYCLES:
        if dates := [p.times for p in pieces if p.times is not None and cycle in p.cycles]:
            axes[cycle] = labels_in_cycle(union(dates), cycle)
    if times := [piece.times for piece in pieces if piece.times is not None and not piece.cycles]:
        axes["time"] = union(times)
    if levels := [piece.levels for piece in pieces if piece.levels is not None]:
        pressures = union(levels)
        axes["level"] = pressures if (pressures % 1).any() else pressures.astype(int)
    axes["latitude"], axes["longitude"] = pieces[0].grid

    variables = {}
    for name, group in groups.items():
        absent = {
            "number": all(piece.member is None for piece in group),
            **{cycle: cycle not in group[0].cycles for cycle in CYCLES},
            "time": group[0].times is None or bool(group[0].cycles),
            "level": group[0].levels is None,
        }
        own = {dim: labels for dim, labels in axes.items() if not absent.get(dim)}
        array = LazyFields(tuple(map(len, own.values())), _Reader(Series(group), own))
        variables[name] = lazy_variable(tuple(own), array, dict(group[0].attrs))
        variables[name].encoding["sources"] = tuple({piece.origin for piece in group})
    coords = {dim: (dim, labels, _AXIS_ATTRIBUTES.get(dim)) for dim, labels in axes.items()}
    if (steps := _source_steps(groups, axes.get("time"))) is not None:
        coords["source_step"] = ("time", steps, {"long_name": "forecast step of the source"})
    return xr.Dataset(variables, coords, _coverage(pieces))


def _coverage(pieces: list[Piece]) -> dict[str, str]:
    """The whole period that the files were made from, which a climatology's axes do not tell."""
    return {
        key: widest(times)
        for key, widest in (("time_coverage_start", min), ("time_coverage_end", max))
        if (times := [piece.about[key] for piece in pieces if key in piece.about])
    }


def series_of(weather: xr.Dataset, name: Hashable) -> Series | None:
    """The Series behind a variable of `merge`'s result, if at most whole fields were cut since."""
    variable = weather.variables[name]
    array, key = unwrap(variable) or (None, ())
    if array is None or not isinstance(reader := array.read, _Reader):
        return None
    piece = reader.series.pieces[0]
    if (name, variable.dims, variable.attrs) != (piece.name, tuple(reader.axes), piece.attrs):
        return None
    if variable.shape[-2:] != piece.grid.shape:
        return None
    for (dim, labels), part in zip(reader.axes.items(), key, strict=True):
        if dim not in weather.indexes or not np.array_equal(labels[part], weather.indexes[dim]):
            return None
    return reader.series


def _on_one_grid(pieces: list[Piece]) -> list[Piece]:
    """Bring all to the coarsest grid among those that hold a large share of the changing fields."""
    examples = {id(piece.grid): piece for piece in pieces}
    if len(examples) == 1:
        return pieces
    fields = {
        (id(piece.grid), piece.name, level)
        for piece in pieces
        if piece.times is not None and not is_static(piece.name)
        for level in ([None] if piece.levels is None else piece.levels.tolist())
    }
    votes = Counter(grid for grid, _, _ in fields)
    most = max(votes.values(), default=0)
    large = [piece for grid, piece in examples.items() if votes[grid] >= most / 2]
    main = max(large, key=lambda piece: piece.grid.spacing)
    methods = {key: _method(piece, main) for key, piece in examples.items()}
    return [_moved(piece, main.grid, methods[id(piece.grid)]) for piece in pieces]


def _method(piece: Piece, main: Piece) -> Bilinear | None:
    if piece.grid.matches(main.grid):
        return None
    bilinear = Bilinear(piece.grid, main.grid)
    if not bilinear.covers or piece.grid.too_coarse_for(main.grid):
        raise GraphCastError(
            f"The inputs are on grids that cannot be merged:\n  {main.origin}: {main.grid}\n"
            f"  {piece.origin}: {piece.grid}\nLeave one out, or bring them to one grid."
        )
    announce(piece.grid, main.grid, bilinear.subsamples)
    return bilinear


def _moved(piece: Piece, grid: Grid, method: Bilinear | None) -> Piece:
    if method is None:
        return replace(piece, grid=grid)
    # Ranked behind data that needs no regridding, with which it need not agree.
    return replace(piece, grid=grid, rank=piece.rank + 5, read=partial(_read_moved, piece, method))


def _read_moved(
    piece: Piece, method: Bilinear, times: np.ndarray, levels: np.ndarray
) -> np.ndarray:
    return np.stack([method(piece.read(time, levels)[0], piece.name) for time in times[:, None]])


def _by_name(pieces: list[Piece]) -> dict[str, list[Piece]]:
    """Groups whose pieces agree on having times and levels, and on being instantaneous."""
    on_levels = {piece.name for piece in pieces if piece.levels is not None}
    groups = defaultdict(list)
    for piece in pieces:
        if piece.levels is None and piece.name in on_levels:
            piece = replace(piece, name=f"{piece.name}_surface")
        groups[piece.name].append(piece)
    for name, group in list(groups.items()):
        timed = [piece for piece in group if piece.times is not None]
        timed = [piece for piece in timed if not piece.cycles] or timed  # weather before climate
        guessed = [piece for piece in timed if piece.guessed]
        if guessed and _changes(guessed):
            # The old Climate Data Store wrote a single pressure level without naming it.
            groups["z"] = [replace(piece, name="z", attrs={"units": "m2 s-2"}) for piece in guessed]
            group = [piece for piece in group if piece.times is None or not piece.guessed]
        if is_static(name):
            groups[name] = _collapsed(group)
        else:
            groups[name] = [piece for piece in timed if not piece.averaged] or timed or group
    return {name: group for name, group in groups.items() if group}


def _changes(pieces: list[Piece]) -> bool:
    first, last = pieces[0], pieces[-1]
    if first.rank != last.rank:
        last = first
    assert last.times is not None
    if first is last and len(last.times) == 1:
        return False
    end = last.read(FIRST + len(last.times) - 1, FIRST)
    return differ(first.read(FIRST, FIRST), end, first.name)


def _collapsed(pieces: list[Piece]) -> list[Piece]:
    """A static field at its first time, with a few more to fall back on where that is empty."""
    pieces = sorted(pieces, key=lambda piece: piece.rank)
    choices = [
        (piece, time)
        for piece in pieces[:2] + pieces[2:][-1:]
        for time in ([0] if piece.times is None else sorted({0, len(piece.times) - 1}))
    ]
    timeless: dict[str, Any] = {"times": None, "cycles": (), "member": None, "step": ZERO}
    return [
        replace(p, **timeless, rank=rank, read=partial(_read_at, p, time))
        for rank, (p, time) in enumerate(choices)
    ]


def _read_at(piece: Piece, time: int, times: np.ndarray, levels: np.ndarray) -> np.ndarray:
    return piece.read(FIRST + time, levels)


def _source_steps(groups: dict[str, list[Piece]], times: np.ndarray | None) -> np.ndarray | None:
    """How far into a forecast each frame is, or None for analyses.

    Precipitation and other sums do not count: even a reanalysis takes them from short forecasts.
    """
    states = [
        group
        for name, group in groups.items()
        if group[0].times is not None and not is_non_negative(name) and not group[0].averaged
    ]
    states = [group for group in states if not group[0].cycles]
    known = [group for group in states if group[0].name in VARIABLES]
    states = [group for group in known or states if group[0].window is None]
    if times is None or not any(piece.step for group in states for piece in group):
        return None
    steps = np.zeros(len(times), "timedelta64[ns]")
    for group in states:
        shortest = np.zeros_like(steps)
        for piece in sorted(group, key=lambda piece: -piece.step):
            shortest[match(times, piece.times)[1]] = piece.step
        steps = np.maximum(steps, shortest)
    return steps if steps.any() else None
