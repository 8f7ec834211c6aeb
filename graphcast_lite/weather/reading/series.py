"""One variable, assembled on demand from the pieces that hold it."""

from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property
from itertools import groupby

import numpy as np

from graphcast_lite.errors import GraphCastError
from graphcast_lite.weather.checks import implausible_fields, list_some, refuse, unconvertible
from graphcast_lite.weather.facts import Facts
from graphcast_lite.weather.lazy import as_slice
from graphcast_lite.weather.reading.pieces import FIRST, Piece
from graphcast_lite.weather.times import format_time
from graphcast_lite.weather.variables import VARIABLES, cf_attributes

Labels = np.ndarray | None
Match = tuple[np.ndarray, np.ndarray]
Holder = tuple[Piece, Match, Match]

_ROUNDING = 4 * np.finfo("float32").eps  # of storing a value and converting its units


def match(held: Labels, wanted: Labels) -> Match:
    """The positions in `wanted` of the labels that `held` has, and their positions in `held`."""
    if held is None or wanted is None:
        return FIRST, FIRST
    positions = np.minimum(held.searchsorted(wanted), len(held) - 1)
    found = np.flatnonzero(held[positions] == wanted)
    return found, positions[found]


def union(axes: list[np.ndarray]) -> np.ndarray:
    """All labels of some ascending axes, most of which are usually the same object."""
    distinct = list({id(axis): axis for axis in axes}.values())
    return distinct[0] if len(distinct) == 1 else np.unique(np.concatenate(distinct))


def level_axis(axes: list[np.ndarray]) -> np.ndarray:
    """The `union` of some levels, as integers if all are whole."""
    levels = union(axes)
    return levels if (levels % 1).any() else levels.astype(int)


class Series:
    """One variable. Where pieces overlap, the shortest forecast step wins, then the lowest rank."""

    def __init__(self, pieces: list[Piece]) -> None:
        self.pieces = sorted(pieces, key=_priority)
        self.name = self.pieces[0].name
        # The pieces that serve each member, and their first and last times.
        self._by_member: dict[int | None, tuple[list[Piece], np.ndarray]] = {}

    @cached_property
    def facts(self) -> Facts:
        """With a window only if every piece has the same."""
        stated = {piece.facts for piece in self.pieces}
        facts = max(stated, key=lambda facts: facts.statistic == "sum")
        return facts if len(stated) == 1 else facts._replace(window=None)

    @property
    def attrs(self) -> dict[str, str]:
        """Our description of a variable that we know, or else its own, and its facts."""
        field = self.pieces[0].field
        own = {key: getattr(field, key) for key in ("long_name", "standard_name")}
        own = {key: text for key, text in own.items() if text not in ("", "unknown")}
        known = self.is_ours and not self.wrong_units
        return (cf_attributes(self.name) if known else own) | self.facts.attrs()

    @cached_property
    def is_ours(self) -> bool:
        """Whether it is in our table, and not just a namesake with or without levels."""
        row = VARIABLES.get(self.name)
        return row is not None and (row.kind == "levels") == (self.pieces[0].levels is not None)

    @cached_property
    def wrong_units(self) -> str:
        """Why a variable with one of our names is not in our units, if it is not."""
        if not self.is_ours or self.facts.units == VARIABLES[self.name].units:
            return ""
        return unconvertible(self.name, self.facts.units, VARIABLES[self.name].units)

    @cached_property
    def has_members(self) -> bool:
        return any(piece.member is not None for piece in self.pieces)

    @property
    def levels(self) -> np.ndarray:
        """The levels that it has, at any time."""
        return union([piece.levels for piece in self.pieces if piece.levels is not None])

    def holders(self, times: Labels, levels: Labels, member: int | None) -> Iterator[Holder]:
        """Each piece that has some of these fields, with which times and levels it has."""
        if member not in self._by_member:
            own = [p for p in self.pieces if member is None or p.member in (member, None)]
            ends = [(p.times[0], p.times[-1]) for p in own if p.times is not None]
            self._by_member[member] = own, np.array(ends, "M8[ns]").T
        pieces, spans = self._by_member[member]
        if times is not None and len(pieces) > 1 and spans.size:
            wanted = np.sort(times)
            inside = wanted.searchsorted(spans[1], "right") - wanted.searchsorted(spans[0])
            pieces = [pieces[i] for i in np.flatnonzero(inside)]
        for piece in pieces:
            when, where = match(piece.times, times), match(piece.levels, levels)
            if len(when[0]) and len(where[0]):
                yield piece, when, where

    def holds(self, times: Labels, levels: Labels, member: int | None = None) -> np.ndarray:
        """Which (time, level) slots some piece has. Reads no data."""
        held = np.zeros((_length(times), _length(levels)), bool)
        for _, when, where in self.holders(times, levels, member):
            held[when[0][:, None], where[0]] = True
        return held

    def read(
        self, times: Labels, levels: Labels, member: int | None = None, check: bool = False
    ) -> np.ndarray:
        """The fields (time, level, latitude, longitude), NaN where no piece has them."""
        owners = np.full((_length(times), _length(levels)), -1)
        values = np.empty((*owners.shape, *self.pieces[0].grid.shape), "float32")
        holders = list(self.holders(times, levels, member))
        overlaps = defaultdict(list)
        for owner, (piece, (t_out, t_in), (l_out, l_in)) in enumerate(holders):
            slices = as_slice(t_out), as_slice(l_out)
            plain = all(isinstance(part, slice) for part in slices)
            block = slices if plain else (t_out[:, None], l_out)
            if not owner or owners[block].max() < 0:
                values[block], owners[block] = piece.values(t_in, l_in), owner
                continue
            for i, j in np.ndindex(len(t_out), len(l_out)):
                slot, place = (t_out[i], l_out[j]), (t_in[i : i + 1], l_in[j : j + 1])
                if owners[slot] < 0:
                    values[slot], owners[slot] = piece.values(*place)[0, 0], owner
                else:
                    overlaps[slot].append((piece, place))
        for slot, others in overlaps.items():
            when = "" if times is None else f" at {format_time(times[int(slot[0])])}"
            values[slot] = _combined(values[slot], holders[owners[slot]][0], others, when)
        values[owners < 0] = np.nan
        if check:
            self.check(values, times, levels)
        return values

    def problems(self, values: np.ndarray, levels: Labels) -> list[str]:
        """What is wrong with the units of these (..., level, latitude, longitude) fields."""
        if self.wrong_units:
            return [self.wrong_units]
        return implausible_fields(self.name, values, levels) if self.is_ours else []

    def check(self, values: np.ndarray, times: Labels, levels: Labels) -> None:
        """Raise an error for any `problems`, which names the files."""
        if problems := self.problems(values, levels):
            where = list_some(self.origins(times, levels), 3)
            refuse(f"The values in {where} are not plausible", problems)

    def origins(self, times: Labels, levels: Labels) -> list[str]:
        """The files that hold some of these fields."""
        return sorted({piece.origin for piece, _, _ in self.holders(times, levels, None)})


