"""Whether an ensemble's probabilities can be believed: rank histograms and reliability diagrams."""

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from graphcast_lite.errors import GraphCastError
from graphcast_lite.plots.canvas import LINES, house_style
from graphcast_lite.plots.curves import check_one_field, panel_row
from graphcast_lite.products.daily import lead_label
from graphcast_lite.weather.forecasts import LEAD

MOST_PANELS = 4
BLUE = LINES["forecast"]["color"]


@house_style()
def calibration_plots(scores: xr.DataArray) -> Figure:
    """An ensemble's rank histograms, or its reliability diagrams for a threshold.

    Args:
        scores: One variable or threshold from `evaluate`, on one level and in one region.

    Returns:
        A figure with a panel for each lead, or for four that are evenly spaced.
    """
    check_one_field(scores)
    forecast = scores.sel(source="forecast").transpose(LEAD, "metric")
    ranks, issued, observed = (
        forecast.values[:, forecast.indexes["metric"].str.fullmatch(rf"{kind}_\d+")]
        for kind in ("rank", "issued", "observed")
    )
    scored = np.flatnonzero(np.isfinite(np.hstack([ranks, issued])).any(1))
    if not scored.size:
        raise GraphCastError(
            "These scores have no ranks or probabilities. Score a forecast with --members, "
            "from a model with noise."
        )
    leads = np.unique(scored[np.linspace(0, len(scored) - 1, MOST_PANELS).round().astype(int)])
    figure, row = panel_row(scores, len(leads))
    for axes, lead in zip(row, leads, strict=True):
        if np.isfinite(ranks[lead]).any():
            kind = "Rank histogram"
            _rank_histogram(axes, ranks[lead], np.nanmax(ranks[leads]))
        else:
            kind = "Reliability"
            _reliability(axes, issued[lead], observed[lead])
        axes.set_title(f"{kind} at {lead_label(scores.attrs, forecast[LEAD].values[lead])}")
    figure.legend(
        *row[0].get_legend_handles_labels(),
        loc="lower left",
        bbox_to_anchor=(0.045, -0.01),
        ncols=3,
    )
    return figure


def _rank_histogram(axes: Axes, shares: np.ndarray, highest: float) -> None:
    axes.bar(np.arange(len(shares)), shares, 0.9, color=BLUE, label="Share of cases")
    axes.axhline(1 / len(shares), color="black", linewidth=0.8, ls="--", label="Calibrated")
    axes.set(xlabel="Members below the truth", ylim=(0, 1.08 * highest))
    axes.xaxis.set_major_locator(MaxNLocator(6, integer=True))
    axes.yaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
    axes.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))


def _reliability(axes: Axes, issued: np.ndarray, observed: np.ndarray) -> None:
    """The probabilities of a large ensemble are pooled to the nearest tenth."""
    probability = np.linspace(0, 1, len(issued))
    tenths = (10 * probability).round().astype(int)
    share, forecast, happened = (
        np.bincount(tenths, issued * values) for values in (1, probability, np.nan_to_num(observed))
    )
    used = share > 0
    x, y = forecast[used] / share[used], happened[used] / share[used]
    axes.plot(x, y, marker="o", markersize=3.5, label="Observed frequency", **LINES["forecast"])
    axes.plot([0, 1], [0, 1], color="black", linewidth=0.8, linestyle="--", label="Calibrated")
    axes.bar(x, share[used], 0.05, color="#cccccc", label="Share of forecasts")
    axes.set(xlabel="Forecast probability", xlim=(-0.04, 1.04), ylim=(0, 1.04))
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter(PercentFormatter(1))
