"""Numbers and times in a user's table. What can be read in two ways is refused."""

import re

import numpy as np
import pandas as pd

from graphcast_lite.errors import GraphCastError
from graphcast_lite.products.csv_input import Table, split_heading

GAPS = ("", "na", "n/a", "#n/a", "nan", "null", "none", "missing", "m", "-", "--", "\N{EM DASH}")

_NUMBER = r"[-+]?(?:\d*|[1-9]\d{{0,2}}(?:[{thousands}]\d{{3}})+)(?:[{point}]\d*)?(?:[eE][-+]?\d+)?"
_DAY_AND_MONTH = r"^(\d{1,2})([-/.]) ?(\d{1,2})[-/.] ?(\d{4}|\d{2})\b"


def numbers(table: Table, heading: str) -> np.ndarray:
    """A column of numbers with a decimal point or a decimal comma, and NaN in its gaps."""
    codes, distinct = pd.factorize(table.cells[heading])
    texts = pd.Series(distinct, dtype=str).str.replace("\N{MINUS SIGN}", "-")
    gaps = texts.str.lower().isin(GAPS).to_numpy()
    readings = {point: _read(texts, point) for point in ".,"}
    failures = {point: (np.isnan(values) & ~gaps)[codes] for point, values in readings.items()}
    if any(failed.any() for failed in failures.values()):
        point = min(failures, key=lambda point: failures[point].sum())
        table.refuse(failures[point], heading, "is not a number. Correct it, or leave it empty")
        return readings[point][codes]
    # Such as 1,013 or 1.013. The coordinates, which are never thousands, may settle it.
    places = "".join([*table.text("latitude").unique(), *table.text("longitude").unique()])
    differ = (readings["."] != readings[","]) & ~gaps
    marks = {mark for mark in ".," if mark in places}
    if len(marks) != 1 and texts[differ].str.contains(",").any():
        table.refuse(differ[codes], heading, "may have decimals or thousands. Write it like 1013.2")
    return readings["," if marks == {","} else "."][codes]


def _read(texts: pd.Series, point: str) -> np.ndarray:
    thousands = ".,".replace(point, "") + " '\u00a0\u202f\u2019"
    fits = texts.str.fullmatch(_NUMBER.format(point=point, thousands=thousands))
    plain = texts.where(fits, "").str.translate(str.maketrans(point, ".", thousands))
    values = pd.to_numeric(plain, errors="coerce").to_numpy(float)
    return np.where(np.isfinite(values), values, np.nan)


def times(table: Table) -> np.ndarray:
    """The column of times, or those of date and time together. They are UTC unless they say."""
    headings = [heading for column in ("date", "time") if (heading := table.heading(column))]
    for heading in headings:
        if (zone := split_heading(heading)[1]).upper() not in ("", "UTC", "GMT", "Z"):
            raise GraphCastError(
                f"{table.origin} gives {heading!r} in {zone}. Give times in UTC, or with their "
                "offset, like 2024-01-31T07:00+01:00."
            )
    heading, text = headings[-1], table.cells[headings[-1]]
    if len(headings) == 2 and text.str.match(r"\d\d?:\d\d").all():
        text = table.cells[headings[0]] + " " + text
    codes, distinct = pd.factorize(text)
    texts = pd.Series(distinct, dtype=str)
    like = "Write it like 2024-01-31T06:00"
    readings = [_read_times(texts, day_first) for day_first in (True, False)]
    best = min(readings, key=lambda reading: np.isnat(reading).sum())
    table.refuse(np.isnat(best)[codes], heading, f"is not a date and time. {like}")
    if not np.isnat(np.stack(readings)).any():
        differ = (readings[0] != readings[1])[codes]
        table.refuse(differ, heading, f"may have the day or the month first. {like}")
    if not (texts.str.contains(r":|\dT\d| \d\d?Z?$") | texts.str.fullmatch(r"\d{10,14}")).any():
        table.refuse(codes == 0, heading, f"has no time of day. {like}")
    return best[codes]


def _read_times(texts: pd.Series, day_first: bool) -> np.ndarray:
    def year_first(match: re.Match) -> str:
        first, separator, second, year = match.groups()
        day, month = (first, second) if day_first or separator == "." else (second, first)
        return f"{year}-{month:0>2}-{day:0>2}" if len(year) == 4 else "a year needs four digits"

    texts = texts.str.replace(_DAY_AND_MONTH, year_first, regex=True)
    texts = texts.str.replace(r"^(\d{8})(\d{2}|\d{4}|\d{6})$", r"\1T\2", regex=True)
    texts = texts.str.replace(r" ?(UTC|GMT)(?=$|[-+])", "", regex=True)
    read = pd.to_datetime(texts, format="ISO8601", utc=True, errors="coerce")
    # Such as 31 Jan 2024 6:00 PM. A zone's abbreviation may mean several, so none is taken.
    year_first_or_month_named = texts.str.contains(r"^\d{4}[-/]\d\d?[-/]\d|[A-Za-z]{3}.*\d{4}")
    others = read.isna() & year_first_or_month_named & texts.str.contains(r"(?i)(?:\d|[ap]m)$")
    others &= ~texts.str.match(r"\d{4}-(?:1[3-9]|[2-9]\d)")  # dateutil would swap day and month
    mixed = pd.to_datetime(texts[others], format="mixed", utc=True, errors="coerce")
    result = read.dt.tz_localize(None).to_numpy("M8[s]", copy=True)
    result[others] = mixed.dt.tz_localize(None).to_numpy("M8[s]")
    usable = (result > np.datetime64("1700")) & (result < np.datetime64("2262"))
    return np.where(usable, result, np.datetime64("NaT", "s")).astype("M8[ns]")
