"""The product options, as a user gives them and checked as far as that needs no forecast."""

import datetime
import hashlib
from collections.abc import Iterable
from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path

import numpy as np

from graphcast_lite.errors import GraphCastError
from graphcast_lite.products.daily import parse_timezone
from graphcast_lite.products.sites import Sites, SitesLike, read_sites
from graphcast_lite.products.thresholds import Threshold, parse_thresholds
from graphcast_lite.weather.selection import Selection
from graphcast_lite.weather.writing import check_output, check_writable

Names = str | Iterable[str]
Numbers = str | float | Iterable[float]


@dataclass(frozen=True, eq=False)
class Request:
    """What to make of a forecast. The default is the forecast itself."""

    selection: Selection = field(default_factory=Selection)
    sites: Sites | None = None
    timezone: datetime.tzinfo | None = None  # of daily values, and None without them
    summary: bool = False
    quantiles: tuple[float, ...] = ()
    thresholds: tuple[Threshold, ...] = ()
    files: tuple[Path, ...] = ()  # that were read, and which no output may replace

    @classmethod
    def parse(
        cls,
        variables: Names | None = None,
        levels: Numbers | None = None,
        region: Numbers | None = None,
        sites: SitesLike | None = None,
        daily: bool = False,
        timezone: str | datetime.tzinfo | None = None,
        summary: bool = False,
        quantiles: Numbers | None = None,
        threshold: Names | None = None,
    ) -> "Request":
        """From text as on the command line, or from lists. `extract` describes the options."""
        if timezone is not None and not daily:
            raise GraphCastError(
                "--timezone only sets the days of --daily. Add that, or leave it out."
            )
        if sites is not None and region is not None:
            raise GraphCastError("--sites and --region both say where. Give one of them.")
        thresholds = parse_thresholds(threshold)
        return cls(
            Selection.parse(variables, levels, region),
            None if sites is None else read_sites(sites),
            parse_timezone(timezone) if daily else None,
            summary or quantiles is not None or bool(thresholds),
            () if quantiles is None else _quantiles(quantiles),
            thresholds,
            (Path(sites),) if isinstance(sites, str | PathLike) else (),
        )

    def check_output(self, path: str | Path) -> None:
        """Refuse a `path` whose format cannot hold the result, or that is the file of sites."""
        check_output(path, True, self.files)
        if is_table(path):
            if self.sites is None:
                raise GraphCastError(
                    f"{path} would be a table of sites. Add --sites, or end the name in .nc."
                )
        else:
            check_writable(path, ())

    def describe(self) -> dict[str, str]:
        """The value of each option as text, to tell whether two requests are the same."""
        sites = self.sites and (list(self.sites.names), *self.sites.latitude, *self.sites.longitude)
        values = {
            **vars(self.selection),
            "sites": sites and hashlib.sha256(repr(sites).encode()).hexdigest()[:16],
            "daily": self.timezone,
            "summary": self.summary,
            "quantiles": self.quantiles,
            "threshold": [threshold.text for threshold in self.thresholds],
        }
        return {name: str(value) for name, value in values.items()}


def is_table(path: str | Path) -> bool:
    """Whether `path` names a CSV file."""
    return Path(path).suffix.lower() == ".csv"


def _quantiles(value: Numbers) -> tuple[float, ...]:
    try:
        items = value.split(",") if isinstance(value, str) else value
        numbers = sorted({round(float(x), 6) for x in (items if np.iterable(items) else [items])})
    except (ValueError, TypeError):
        numbers = []
    if not numbers or not all(0 <= number <= 1 for number in numbers):
        raise GraphCastError(
            f"Cannot use --quantiles {value}. Give numbers from 0 to 1, like 0.1,0.5,0.9."
        )
    return tuple(numbers)
