"""From totals to a labelled Dataset of scores."""

from collections.abc import Mapping

import numpy as np
import xarray as xr

from graphcast_lite import __version__
from graphcast_lite.products.ensemble import is_perturbed
from graphcast_lite.verification.bootstrap import FEWEST_STARTS, margin
from graphcast_lite.verification.frames import at_stations
from graphcast_lite.verification.matchup import REFERENCES, Matchup
from graphcast_lite.verification.metrics import (
    BETTER,
    ENSEMBLE_METRICS,
    PROBABILITY_METRICS,
    Metrics,
    error_metrics,
    event_metrics,
)
from graphcast_lite.verification.regions import PART
from graphcast_lite.verification.totals import AREA, Tally, Totals, groups_of
from graphcast_lite.weather.facts import Facts
from graphcast_lite.weather.forecasts import LEAD
from graphcast_lite.weather.grid import Grid

DIMENSIONS = ("source", "region", LEAD, "level")
COMPARISONS = ("difference", "difference_low", "difference_high")
CARRIED = ("model", "training_period", "ensemble", "timezone", "sampling")  # from the forecast
PER_START = "_per_start"
WHOLE = 0.999  # a coverage that counts as the whole region


def as_scores(matchup: Matchup, tally: Tally) -> xr.Dataset:
    """Each variable and threshold along metric, source, region, lead and perhaps level."""
    forecast = matchup.forecast
    areas = np.array([region.area for region in tally.regions])[:, None, None]
    overall, per_start = {}, {}
    for name, totals in tally.totals.items():
        found = _metrics(matchup, totals, totals.sums.sum(0), areas)
        found |= _comparisons(matchup, totals, [metric for metric in BETTER if metric in found])
        overall[name] = found | _histogram(matchup, totals)
        if tally.per_start:
            per_start[name] = _metrics(matchup, totals, totals.sums, areas)
    metrics = list(dict.fromkeys(metric for found in overall.values() for metric in found))

    def table(name: str, found: Mapping[str, np.ndarray], *outer: str) -> xr.Variable:
        totals, blank = tally.totals[name], np.full_like(found["starts"], np.nan)
        field = forecast[totals.variable]
        facts = Facts.of(field.attrs, totals.variable).attrs()
        attrs = facts | {key: field.attrs[key] for key in ["long_name"] if key in field.attrs}
        if totals.threshold:
            attrs = {"long_name": str(totals.threshold), "threshold_of": totals.variable}
        attrs |= {key: field.attrs[key] for key in ["timezone"] if key in field.attrs}
        values = np.stack([found.get(metric, blank) for metric in metrics])
        scores = xr.Variable(("metric", *outer, *DIMENSIONS), values, attrs)
        return scores if "level" in field.dims and totals.level is None else scores.isel(level=0)

    variables = {name: table(name, found) for name, found in overall.items()}
    variables |= {name + PER_START: table(name, found, "time") for name, found in per_start.items()}
    labelled = (LEAD, "level", *["time"] * tally.per_start)
    coords = {
        "metric": metrics,
        "source": matchup.sources,
        "region": _region_names(matchup, tally, overall),
        **{dim: forecast[dim].variable for dim in labelled if dim in forecast.dims},
    }
    return xr.Dataset(variables, coords, _attributes(matchup))


def _function(totals: Totals) -> Metrics:
    return event_metrics if totals.threshold else error_metrics


def _metrics(
    matchup: Matchup, totals: Totals, sums: np.ndarray, areas: np.ndarray
) -> dict[str, np.ndarray]:
    """Every metric that applies, by [start,] source, region, lead and level."""
    sums = sums[..., : len(matchup.sources), :, :, :, :]
    found = _function(totals)(sums)
    if not matchup.is_ensemble:
        found = {metric: found[metric] for metric in found if metric not in ENSEMBLE_METRICS}
    for metric in found.keys() & PROBABILITY_METRICS:
        found[metric][..., _perturbed(matchup), :, :, :] = np.nan
    with np.errstate(invalid="ignore"):
        return found | {"starts": sums[..., 0], "coverage": sums[..., AREA] / sums[..., 0] / areas}


