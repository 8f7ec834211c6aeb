"""The climate that a forecast must beat, and from which anomalies are measured."""

import re
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd
import xarray as xr

from graphcast_lite.errors import GraphCastError, advice
from graphcast_lite.verification.frames import Frames, no_frames, points_of, read, slices
from graphcast_lite.weather.facts import Facts
from graphcast_lite.weather.lazy import as_slice
from graphcast_lite.weather.times import format_time, parse_time

CALENDAR = ("month", "dayofyear", "hour")
# A mean of less than this is one spell of weather, and no baseline at all.
FEWEST_FRAMES = 20
SHORTEST = np.timedelta64(4, "D")
# The mean of a long, fine archive would take days to read, so past this many values it is
# estimated from a sample of the frames, of at least SMALLEST_SAMPLE.
MOST_VALUES = 2**31
SMALLEST_SAMPLE = 40
# As an ensemble it has as many past frames as make up this many values, within these limits.
ENSEMBLE_VALUES = 2**20
FEWEST_MEMBERS, MOST_MEMBERS = 10, 100


@dataclass(frozen=True, eq=False)
class Climatology:
    """The mean climate, and past frames that stand for its variability."""

    description: str
    # Along `CALENDAR` dimensions or none, or along `time` if yet to be averaged.
    fields: xr.Dataset = field(default_factory=xr.Dataset)
    past: xr.Dataset = field(default_factory=xr.Dataset)  # along `time`

    def frames(self, name: str, levels: dict[str, slice]) -> Frames:
        """The mean for each time, of some levels of a variable."""
        if name not in self.fields:
            return no_frames()
        field = self.fields[name].isel(levels, missing_dims="ignore")
        if "time" in field.dims:
            fewest = 1 if are_means(self.fields) else FEWEST_FRAMES
            return Frames(lambda time: (), lambda places: [_mean(field.variable, fewest)])
        axes = [dim for dim in CALENDAR if dim in field.dims]
        rows = {dim: {label: row for row, label in enumerate(field[dim].values)} for dim in axes}

        def place(time: np.datetime64) -> tuple | None:
            date = pd.Timestamp(time)
            labels = {"month": date.month, "dayofyear": date.day_of_year, "hour": date.hour}
            found = tuple(rows[dim].get(labels[dim]) for dim in axes)
            return None if None in found else found

        def load(places: list[tuple]) -> list[np.ndarray]:
            # One request for every combination is far quicker than one for each frame.
            wanted = [sorted(set(column)) for column in zip(*places, strict=True)]
            where = {dim: as_slice(np.array(at)) for dim, at in zip(axes, wanted, strict=True)}
            block = read(field.variable.isel(where), *axes)
            return [block[tuple(map(list.index, wanted, place))].copy() for place in places]

        return Frames(place, load)


def from_truth(truth: xr.Dataset, first: np.datetime64) -> Climatology:
    """The default: the truth before the time `first`, if there is enough of it."""
    rows = np.flatnonzero(truth.time.values < first)
    if not _is_enough(truth.time.values[rows]):
        return Climatology(
            f"none, as the truth has {_count(len(rows), truth)} before the first start, and "
            f"{_needed(truth)}. " + advice("Give earlier truth, or --climatology")
        )
    return replace(_mean_of(truth, rows, "the truth"), past=_members(truth, rows))


