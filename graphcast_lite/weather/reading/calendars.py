"""The values of a time coordinate, as dates in UTC or as durations."""

import re
import warnings
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

import cf_units
import cftime
import numpy as np
import pandas as pd

from graphcast_lite.weather.reading.arrays import Stored, unpack
from graphcast_lite.weather.reading.axes import SINCE, labels
from graphcast_lite.weather.reading.pieces import Unreadable
from graphcast_lite.weather.units import conversion

_EPOCH = "seconds since 1970-01-01"
_FIRST, _LAST = np.array(["1678", "2262"], "M8[s]").astype(float)  # what nanoseconds can hold
_GREGORIAN = np.datetime64("1583", "s").astype(float)
_MONTHS = {"month": 1, "months": 1, "year": 12, "years": 12, "yr": 12}


def holds_dates(variable: Stored) -> bool:
    """Whether `dates` can make sense of this coordinate."""
    units = str(variable.attrs.get("units", ""))
    dated = SINCE.search(units) or units.startswith("day as") or variable.dims == ("date",)
    return bool(dated) or variable.dtype.kind in "MOU"


def holds_durations(variable: Stored) -> bool:
    """Whether this coordinate is in units of time, with no origin."""
    return variable.dtype.kind == "m" or bool(_seconds_in(str(variable.attrs.get("units", ""))))


def dates(variable: Stored, attrs: Mapping[Any, Any]) -> np.ndarray:
    """Its dates, by the units and calendar in `attrs`. A calendar of a model goes by label."""
    values, units = labels(variable), str(attrs.get("units", ""))
    flat, precision = values.ravel(), 60 if values.dtype == "float32" else 1
    try:
        if values.dtype.kind in "iuf" and SINCE.search(units):
            flat = _decode(_numbers(flat, variable), units, _calendar(attrs))
        elif values.dtype.kind in "iuf":  # 20220101.25, from CDO or as monthly means' `date`
            days = pd.to_datetime(flat.astype(int).astype(str), format="%Y%m%d")
            flat, precision = (days + pd.to_timedelta(flat % 1, "D")).values, 60
        if flat.dtype.kind in "OUS":
            flat = _by_label(flat)
    except Unreadable:
        raise
    except (ValueError, OverflowError) as error:
        reason = str(error).partition(". You might")[0]
        raise Unreadable(f"its times ({units or values.dtype}) are not dates: {reason}.") from error
    if flat.dtype.kind == "M":
        flat = (flat.astype("M8[ms]") - np.datetime64(0, "ms")) / np.timedelta64(1, "s")
    if ((flat < _FIRST) | (flat >= _LAST)).any():
        raise Unreadable(f"its times ({units or values.dtype}) are not all from 1678 to 2261.")
    seconds = (np.round(flat / precision) * precision).astype("m8[s]")
    return (np.datetime64(0, "ns") + seconds).reshape(values.shape)


def climatological_dates(variable: Stored) -> list[Any]:
    """The dates of a coordinate that CF marks as a climatology's; none for any other."""
    attrs = {**variable.encoding, **variable.attrs}
    if "climatology" not in attrs or not 1 < variable.size <= 366 * 24:
        return []
    values = labels(variable).ravel()
    if values.dtype.kind == "O":
        return list(values)
    try:
        with warnings.catch_warnings(action="ignore"):  # about the year 0
            return list(cftime.num2date(values, attrs["units"], _calendar(attrs)))
    except (KeyError, TypeError, ValueError):
        return list(pd.DatetimeIndex(dates(variable, attrs).ravel()))


def durations(variable: Stored) -> np.ndarray:
    """A coordinate of forecast steps."""
    values = labels(variable)
    if values.dtype.kind == "m":
        return values.astype("m8[ns]")
    units = str(variable.attrs.get("units", ""))
    seconds = _seconds_in(units)
    if values.dtype.kind not in "iuf" or (seconds is None and values.any()):
        raise Unreadable(
            f"its forecast steps have {f'the units {units!r}' if units else 'no units'}. "
            "State them, as in --assume step.units=hours."
        )
    return np.round(_numbers(values, variable) * (seconds or 0)).astype("m8[s]").astype("m8[ns]")


def _numbers(values: np.ndarray, variable: Stored) -> np.ndarray:
    """With NaN for fill values, and for the integer that xarray writes for NaT."""
    fills = {key: value for key, value in variable.attrs.items() if key == "_FillValue"}
    return np.where(values == np.iinfo("int64").min, np.nan, unpack(values, fills, "float64"))


def _calendar(attrs: Mapping[Any, Any]) -> str:
    return str(attrs.get("calendar", "standard")).lower().strip()


def _seconds_in(unit: str) -> float | None:
    line = conversion(unit.lower(), "s")
    return None if line is None else line.scale


def _decode(numbers: np.ndarray, units: str, calendar: str) -> np.ndarray:
    """Seconds since 1970 for the real calendar, and otherwise dates."""
    unit, text = SINCE.split(units.strip(), maxsplit=1)
    origin, year_zero = _origin(text), bool(re.match("0+-", text))
    if months := _MONTHS.get(unit.lower()):
        if (numbers * months % 1).any():
            raise Unreadable(
                f"its times ({units}) are not whole months, and months differ in length. "
                "Give them in days."
            )
        first = pd.Timestamp(origin, unit="s")
        return np.array([first + pd.DateOffset(months=int(n * months)) for n in numbers])
    if (seconds := _seconds_in(unit)) is None:
        raise ValueError(f"{unit!r} is not a unit of time")
    proleptic = calendar == "proleptic_gregorian" and origin > _GREGORIAN
    if (calendar in ("standard", "gregorian") or proleptic) and not year_zero:
        return origin + numbers * seconds
    with warnings.catch_warnings(action="ignore"):  # about the year 0
        label = text if year_zero else cftime.num2date(origin, _EPOCH, "standard")
        return np.asarray(cftime.num2date(numbers * seconds, f"seconds since {label}", calendar))


@lru_cache(maxsize=64)
def _origin(text: str) -> float:
    """UDUNITS reads every form of origin that CF allows. cftime skips what it does not know."""
    with cf_units.suppress_errors():
        return cf_units.Unit(f"seconds since {text}").convert(0.0, cf_units.Unit(_EPOCH))


def _by_label(values: np.ndarray) -> np.ndarray:
    """From text, times with a zone, or cftime's dates."""
    calendar = getattr(values[0], "calendar", "")
    if calendar == "360_day":
        raise Unreadable("its calendar has 360 days, which are not the days of a real year.")
    if calendar == "julian":  # real days, under other labels
        return cftime.date2num([date.change_calendar("standard") for date in values], _EPOCH) * 1.0
    texts = [str(date).strip() for date in values]
    if any(re.fullmatch(r"\d{4}\.\d+", text) for text in texts):  # pandas takes 2020.5 for May
        raise Unreadable("its times are decimal years. Write them like 2020-07-01.")
    return pd.to_datetime(texts, format="ISO8601", utc=True).tz_localize(None).values
