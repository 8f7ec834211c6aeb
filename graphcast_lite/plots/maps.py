"""Maps of one field, and of a forecast beside the truth."""

from typing import Any, cast

import xarray as xr
from matplotlib.axes import Axes
from matplotlib.contour import QuadContourSet
from matplotlib.figure import Figure
from matplotlib.text import Text

from graphcast_lite.errors import GraphCastError
from graphcast_lite.plots import layers
from graphcast_lite.plots.canvas import credit, house_style
from graphcast_lite.plots.fields import (
    at_lead,
    at_start,
    caption,
    loaded,
    one_member,
    open_any,
    shown,
    thinned,
)
from graphcast_lite.plots.styles import (
    Style,
    style_of,
    title_of,
    with_units,
)
from graphcast_lite.plots.summaries import fields_to_draw
from graphcast_lite.products.request import Names, Numbers, Request
from graphcast_lite.weather import Assume
from graphcast_lite.weather.reading import Inputs
from graphcast_lite.weather.selection import Selection
from graphcast_lite.weather.times import DurationLike, TimeLike


class Chart:
    """A map on which the first field is shaded and the second, if any, is drawn as lines."""

    def __init__(self, samples: list[xr.DataArray], mask: xr.DataArray | None) -> None:
        """`samples` fix the grid and the colour steps. They may hold several times."""
        if len(samples) > 2:
            raise GraphCastError("A map takes one variable to shade and at most one to contour.")
        self.style = style_of(samples[0])
        self.steps = self.style.steps(shown(samples[0]).values)
        self.lines = style_of(samples[-1]).lines(shown(samples[-1]).values)
        self.contoured = len(samples) == 2 or self.style.interval is not None
        self.figure, (self.axes,) = layers.map_row(layers.centred(samples[0]))
        self.coasts = layers.draw_coasts(self.axes, mask)
        title = title_of(samples[0])
        self.label = with_units(title, self.style.units)
        if len(samples) == 2:
            lines = with_units(title_of(samples[1]), style_of(samples[1]).units)
            title += f", and {lower_first(lines)} in lines"
        self.caption = heading(self.axes, title, "")

    def draw(self, fields: list[xr.DataArray]) -> list[layers.Shading]:
        """Add the fields of one time."""
        self.caption.set_text(caption(fields[0]))
        fields = [layers.centred(shown(field)) for field in fields]
        drawn = [layers.shade(self.axes, fields[0], self.style, self.steps)]
        if self.contoured:
            drawn.append(layers.outline(self.axes, fields[-1], self.lines))
        return drawn


@house_style()
def weather_map(
    data: Inputs,
    *,
    variables: Names | None = None,
    levels: Numbers | None = None,
    region: Numbers | None = None,
    start: TimeLike | None = None,
    lead: DurationLike | None = None,
    member: int | None = None,
    daily: bool = False,
    timezone: str | None = None,
    quantiles: Numbers | None = None,
    threshold: Names | None = None,
    assume: Assume = None,
) -> Figure:
    """A map of a forecast or of weather. Of two variables, the second is drawn as lines.

    Args:
        data: Files or a Dataset.
        variables: One or two, stored or derived. Default: sea-level pressure.
        levels: In hPa, given to the upper-air variables in turn.
        region: South, north, west and east of the box to show.
        start: Which start of a forecast, or which time of the weather. Default: the last.
        lead: Which lead; with `daily`, "2d" is the second whole day. Default: the last.
        member: One member, in place of an ensemble's mean.
        daily, timezone: Draw a day's total or mean, or an extreme like "t2m_daily_max".
        quantiles: Draw this quantile of an ensemble.
        threshold: Draw the probability of an event such as "t2m>30degC".
        assume: Facts that the files leave open, such as "tp.window=6h".

    Returns:
        The figure, for `save`.
    """
    request = Request.parse(
        variables, levels, region, None, daily, timezone, False, quantiles, threshold
    )
    data = open_any(data, assume)
    fields = [
        loaded(one_member(thinned(at_lead(at_start(field, start), lead)), member))
        for field in fields_to_draw(data, request, start, lead, one_lead=True)
    ]
    chart = Chart(fields, land_mask(data, region))
    credit(chart.figure, data.attrs)
    shading, *lines = chart.draw(fields)
    layers.colour_bar([chart.axes], shading, chart.label)
    for contours in lines:
        layers.label_lines(cast(QuadContourSet, contours))
    return chart.figure


@house_style()
def comparison_map(forecast: xr.DataArray, truth: xr.DataArray) -> Figure:
    """One forecast field, the truth on the same grid, and their difference.

    Args:
        forecast: Along latitude and longitude, and perhaps members, whose mean is drawn.
        truth: Along the same latitudes and longitudes.

    Returns:
        A figure of three maps.
    """
    style, forecast = style_of(forecast), one_member(forecast, None)
    pair = [layers.centred(shown(thinned(field, 720))) for field in (forecast, truth)]
    error = pair[0].copy(data=pair[0].values - pair[1].values)
    error = (error + 180) % 360 - 180 if style.circular else error
    steps = style.steps(pair[1].values)
    figure, row = layers.map_row(error, 3, width=11)
    for axes, field in zip(row[:2], pair, strict=True):
        shading = layers.shade(axes, field, style, steps)
        if style.interval:
            layers.outline(axes, field, style.lines(pair[1].values), width=0.25)
    signed = Style(style.units, colours="RdBu_r", centre=0)
    errors = layers.shade(row[2], error, signed, signed.steps(error.values))
    for axes, name in zip(row, ("Forecast", "Truth", "Forecast minus truth"), strict=True):
        layers.draw_coasts(axes, width=0.35)
        axes.set_title(name, fontsize=9, pad=4)
    title = f"{title_of(forecast)}  ·  {caption(forecast)}"
    _shrink(_write_above(row[0], title, 20, fontweight="bold"), 3 * row[0].bbox.width)
    layers.colour_bar(row[:2], shading, with_units(title_of(forecast), style.units))
    layers.colour_bar(row[2:], errors, with_units("Error", style.units))
    return figure


def land_mask(data: xr.Dataset, region: Numbers | None) -> xr.DataArray | None:
    """The data's own land-sea mask in a box, if it has one."""
    if "land_sea_mask" not in data or data.land_sea_mask.ndim != 2:
        return None
    return thinned(Selection.parse("land_sea_mask", region=region).apply(data).land_sea_mask)


def heading(axes: Axes, title: str, second_line: str) -> Text:
    """Write both lines above a map, and return the second."""
    _shrink(_write_above(axes, title, 19, fontweight="bold"), axes.bbox.width)
    return _write_above(axes, second_line, 6, fontsize=8.5)


def _shrink(text: Text, pixels: float) -> None:
    """Make a text smaller if it is wider than this."""
    if (excess := text.get_window_extent().width / pixels) > 1:
        text.set_fontsize(float(text.get_fontsize()) / excess)


def _write_above(axes: Axes, text: str, points: float, **font: Any) -> Text:
    return axes.annotate(
        text, (0, 1), (0, points), xycoords="axes fraction", textcoords="offset points", **font
    )


def lower_first(text: str) -> str:
    """A title as part of a sentence."""
    return text[0].lower() + text[1:]
