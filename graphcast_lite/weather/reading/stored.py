"""A piece from a field as its file describes it."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from graphcast_lite.weather.grid import Grid
from graphcast_lite.weather.reading.naming import Identity, identify
from graphcast_lite.weather.reading.pieces import ZERO, Field, Piece
from graphcast_lite.weather.variables import HEIGHTS, cf_attributes, rows_named


def stored_piece(
    field: Field,
    times: np.ndarray,
    levels: np.ndarray | None,
    grid: Grid,
    read: Callable[[np.ndarray, np.ndarray], np.ndarray],
    origin: str,
    *,
    member: int | None = None,
    step: np.timedelta64 = ZERO,
    preliminary: bool = False,
    precision: float | Callable[[], float] = 0.0,
    about: dict[str, Any] | None = None,
) -> Piece:
    """Name it and convert its units."""
    name, facts, height = field.name, field.facts, field.height
    known = identify(name, facts.units, levels is not None, height)
    if known and known.name == "geopotential_at_surface" and field.level_type != "surface":
        known = None
    if facts.ensemble not in ("", "mean"):
        known, name = None, f"{name}_{facts.ensemble}"
    attrs = facts.attrs() | (cf_attributes(known.name) if known else {"long_name": field.long_name})
    if known is None:
        place = f"_{height:g}m" if height else f"_{field.level_type}"
        plain = levels is not None or not (
            rows_named(name) or (height and f"{height:g}" not in name)
        )
        known = Identity(name if plain else name + place, 1, 0)
    window = facts.window if facts.statistic == "sum" else None
    rank = int(name in HEIGHTS or window == step) + 2 * preliminary
    return Piece(
        known.name, times, levels, grid, partial(_converted, known, read), origin, attrs,
        member, step, window, rank, about=about or {},
    )  # fmt: skip


def _converted(known: Identity, read: Callable[..., np.ndarray], *at: np.ndarray) -> np.ndarray:
    return known.convert(read(*at))
