"""The weather at one place against time."""

from typing import Any

import matplotlib.dates
import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from graphcast_lite.errors import GraphCastError
from graphcast_lite.plots.canvas import LINES, Picture, credit, house_style
from graphcast_lite.plots.fields import (
    choose,
    clock,
    line_about,
    loaded,
    open_any,
    over_time,
    shown,
    valid_times,
)
from graphcast_lite.plots.layers import degrees
from graphcast_lite.plots.styles import style_of, title_of
from graphcast_lite.plots.summaries import fields_to_draw
from graphcast_lite.products.derived import DERIVED, derivable
from graphcast_lite.products.request import Names, Numbers, Request
from graphcast_lite.weather import Assume, open_weather
from graphcast_lite.weather.forecasts import LEAD
from graphcast_lite.weather.grid import AXES
from graphcast_lite.weather.lazy import in_units
from graphcast_lite.weather.reading import Inputs
from graphcast_lite.weather.times import DurationLike, TimeLike


@house_style()
def meteogram(
    data: Inputs,
    point: str | tuple[float, float],
    *,
    truth: Inputs | None = None,
    variables: Names | None = None,
    levels: Numbers | None = None,
    start: TimeLike | None = None,
    lead: DurationLike | None = None,
    daily: bool = False,
    timezone: str | None = None,
    threshold: Names | None = None,
    assume: Assume = None,
) -> Figure:
    """A panel for each variable at the grid point nearest to `point`.

    Args:
        data: Files or a Dataset. An ensemble is drawn as a plume.
        point: Latitude and longitude.
        truth: Weather to draw beside a forecast.
        variables: Stored or derived. Default: up to four familiar ones.
        start: Which start of a forecast, or the first time of the weather.
        lead: How far to go. Default: to the end.
        levels, daily, timezone, threshold, assume: As for `weather_map`.

    Returns:
        The figure, for `save`.
    """
    request = Request.parse(variables, levels, daily=daily, timezone=timezone, threshold=threshold)
    if daily and truth is not None:
        raise GraphCastError("A meteogram of daily values takes no --truth. Leave it out.")
    data = _nearest(open_any(data, assume), *_parse(point))
    fields = fields_to_draw(data, request, start, lead, default=4, every=True)
    fields = [loaded(over_time(field, start, lead).squeeze(AXES)) for field in fields]
    weather = None if truth is None else open_weather(truth, assume, analyses=True)
    figure = Picture(8, 1.1 + 1.7 * len(fields))
    figure.set_layout_engine("constrained", rect=(0, 0.025, 1, 0.975))  # room for the credit
    column = figure.subplots(len(fields), sharex=True, squeeze=False)[:, 0]
    for axes, field in zip(column, fields, strict=True):
        _plume(axes, shown(field))
        if weather is not None and (observed := _observed(weather, field)) is not None:
            joins = {"ds": "steps-pre"} if style_of(field).bars else _joins(field)
            axes.plot(observed.time, shown(observed), label="Truth", **LINES["truth"], **joins)
        axes.set(title=title_of(field), ylabel=style_of(field).units, axisbelow=True)
        axes.grid()
        axes.margins(x=0.01)

    dates = matplotlib.dates.AutoDateLocator(tz="UTC")
    column[-1].xaxis.set_major_locator(dates)
    labels = matplotlib.dates.ConciseDateFormatter(dates, tz="UTC")
    column[-1].xaxis.set_major_formatter(labels)
    column[-1].set_xlabel("Valid time (UTC)")
    first = fields[0]
    place = f"{degrees(first.latitude.item(), 'S', 'N')} "
    place += degrees(first.longitude.item(), "W", "E")
    origin = f"forecast from {clock(first.time.values)}" if LEAD in first.coords else None
    title = line_about(first, place, origin)
    if "date" in first.coords:
        title += f"\nDays in {first.attrs['timezone']}, of {first.attrs['sampling']}"
    figure.suptitle(title, fontweight="bold", fontsize=10)
    credit(figure, data.attrs)
    lines, names = max(
        (axes.get_legend_handles_labels() for axes in column), key=lambda p: len(p[0])
    )
    if len(lines) > 1 or "number" in first.dims:
        figure.legend(lines, names, loc="outside lower center", ncols=len(lines))
    return figure


