"""The first half of every score: fields reduced to a few numbers that add up over starts.

All are totals over area, at the points that are not NaN. `metrics.py` has the second half.
"""

from functools import cache

import numpy as np
from jaxtyping import Float

from graphcast_lite.verification.frames import slices

Fields = Float[np.ndarray, "case row column"]
Members = Float[np.ndarray, "member case row column"]
Weights = Float[np.ndarray, " row"]
Statistics = Float[np.ndarray, "case statistic"]

ERROR_STATISTICS = (
    *("starts", "area", "error", "absolute_error", "squared_error"),
    *("correlation", "correlations", "crps", "variance"),
)
EVENT_STATISTICS = ("starts", "area", "forecast", "observed", "hits", "squared_error", "variance")
SORTED_AT_ONCE = 2**15  # points, so that their members stay in the processor's cache


def error_statistics(
    members: Members,
    truth: Fields,
    anomaly: Fields | None,
    weights: Weights,
    crps: Fields | None = None,
) -> Statistics:
    """The `ERROR_STATISTICS` of each case. A single forecast is an ensemble of one.

    `anomaly` is the truth minus the climate. `crps` is the score at each point, where that comes
    from other members than these.
    """
    # Subtracting first leaves small numbers, whose float32 sums keep their digits.
    errors = members - truth
    error = errors[0] if len(errors) == 1 else errors.mean(0)
    area, total = _whole_area(truth, weights), _total(error, weights)
    if np.isnan(total).any():
        missing = np.isnan(error)
        area = (~missing).sum(-1) @ weights
        error[missing] = errors[:, missing] = 0
        total = _total(error, weights)
        anomaly, crps = (None if x is None else np.where(missing, 0, x) for x in (anomaly, crps))
    absolute, squared = _total(np.abs(error), weights), _dot(error, error, weights)
    correlation = np.full(len(truth), np.nan)
    if anomaly is not None:
        correlation = _correlation(error, squared, anomaly, weights)
    if len(errors) == 1:
        ranked = absolute if crps is None else _total(crps, weights)
        variance = np.full(len(truth), np.nan)
    else:
        ranked = _total(np.abs(errors), weights).mean(0)
        errors -= error
        variance = _dot(errors, errors, weights).sum(0) / (len(errors) - 1)
        for rows in slices(len(weights), truth[:, 0].size, SORTED_AT_ONCE):
            ranked -= _half_mean_distance(errors[:, :, rows], weights[rows])
    correlated = np.isfinite(correlation)
    correlation = np.where(correlated, correlation, 0)
    return np.stack(
        [area > 0, area, total, absolute, squared, correlation, correlated, ranked, variance], -1
    )


def event_statistics(
    probability: Fields, members: int, observed: Fields, weights: Weights
) -> Statistics:
    """The `EVENT_STATISTICS` of each case, from the share of `members` that have an event.

    `observed` is 1 where it happened and 0 where it did not.
    """
    present = ~np.isnan(probability + observed)
    probability, observed = np.where(present, probability, 0), np.where(present, observed, 0)
    area, error = present.sum(-1) @ weights, probability - observed
    totals = [_total(probability, weights), _total(observed, weights)]
    hits, squared = _dot(probability, observed, weights), _dot(error, error, weights)
    variance = _dot(probability, 1 - probability, weights) / max(members - 1, 1)
    return np.stack([area > 0, area, *totals, hits, squared, variance], -1)


def rank_areas(members: Members, truth: Fields, weights: Weights) -> Float[np.ndarray, "case rank"]:
    """The area in which 0, 1, ... N members lie below the truth.

    A truth that equals some members, as no rain does, is shared evenly among their ranks.
    """
    count, ranks = np.min_scalar_type(len(members) + 1), len(members) + 1
    below = (members < truth).view(np.uint8).sum(0, dtype=count)
    ties = (members == truth).view(np.uint8).sum(0, dtype=count)
    tied = np.flatnonzero(ties > 0)
    case, row, _ = np.unravel_index(tied, ties.shape)
    lowest, spans = case * (ranks + 1) + below.ravel()[tied], ties.ravel()[tied] + 1
    share, size = weights[row] / spans, len(truth) * (ranks + 1)
    steps = np.bincount(lowest, share, size) - np.bincount(lowest + spans, share, size)
    below[(ties > 0) | np.isnan(truth)] = ranks
    shared = steps.reshape(len(truth), -1).cumsum(-1)[:, :ranks].clip(0)
    return _histogram(below, weights, ranks) + shared