def given(
    data: xr.Dataset, origin: str, truth: xr.Dataset, first: np.datetime64, last: np.datetime64
) -> Climatology:
    """The user's climatology, for scores from `first` to `last`. `origin` is its file's name.

    Means cannot say how much the weather varies, so with them the past frames are the truth's.
    """
    scored = f"the scored period ({format_time(first)} to {format_time(last)})"
    past, means = from_truth(truth, first).past, are_means(data)
    if "time" in data.dims:
        times = data.time.values
        # A monthly mean sees more than its date.
        reach = np.diff(times).max(initial=np.timedelta64(0, "ns")) * means
        rows = np.flatnonzero((times + reach < first) | (times - reach > last))
        if not rows.size:
            raise GraphCastError(f"The climatology lies within {scored}. Give other dates.")
        if means and len(times) == 1:
            data = data.isel(time=0, drop=True)  # whatever its date
        elif _is_enough(times[rows]) or (means and len(rows) * reach >= np.timedelta64(28, "D")):
            climatology = _mean_of(data, rows, origin)
            return replace(climatology, past=past if means else _members(data, rows))
        else:
            raise GraphCastError(
                f"The climatology has {_count(len(rows), data)} outside {scored}, and "
                f"{_needed(data)}. "
                'Give more. If it is a mean already, set its cell_methods to "time: mean", or '
                "name its file in --assume FILE:statistic=mean."
            )
    period = _period(data, origin)
    if period is None:
        return Climatology(f"{origin}, which does not state its period", data, past)
    text = f"{format_time(period[0])} to {format_time(period[1])}"
    if period[0] <= last and period[1] >= first:
        raise GraphCastError(
            f"The climatology ({text}) has seen {scored}. Give one of other years, "
            "or leave --climatology out to use the truth before the first start."
        )
    return Climatology(f"{origin}, {text}", data, past)


def are_means(data: xr.Dataset) -> bool:
    """Whether its frames are means already, as opposed to weather or its daily values."""
    marked = any(Facts.of(field.attrs).statistic == "mean" for field in data.values())
    return marked and "timezone" not in data.attrs


def _is_enough(times: np.ndarray) -> bool:
    return len(times) >= FEWEST_FRAMES and times[-1] - times[0] >= SHORTEST


def _needed(data: xr.Dataset) -> str:
    span = "" if "timezone" in data.attrs else f" that span {SHORTEST}"
    return f"a climatology takes at least {_count(FEWEST_FRAMES, data)}{span}"


def _count(frames: int, data: xr.Dataset) -> str:
    return f"{frames} {'whole day' if 'timezone' in data.attrs else 'frame'}{'s' * (frames != 1)}"


def _mean_of(data: xr.Dataset, rows: np.ndarray, origin: str) -> Climatology:
    first, last = data.time.values[rows[[0, -1]]]
    values = sum(field.size for field in data.data_vars.values()) // data.sizes["time"]
    most = max(SMALLEST_SAMPLE, MOST_VALUES // max(values, 1))
    count = _count(len(rows), data)
    if len(rows) > most:
        count, rows = f"a sample of {most} of the {count}", _sample(rows, most)
    text = f"the mean of {count} of {origin}, {format_time(first)} to {format_time(last)}"
    if last - first < np.timedelta64(30, "D"):
        text += " (under 30 days, so more weather than climate)"
    return Climatology(text, data.isel(time=as_slice(rows)))


def _members(data: xr.Dataset, rows: np.ndarray) -> xr.Dataset:
    count = np.clip(ENSEMBLE_VALUES // points_of(data), FEWEST_MEMBERS, MOST_MEMBERS)
    return data.isel(time=as_slice(_sample(rows, min(count, len(rows)))))


def _sample(rows: np.ndarray, count: int) -> np.ndarray:
    """One from each of `count` equal parts: every nth might always be the same hour or season."""
    edges = np.arange(count + 1) * len(rows) // count
    return rows[np.random.default_rng(0).integers(edges[:-1], edges[1:])]


def _mean(field: xr.Variable, fewest: int) -> np.ndarray:
    """The mean over time, at the points that have at least `fewest` values."""
    total, count = np.zeros(()), np.zeros((), int)
    for times in slices(field.sizes["time"], field.size // field.sizes["time"]):
        block = read(field.isel(time=times), "time")
        present = ~np.isnan(block)
        total, count = total + block.sum(0, float, where=present), count + present.sum(0)
    return (total / np.where(count >= fewest, count, np.nan)).astype(block.dtype)


def _period(data: xr.Dataset, origin: str) -> tuple[np.datetime64, np.datetime64] | None:
    """From the usual attributes, or from years in the name, as in WeatherBench 2's stores."""
    edges = [data.attrs.get(f"time_coverage_{edge}") for edge in ("start", "end")]
    if all(edges):
        return parse_time(str(edges[0])), parse_time(str(edges[1]))
    if years := re.search(r"(?<!\d)((?:19|20)\d\d)[-_]((?:19|20)\d\d)(?!\d)", origin):
        return parse_time(f"{years[1]}-01-01"), parse_time(f"{years[2]}-12-31T23:59")
    return None