def _comparisons(matchup: Matchup, totals: Totals, metrics: list[str]) -> dict[str, np.ndarray]:
    """The forecast's score minus each source's, on the cases that both have, and its interval."""
    count, function = len(matchup.sources), _function(totals)
    paired = [0] * len(matchup.forecasts) + list(range(count, count + len(REFERENCES)))
    firsts = np.unique(groups_of(len(totals.sums)), return_index=True)[1]
    sums = np.add.reduceat(totals.sums, firsts) if len(firsts) < len(totals.sums) else totals.sums

    def difference(sums: np.ndarray) -> np.ndarray:
        """From (..., entry, level, statistic) to (..., metric, source, level)."""
        found = function(sums)
        scores = np.stack([found[metric] for metric in metrics], -3)
        return scores[..., paired, :] - scores[..., :count, :]

    centre = np.zeros((len(metrics), count, *sums.shape[2:-1]))
    width = np.full_like(centre, np.nan)
    for place in np.ndindex(sums.shape[2:4]):  # a region and lead at a time, to bound the memory
        part = sums[:, :, *place]
        centre[:, :, *place] = difference(part.sum(0))
        if len(sums) >= FEWEST_STARTS:
            width[:, :, *place] = margin(part, difference, (part[:, :count, :, 0] > 0).sum(0))
    centre[:, 0] = np.nan
    if "brier" in metrics:
        perturbed = _perturbed(matchup)
        centre[metrics.index("brier"), slice(None) if 0 in perturbed else perturbed] = np.nan
    return {
        f"{metric}_{kind}": centre[row] + side * width[row] if side else centre[row]
        for row, metric in enumerate(metrics)
        for kind, side in zip(COMPARISONS, (0, -1, 1), strict=True)
    }


def _histogram(matchup: Matchup, totals: Totals) -> dict[str, np.ndarray]:
    """The forecast's rank histogram or reliability table, with a metric for each number."""
    areas = np.moveaxis(totals.histogram, -1, 0)
    with np.errstate(invalid="ignore"):
        if totals.threshold is None:
            parts = {"rank": areas / areas.sum(0)}
        elif 0 not in _perturbed(matchup):
            issued, observed = np.split(areas, 2)
            parts = {"issued": issued / issued.sum(0), "observed": observed / issued}
        else:
            parts = {}
    others = np.full((len(matchup.sources) - 1, *areas.shape[1:]), np.nan)
    return {
        f"{kind}_{members}": np.concatenate([values[None], others])
        for kind, part in parts.items()
        for members, values in enumerate(part)
    }


def _perturbed(matchup: Matchup) -> list[int]:
    """The sources whose members are no probabilities."""
    forecasts = enumerate(matchup.forecasts.values())
    return [i for i, f in forecasts if f.sizes.get("number", 1) > 1 and is_perturbed(f.attrs)]


def _region_names(matchup: Matchup, tally: Tally, found: dict[str, dict]) -> list[str]:
    """A region that NaN keeps every field from filling does not bear its plain name."""
    coverage = [np.nan_to_num(one["coverage"][0]).max((1, 2)) for one in found.values()]
    filled = (np.max(coverage, 0) >= WHOLE) | (at_stations(matchup.truth))
    return [
        region.name if whole or region.name.startswith((PART, "all")) else PART + region.name
        for region, whole in zip(tally.regions, filled, strict=True)
    ]


def _attributes(matchup: Matchup) -> dict[str, str]:
    (_, forecast), *baselines = matchup.forecasts.items()
    known = forecast.attrs
    attributes = {key: str(known[key]) for key in CARRIED if key in known}
    if "source" in known:  # Among scores, `source` is a dimension.
        attributes["started_from"] = str(known["source"])
    if baselines:
        models = {name: data.attrs.get("model", "unnamed") for name, data in baselines}
        listed = [f"{name} ({model})" for name, model in models.items()]
        attributes["baseline"] = str(models.get("baseline", ", ".join(listed)))
    datasets = (*matchup.forecasts.values(), matchup.truth)
    if licenses := dict.fromkeys(str(d.attrs["license"]) for d in datasets if "license" in d.attrs):
        unique = [
            text for text in licenses if sum(text.rstrip(".") in other for other in licenses) == 1
        ]
        attributes["license"] = " ".join(f"{text.rstrip('.')}." for text in unique or licenses)
    sites = forecast.sizes["longitude"] if at_stations(forecast) else 0
    return {
        **attributes,
        "grid": f"{sites} station{'s' * (sites > 1)}" if sites else str(Grid.of(forecast)),
        "climatology": matchup.climatology.description,
        "graphcast_lite_version": __version__,
    }