def reliability_areas(
    probability: Fields, members: int, observed: Fields, weights: Weights
) -> Float[np.ndarray, "case 2*count"]:
    """The area in which 0, 1, ... N members have an event; then the part where it happened."""
    count = members + 1
    labels = np.nan_to_num(probability * members + count * observed + 0.5, nan=2 * count)
    missed, happened = np.hsplit(_histogram(labels.astype(int), weights, 2 * count), 2)
    return np.hstack([missed + happened, happened])


def near(angles: Members, truth: Fields) -> Members:
    """Directions in degrees, moved by whole turns so that plain differences are the short ones.

    The members end up around their circular mean, and that within half a turn of the truth.
    """
    radians = np.deg2rad(angles)
    centre = np.rad2deg(np.arctan2(np.sin(radians).sum(0), np.cos(radians).sum(0)))
    return truth + ((centre - truth + 180) % 360 - 180) + ((angles - centre + 180) % 360 - 180)


def _half_mean_distance(members: Members, weights: Weights) -> np.ndarray:
    """The total of E|X - X'| / 2 over different members, which it overwrites.

    The fair CRPS takes this off the mean absolute error (Zamo and Naveau, 2018).
    """
    n, (spare, *fields) = len(members), (np.empty_like(members[0]), *members)
    for i, j in _sorting_network(n):  # on whole fields, which is quicker than point by point
        np.minimum(fields[i], fields[j], out=spare)
        np.maximum(fields[i], fields[j], out=fields[j])
        fields[i], spare = spare, fields[i]
    # Once sorted, member i exceeds i others and trails n - 1 - i, so no pairs are formed.
    totals = np.array([_total(field, weights) for field in fields])
    return (2 * np.arange(n) - (n - 1)) @ totals / (n * (n - 1))


@cache
def _sorting_network(n: int) -> list[tuple[int, int]]:
    """The pairs to put in order, one after another, in Batcher's odd-even merge sort."""
    pairs = []
    for size in (2**power for power in range((n - 1).bit_length())):  # of the runs to merge
        for gap in (size >> shift for shift in range(size.bit_length())):
            lower = [i for i in range(gap % size, n - gap) if (i - gap % size) % (2 * gap) < gap]
            pairs += [(i, i + gap) for i in lower if i // (2 * size) == (i + gap) // (2 * size)]
    return pairs


def _histogram(labels: np.ndarray, weights: Weights, count: int) -> np.ndarray:
    """For each case, the area that has each label below `count`. `count` itself is left out."""
    cases, rows, _ = labels.shape
    bins = labels + (count + 1) * np.arange(cases * rows).reshape(cases, rows, 1)
    points = np.bincount(bins.ravel(), minlength=cases * rows * (count + 1))
    return weights @ points.reshape(cases, rows, -1)[..., :count]


def _whole_area(fields: Fields, weights: Weights) -> np.ndarray:
    return np.full(fields.shape[:-1], fields.shape[-1], float) @ weights


def _total(fields: np.ndarray, weights: Weights) -> np.ndarray:
    return _dot(fields, np.ones(fields.shape[-1], fields.dtype), weights)


def _dot(a: np.ndarray, b: np.ndarray, weights: Weights) -> np.ndarray:
    """The weighted sum of a * b: each row in one pass with no copy, then the rows in float64."""
    return np.vecdot(a, b) @ weights


def _correlation(
    error: Fields, squared: np.ndarray, anomaly: Fields, weights: Weights
) -> np.ndarray:
    """The uncentred correlation of the truth's `anomaly` and the forecast's, `anomaly + error`."""
    power = _dot(anomaly, anomaly, weights)
    if np.isnan(power).any():
        error, anomaly = (np.where(np.isnan(anomaly), 0, x) for x in (error, anomaly))
        squared, power = _dot(error, error, weights), _dot(anomaly, anomaly, weights)
    shared = _dot(error, anomaly, weights)
    with np.errstate(invalid="ignore", divide="ignore"):
        return (power + shared) / np.sqrt((power + 2 * shared + squared) * power)
