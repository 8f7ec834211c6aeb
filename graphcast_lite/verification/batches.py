"""One pass over a matchup, as small arrays, from files or from a running model alike."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from graphcast_lite.products.directions import is_direction
from graphcast_lite.progress import progress
from graphcast_lite.verification.frames import (
    Frames,
    no_frames,
    points_of,
    read,
    series_frames,
    slices,
)
from graphcast_lite.verification.matchup import PER_STEP, Matchup
from graphcast_lite.verification.past import PastFrames
from graphcast_lite.verification.statistics import Fields, Members
from graphcast_lite.weather.forecasts import LEAD
from graphcast_lite.weather.lazy import as_slice

BATCH = 2**17  # values scored at once: few enough to stay in the processor's cache
COLUMN = 2**26  # values of one step's levels, which files store together, to read at once


class Batch(NamedTuple):
    """A few cases of one variable on one level. Levels, starts and leads are given by position."""

    name: str
    level: int
    starts: np.ndarray
    leads: np.ndarray
    forecasts: list[Members]
    truth: Fields  # NaN also where a forecast is, so that all sources face the same cases
    persistence: Fields
    climate: Fields
    climate_crps: Fields | None  # of the past frames, beside an ensemble
    past: PastFrames | None
    has_gaps: bool = False  # whether a forecast is NaN where the truth is not


def batches(matchup: Matchup) -> Iterator[Batch]:
    """Every case that the truth can verify. Each start's leads come in order."""
    names = [str(name) for name in matchup.forecast]
    starts, leads = matchup.valid.shape
    if matchup.advance is not None:  # All variables of a step are there at once, and then gone.
        columns = [_Column(matchup, name, slice(0, _depth(matchup, name))) for name in names]
        reached = np.zeros_like(matchup.verifiable)
        for start, some in matchup.advance():
            reached[start, some] = True
            for column in columns:
                yield from column.batches(slice(start, start + 1), some)
        matchup.verifiable[~reached] = False  # A start with bad values is skipped in its turn.
        return
    total = sum(_depth(matchup, name) for name in names) * starts * leads
    size = _case_size(matchup)
    past = matchup.climatology.past.sizes.get("time", 0) * points_of(matchup.truth)
    with progress(total=total, desc="Scoring", unit=" fields") as bar:
        for name in names:
            for levels in slices(_depth(matchup, name), size + past * _uses_past(matchup), COLUMN):
                column, depth = _Column(matchup, name, levels), levels.stop - levels.start
                # Whole forecasts if several fit in a block, and otherwise a few leads of one.
                for few in slices(starts, leads * size * depth):
                    for some in slices(leads, size * depth):
                        yield from column.batches(few, some)
                        bar.update(matchup.valid[few, some].size * depth)


class _Column:
    """Reads some levels of one variable, and keeps the frames that the next block may need."""

    def __init__(self, matchup: Matchup, name: str, levels: slice) -> None:
        self.matchup, self.name, self.levels = matchup, name, levels
        self.fields = [data[name].variable for data in matchup.forecasts.values()]
        layer, past = {"level": levels}, matchup.climatology.past
        self.truth = series_frames(matchup.truth[name].isel(layer, missing_dims="ignore"))
        self.climate = matchup.climatology.frames(name, layer)
        self.per_step = PER_STEP in matchup.truth[name].attrs
        self.totals: dict[tuple[int, int], tuple[int, list[np.ndarray]]] = {}
        self.past, self.crps = None, no_frames()
        if is_direction(name, self.fields[0].attrs):  # directions have no plain mean
            self.climate = no_frames()
        elif name in past and _uses_past(matchup) and not self.per_step:
            values = read(past[name].variable.isel(layer, missing_dims="ignore"), "time")
            self.past = frames = PastFrames(values, levels.start)
            truth = self.truth
            if matchup.is_ensemble:  # once for each valid time, however many starts reach it
                self.crps = Frames(lambda t: t, lambda ts: [frames.crps(truth[t]) for t in ts])

    def batches(self, starts: slice, leads: slice) -> Iterator[Batch]:
        matchup = self.matchup
        rows, columns = np.nonzero(matchup.verifiable[starts, leads])
        if not rows.size:
            return
        where = {"time": starts, LEAD: leads, "level": self.levels}
        blocks = (
            read(field.isel(where, missing_dims="ignore"), "number", "time", LEAD)
            for field in self.fields
        )
        values = [block.reshape(len(block), -1, *block.shape[3:]) for block in blocks]
        cases = np.flatnonzero(matchup.verifiable[starts, leads])
        begins, ends = matchup.persisted[starts][rows], matchup.valid[starts, leads][rows, columns]
        self.truth.hold(np.concatenate([begins, ends]))
        self.climate.hold(ends)
        self.crps.hold(ends)
        for level in range(values[0].shape[2]):
            for few in slices(len(rows), _case_size(matchup), BATCH):
                forecasts = [value[:, as_slice(cases[few]), level] for value in values]
                like = forecasts[0][0, 0]
                batch = Batch(
                    self.name,
                    self.levels.start + level,
                    starts.start + rows[few],
                    leads.start + columns[few],
                    forecasts,
                    self.truth.stack(ends[few], level, like),
                    self.truth.stack(begins[few], level, like),
                    self.climate.stack(ends[few], level, like),
                    self.crps.stack(ends[few], level, like) if matchup.is_ensemble else None,
                    self.past,
                )
                yield _mask_gaps(self._accumulated(batch) if self.per_step else batch)

    def _accumulated(self, batch: Batch) -> Batch:
        """With each step's amounts turned into totals since the start."""
        truth, persistence, climate, *forecasts = (
            x.copy() for x in (batch.truth, batch.persistence, batch.climate, *batch.forecasts)
        )
        summed = [x for x, f in zip(forecasts, self.fields, strict=True) if PER_STEP in f.attrs]
        for case, (start, lead) in enumerate(zip(batch.starts, batch.leads, strict=True)):
            now = [array[..., case, :, :] for array in (truth, persistence, climate, *summed)]
            reached, before = self.totals.pop((start, batch.level), (-1, []))
            if reached != lead - 1:  # The truth lacks a step, so its total is unknown.
                truth[case] = np.nan
            for total, earlier in zip(now, before, strict=False):
                total += earlier
            if self.matchup.verifiable[start, lead + 1 :].any():
                self.totals[start, batch.level] = lead, [total.copy() for total in now]
        return batch._replace(
            forecasts=forecasts, truth=truth, persistence=persistence, climate=climate
        )


def _mask_gaps(batch: Batch) -> Batch:
    """With the truth NaN where a forecast is."""
    for members in batch.forecasts:
        if np.isnan(members.min()):
            missing = np.isnan(members).any(0) & ~np.isnan(batch.truth)
            if missing.any():
                batch = batch._replace(truth=np.where(missing, np.nan, batch.truth), has_gaps=True)
    return batch


def _uses_past(matchup: Matchup) -> bool:
    return matchup.is_ensemble or bool(matchup.thresholds)


def _depth(matchup: Matchup, name: str) -> int:
    return matchup.forecast.variables[name].sizes.get("level", 1)


def _case_size(matchup: Matchup) -> int:
    """The values in all forecasts of one start, lead and level."""
    members = sum(data.sizes.get("number", 1) for data in matchup.forecasts.values())
    return members * points_of(matchup.truth)
