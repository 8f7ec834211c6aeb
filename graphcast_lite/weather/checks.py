"""Checks of values, which catch what labels cannot: units that are not as stated."""

from collections.abc import Iterable

import numpy as np

from graphcast_lite.errors import GraphCastError
from graphcast_lite.weather.times import format_duration, format_time
from graphcast_lite.weather.variables import GRAVITY, VARIABLES


def implausible_fields(name: str, values: np.ndarray, levels: np.ndarray | None) -> list[str]:
    """As `implausible`, from the finite values of (..., level, latitude, longitude) fields."""
    floor, ceiling = VARIABLES[name].limits
    extremes = np.fmin.reduce(values, None), np.fmax.reduce(values, None)
    if name != "geopotential" and floor <= extremes[0] and extremes[1] <= ceiling:
        return []  # the usual case, which needs no look at each level
    others = (*range(values.ndim - 3), -2, -1)
    low, high = np.fmin.reduce(values, others), np.fmax.reduce(values, others)
    if np.isinf(low).any() or np.isinf(high).any():
        return implausible_fields(name, np.where(np.isinf(values), np.nan, values), levels)
    return implausible(name, low, high, levels)


def unconvertible(name: str, units: str, target: str) -> str:
    """The message for a variable whose units are not stated, or do not convert to `target`."""
    fault = f"is in {units}, which does not convert to" if units else "has no units, and must be in"
    return f"{name} {fault} {target}. State its units with --assume {name}.units=UNITS."


def refuse(
    headline: str, problems: list[str], error: type[GraphCastError] = GraphCastError
) -> None:
    """Raise one error that lists all the problems, if there are any."""
    if problems:
        raise error("\n  - ".join([f"{headline}:", *problems]))


def implausible(
    name: str, low: np.ndarray, high: np.ndarray, levels: np.ndarray | None
) -> list[str]:
    """What is wrong with a variable that has these extremes, level by level."""
    row = VARIABLES.get(name)
    if row is None or (row.kind == "levels" and levels is None):  # a namesake of ours
        return []
    by_level = name == "geopotential" and levels is not None
    limits = _geopotential_limits(levels) if by_level and levels is not None else row.limits
    low, high, floor, ceiling = np.broadcast_arrays(*map(np.atleast_1d, (low, high, *limits)))
    wrong = np.flatnonzero((low < floor) | (high > ceiling))
    if not len(wrong):
        return []
    i = wrong[len(wrong) // 2]
    where = (
        f" at {np.ravel(levels)[i]:g} hPa" if levels is not None and row.kind == "levels" else ""
    )
    return [
        f"{name}{where} runs from {low[i]:.6g} to {high[i]:.6g}, but {floor[i]:.6g} to "
        f"{ceiling[i]:.6g} {row.units} is expected. If it is in other units, state them "
        f"with --assume {name}.units=UNITS."
    ]


def _geopotential_limits(levels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The heights of pressure levels in an impossibly cold and an impossibly warm atmosphere."""
    lowest, highest = 5000 * np.log(1000 / levels) - 1600, 9200 * np.log(1100 / levels) + 300
    return (GRAVITY * lowest).round(-2), (GRAVITY * highest).round(-2)


def list_some(items: Iterable[str], most: int = 6) -> str:
    """`a, b, c and 4 more`."""
    names = list(items)
    more = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(names[:most]) + more


def list_times(times: np.ndarray) -> str:
    """The first few times, and a count of the rest."""
    return list_some(map(format_time, times), 4)


def list_range(durations: np.ndarray) -> str:
    """`6h`, or `6h to 240h`."""
    return " to ".join(dict.fromkeys(map(format_duration, (durations.min(), durations.max()))))


def list_levels(levels: Iterable[float]) -> str:
    """Every level, in hPa."""
    return ", ".join(f"{level:g}" for level in levels) + " hPa"
