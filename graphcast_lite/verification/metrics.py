"""The second half of every score: a function of statistics that were summed over starts.

The definitions are WeatherBench 2's. Square roots and ratios are taken last.
"""

from collections.abc import Callable

import numpy as np
from jaxtyping import Float

from graphcast_lite.verification.statistics import ERROR_STATISTICS, EVENT_STATISTICS

Sums = Float[np.ndarray, "... statistic"]
Metrics = Callable[[Sums], dict[str, np.ndarray]]

ENSEMBLE_METRICS = ("crps", "spread", "spread_skill", "fair_brier")
PROBABILITY_METRICS = ("brier", "fair_brier")
DIMENSIONAL = ("rmse", "bias", "mae", "crps", "spread")  # these have the variable's units
# The metrics on which sources are compared, and the sign of a difference that favours the forecast.
BETTER = {"rmse": -1, "mae": -1, "acc": 1, "crps": -1, "brier": -1, "ets": 1}


@np.errstate(invalid="ignore", divide="ignore")
def error_metrics(sums: Sums) -> dict[str, np.ndarray]:
    """The scores of a variable, from sums of `ERROR_STATISTICS`."""
    total = dict(zip(ERROR_STATISTICS, np.moveaxis(sums, -1, 0), strict=True))
    area = total["area"]
    rmse, spread = np.sqrt(total["squared_error"] / area), np.sqrt(total["variance"] / area)
    return {
        "rmse": rmse,
        "bias": total["error"] / area,
        "mae": total["absolute_error"] / area,
        "acc": total["correlation"] / total["correlations"],
        "crps": total["crps"] / area,
        "spread": spread,
        "spread_skill": spread / rmse,
    }


@np.errstate(invalid="ignore", divide="ignore")
def event_metrics(sums: Sums) -> dict[str, np.ndarray]:
    """The scores of passing a threshold, from sums of `EVENT_STATISTICS`."""
    total = dict(zip(EVENT_STATISTICS, np.moveaxis(sums, -1, 0), strict=True))
    area, forecast, observed, hits = (total[k] for k in ("area", "forecast", "observed", "hits"))
    by_chance = forecast * observed / area
    return {
        "brier": total["squared_error"] / area,
        "fair_brier": (total["squared_error"] - total["variance"]) / area,
        "frequency_bias": forecast / np.where(observed > 0, observed, np.nan),
        "ets": (hits - by_chance) / (forecast + observed - hits - by_chance),
        "base_rate": observed / area,
    }
