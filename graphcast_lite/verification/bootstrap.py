"""Whether a difference between two forecasts is more than chance: a block bootstrap over starts."""

from collections.abc import Callable
from functools import lru_cache

import numpy as np
from jaxtyping import Float

FEWEST_STARTS = 10
RESAMPLES = 500
# The 97.5% point of Student's t by degrees of freedom. Importing SciPy's would double the time.
STUDENT = {np.inf: 1.960, 20: 2.086, 10: 2.228, 7: 2.365, 5: 2.571, 4: 2.776, 3: 3.182, 2: 4.303}


def margin(
    sums: Float[np.ndarray, "start ..."],
    difference: Callable[[np.ndarray], np.ndarray],
    scored: np.ndarray,
) -> np.ndarray:
    """Half the width of the 95% interval on `difference(sums.sum(0))`.

    Args:
        sums: both forecasts' statistics for each start (or group of starts), in order of time.
            They are resampled together, which makes the comparison a paired one.
        difference: takes sums with any leading axes to differences of scores.
        scored: how many of the starts each difference covers.

    Returns:
        The margin of each difference, or NaN for one that covers under `FEWEST_STARTS`.
    """
    length = round(len(sums) ** 0.5)
    resampled = difference(np.tensordot(_resamples(len(sums), length), sums, 1))
    with np.errstate(invalid="ignore", divide="ignore"):
        variance = (_centred(resampled) ** 2).sum(0) / np.isfinite(resampled).sum(0)
        n = np.where(scored >= FEWEST_STARTS, scored, np.nan)
        # Blocks cut the correlation between their ends, so the bootstrap's variance is too small.
        # For a first-order autoregression the shortfall is known, and this makes it up.
        correlation = _lag_correlation(difference(sums.sum(0) - sums), n)
        whole, block = _inflation(correlation, n), _inflation(correlation, length)
        variance *= whole / (block - whole * length / n)
        # The variance is itself uncertain: there are few blocks, and fewer independent starts.
        freedom = np.minimum(1.5 * (n / length - 1), np.maximum(n / whole / 3, 2))
        return np.interp(1 / freedom, 1 / np.array([*STUDENT]), [*STUDENT.values()]) * variance**0.5


@lru_cache(maxsize=4)
def _resamples(count: int, length: int) -> Float[np.ndarray, "resample start"]:
    """How often each start is drawn, in blocks of `length` that may wrap round the end."""
    firsts = np.random.default_rng(0).integers(count, size=(RESAMPLES, -(-count // length), 1))
    drawn = (firsts + np.arange(length)).reshape(RESAMPLES, -1)[:, :count] % count
    times = np.zeros((RESAMPLES, count))
    np.add.at(times, (np.arange(RESAMPLES)[:, None], drawn), 1)
    return times


def _centred(values: np.ndarray) -> np.ndarray:
    """Departures from the mean along the first axis, with 0 for what is not finite."""
    finite = np.isfinite(values)
    return np.where(finite, values - values.sum(0, where=finite) / finite.sum(0), 0)


def _lag_correlation(series: np.ndarray, n: np.ndarray) -> np.ndarray:
    """The correlation of neighbours, less the bias that it has in a sample of `n`."""
    series = _centred(series)
    sample = np.nan_to_num((series[1:] * series[:-1]).sum(0) / (series**2).sum(0))
    return ((n * sample + 1) / (n - 4)).clip(0, 0.98)


def _inflation(correlation: np.ndarray, n: np.ndarray | int) -> np.ndarray:
    """The variance of a mean of `n` such values, over that of a mean of independent ones."""
    r = correlation
    return (1 + r) / (1 - r) - 2 * r * (1 - r**n) / (n * (1 - r) ** 2)
