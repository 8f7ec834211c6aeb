"""The forecast beside one other source, cell by cell."""

from typing import NamedTuple

import numpy as np
import xarray as xr

from graphcast_lite.plots.styles import power_of_ten
from graphcast_lite.verification.metrics import BETTER
from graphcast_lite.verification.results import COMPARISONS
from graphcast_lite.verification.tables import all_fields, label, number, pick

SHADES = (0.05, 0.1, 0.2, 0.4)  # relative differences at which a cell's colour deepens


class Cell(NamedTuple):
    """The texts of one field at one lead. `shade` is empty unless the difference is significant."""

    value: str
    change: str
    detail: str
    shade: str


def scorecard(scores: xr.Dataset, metric: str, against: str) -> list[tuple[str, list[Cell]]]:
    """A row of leads for each field of one region that has `metric`."""
    wanted, rows = [metric, *(f"{metric}_{kind}" for kind in COMPARISONS)], []
    scores = scores.sel(metric=wanted, source=["forecast", against])
    for field in all_fields(scores):
        values = pick(scores, field)
        ours, theirs = values.values.transpose(1, 0, 2)
        if np.isnan(ours[0]).all():
            continue
        factor, scale = (1, "") if BETTER[metric] > 0 else power_of_ten(np.nanmax(ours[0]))
        units = (scale + values.attrs.get("units", "")).strip()
        columns = np.vstack([ours[:1], theirs]).T / factor
        rows.append((label(field, units), [_cell(metric, against, *column) for column in columns]))
    return rows


def _cell(
    metric: str,
    against: str,
    ours: float,
    theirs: float,
    difference: float,
    low: float,
    high: float,
) -> Cell:
    if BETTER[metric] > 0:  # a score of at most 1, of which a share means little
        change, form = difference, "+z.2f"
    else:
        change, form = difference / theirs if theirs > 0 else np.nan, "+z.0%"
    detail, shade = f"{against}: {number(theirs)}", ""
    if np.isfinite(low):
        detail += f"; difference from {number(low)} to {number(high)}"
    if low > 0 or high < 0:
        verdict = "better" if difference * BETTER[metric] > 0 else "worse"
        shade = f"{verdict}{1 + np.searchsorted(SHADES, abs(change))}"
    return Cell(number(ours), format(change, form) if np.isfinite(change) else "-", detail, shade)
