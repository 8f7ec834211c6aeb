"""Products of a forecast that exists already."""

import datetime
import logging
from collections.abc import Collection, Iterator, Mapping
from itertools import product as combinations
from math import prod
from pathlib import Path

import numpy as np
import xarray as xr

from graphcast_lite.products.product import Product
from graphcast_lite.products.request import Names, Numbers, Request
from graphcast_lite.products.sites import SitesLike
from graphcast_lite.products.steps import Step
from graphcast_lite.progress import progress
from graphcast_lite.weather import Assume, open_forecast
from graphcast_lite.weather.forecasts import LEAD
from graphcast_lite.weather.lazy import as_slice
from graphcast_lite.weather.reading import Inputs
from graphcast_lite.weather.writing import check_output

log = logging.getLogger(__name__)

READ_TOGETHER = 2**22  # values. Each read has a fixed cost, so small steps are read together.


def extract(
    forecast: Inputs,
    output: str | Path | None = None,
    *,
    variables: Names | None = None,
    levels: Numbers | None = None,
    region: Numbers | None = None,
    sites: SitesLike | None = None,
    daily: bool = False,
    timezone: str | datetime.tzinfo | None = None,
    summary: bool = False,
    quantiles: Numbers | None = None,
    threshold: Names | None = None,
    assume: Assume = None,
    overwrite: bool = False,
    resume: bool = False,
) -> xr.Dataset | None:
    """Take sites, derived variables, daily values or ensemble statistics from a forecast.

    Args:
        forecast: Files or a Dataset, ours or another model's.
        output: A .csv (with `sites`), .nc, .zarr or .grib2 to stream the result to.
        variables: Stored or derived variables, such as `"t2m,10m_wind_speed"`. Default: all
            that are stored.
        levels: Pressure levels to keep, in hPa.
        region: South, north, west and east of a box to keep.
        sites: A CSV file or a DataFrame with the columns name, latitude and longitude, or a
            mapping such as `{"Oslo": (59.9, 10.7)}`. Values are bilinear.
        daily: Totals, means, minima and maxima over whole days, in place of the leads.
        timezone: Whose days, such as `"Europe/Oslo"`. Default: UTC.
        summary: The mean and the spread of an ensemble, in place of its members.
        quantiles: Those, and these quantiles, such as `[0.1, 0.5, 0.9]`.
        threshold: Those, and the probability of each of these, such as `"t2m>30degC"`.
        assume: Facts that the files leave open, as for `open_weather`.
        overwrite: Replace `output` if it exists.
        resume: Continue an `output` that was left unfinished.

    Returns:
        The result in memory, or None if it went to `output`.
    """
    request = Request.parse(
        variables, levels, region, sites, daily, timezone, summary, quantiles, threshold
    )
    if output is not None:
        request.check_output(output)
        check_output(output, overwrite, forecast)
    product = Product(request, open_forecast(forecast, assume))
    if output is None:
        return product.collect(stored_steps(product))
    product.write(
        lambda done: stored_steps(product, done),
        output,
        overwrite=overwrite,
        resume=resume,
        inputs=forecast,
        job={"assume": str(assume)},
    )
    return None


def stored_steps(product: Product, done: Collection[tuple[int, int]] = ()) -> Iterator[Step]:
    """Read what `product` needs of its forecast, but for the (start, member) pairs in `done`."""
    whole, cut = product.whole, product.cut
    place = {
        "level": as_slice(cut.level_index),
        "latitude": as_slice(cut.latitude_index),
        "longitude": as_slice(cut.longitude_index),
    }
    fields = {
        name: whole.variables[name].isel(place, missing_dims="ignore") for name in cut.variables
    }
    members, starts, leads = (whole.sizes.get(dim, 1) for dim in ("number", "time", LEAD))
    size = sum(prod(field.shape[field.dims.index(LEAD) + 1 :]) for field in fields.values())
    stride = max(1, READ_TOGETHER // size)

    incomplete: set[str] = set()

    def read(name: str, at: Mapping[str, object]) -> np.ndarray:
        values = fields[name].isel(at, missing_dims="ignore").values.astype(np.float32, copy=False)
        maps = values.reshape(*values.shape[:-2], -1)
        if name not in incomplete and np.isnan(maps[np.isnan(maps[..., 0])]).all(-1).any():
            log.warning("The forecast lacks some maps of %s, so the result has gaps.", name)
            incomplete.add(name)
        return values if product.points is None else maps.take(product.points, -1)

    runs = [run for run in combinations(range(starts), range(members)) if run not in done]
    with progress(total=len(runs) * leads, desc="Reading", unit="step") as bar:
        for (start, member), first in combinations(runs, range(0, leads, stride)):
            at = {"number": member, "time": start, LEAD: slice(first, first + stride)}
            block = {name: read(name, at) for name in fields}
            for lead in range(first, min(first + stride, leads)):
                yield Step(member, start, lead, {n: v[lead - first] for n, v in block.items()})
                bar.update()
