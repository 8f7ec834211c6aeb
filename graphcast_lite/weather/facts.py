"""What a field's values mean, and how a user states what a file leaves open."""

import re
from collections.abc import Iterable, Mapping
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from graphcast_lite.errors import GraphCastError
from graphcast_lite.weather.times import format_duration, parse_duration
from graphcast_lite.weather.units import is_stated
from graphcast_lite.weather.variables import accumulation_window

# "tp.window=6h", a list of such statements, or {"tp.window": "6h"}.
Assume = str | Iterable[str] | Mapping[str, str] | None

STATISTICS = ("instant", "mean", "sum", "maximum", "minimum")
_OVER_TIME = re.compile(
    r"\b(?:\w*time\w*|step|t): *(?:\w+: *)*"
    r"(mean|sum|maximum|minimum|median|mode|range|variance|standard_deviation)\b"
)
_OVER_MEMBERS = re.compile(r"\b(?:realization|number|member|ensemble): *(?!point)(\w+)")


class Facts(NamedTuple):
    """The facts of a variable. Its forecast step and its member are coordinates."""

    units: str = ""  # "" if none are stated
    statistic: str = "instant"  # over time: one of STATISTICS, or another of CF's cell methods
    window: np.timedelta64 | None = None  # the period of that statistic, if it is known
    ensemble: str = ""  # over members: "mean", "spread", "probability", ...; "" for one forecast

    @classmethod
    def of(cls, attrs: Mapping[Any, Any], name: str = "") -> "Facts":
        """From a variable's attributes, and its name if that is like `total_precipitation_6hr`."""
        units, methods = str(attrs.get("units", "")), str(attrs.get("cell_methods", ""))
        stated = attrs.get("time_window", attrs.get("accumulation_window"))
        window = accumulation_window(name) or (parse_duration(stated) if stated else None)
        over_time, over_members = _OVER_TIME.search(methods), _OVER_MEMBERS.search(methods)
        statistic = over_time[1] if over_time else "sum" if window else "instant"
        ensemble = attrs.get("ensemble_statistic", over_members[1] if over_members else "")
        return cls(units if is_stated(units) else "", statistic, window, str(ensemble))

    def attrs(self) -> dict[str, str]:
        """The attributes that `Facts.of` reads back."""
        attrs = {
            "units": self.units,
            "cell_methods": "" if self.statistic == "instant" else f"time: {self.statistic}",
            "time_window": format_duration(self.window) if self.window else "",
            "ensemble_statistic": self.ensemble,
        }
        return {key: value for key, value in attrs.items() if value}

    @property
    def is_averaged(self) -> bool:
        """Whether it is a mean, an extreme or the like over time: not an instant or a total."""
        return self.statistic not in ("instant", "sum")

    def differs_in_time(self, other: "Facts") -> bool:
        """Whether the two are different statistics over time, or over different known periods."""
        windows = self.window and other.window and self.window != other.window
        return self.statistic != other.statistic or bool(windows)

    def describe_time(self) -> str:
        """`instantaneous`, `a mean over time` or `a sum over 6h`."""
        period = format_duration(self.window) if self.window else "time"
        instant = self.statistic == "instant"
        return "instantaneous" if instant else f"a {self.statistic} over {period}"


class Statement(NamedTuple):
    """One `[FILE:][VARIABLE.]FACT=VALUE`."""

    files: str  # a pattern for the file's name or path
    variable: str  # "" for all
    fact: str
    value: str

    def covers(self, origin: str) -> bool:
        """Whether it is about this file, or about a folder or ZIP file that it is in."""
        archive = origin.rpartition(":")[0]  # a member's origin is ARCHIVE:NAME
        names = (origin, *Path(origin).parts, archive, Path(archive).name)
        return any(fnmatchcase(name, self.files) or name == self.files for name in names)


Statements = tuple[Statement, ...]


def parse_statements(assume: Assume) -> Statements:
    """Check and take apart what `--assume` or `assume=` was given."""
    if isinstance(assume, Mapping):
        assume = [f"{key}={value}" for key, value in assume.items()]
    return tuple(map(_statement, [assume] if isinstance(assume, str) else assume or ()))


def _statement(text: str) -> Statement:
    key, _, value = (part.strip() for part in str(text).rpartition("="))
    files, _, key = key.rpartition(":")
    variable, _, fact = key.rpartition(".")
    choices = {"statistic": STATISTICS, "kind": ("analysis",)}
    if fact not in ("units", "window", *choices) or not value:
        raise GraphCastError(
            f"Cannot read the statement {text!r}. The facts are units, window, statistic and kind. "
            "State one like --assume tp.window=6h."
        )
    if fact in choices and value not in choices[fact]:
        raise GraphCastError(f"Cannot use {text!r}: {fact} can be {', '.join(choices[fact])}.")
    if fact == "units" and not variable:
        raise GraphCastError(f"Cannot use {text!r}. Name the variable, as in t2m.units=degC.")
    if fact == "window" and value not in ("run", "day"):
        parse_duration(value)
    return Statement(files.rstrip("/") or "*", variable, fact, value)
