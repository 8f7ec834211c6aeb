"""Times and durations as users write and read them. Everything is UTC."""

import contextlib
import datetime
import re
from typing import Any

import numpy as np
import pandas as pd

from graphcast_lite.errors import GraphCastError

TimeLike = str | datetime.date | np.datetime64
DurationLike = str | datetime.timedelta | np.timedelta64

HOUR = np.timedelta64(1, "h").astype("timedelta64[ns]")
_TERM = r"(\d+\.\d*|\.?\d+) *([a-z]+) *"
_SECONDS = {"w": 604800, "week": 604800, "d": 86400, "day": 86400, "h": 3600, "hr": 3600}
_SECONDS |= {"hour": 3600, "min": 60, "minute": 60, "s": 1, "sec": 1, "second": 1}


def parse_time(value: TimeLike) -> np.datetime64:
    """An ISO 8601 time such as `2022-01-01T06`. Day-first and month-first dates are refused."""
    value = _plain(value)
    # pandas would also take "now", and gives NaT for nothing.
    with contextlib.suppress(ValueError, AttributeError, OverflowError):
        if re.match(r"\s*\d{4}", str(value)):
            time = pd.to_datetime(value, format="ISO8601", utc=True)
            return time.tz_localize(None).as_unit("ns").to_datetime64()
    raise GraphCastError(f"Cannot read the time {value!r}. Write it like 2022-01-01T06 (UTC).")


def parse_duration(value: DurationLike) -> np.timedelta64:
    """A positive duration such as `10d`, `1.5d`, `1d12h` or `PT6H`. A number or `m` is refused."""
    value = _plain(value)
    with contextlib.suppress(ValueError, OverflowError):
        duration = pd.NaT
        if isinstance(value, str):
            duration = pd.Timedelta(seconds=round(_seconds(value), 6))
        elif isinstance(value, datetime.timedelta) or (
            isinstance(value, np.timedelta64) and np.datetime_data(value.dtype)[0] != "generic"
        ):
            duration = pd.Timedelta(value)
        if duration >= pd.Timedelta(seconds=1):
            return duration.as_unit("ns").to_timedelta64()
    raise GraphCastError(f"Cannot read {value!r} as a positive duration. Write it like 10d or 36h.")


def _seconds(text: str) -> float:
    """Zero unless all of it is understood. pandas would drop a comma, and read `0,5d` as 5 days."""
    text = text.strip().lower().removeprefix("+")
    if iso := re.fullmatch(r"p([^t]*)t?(.*)", text):
        text = iso[1] + iso[2].replace("m", "min")
    terms = re.findall(_TERM, text) if re.fullmatch(f"(?:{_TERM})+", text) else []
    lengths = [_SECONDS.get(unit.removesuffix("s") or "s", 0) for _, unit in terms]
    if not all(lengths) or lengths != sorted(set(lengths), reverse=True):
        return 0
    return sum(float(number) * length for (number, _), length in zip(terms, lengths, strict=True))


def _plain(value: Any) -> Any:
    """The label inside a DataArray such as `weather.time[-1]`."""
    boxed = getattr(value, "ndim", None) == 0
    return np.asarray(value)[()] if boxed else value


def format_time(time: np.datetime64) -> str:
    """ISO 8601, to the minute."""
    return str(np.datetime_as_string(time, unit="m"))


def format_duration(duration: np.timedelta64) -> str:
    """In hours, in a form that `parse_duration` reads back."""
    seconds = int(duration / np.timedelta64(1, "s"))
    return f"{seconds}s" if seconds % 3600 else f"{seconds // 3600}h"
