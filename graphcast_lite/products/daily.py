"""Totals, means, minima and maxima over the whole days of a time zone."""

import datetime
import difflib
import logging
import re
import zoneinfo
from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

import numpy as np
import xarray as xr

from graphcast_lite.errors import GraphCastError
from graphcast_lite.products.derived import DERIVED
from graphcast_lite.products.directions import is_direction, to_degrees, to_vectors
from graphcast_lite.products.steps import Attributes, Fields, Step
from graphcast_lite.weather.facts import Facts
from graphcast_lite.weather.times import HOUR, format_duration

log = logging.getLogger(__name__)

DAY = "day"  # the dimension that takes the place of the lead
SPLIT_NOTE = "totals that span midnight are divided in proportion to time"


def parse_timezone(name: str | datetime.tzinfo | None) -> datetime.tzinfo:
    """The zone of a name such as `Europe/Oslo` or a fixed offset such as `UTC+05:30`."""
    if name is None or isinstance(name, datetime.tzinfo):
        return name or datetime.UTC
    offset = re.fullmatch(r"(?i)(?:UTC|GMT)?([-+])(0?\d|1[0-4])(?::?([0-5]\d))?", str(name))
    if offset:
        shift = datetime.timedelta(hours=int(offset[2]), minutes=int(offset[3] or 0))
        return datetime.timezone(-shift if offset[1] == "-" else shift)
    try:
        return zoneinfo.ZoneInfo(str(name))
    except (zoneinfo.ZoneInfoNotFoundError, ValueError, OSError):
        known = sorted(zoneinfo.available_timezones())
        close = [
            zone
            for zone in known
            if str(name).lower() in (zone.lower(), zone.lower().split("/")[-1])
        ]
        close += difflib.get_close_matches(str(name), known, 1)
        raise GraphCastError(
            f"There is no time zone {name!r}. Give --timezone a name such as "
            f"{[*close, 'Europe/Oslo'][0]}, or an offset such as UTC+05:30."
        ) from None


class Day(NamedTuple):
    """A local date, and its two midnights in UTC. It includes its end and not its beginning."""

    date: np.datetime64
    begin: np.datetime64
    end: np.datetime64

    def weights(self, times: np.ndarray, step: np.timedelta64) -> dict[str, np.ndarray]:
        """What values at `times`, `step` apart, count towards each statistic of this day."""
        within = (times > self.begin) & (times <= self.end)
        overlap = np.minimum(times, self.end) - np.maximum(times - step, self.begin)
        return {
            "mean": within / within.sum(),
            "total": (overlap / step).clip(0),  # of totals over the step that ends at each time
            "end": (1 - np.abs(times - self.end) / step).clip(0),  # interpolates to midnight
        }


def whole_days(first: np.datetime64, last: np.datetime64, zone: datetime.tzinfo) -> list[Day]:
    """The local days that lie entirely between two times in UTC."""
    dates = np.arange((first - 24 * HOUR).astype("M8[D]"), (last + 72 * HOUR).astype("M8[D]"))
    local = [datetime.datetime.combine(date, datetime.time(), zone) for date in dates.tolist()]
    midnights = dates.astype("M8[ns]") - np.array([time.utcoffset() for time in local], "m8[ns]")
    days = map(Day, dates.astype("M8[ns]"), midnights, midnights[1:])
    return [day for day in days if first <= day.begin < day.end <= last]


def lead_label(attrs: Attributes, lead: np.timedelta64) -> str:
    """`48h`, or `day 2` if `attrs` are those of daily values with day n at the lead of n days."""
    return f"day {lead // (24 * HOUR)}" if "timezone" in attrs else format_duration(lead)


def daily_names(name: str, attrs: Attributes) -> dict[str, str]:
    """The daily variables that are made of one variable, by statistic."""
    if name in DERIVED and DERIVED[name].cumulative:
        return {"end": name}
    if Facts.of(attrs, name).statistic == "sum":
        return {"total": re.sub(r"_\d+hr$", "", name) + "_daily_total"}
    statistics = ("mean",) if is_direction(name, attrs) else ("mean", "min", "max")
    return {statistic: f"{name}_daily_{statistic}" for statistic in statistics}


