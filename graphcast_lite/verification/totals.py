"""Adding up the statistics of every batch."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from graphcast_lite.products.directions import is_direction
from graphcast_lite.products.thresholds import Threshold
from graphcast_lite.verification.batches import Batch
from graphcast_lite.verification.matchup import REFERENCES, Matchup
from graphcast_lite.verification.regions import Region
from graphcast_lite.verification.statistics import (
    ERROR_STATISTICS,
    EVENT_STATISTICS,
    error_statistics,
    event_statistics,
    near,
    rank_areas,
    reliability_areas,
)

MOST_GROUPS = 100  # of consecutive starts: enough for a bootstrap, in memory that stays flat
AREA = ERROR_STATISTICS.index("area")


@dataclass(eq=False)
class Totals:
    """The sums for one variable, or for one threshold on it.

    The entries of `sums` are the sources, and then the forecast again on the cases that
    persistence has and on those that climatology has, so that comparisons are paired.
    """

    variable: str
    threshold: Threshold | None
    level: int | None  # the position of a threshold's one level
    sums: np.ndarray  # by group of starts, entry, region, lead, level and statistic
    histogram: np.ndarray  # of an ensemble's ranks or reliability: region, lead, level, bin
    has_gaps: bool = False  # whether a forecast was NaN where the truth was not


def groups_of(starts: int) -> np.ndarray:
    """The group that each start is in."""
    return np.arange(starts) // -(-starts // MOST_GROUPS)


class Tally:
    """The `totals` of everything that is scored, by the name of its scores."""

    def __init__(self, matchup: Matchup, regions: Sequence[Region], per_start: bool) -> None:
        starts, leads = matchup.valid.shape
        self.regions, self.per_start = regions, per_start
        self.groups = np.arange(starts) if per_start else groups_of(starts)
        self.directions = {n for n, f in matchup.forecast.items() if is_direction(str(n), f.attrs)}
        entries = len(matchup.sources) + len(REFERENCES)
        members = matchup.forecast.sizes.get("number", 1)
        ranks = members + 1 if members > 1 else 0

        def empty(name: str, threshold: Threshold | None) -> Totals:
            field, level = matchup.forecast[name], None
            depth = field.sizes.get("level", 1)
            if threshold and threshold.level is not None:
                depth, level = 1, int(np.abs(field.level.values - threshold.level).argmin())
            shape = len(regions), leads, depth
            width = len(EVENT_STATISTICS if threshold else ERROR_STATISTICS)
            sums = np.zeros((self.groups[-1] + 1, entries, *shape, width))
            histogram = np.zeros((*shape, 2 * ranks if threshold else ranks))
            return Totals(name, threshold, level, sums, histogram)

        self.totals = {str(name): empty(str(name), None) for name in matchup.forecast}
        self.totals |= {one.name: empty(one.variable, one) for one in matchup.thresholds}

    def add(self, batch: Batch) -> None:
        """Score a batch in every region."""
        for totals in self.totals.values():
            if totals.variable != batch.name or totals.level not in (None, batch.level):
                continue
            totals.has_gaps |= batch.has_gaps
            level = batch.level if totals.level is None else 0
            for place, region in enumerate(self.regions):
                if totals.threshold is None:
                    found, histogram = _errors(batch, region, batch.name in self.directions)
                else:
                    found, histogram = _events(batch, region, totals.threshold)
                cases: Any = self.groups[batch.starts], slice(None), batch.leads
                np.add.at(totals.sums[:, :, place, :, level], cases, np.stack(found, 1))
                if histogram is not None:
                    np.add.at(totals.histogram[place, :, level], batch.leads, histogram)


def _errors(
    batch: Batch, region: Region, circular: bool
) -> tuple[list[np.ndarray], np.ndarray | None]:
    """The statistics of each entry, and the forecast's ranks."""
    truth, climate, weights = region.cut(batch.truth), region.cut(batch.climate), region.weights
    sources = [region.cut(members) for members in (*batch.forecasts, batch.persistence[None])]
    if circular:
        sources = [near(members, truth) for members in sources]
    crps = None if batch.climate_crps is None else region.cut(batch.climate_crps)
    if crps is not None and batch.past is not None and np.isnan(crps.min()):
        crps = np.where(np.isnan(crps), np.abs(climate - truth), crps)  # a point without frames
    of_climate = error_statistics(climate[None], truth, None, weights, crps)
    anomaly = truth - climate if of_climate[:, AREA].any() else None
    found = [*(error_statistics(one, truth, anomaly, weights) for one in sources), of_climate]
    for reference, statistics in zip((sources[-1][0], climate), found[-2:], strict=True):
        if _covers(statistics, found[0]):
            found.append(found[0])
        elif not statistics[:, AREA].any():
            found.append(np.zeros_like(statistics))
        else:
            shared = np.where(np.isnan(reference), np.nan, truth)
            found.append(error_statistics(sources[0], shared, anomaly, weights))
    return found, rank_areas(sources[0], truth, weights) if len(sources[0]) > 1 else None


def _events(
    batch: Batch, region: Region, threshold: Threshold
) -> tuple[list[np.ndarray], np.ndarray | None]:
    """The statistics of each entry, and the forecast's reliability."""
    observed, weights = threshold.passes(region.cut(batch.truth)), region.weights
    sources: list[tuple[Any, int]] = [
        (sum(threshold.passes(region.cut(one)) for one in members) / len(members), len(members))
        for members in (*batch.forecasts, batch.persistence[None])
    ]
    if batch.past is None:
        sources.append((np.full_like(observed, np.nan), 1))
    else:
        climate = region.cut(batch.past.probability(threshold, batch.level))
        sources.append((climate, len(batch.past.values)))
    found = [event_statistics(*source, observed, weights) for source in sources]
    for (reference, _), statistics in zip(sources[-2:], found[-2:], strict=True):
        if _covers(statistics, found[0]):
            found.append(found[0])
        else:
            shared = np.where(np.isnan(reference), np.nan, observed)
            found.append(event_statistics(*sources[0], shared, weights))
    return found, reliability_areas(*sources[0], observed, weights) if sources[0][1] > 1 else None


def _covers(reference: np.ndarray, forecast: np.ndarray) -> bool:
    """Whether a reference was scored at all the points that the forecast was."""
    return bool((reference[:, AREA] >= forecast[:, AREA]).all())
