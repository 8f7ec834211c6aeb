"""Daily values of forecasts and truth alike, computed as they are read.

The truth is taken at the forecast's own times, so that the extremes of both see the same hours.
"""

import datetime
from collections.abc import Callable
from functools import partial

import numpy as np
import xarray as xr

from graphcast_lite.errors import GraphCastError
from graphcast_lite.products.daily import DailyValues, Day, whole_days
from graphcast_lite.products.directions import is_direction, to_degrees, to_vectors
from graphcast_lite.verification.matchup import PER_STEP
from graphcast_lite.weather.forecasts import LEAD
from graphcast_lite.weather.lazy import LazyFields, as_slice, lazy_variable
from graphcast_lite.weather.times import HOUR, format_duration


class Days:
    """The whole days of a forecast. Day n is scored at the lead of n days, and dated by its end."""

    def __init__(self, forecast: xr.Dataset, zone: datetime.tzinfo) -> None:
        self.starts, self.leads = forecast.time.values, forecast[LEAD].values
        attrs = {str(name): field.attrs for name, field in forecast.items()}
        if summed := [name for name in attrs if PER_STEP in attrs[name] or "since_start" in name]:
            raise GraphCastError(f"{summed[0]} has no daily score. Leave it out of --variables.")
        self.daily = DailyValues(attrs, self.starts, self.leads, zone)
        self.step, self.zone = self.daily.step, zone
        if ((self.starts - self.starts[0]) % self.step).any():
            raise GraphCastError(
                f"--daily needs starts that are a multiple of {format_duration(self.step)} apart."
            )
        self.ends = self.daily.coords["valid_time"].values  # by start and day
        reach = 72 * HOUR
        days = whole_days(self.starts[0] - reach, self.starts[-1] + self.leads[-1], zone)
        self._by_end = {day.end: day for day in days}
        ends = np.array(list(self._by_end))
        self.before = ends[np.searchsorted(ends, self.starts, "right") - 1]  # the last, by start

    @property
    def ready(self) -> np.ndarray:
        """The lead that completes each day, by start and day."""
        elapsed = self.ends - self.starts[:, None]
        return elapsed + -elapsed % self.step

    def of_forecast(self, forecast: xr.Dataset) -> xr.Dataset:
        """With days in the place of leads. A day that a start lacks is NaN."""

        def locate(start: int, day: int) -> tuple[Day, dict] | None:
            if (found := self._by_end.get(self.ends[start, day])) is None:
                return None
            leads = np.searchsorted(self.leads, self._times(found) - self.starts[start])
            return found, {"time": start, LEAD: as_slice(leads)}

        leads = 24 * HOUR * np.arange(1, self.daily.count + 1)
        daily = self._lazily(forecast, {"time": self.starts, LEAD: leads}, locate)
        return daily.assign_coords(date=(("time", LEAD), self.daily.coords["date"].values))

    def of_weather(self, weather: xr.Dataset) -> xr.Dataset:
        """With the days that it has every value for in the place of its times."""
        times = weather.indexes["time"]
        days = whole_days(weather.time.values[0] - self.step, weather.time.values[-1], self.zone)
        rows = [(day, times.get_indexer(self._times(day))) for day in days]
        whole = [(day, {"time": as_slice(at)}) for day, at in rows if (at >= 0).all()]
        if not whole:
            raise GraphCastError(
                f"--daily finds no whole day in the truth. It needs values every "
                f"{format_duration(self.step)}, at the forecast's times."
            )
        ends = np.array([day.end for day, _ in whole])
        return self._lazily(weather, {"time": ends}, whole.__getitem__)

    def _times(self, day: Day) -> np.ndarray:
        """The times of the steps that overlap a day."""
        first = day.begin - (day.begin - self.starts[0]) % self.step + self.step
        return np.arange(first, day.end + self.step, self.step)

    def _lazily(
        self, data: xr.Dataset, axes: dict[str, np.ndarray], locate: Callable
    ) -> xr.Dataset:
        fields, days = {}, {"timezone": str(self.zone), "sampling": self.daily.sampling}
        for name, statistics in self.daily.names.items():
            for statistic, daily in statistics.items() if name in data else ():
                field = data.variables[name]
                shape = tuple(len(axes.get(str(dim), range(n))) for dim, n in field.sizes.items())
                read = partial(self._read, name, field, statistic, tuple(axes), locate)
                attrs = self.daily.variables[daily][1] | days
                fields[daily] = lazy_variable(field.dims, LazyFields(shape, read), attrs)
        coords = {k: c.variable for k, c in data.coords.items() if not set(axes) & set(c.dims)}
        return xr.Dataset(fields, coords | axes, data.attrs | self.daily.attrs)

    def _read(
        self,
        name: str,
        field: xr.Variable,
        statistic: str,
        axes: tuple[str, ...],
        locate: Callable,
        *indices: np.ndarray,
    ) -> np.ndarray:
        place = dict(zip(field.dims, indices, strict=False))
        others = {dim: as_slice(index) for dim, index in place.items() if dim not in axes}
        result = np.full((*map(len, indices), *field.shape[-2:]), np.nan, np.float32)
        first = field.dims.index("time")
        for at in np.ndindex(*(len(place[dim]) for dim in axes)):
            if found := locate(*(place[dim][i] for dim, i in zip(axes, at, strict=True))):
                day, where = found
                values = np.moveaxis(field.isel(where | others).values, first, 0)
                weights = day.weights(self._times(day), self.step)
                circular = is_direction(name, field.attrs)
                result[(slice(None),) * first + at] = _combine(values, weights, statistic, circular)
        return result


def _combine(
    values: np.ndarray, weights: dict[str, np.ndarray], statistic: str, circular: bool
) -> np.ndarray:
    """One statistic over the first axis."""
    shares = weights.get(statistic, weights["mean"]).astype(np.float32)
    values, shares = values[as_slice(np.flatnonzero(shares))], shares[shares > 0]
    if circular:
        return to_degrees(*np.tensordot(shares, to_vectors(values), (0, 1)))
    if statistic in ("min", "max"):
        return getattr(values, statistic)(0)
    return np.tensordot(shares, values, 1)
