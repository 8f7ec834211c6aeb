"""Keeping forecasts from passing for analyses."""

import logging
from pathlib import Path

import numpy as np

from graphcast_lite.errors import GraphCastError, advice
from graphcast_lite.weather.checks import list_some
from graphcast_lite.weather.reading.pieces import Piece
from graphcast_lite.weather.reading.precipitation import with_six_hour_totals
from graphcast_lite.weather.reading.series import union
from graphcast_lite.weather.times import HOUR
from graphcast_lite.weather.variables import is_static

log = logging.getLogger(__name__)

# No analysis has totals, means or extremes. Even ERA5 takes them from forecasts this short.
_SHORT = 12 * HOUR
_REMEDY = "To use forecasts as analyses, add --assume kind=analysis."


def without_our_results(pieces: list[Piece], wanted: set[str]) -> list[Piece]:
    """Drop our forecasts and gradients from among other weather, unless their origin is wanted."""
    strays = {piece.origin for piece in pieces if piece.is_our_result} - wanted
    others = [piece for piece in pieces if piece.origin not in strays] if strays else []
    if not any(map(_changes, others)):
        return pieces
    log.info("Passing over %s: a result, not weather.", _listed(strays))
    return others


def only_analyses(pieces: list[Piece]) -> list[Piece]:
    """The pieces that may be truth or training data, with their six-hour totals."""
    forecasts = {piece for piece in pieces if _changes(piece) and _is_forecast(piece)}
    if not forecasts:
        return with_six_hour_totals(pieces)
    origins = {piece.origin for piece in forecasts}
    kept = with_six_hour_totals([piece for piece in pieces if piece not in forecasts])
    # A forecast's first totals go with the analyses of the same times, and add no times.
    analysed = [
        piece.times
        for piece in kept
        if piece.times is not None and not (piece.is_forecast and piece.origin in origins)
    ]
    times = union(analysed) if analysed else np.array([], "M8[ns]")
    result = []
    for piece in kept:
        if not (_changes(piece) and piece.is_forecast and piece.origin in origins):
            result.append(piece)
        elif piece.times is not None and len(shared := np.flatnonzero(np.isin(piece.times, times))):
            result.append(piece.at(shared))
    if not any(map(_changes, result)):
        raise GraphCastError(f"There are only forecasts in {_listed(origins)}. {_REMEDY}")
    log.info("Passing over the forecasts in %s. %s", _listed(origins), advice(_REMEDY))
    return result


def _is_forecast(piece: Piece) -> bool:
    if piece.is_our_result:
        return not piece.field.as_analysis
    return piece.is_forecast and (piece.facts.statistic == "instant" or piece.step > _SHORT)


def _changes(piece: Piece) -> bool:
    return piece.times is not None and not is_static(piece.name)


def _listed(origins: set[str]) -> str:
    return list_some(sorted(Path(origin).name for origin in origins), 3)
