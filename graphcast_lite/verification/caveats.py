"""What a reader must know before trusting some scores."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
import xarray as xr

from graphcast_lite.errors import GraphCastError, advice
from graphcast_lite.products.ensemble import is_perturbed
from graphcast_lite.verification.frames import at_stations
from graphcast_lite.verification.matchup import REFERENCES, Matchup
from graphcast_lite.verification.regions import PART
from graphcast_lite.verification.results import WHOLE
from graphcast_lite.verification.totals import Tally
from graphcast_lite.weather.forecasts import LEAD


def in_training(matchup: Matchup) -> xr.Variable:
    """For each source and lead, how many scored valid times its model was trained on."""
    counts = np.zeros((len(matchup.sources), matchup.valid.shape[1]), int)
    for row, data in enumerate(matchup.forecasts.values()):
        seen = np.zeros_like(matchup.verifiable)
        for first, last in _periods(str(data.attrs.get("training_period", ""))):
            seen |= (matchup.valid >= first) & (matchup.valid <= last)
        counts[row] = (seen & matchup.verifiable).sum(0)
    return xr.Variable(("source", LEAD), counts)


def caveats(scores: xr.Dataset, matchup: Matchup, tally: Tally) -> Iterator[str]:
    """A sentence for each thing that was left out, or that flatters a source."""
    scores = scores[list(matchup.forecast)]
    # By source, region, lead and perhaps level.
    starts = {str(name): field.values for name, field in scores.sel(metric="starts").items()}
    if not any(counts[0].any() for counts in starts.values()):
        raise GraphCastError("Nothing can be scored: the forecast or the truth is NaN everywhere.")
    seen = scores.in_training.values.sum(1)
    for (source, data), count in zip(matchup.forecasts.items(), seen, strict=False):
        if count:
            yield (
                f"{count} of {matchup.verifiable.sum()} scored steps lie in the training period of "
                f"{'the model' if source == 'forecast' else source} "
                f"({data.attrs['training_period']}), so the scores flatter it."
            )
        stated = str(data.attrs.get("training_period", ""))
        if "model" in data.attrs and len([*_periods(stated)]) <= stated.count(","):
            yield (
                f"The training period of {'the model' if source == 'forecast' else source} is not "
                "fully known, so it may have seen more of these dates than `in_training` counts."
            )
        if matchup.thresholds and data.sizes.get("number", 1) > 1 and is_perturbed(data.attrs):
            yield (
                f"No Brier score or reliability for the {source}: its members are perturbed "
                "starts, which give no probabilities."
            )
    if gaps := [name for name in starts if tally.totals[name].has_gaps]:
        yield f"Left out, for every source, the points where a forecast is NaN: {', '.join(gaps)}."
    possible = matchup.verifiable.sum(0)
    if short := [name for name, c in starts.items() if (c[0].swapaxes(1, -1) < possible).any()]:
        yield f"Left out fields that are NaN throughout, in {', '.join(short)}."
    yield from _coverage(scores, matchup)
    for row, source in enumerate(REFERENCES, len(matchup.forecasts)):
        names = matchup.climatology.fields if source == "climatology" else starts
        if fewer := [str(n) for n in names if (starts[str(n)][row] < starts[str(n)][0]).any()]:
            yield (
                f"{source.capitalize()} lacks some times or levels of {', '.join(fewer)}, "
                "and is scored on fewer starts than the forecast."
            )
    yield from _past_frames(matchup)


def _coverage(scores: xr.Dataset, matchup: Matchup) -> Iterator[str]:
    if parts := [name for name in scores.region.values if name.startswith(PART)]:
        yield f"The data cover only {'; '.join(parts)}."
    coverage = scores.sel(metric="coverage", source="forecast")
    least = {name: np.fmin.reduce(field.values, None) for name, field in coverage.items()}
    if partial := [f"{name} ({share:.1%})" for name, share in least.items() if share < WHOLE]:
        whole = "stations" if at_stations(matchup.truth) else "area"
        yield f"Gaps leave only a share of the {whole} to score, at worst: {', '.join(partial)}."


def _past_frames(matchup: Matchup) -> Iterator[str]:
    if not (matchup.is_ensemble or matchup.thresholds):
        return
    if times := matchup.climatology.past.sizes.get("time"):
        yield f"For CRPS and thresholds, climatology is an ensemble of {times} past frames."
    elif matchup.climatology.fields:
        yield advice(
            "Climatology has no CRPS or threshold scores, which take past frames and not a mean. "
            "Give truth from before the first start, or weather along time as --climatology."
        )


def _periods(text: str) -> Iterator[tuple[np.datetime64, np.datetime64]]:
    """From `FIRST/LAST, ...`. A last year or day counts whole. Other words give no period."""
    for interval in text.split(","):
        try:
            first, last = (pd.Period(end.strip()) for end in interval.split("/"))
            yield first.start_time.to_datetime64(), last.end_time.to_datetime64()
        except (ValueError, AttributeError):
            continue
