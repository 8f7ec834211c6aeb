"""Six-hour precipitation, from shorter totals or from totals since the start of a forecast.

A total is made only from values that cover its six hours exactly. Where a file does not state the
window, its origin or the user may give a rule for it:

    hour       one hour
    spacing    one hour if the times are an hour apart, as in ERA5
    run        since the start of the forecast, as in IFS
    first run  the same for six hours, after which GFS has both running totals and fresh ones
    day        since 00 UTC, as in ERA5-Land
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import pairwise

import numpy as np

from graphcast_lite.errors import GraphCastError
from graphcast_lite.weather.reading.naming import RAW, UNKNOWN_WINDOW
from graphcast_lite.weather.reading.pieces import ZERO, Piece, Read
from graphcast_lite.weather.reading.series import Series, match, union
from graphcast_lite.weather.times import HOUR, format_time
from graphcast_lite.weather.units import UNCHANGED

TOTAL = "total_precipitation_6hr"
SIX_HOURS = 6 * HOUR
STATE_THE_WINDOW = (
    "State it with --assume tp.window=6h, or another period; tp.window=run is for totals since "
    "the start of a forecast, and tp.window=day for totals since 00 UTC."
)


def with_six_hour_totals(pieces: list[Piece]) -> list[Piece]:
    """Add the totals that can be had. Plain `total_precipitation` is left only for hourly sums."""
    others: list[Piece] = []
    raw: list[Piece] = []
    groups = defaultdict(list)
    for piece in pieces:
        total = piece.name == RAW and piece.facts.statistic == "sum" and piece.facts.units == "m"
        (raw if total and piece.times is not None else others).append(piece)
    numbered = len({piece.member for piece in raw} - {None, 0}) > 0
    for piece, window in _windows(raw):
        if window is None:
            others.append(piece.with_field(name=UNKNOWN_WINDOW))
        elif window > ZERO:
            piece = piece.with_field(facts=piece.facts._replace(window=window))
            groups[piece.member if numbered else None, piece.facts.ensemble, window].append(piece)
    totals = []
    for (member, ensemble, window), group in groups.items():
        if window == SIX_HOURS:
            totals += group
        elif SIX_HOURS % window == ZERO:
            totals += _sums(group, window)
        else:
            shorter = groups.get((member, ensemble, window - SIX_HOURS), [])
            totals += _differences(group, shorter, window)
    for (*_, window), group in groups.items():
        if window == HOUR:
            others += group
        elif not totals:  # keep what there is, under a name that cannot mislead
            others += [piece.with_field(name=f"{RAW}_{window / HOUR:g}hr") for piece in group]
    for piece in totals:
        others.append(piece.with_field(name=TOTAL, facts=piece.facts._replace(window=SIX_HOURS)))
        others[-1].rank += 10  # behind a total that the input has ready-made
    return others


def _windows(pieces: list[Piece]) -> Iterator[tuple[Piece, np.timedelta64 | None]]:
    """Each piece with the period of its totals, or with None if nothing settles that."""
    spaced = [p.times for p in pieces if p.field.window_rule == "spacing" and p.times is not None]
    every = union(spaced) if spaced else np.array([], "M8[ns]")
    beside = np.diff(every) == HOUR
    hourly = every[np.r_[beside, False] | np.r_[False, beside]] if spaced else every
    for piece in pieces:
        rule, times = piece.field.window_rule, piece.times
        assert times is not None
        if piece.facts.window is not None:
            yield piece.with_field(window_rule=""), piece.facts.window
        elif rule == "day":
            hours = times - (times - np.timedelta64(1, "s")).astype("M8[D]")
            yield from ((piece.at(np.flatnonzero(hours == h)), h) for h in np.unique(hours))
        elif rule == "spacing":
            gaps = np.diff(times)
            among = len(hourly) and len(match(hourly, times)[0]) == len(times)
            # ERA5-Land's hourly files look like ERA5's but for their grid, and count up all day.
            land = abs(piece.grid.spacing - 0.1) < 1e-3
            yield (
                piece,
                HOUR if (among or (len(gaps) and gaps.min() == HOUR)) and not land else None,
            )
        elif rule == "run" or (rule == "first run" and piece.step <= SIX_HOURS):
            yield piece, piece.step
        else:
            yield piece, HOUR if rule == "hour" else None


def _derived(example: Piece, ends: np.ndarray, read: Read, rank: int) -> Piece:
    return replace(example, times=ends, read=read, rank=rank, to_our_units=UNCHANGED)


def _sums(pieces: list[Piece], window: np.timedelta64) -> Iterator[Piece]:
    """As weather, consecutive totals of any runs, as ERA5's are. As a forecast, of one run."""
    lags = np.arange(SIX_HOURS // window)[::-1] * window
    inferred = any(piece.field.window_rule == "spacing" for piece in pieces)
    by_step = defaultdict(list)
    for piece in pieces:
        by_step[piece.step].append(piece)
    steps = {step: Series(group) for step, group in by_step.items()}
    choices = [
        [steps[step - lag] for lag in lags]
        for step in steps
        if all(step - lag in steps for lag in lags)
    ]
    everything = Series([replace(piece, has_start=False) for piece in pieces])
    for parts in (*choices, [everything] * len(lags)):
        ends = union([piece.times for piece in parts[-1].pieces if piece.times is not None])
        for series, lag in zip(parts[:-1], lags, strict=False):
            ends = ends[series.holds(ends - lag, None)[:, 0]]
        if len(ends):
            read = partial(_read_sums, parts, ends, lags, inferred)
            yield _derived(
                parts[-1].pieces[0], ends, read, 10 + len(lags) + (parts[0] is everything)
            )


def _read_sums(
    sources: list[Series],
    ends: np.ndarray,
    lags: np.ndarray,
    inferred: bool,
    times: np.ndarray,
    levels: np.ndarray,
) -> np.ndarray:
    totals = []
    for end in ends[times]:
        parts = np.concatenate(
            [
                series.read(time, None)
                for series, time in zip(sources, (end - lags)[:, None], strict=True)
            ]
        )
        if inferred:
            _refuse_running_totals(parts, end)
        totals.append(parts.sum(0))
    return np.stack(totals)


def _refuse_running_totals(parts: np.ndarray, end: np.datetime64) -> None:
    """Hourly times suggest hourly totals, but the values may contradict that.

    From one hour to the next, real rain eases somewhere. A running total falls nowhere, rises
    where it rains, and stays level where it has stopped.
    """
    noise = 1e-4 * np.fmax.reduce(parts, None)  # of packing into 16 bits
    running = 0
    for before, after in pairwise(parts):
        change = after - before
        if not (change < -noise).any() and (change > noise).any():
            running += int(np.count_nonzero((change <= noise) & (before > 10 * noise)) >= 20)
    if running > (len(parts) - 1) / 2:
        raise GraphCastError(
            f"The precipitation up to {format_time(end)} only ever grows, so it holds running "
            f"totals, but nothing says when they began. {STATE_THE_WINDOW}"
        )


def _differences(
    longer: list[Piece], shorter: list[Piece], window: np.timedelta64
) -> Iterator[Piece]:
    """Two totals that begin together, in the same run, and end six hours apart."""
    for step in {piece.step for piece in longer}:
        later = [piece for piece in longer if piece.step == step]
        earlier = [piece for piece in shorter if piece.step == max(step - SIX_HOURS, ZERO)]
        if earlier:
            pair = Series(later), Series(earlier)
            ends = union([piece.times for piece in later if piece.times is not None])
            if len(ends := ends[pair[1].holds(ends - SIX_HOURS, None)[:, 0]]):
                read = partial(_read_differences, *pair, ends)
                yield _derived(later[0], ends, read, 20 + int(window // HOUR))


def _read_differences(
    later: Series, earlier: Series, ends: np.ndarray, times: np.ndarray, levels: np.ndarray
) -> np.ndarray:
    # Each total is packed on its own, so a dry spell can come out slightly negative.
    return (later.read(ends[times], None) - earlier.read(ends[times] - SIX_HOURS, None)).clip(0)
