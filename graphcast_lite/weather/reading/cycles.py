"""A climatology has `month`, `dayofyear` or `hour` in place of time.

While it is read, its fields are filed under their dates in one leap year.
"""

from typing import Any

import numpy as np

CYCLES = ("month", "dayofyear", "hour")
_YEAR = np.datetime64("2000-01")


def dates_in_cycle(axes: dict[str, np.ndarray]) -> np.ndarray:
    """A date for each combination of the labels, with one axis for each of `axes`."""
    labels = dict(zip(axes, np.ix_(*(axis.astype(int) for axis in axes.values())), strict=True))
    month = _YEAR + np.asarray(labels.get("month", 1) - 1, "m8[M]")
    hours = 24 * (labels.get("dayofyear", 1) - 1) + labels.get("hour", 0)
    return np.asarray(month.astype("M8[h]") + np.asarray(hours, "m8[h]"), "M8[ns]")


def labels_in_cycle(dates: np.ndarray, cycle: str) -> np.ndarray:
    """The months, days of the year or hours that these dates stand for."""
    days = dates.astype("M8[D]")
    if cycle == "hour":
        return np.unique((dates.astype("M8[h]") - days).astype(int))
    return np.unique(
        ((dates.astype("M8[M]") if cycle == "month" else days) - _YEAR).astype(int) + 1
    )


def labelled_cycle(dates: list[Any]) -> tuple[np.ndarray, tuple[str, ...]]:
    """For the dates of a climatology in any one year: the dates that we use, and its axes."""
    labels = {
        "month": np.array([date.month for date in dates]),
        "dayofyear": np.array([date.timetuple().tm_yday for date in dates]),
        "hour": np.array([date.hour for date in dates]),
    }
    days = len(set(labels["dayofyear"]))
    cycles = ["month" if days == len(set(labels["month"])) else "dayofyear"] * (days > 1)
    cycles += ["hour"] * (days < len(dates))
    cycles = cycles or ["month"]
    found = [dates_in_cycle({c: labels[c][[i]] for c in cycles}) for i in range(len(dates))]
    return np.ravel(found), tuple(cycles)