def _parse(point: str | tuple[float, float]) -> tuple[float, float]:
    try:
        latitude, longitude = map(float, point.split(",") if isinstance(point, str) else point)
        if abs(latitude) <= 90 and abs(longitude) <= 360:
            return latitude, longitude
    except (ValueError, TypeError):
        pass
    raise GraphCastError(
        f"Cannot use --point {point}. Give latitude and longitude, like 51.5,-0.1."
    )


def _nearest(data: xr.Dataset, latitude: float, longitude: float) -> xr.Dataset:
    """A grid of one point."""
    place = {}
    for dim, wanted in (("latitude", latitude), ("longitude", longitude)):
        labels = data[dim].values
        apart = np.abs((labels - wanted + 180) % 360 - 180)
        if apart.min() > (np.median(np.diff(labels)) if len(labels) > 1 else 1):
            raise GraphCastError(
                f"The {dim} {wanted:g} is outside the data ({labels[0]:g} to {labels[-1]:g}). "
                "Choose another --point."
            )
        place[dim] = slice(apart.argmin(), apart.argmin() + 1)
    return data.isel(place)


def _observed(truth: xr.Dataset, field: xr.DataArray) -> xr.DataArray | None:
    """The truth at the field's place and times, if it has the variable."""
    name, level = str(field.name), float(field.level) if "level" in field.coords else None
    if name not in (*truth, *derivable(map(str, truth))):
        return None
    truth = _nearest(truth, float(field.latitude), float(field.longitude))
    summed = name in DERIVED and DERIVED[name].cumulative
    observed = choose(truth, DERIVED[name].inputs if summed else name, level)[0].squeeze(AXES)
    if "number" in observed.dims or "time" not in observed.dims:
        raise GraphCastError("--truth must be weather along time, and no ensemble.")
    observed = observed.sel(time=slice(field.time.values.min(), valid_times(field)[-1]))
    if not observed.size:
        raise GraphCastError("The truth has none of the times drawn. Give truth for those times.")
    if summed:
        observed = observed.reindex(time=valid_times(field)).cumsum("time", skipna=False)
    return in_units(observed, field.attrs.get("units", "")).rename(name)


def _joins(field: xr.DataArray) -> dict[str, Any]:
    """Directions are dots, since a line from 350 to 10 degrees would pass through south."""
    return {"linestyle": "none", "marker": "."} if style_of(field).circular else {}


def _plume(axes: Axes, field: xr.DataArray) -> None:
    times, blue = valid_times(field), LINES["forecast"]["color"]
    if "date" in field.coords and not style_of(field).bars:  # at the middle of its day
        times = times - np.timedelta64(12, "h")
    members = field.variable.set_dims(("number", "step")).values
    if len(members) == 1:
        name = "Forecast" if LEAD in field.coords else "Weather"
        if style_of(field).bars and len(times) > 1:  # totals: a bar over the step that they end
            axes.bar(times, members[0], -np.diff(times).min(), align="edge", color=blue, ec="white")
        else:
            line: dict[str, Any] = {
                "marker": "." * (len(times) == 1 or "date" in field.coords),
                **_joins(field),
            }
            axes.plot(times, members[0], label=name, **LINES["forecast"], **line)
        return
    perturbed = field.attrs["perturbed"]
    thin = axes.plot(times, members.T, color=blue, alpha=0.35, linewidth=0.4, **_joins(field))
    kind = "perturbed starts, whose spread is no probability" if perturbed else "members"
    thin[0].set_label(f"{len(members)} {kind}")
    if perturbed or style_of(field).circular:
        return
    lowest, low, median, high, highest = np.percentile(members, [10, 25, 50, 75, 90], axis=0)
    axes.plot(times, median, label="Median", **LINES["forecast"])
    axes.fill_between(times, low, high, color=blue, alpha=0.3, linewidth=0, label="25 to 75%")
    axes.fill_between(
        times, lowest, highest, color=blue, alpha=0.15, linewidth=0, label="10 to 90%"
    )
