"""Scoring a forecast in one pass over its fields."""

import logging
from collections.abc import Iterator
from typing import Any

import numpy as np
import xarray as xr

from graphcast_lite import __version__
from graphcast_lite.errors import GraphCastError
from graphcast_lite.progress import progress
from graphcast_lite.verification.frames import read, series_frames, slices
from graphcast_lite.verification.matching import Matchup
from graphcast_lite.verification.regions import Region, find_region, is_several
from graphcast_lite.verification.statistics import (
    ENSEMBLE_METRICS,
    METRICS,
    STATISTICS,
    metrics,
    statistics,
)
from graphcast_lite.weather.forecasts import LEAD
from graphcast_lite.weather.grid import Grid
from graphcast_lite.weather.times import parse_time

log = logging.getLogger(__name__)

BATCH = 2**17  # values scored at once: few enough to stay in the processor's cache
COLUMN = 2**26  # values of one step's levels, which files store together, to read at once
REFERENCES = ("persistence", "climatology")


def score(matchup: Matchup, region: Any = None) -> xr.Dataset:
    """Each variable along metric, source, [region,] lead and [level]."""
    forecast = matchup.forecast
    several = is_several(region)
    regions = [find_region(one, forecast) for one in (region if several else [region])]
    regions = list({one.name: one for one in regions}.values())
    ensemble = any(data.sizes.get("number", 1) > 1 for data in matchup.forecasts.values())
    names = [*METRICS, *(ENSEMBLE_METRICS if ensemble else ()), "starts"]
    log.info("Climatology: %s.", matchup.climatology.description)

    variables, holed = {}, []
    total = sum(forecast[name].sizes.get("level", 1) for name in forecast) * matchup.valid.size
    with progress(total=total, desc="Scoring", unit=" fields") as bar:
        for name, field in forecast.data_vars.items():
            sums, counts, holes = _sum_statistics(matchup, str(name), regions, bar)
            found = metrics(sums, counts)
            table = xr.Variable(
                ("metric", "source", "region", LEAD, "level"),
                np.stack([found[metric] for metric in names]),
                {key: field.attrs[key] for key in ("units", "long_name") if key in field.attrs},
            )
            variables[name] = table if "level" in field.dims else table.isel(level=0)
            holed += [str(name)] * holes

    coords = {
        "metric": names,
        "source": [*matchup.forecasts, *REFERENCES],
        "region": [one.name for one in regions],
        **{dim: forecast[dim].variable for dim in (LEAD, "level") if dim in forecast.dims},
        "in_training": (LEAD, _in_training(matchup)),
    }
    scores = xr.Dataset(variables, coords, _attributes(matchup))
    notes = list(_caveats(scores, matchup, holed))
    for note in notes:
        log.info(note)
    scores.attrs["notes"] = "\n".join([*matchup.notes, *notes])
    return scores if several else scores.isel(region=0)


def _sum_statistics(
    matchup: Matchup, name: str, regions: list[Region], bar: Any
) -> tuple[np.ndarray, np.ndarray, bool]:
    """Sums and counts by source, region, lead, level and statistic, and whether NaN was met."""
    sources = len(matchup.forecasts) + len(REFERENCES)
    levels = matchup.truth[name].sizes.get("level", 1)
    shape = (sources, len(regions), matchup.forecast.sizes[LEAD], levels, len(STATISTICS))
    sums, counts, holes = np.zeros(shape), np.zeros(shape), False
    for leads, level, predictions, truth in _batches(matchup, name, bar):
        # No source is scored where a forecast has no value, so that all face the same cases.
        for members in predictions[: -len(REFERENCES)]:
            if np.isnan(members.min()):
                missing = np.isnan(members).any(0) & ~np.isnan(truth)
                truth[missing], holes = np.nan, holes or bool(missing.any())
        for place, region in enumerate(regions):
            observed, climate = region.cut(truth), region.cut(predictions[-1][0])
            for source, members in enumerate(predictions):
                anomalies_from = climate if source < sources - 1 else None
                found = statistics(region.cut(members), observed, anomalies_from, region.weights)
                present = ~np.isnan(found)
                np.add.at(sums[source, place, :, level], leads, np.where(present, found, 0))
                np.add.at(counts[source, place, :, level], leads, present)
    return sums, counts, holes