def _length(labels: Labels) -> int:
    return 1 if labels is None else len(labels)


def _priority(piece: Piece) -> tuple[int, int]:
    return int(piece.step.astype(int)), piece.rank


def _combined(
    field: np.ndarray, owner: Piece, others: list[tuple[Piece, Match]], when: str
) -> np.ndarray:
    """One field from several. Those of equal priority must agree, and the others fill its NaN."""
    equals = [(p, p.values(*at)[0, 0]) for p, at in others if _priority(p) == _priority(owner)]
    field = _agreed([(owner, field), *equals], when)
    for _, group in groupby(others[len(equals) :], lambda other: _priority(other[0])):
        if not (nan_mask := np.isnan(field)).any():
            break
        filler = _agreed([(piece, piece.values(*at)[0, 0]) for piece, at in group], when)
        field = np.where(nan_mask, filler, field)
    return field


def _agreed(copies: list[tuple[Piece, np.ndarray]], when: str) -> np.ndarray:
    """The most finely packed value at each point, if all copies are the same but for packing."""
    if len(copies) == 1:
        return copies[0][1]
    steps = np.array([piece.packing_step() for piece, _ in copies])
    fields = np.stack([field for _, field in copies])
    size = np.abs(fields).max(where=np.isfinite(fields), initial=0)
    margins = (steps + _ROUNDING * size).astype("float32")[:, None, None]
    lowest, highest = fields - margins, fields + margins
    if (apart := np.fmax.reduce(lowest) > np.fmin.reduce(highest)).any():
        at = np.unravel_index(apart.argmax(), apart.shape)
        pair = sorted([np.nanargmax(lowest[:, *at]), np.nanargmin(highest[:, *at])])
        first, second = (copies[i][0] for i in pair)
        raise GraphCastError(
            f"{first.origin} and {second.origin} hold different values of {first.name}{when}: "
            f"up to {np.nanmax(np.abs(fields[pair[0]] - fields[pair[1]])):.3g} apart, which is "
            "more than their packing explains. Give only one of them."
        )
    field = np.full_like(fields[0], np.nan)
    for step in np.unique(steps):
        field = np.where(np.isnan(field), np.fmin.reduce(fields[steps == step]), field)
    return field