class DailyValues:
    """Turns the steps of a forecast into one step for each whole day.

    `variables` has the attributes of each variable that comes in. Every start gets as many days
    as the one with most; those that it lacks are NaN.
    """

    def __init__(
        self,
        variables: Mapping[str, Attributes],
        starts: np.ndarray,
        leads: np.ndarray,
        zone: datetime.tzinfo,
    ) -> None:
        self.inputs, self.starts, self.leads, self.zone = variables, starts, leads, zone
        self.step = _even_step(leads, variables)
        self.names = {name: daily_names(name, attrs) for name, attrs in variables.items()}
        self._first = max(leads[0] - self.step, 0 * HOUR)
        days = [self._days(start) for start in range(len(starts))]
        self.count = max(map(len, days))
        if not self.count:
            raise GraphCastError(
                f"There is no whole day in {zone} within {format_duration(leads[-1])} of the "
                "start. Use a longer forecast."
            )
        self.coords = self._coordinates(days)
        self.sampling = f"{self.step / HOUR:g}-hourly values"
        begins = (self.coords["valid_time"] - self.coords["day_hours"] * HOUR).values
        edges = np.stack([begins, self.coords["valid_time"].values]) - (starts + leads[0])[:, None]
        totals = any({"total", "end"} & set(names) for names in self.names.values())
        self.splits = bool(totals and (edges[~np.isnat(edges)] % self.step).any())

    @property
    def attrs(self) -> Attributes:
        """What a file of daily values says about them."""
        sampling = self.sampling + f"; {SPLIT_NOTE}" * self.splits
        return {"timezone": str(self.zone), "sampling": sampling}

    @property
    def variables(self) -> dict[str, tuple[str, Attributes]]:
        """For each daily variable, the variable that it is made of, and its attributes."""
        return {
            daily: (name, self._attributes(name, statistic))
            for name, names in self.names.items()
            for statistic, daily in names.items()
        }

    def __call__(self, steps: Iterable[Step]) -> Iterator[Step]:
        """Each day as soon as it is whole, with its position in the place of the lead's."""
        if self.splits:
            log.warning("Midnight in %s lies between %s: %s.", self.zone, self.sampling, SPLIT_NOTE)
        runs: dict[tuple[int, int], tuple[deque[tuple[int, Day]], Fields]] = {}
        for step in steps:
            if step.lead == 0:
                runs[step.member, step.start] = deque(enumerate(self._days(step.start))), {}
            waiting, sums = runs[step.member, step.start]
            time = self.starts[step.start] + self.leads[step.lead]
            while waiting and time > waiting[0][1].begin:  # twice for a step that spans midnight
                index, day = waiting[0]
                self._add(sums, step.fields, day, time)
                if time < day.end:
                    break
                yield step._replace(lead=index, fields=self._finish(sums))
                waiting.popleft()
                sums.clear()
            if step.lead == len(self.leads) - 1:
                del runs[step.member, step.start]
                for index in range(len(self._days(step.start)), self.count):
                    yield step._replace(lead=index, fields=self._blank(step.fields))

    def _days(self, start: int) -> list[Day]:
        time = self.starts[start]
        return whole_days(time + self._first, time + self.leads[-1], self.zone)

    def _add(self, sums: Fields, fields: Fields, day: Day, time: np.datetime64) -> None:
        reach = 25 * HOUR // self.step + 1
        around = day.weights(time + self.step * np.arange(-reach, reach + 1), self.step)
        weights = {statistic: float(weight[reach]) for statistic, weight in around.items()}
        for name, names in self.names.items():
            values = fields[name]
            if is_direction(name, self.inputs[name]):
                values = to_vectors(values)
            for statistic, daily in names.items():
                if not (weight := weights.get(statistic, weights["mean"])):
                    continue
                combine = {"min": np.minimum, "max": np.maximum}.get(statistic, np.add)
                part = values * weight if combine is np.add else values
                sums[daily] = combine(sums[daily], part) if daily in sums else part

    def _finish(self, sums: Fields) -> Fields:
        return {
            daily: to_degrees(*sums[daily])
            if is_direction(name, self.inputs[name])
            else sums[daily]
            for name, names in self.names.items()
            for daily in names.values()
        }

    def _blank(self, fields: Fields) -> Fields:
        return {
            daily: np.broadcast_to(np.float32("nan"), fields[name].shape)
            for name, names in self.names.items()
            for daily in names.values()
        }

    def _attributes(self, name: str, statistic: str) -> Attributes:
        attrs = {k: v for k, v in self.inputs[name].items() if not k.endswith("_window")}
        what = attrs.get("long_name", name)
        if statistic == "end":
            return attrs | {"long_name": f"{what}, at the end of the day"}
        if statistic == "total":
            what = re.sub(r"[ _]\d+hr$", "", what)
        method = {"min": "minimum", "max": "maximum", "total": "sum"}.get(statistic, statistic)
        return attrs | {
            "long_name": f"{what}, daily {method} of {self.sampling}",
            "cell_methods": f"valid_time: {method} (interval: {self.step / HOUR:g} hours)",
        }

    def _coordinates(self, days: list[list[Day]]) -> dict[str, xr.Variable]:
        times = np.full((len(days), self.count, 3), "NaT", "M8[ns]")
        for row, of_start in zip(times, days, strict=True):
            row[: len(of_start)] = np.reshape(np.array(of_start, "M8[ns]"), (-1, 3))
        date, begin, end = np.moveaxis(times, -1, 0)
        first = (self.starts + self.leads[0])[:, None]
        count = np.floor((end - first) / self.step) - np.floor((begin - first) / self.step)
        described = {
            "valid_time": (end, {"standard_name": "time", "long_name": "end of the day"}),
            "date": (date, {"long_name": f"date in {self.zone}"}),
            "day_hours": ((end - begin) / HOUR, {"long_name": "length of the day in hours"}),
            "day_values": (count, {"long_name": "number of values in a mean or an extreme"}),
        }
        number = xr.Variable(DAY, np.arange(1, self.count + 1), {"long_name": "whole day"})
        return {DAY: number} | {k: xr.Variable(("time", DAY), *v) for k, v in described.items()}


def _even_step(leads: np.ndarray, variables: Mapping[str, Attributes]) -> np.timedelta64:
    """The time between leads, if daily values of these variables can be made from them."""
    step, *others = np.unique(np.diff(leads) if len(leads) > 1 else leads)
    if others or not 0 * HOUR < step <= 12 * HOUR:
        raise GraphCastError(
            "Daily values need leads that are evenly spaced and at most 12h apart. Use a forecast "
            "with all its leads."
        )
    for name, attrs in variables.items():
        facts = Facts.of(attrs, name)
        if facts.ensemble:
            raise GraphCastError(
                f"Daily values need the members, and {name} is a statistic over them. Ask for "
                "daily values and ensemble statistics together."
            )
        if "total" in daily_names(name, attrs) and facts.window != step:
            raise GraphCastError(
                f"{name} is {facts.describe_time()}, and the leads are {format_duration(step)} "
                "apart, so it does not add up to days. Leave it out of --variables, or use a "
                "forecast with all its leads."
            )
    return step
