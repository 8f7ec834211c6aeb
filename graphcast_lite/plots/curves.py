"""Scores against lead, and spectra against wavenumber."""

from itertools import cycle

import matplotlib
import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullLocator

from graphcast_lite.errors import GraphCastError
from graphcast_lite.plots.canvas import BASELINE_COLOURS, LINES, Picture, house_style, plain
from graphcast_lite.plots.styles import power_of_ten, title_of, typeset, with_units
from graphcast_lite.products.daily import lead_label
from graphcast_lite.products.steps import Attributes
from graphcast_lite.weather.forecasts import LEAD
from graphcast_lite.weather.times import HOUR

NAMES = {
    "rmse": "RMSE",
    "acc": "Anomaly correlation",
    "bias": "Bias",
    "crps": "CRPS",
    "spread_skill": "Spread over error",
    "brier": "Brier score",
    "ets": "Equitable threat score",
    "frequency_bias": "Frequency bias",
}
WITH_UNITS = ("rmse", "bias", "crps")


@house_style()
def skill_curves(scores: xr.DataArray, spectrum: xr.DataArray | None = None) -> Figure:
    """The main scores of each source against lead.

    Args:
        scores: One variable or threshold from `evaluate`, on one level and in one region.
        spectrum: The same field from `zonal_spectra`, for a further panel.

    Returns:
        A figure with a panel for each metric.
    """
    check_one_field(scores)
    found = [m for m in NAMES if m in scores.metric and scores.sel(metric=m).notnull().any()]
    if "crps" in found:
        found.remove("bias")
    count = len(found) + (spectrum is not None)
    ranks = scores.indexes["metric"].str.startswith("rank_").sum()  # one more than the members
    ideal = {"bias": 0, "frequency_bias": 1, "spread_skill": np.sqrt(1 - 1 / ranks) if ranks else 1}
    figure, row = panel_row(scores, max(count, 2))
    for axes, metric in zip(row, found, strict=False):
        _curves(axes, scores.sel(metric=metric), metric, ideal.get(metric))
    if spectrum is not None:
        _spectra(row[count - 1], spectrum, scores.attrs)
    lines, names = row[0].get_legend_handles_labels()
    figure.legend(lines, names, loc="lower left", bbox_to_anchor=(0.045, -0.01), ncols=6)
    return figure


def check_one_field(scores: xr.DataArray) -> None:
    """Refuse scores that still have several variables, levels or regions."""
    if not isinstance(scores, xr.DataArray) or set(scores.dims) != {"metric", "source", LEAD}:
        raise GraphCastError(
            "Select one variable, level and region, like scores[name].sel(level=500)."
        )


def panel_row(scores: xr.DataArray, panels: int) -> tuple[Figure, np.ndarray]:
    """Empty graphs side by side, under the name of what was scored."""
    figure = Picture(11, 3.1, layout=None)
    spacing = {"left": 0.055, "right": 0.985, "bottom": 0.24, "top": 0.82, "wspace": 0.26}
    row = figure.subplots(1, panels, gridspec_kw=spacing, squeeze=False)[0]
    for axes in row:
        axes.grid()
        axes.set_axisbelow(True)
        axes.spines[["top", "right"]].set_visible(False)
    title = title_of(scores, stored=True)
    figure.suptitle(title, x=0.055, y=0.98, ha="left", fontweight="bold", fontsize=9.5)
    return figure, row


def _curves(axes: Axes, scores: xr.DataArray, metric: str, ideal: float | None) -> None:
    hours = scores[LEAD].values / HOUR
    daily = "timezone" in scores.attrs
    days = daily or hours.max() > 120
    others = cycle(BASELINE_COLOURS)
    for source in scores.source.values:
        values = scores.sel(source=source).values
        scored = np.isfinite(values)
        line = {"label": source.capitalize(), **LINES.get(source, LINES["baseline"])}
        if source not in LINES:  # A legend would leave out a name that starts with an underscore.
            line |= {"label": plain(source).lstrip("_"), "color": next(others)}
        if scored.any():
            marker = "." * int(scored.sum() <= 4)
            axes.plot(hours[scored] / (24 if days else 1), values[scored], marker=marker, **line)
    if ideal is not None:
        axes.axhline(ideal, color="black", linewidth=0.6)
    if metric in ("rmse", "crps", "spread_skill", "brier"):
        axes.set_ylim(0, axes.dataLim.y1 * 1.06 or 1)
    units = typeset(scores.attrs.get("units", "")) if metric in WITH_UNITS else ""
    # A common factor goes into the title, where it cannot collide with it.
    factor, scale = power_of_ten(np.abs(axes.get_ylim()).max())
    axes.yaxis.set_major_formatter(
        FuncFormatter(lambda value, _: f"{value / factor:g}".replace("-", "\N{MINUS SIGN}"))
    )
    axes.yaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 2.5, 5, 10]))
    steps = [1, 2, 5] if days else [1.2, 2.4, 6]
    axes.xaxis.set_major_locator(MaxNLocator(6, steps=steps, integer=bool(days)))
    axes.set(
        title=with_units(NAMES[metric], scale + units),
        xlabel="Whole day" if daily else f"Lead ({'days' if days else 'hours'})",
    )
    axes.set_xlim(left=0)


def _spectra(axes: Axes, spectrum: xr.DataArray, attrs: Attributes) -> None:
    """As a share of the truth's power, since on a plain spectrum a loss of half hardly shows."""
    # Single wavenumbers are noisy, so they are pooled in bands of a third of an octave.
    spectrum = spectrum.isel(wavenumber=slice(1, None))
    band = np.floor(3 * np.log2(spectrum.wavenumber)).rename("band")
    power, middle = spectrum.groupby(band).sum(), spectrum.wavenumber.groupby(band).mean()
    share = (power.sel(source="forecast") / power.sel(source="truth")).transpose(LEAD, "band")
    colours = matplotlib.colormaps["Blues"](np.linspace(1, 0.45, share.sizes[LEAD]))[::-1]
    for lead, values, colour in zip(share[LEAD].values, share.values, colours, strict=True):
        axes.plot(middle, values, color=colour, linewidth=1.3, label=lead_label(attrs, lead))
    axes.axhline(1, color="black", linewidth=0.6)
    axes.set(xscale="log", title="Power, forecast / truth", xlabel="Zonal wavenumber")
    axes.set_ylim(0, min(axes.get_ylim()[1], 2))  # a truth with no power at all gives any ratio
    axes.xaxis.set_major_locator(LogLocator(subs=(1, 3)))
    axes.xaxis.set_minor_locator(NullLocator())
    axes.xaxis.set_major_formatter("{x:g}")
    axes.legend(
        loc="upper right", bbox_to_anchor=(1.08, -0.25), ncols=3, handlelength=1, columnspacing=0.9
    )
