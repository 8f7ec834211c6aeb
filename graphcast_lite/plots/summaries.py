"""Daily values, quantiles and probabilities to draw, as `products` computes them."""

import re
from dataclasses import astuple, replace

import numpy as np
import xarray as xr

from graphcast_lite.errors import GraphCastError
from graphcast_lite.plots.fields import at_lead, at_start, choose
from graphcast_lite.plots.styles import is_probability
from graphcast_lite.products.daily import DAY
from graphcast_lite.products.extraction import stored_steps
from graphcast_lite.products.product import Product
from graphcast_lite.products.request import Request
from graphcast_lite.weather.forecasts import LEAD
from graphcast_lite.weather.selection import Selection
from graphcast_lite.weather.times import HOUR, DurationLike, TimeLike, parse_duration

DAILY_STATISTIC = re.compile(r"_daily_(mean|min|max|total)$")


def fields_to_draw(
    data: xr.Dataset,
    request: Request,
    start: TimeLike | None,
    lead: DurationLike | None,
    *,
    default: int = 1,
    one_lead: bool = False,
    every: bool = False,
) -> list[xr.DataArray]:
    """The fields that `request` asks for, each on one level. Probabilities come first.

    Args:
        data: A forecast or weather.
        request: The variables, levels, box and products.
        start, lead: Products are computed only for this start, and up to this lead.
        default: How many variables to take if none is named.
        one_lead: Only the last of those leads is drawn.
        every: Give all of a variable's daily statistics, unless one is named.
    """
    variables, levels, region = astuple(request.selection)
    if request.timezone is None and not request.summary:
        return choose(_by_lead(data), variables, levels, region, default)
    if LEAD not in data.dims:
        raise GraphCastError("--daily, --quantiles and --threshold need a forecast with its leads.")
    if len(request.quantiles) > 1:
        raise GraphCastError("A map shows one quantile. Give one, like --quantiles 0.9.")
    data = data.sel(time=[at_start(data.time, start).values])
    if lead is not None:  # The first whole day may begin a day after the start.
        last = parse_duration(lead) + 48 * HOUR * (request.timezone is not None)
        data = data.sel({LEAD: slice(max(last, data[LEAD].values[0]))})

    named = [DAILY_STATISTIC.sub("", word) for word in variables] if variables else None
    sources = (
        choose(data, named, levels, region, default) if variables or not request.thresholds else []
    )
    fields = []
    for threshold in request.thresholds:
        only = replace(request, selection=Selection((), levels, region), thresholds=(threshold,))
        result = _compute(data, replace(only, quantiles=()))
        fields += choose(result, [str(n) for n in result if is_probability(result[n])], levels)
    for field, word in zip(sources, variables or [""] * len(sources), strict=True):
        if one_lead and request.timezone is None:
            field = field.sel({LEAD: [at_lead(field, lead)[LEAD].values]})
        alone = field.drop_vars("level", errors="ignore").to_dataset().assign_attrs(data.attrs)
        result = _compute(alone, replace(request, selection=Selection(), thresholds=()))
        asked = DAILY_STATISTIC.search(word)
        names = [name for name in map(str, result) if not asked or asked[0] in name]
        if request.summary:
            ending = r"_q[\dp]+$" if request.quantiles else "_mean$"
            names = [name for name in names if re.search(ending, name)]
        if not names:
            raise GraphCastError(f"There is no {word}. Choose from: {', '.join(map(str, result))}.")
        level = {"level": field.level.variable} if "level" in field.coords else {}
        chosen = choose(result, names if every else names[:1], None)
        fields += [statistic.assign_coords(level) for statistic in chosen]
    return fields


def _compute(forecast: xr.Dataset, request: Request) -> xr.Dataset:
    product = Product(request, forecast)
    return _by_lead(product.collect(stored_steps(product)))


def _by_lead(data: xr.Dataset) -> xr.Dataset:
    """Daily values with day n at the lead of n days."""
    if DAY not in data.dims:
        return data
    leads = data[DAY].values * np.timedelta64(24 * HOUR)
    about = {"timezone": data.attrs["timezone"], "sampling": data.attrs["sampling"].split(";")[0]}
    data = data.rename({DAY: LEAD}).assign_coords({LEAD: leads})
    return data.assign({name: field.assign_attrs(about) for name, field in data.items()})