def _batches(
    matchup: Matchup, name: str, bar: Any
) -> Iterator[tuple[np.ndarray, int, list[np.ndarray], np.ndarray]]:
    """A few cases of one level: their leads, the level, each source's members, and the truth."""
    fields = [data[name].variable for data in matchup.forecasts.values()]
    starts = matchup.forecast.time.values.astype("datetime64[ns]")
    valid, verifiable = matchup.valid, matchup.verifiable
    count = fields[0].sizes.get("level", 1)
    size = sum(field.size for field in fields) // (valid.size * count)  # one level of one case
    for levels in slices(count, size, COLUMN):
        layer, depth = {"level": levels}, levels.stop - levels.start
        truth = series_frames(matchup.truth[name].isel(layer, missing_dims="ignore"))
        climate = matchup.climatology.frames(name, layer)
        for block in _blocks(len(starts), valid.shape[1], size * depth):
            bar.update(valid[block].size * depth)
            rows, columns = np.nonzero(verifiable[block])
            if not rows.size:
                continue
            where = {"time": block[0], LEAD: block[1], **layer}
            values = [
                read(field.isel(where, missing_dims="ignore"), "number", "time", LEAD)
                for field in fields
            ]
            begins, ends = starts[block[0]][rows], valid[block][rows, columns]
            truth.hold(np.concatenate([begins, ends]))
            climate.hold(ends)
            for level in range(depth):
                for few in slices(len(rows), size, BATCH):
                    members = [value[:, rows[few], columns[few], level] for value in values]
                    like = members[0][0, 0]
                    members.append(truth.stack(begins[few], level, like)[None])
                    members.append(climate.stack(ends[few], level, like)[None])
                    observed = truth.stack(ends[few], level, like)
                    yield block[1].start + columns[few], levels.start + level, members, observed


def _blocks(starts: int, leads: int, size: int) -> Iterator[tuple[slice, slice]]:
    """Whole forecasts if several fit in a block, and otherwise a few leads of one."""
    return ((few, some) for few in slices(starts, leads * size) for some in slices(leads, size))


def _in_training(matchup: Matchup, source: str = "forecast") -> np.ndarray:
    """For each lead, how many scored valid times the source's model was trained on."""
    try:
        first, last = map(parse_time, matchup.forecasts[source].attrs["training_period"].split("/"))
    except (KeyError, ValueError, AttributeError):  # not stated, or in another model's own words
        return np.zeros(matchup.valid.shape[1], int)
    return (matchup.verifiable & (matchup.valid >= first) & (matchup.valid <= last)).sum(0)


def _attributes(matchup: Matchup) -> dict[str, str]:
    known = matchup.forecast.attrs
    attributes = {key: str(known[key]) for key in ("model", "training_period") if key in known}
    if "source" in known:  # Among scores, `source` is a dimension.
        attributes["started_from"] = str(known["source"])
    if "baseline" in matchup.forecasts:
        attributes["baseline"] = str(matchup.forecasts["baseline"].attrs.get("model", "unnamed"))
    return {
        **attributes,
        "grid": str(Grid.of(matchup.forecast)),
        "climatology": matchup.climatology.description,
        "graphcast_lite_version": __version__,
    }


def _caveats(scores: xr.Dataset, matchup: Matchup, holed: list[str]) -> Iterator[str]:
    """What a reader must know before trusting these scores."""
    starts = scores.sel(metric="starts")
    if not any(field.values[0].any() for field in starts.values()):
        raise GraphCastError("Nothing can be scored: the forecast or the truth is NaN everywhere.")
    for source, data in matchup.forecasts.items():
        if seen := _in_training(matchup, source).sum():
            yield (
                f"{seen} of {matchup.verifiable.sum()} scored steps lie in the "
                f"{'model' if source == 'forecast' else source}'s training period "
                f"({data.attrs['training_period']}), so the scores flatter it."
            )
    if holed:
        yield f"Left out, for every source, the points where a forecast is NaN: {', '.join(holed)}."
    possible = xr.DataArray(matchup.verifiable.sum(0), dims=LEAD)
    forecast = starts.sel(source="forecast")
    if short := [str(name) for name in scores if (forecast[name] < possible).any()]:
        yield f"Left out fields that are NaN throughout, in {', '.join(short)}."
    for source in REFERENCES:
        names = matchup.climatology.fields if source == "climatology" else scores
        fewer = [str(n) for n in names if (starts[n].sel(source=source) < forecast[n]).any()]
        if fewer:
            yield (
                f"{source.capitalize()} lacks some times or levels of {', '.join(fewer)}, "
                "and is scored on fewer starts than the forecast."
            )
