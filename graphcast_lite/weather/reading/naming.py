"""Which of our variables a stored field is, and how to bring it to our units."""

from functools import lru_cache, partial
from typing import NamedTuple

import numpy as np

from graphcast_lite.errors import GraphCastError
from graphcast_lite.weather.facts import Statements
from graphcast_lite.weather.reading.pieces import Field, Piece, Read
from graphcast_lite.weather.times import parse_duration
from graphcast_lite.weather.units import UNCHANGED, Conversion, conversion
from graphcast_lite.weather.variables import (
    GRAVITY,
    HEIGHTS,
    TABLE,
    VARIABLES,
    Variable,
    accumulation_window,
    canonical_name,
    rows_named,
)

RAW = "total_precipitation"
UNKNOWN_WINDOW = f"{RAW}_unknown_window"
_DISPERSIONS = ("range", "variance", "standard_deviation")
_HIGHEST_TERRAIN = 9000  # metres


class _Named(NamedTuple):
    field: Field
    to_our_units: Conversion = UNCHANGED
    from_height: bool = False
    maybe_height: bool = False  # a surface `z` that says neither its units nor what it is


def name_pieces(pieces: list[Piece], statements: Statements) -> list[Piece]:
    """Give the pieces of one file the user's facts, and our names and units, in place."""
    ours, origin = pieces[0].is_our_result, pieces[0].origin
    # Our own results state all their facts, so only a statement that names the file corrects one.
    statements = tuple(
        s
        for s in statements
        if s.covers(origin) and (not ours or s.files != "*" or s.fact == "kind")
    )
    keys = [(piece.field, piece.levels is not None) for piece in pieces]
    named = _name_all(frozenset(keys), statements, ours)
    for piece, key in zip(pieces, keys, strict=True):
        piece.field, piece.to_our_units, from_height, maybe_height = named[key]
        if maybe_height:
            piece.read = partial(_read_geopotential, piece.read, piece.origin)
        # Geopotential beats height, a short sum one since the start, and final ERA5 preliminary.
        window = piece.facts.window
        since_start = window is not None and bool(window == piece.step)
        piece.rank = int(from_height or since_start) + 2 * bool(piece.preliminary)
    return pieces


def _read_geopotential(
    read: Read, origin: str, times: np.ndarray, levels: np.ndarray
) -> np.ndarray:
    """Refuse values that could as well be terrain in metres."""
    values = read(times, levels)
    if 0 < (highest := np.fmax.reduce(values, None)) <= _HIGHEST_TERRAIN:
        raise GraphCastError(
            f"The surface z in {origin} has no units, and its values (up to {highest:.0f}) could "
            "be a height or a geopotential. State its units with "
            "--assume geopotential_at_surface.units=m, or m2/s2."
        )
    return values


@lru_cache(maxsize=256)  # the files of an archive hold the same fields
def _name_all(
    keys: frozenset[tuple[Field, bool]], statements: Statements, ours: bool
) -> dict[tuple[Field, bool], _Named]:
    # A variable that was computed from another often inherits its standard name.
    claimed = {
        row.name
        for field, on_levels in keys
        for row in rows_named(field.name)
        if on_levels or row.kind != "levels"
    }
    named = {}
    for field, on_levels in keys:
        rows = _rows(field, set(VARIABLES) if ours else claimed)
        if ours and field.name == "geopotential_height":  # a derived variable, that was asked for
            rows = []
        rows = [row for row in rows if on_levels == (row.kind == "levels")]
        stated = _as_stated(field, rows, statements)
        named[field, on_levels] = _name(stated, rows, on_levels)
    return named


def _rows(field: Field, claimed: set[str]) -> list[Variable]:
    """The variables that this may be: by its name, else by its CF standard name."""
    name, height = field.name, field.height
    if name == UNKNOWN_WINDOW or accumulation_window(name):
        return rows_named(name) or [VARIABLES[RAW]]
    rows = rows_named(name)
    if by_standard_name := not rows and field.standard_name:
        rows = [
            row
            for row in TABLE
            if row.standard_name == field.standard_name
            and row.height in (None, height)
            and not row.name.startswith(RAW)  # parts of it are often given the same standard name
        ]
        rows += rows_named(field.standard_name) if field.standard_name in HEIGHTS else []
    # `t` or `uwnd` at a height above the ground is the near-surface variable.
    lifted = {row.standard_name for row in rows if row.kind == "levels" and height is not None}
    rows = rows + [row for row in TABLE if row.standard_name in lifted and row.height == height]
    if field.level_type not in ("", "surface"):
        rows = [row for row in rows if row.name != "geopotential_at_surface"]
    return [row for row in rows if not (by_standard_name and row.name in claimed)]


def _as_stated(field: Field, rows: list[Variable], statements: Statements) -> Field:
    names = {field.name, *(row.name for row in rows)}
    for _, variable, fact, value in statements:
        if variable and not names & {variable, canonical_name(variable)}:
            continue
        facts = field.facts
        if fact == "kind":
            field = field._replace(as_analysis=True)
        elif fact == "units":
            field = field._replace(facts=facts._replace(units=value))
        elif fact == "statistic":
            window = None if value == "instant" else facts.window
            field = field._replace(facts=facts._replace(statistic=value, window=window))
        elif facts.window is None and (RAW in names or facts.statistic != "instant"):
            window = None if value in ("run", "day") else parse_duration(value)
            rule = value if window is None else ""
            field = field._replace(facts=facts._replace(window=window), window_rule=rule)
    return field


def _name(field: Field, rows: list[Variable], on_levels: bool) -> _Named:
    name, facts = field.name, field.facts
    other = facts.statistic if facts.statistic in _DISPERSIONS else facts.ensemble
    if other not in ("", "mean"):  # a spread of temperature is not a temperature
        ambiguous = rows_named(name) or field.level_type
        return _Named(field._replace(name=f"{name}_{other}" if ambiguous else name))
    is_height = name.lower() in HEIGHTS or field.standard_name in HEIGHTS
    for row in rows:
        if line := _to_units_of(row, facts.units or ("m" if is_height else "")):
            facts = facts._replace(units=row.units)
            if row.name.startswith(RAW) and not facts.is_averaged:
                window = accumulation_window(row.name) or facts.window
                facts = facts._replace(statistic="sum", window=window)
            ground = field.level_type == "surface" or field.height == 0
            unsure = row.name == "geopotential_at_surface" and len(rows_named(name)) > 1
            ours = Field(
                name if accumulation_window(name) else row.name,
                facts,
                window_rule=field.window_rule,
                as_analysis=field.as_analysis,
                maybe_aloft=unsure and not ground,
            )
            described = "geopotential" in f"{field.standard_name} {field.long_name}".lower()
            bare = name.lower() == "z" and not (field.facts.units or described or is_height)
            return _Named(ours, line, is_height, bare and not on_levels)
    # `t` at the surface or at 80 m is not our temperature, and must not be taken for it.
    unplaced = rows_named(name) or (field.height and f"{field.height:g}" not in name)
    if field.level_type and unplaced and not on_levels:
        name += f"_{field.height:g}m" if field.height else f"_{field.level_type}"
    return _Named(field._replace(name=name))


def _to_units_of(row: Variable, units: str) -> Conversion | None:
    """Values without units are taken as they are, unless they may be fractions or percentages."""
    if not units:
        return None if row.units == "%" else UNCHANGED
    if row.name.startswith("geopotential") and (metres := conversion(units, "m")):
        return Conversion(GRAVITY * metres.scale)
    return conversion(units, row.units)
