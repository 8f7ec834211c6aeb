"""Tables as people and spreadsheets save them: sites, storms' positions and observations."""

import csv
import io
import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from os import PathLike
from pathlib import Path

import numpy as np
import pandas as pd

from graphcast_lite.byte_sizes import format_size
from graphcast_lite.errors import GraphCastError
from graphcast_lite.weather.checks import list_some

LARGEST_FILE = 2**28
MOST_CELLS = 2**27  # the spare ones included
HEADER_WITHIN = 100  # lines
SPARE_CELLS = 20  # empty ones, to the right of the header's

# What people call the columns that we look for. Where a table has several, the first counts.
HEADINGS = {
    "name": "name site_name station_name storm_name site station storm location place city "
    "station_id site_id id",
    "latitude": "latitude lat",
    "longitude": "longitude lon long lng",
    "time": "valid_time time datetime date_time timestamp",
    "date": "date",
}
PLACE = ("name", "latitude", "longitude")

_UNITS = re.compile(r"(.*?)[ _]*[(\[](.*)[)\]]")
_FORMULA_GUARD = r"^'(?='*(?:\s*[=+\-@]|[\t\r]))"  # which our own tables put before such text


def split_heading(heading: str) -> tuple[str, str]:
    """The name and the units of a heading such as `Wind speed (m/s)`."""
    heading = unicodedata.normalize("NFKC", heading[:200])
    match = _UNITS.fullmatch(heading)
    name, units = match.groups() if match else (heading, "")
    return re.sub(r"[\s\-]+", "_", name.strip("# ")), units.strip()


def _find(headings: Sequence[str], column: str) -> list[int]:
    names = [re.sub(r"_(deg|degrees|dd|utc)$", "", split_heading(h)[0].lower()) for h in headings]
    for word in HEADINGS[column].split():
        if found := [i for i, n in enumerate(names) if n.replace("_", "") == word.replace("_", "")]:
            return found
    return []


@dataclass(frozen=True, eq=False)
class Table:
    """Cells as text, without surrounding spaces. The index holds each row's line or position."""

    origin: str
    cells: pd.DataFrame
    row_word: str = "line"

    @classmethod
    def read(cls, source: str | PathLike | pd.DataFrame | Mapping, needs: Sequence[str]) -> "Table":
        """A CSV file, a DataFrame or a mapping of names to positions, with the columns `needs`."""
        if isinstance(source, str | PathLike):
            table = cls(str(source), _read_file(Path(source).expanduser(), needs))
        else:
            table = cls("The table", _cells_of(source), "row")
        if missing := [column for column in needs if table.heading(column) is None]:
            raise _no_columns(table.origin, missing, table.cells.columns, needs)
        if table.cells.empty:
            raise GraphCastError(f"{table.origin} has no rows below its header. Add some.")
        return table

    def heading(self, column: str) -> str | None:
        """What this table calls one of the columns in `HEADINGS`, if it has it."""
        headings = list(self.cells.columns)
        found = [headings[i] for i in _find(headings, column)]
        if len(found) > 1:
            raise GraphCastError(f"{self.origin} has {len(found)} columns for {column}. Keep one.")
        return found[0] if found else None

    def text(self, column: str) -> pd.Series:
        """The cells of one of the columns in `HEADINGS`, or of the column with this heading."""
        return self.cells[column if column not in HEADINGS else self.heading(column)]

    def refuse(self, wrong: np.ndarray | pd.Series, column: str, reason: str) -> None:
        """Raise an error that names the first of the `wrong` cells of a column, if any is."""
        if len(cells := self.text(column)[np.asarray(wrong)]):
            more = f" {len(cells):,} rows have this fault." * (len(cells) > 1)
            where = f"{self.origin}, {self.row_word} {cells.index[0]}"
            raise GraphCastError(f"{where}: {column} {cells.iloc[0][:60]!r} {reason}.{more}")

    def names(self) -> np.ndarray:
        """The column of names, as text whatever they look like."""
        names = self.text("name").str.normalize("NFC")
        total = (names.index == names.index[-1]) & (names.iloc[-1].lower() in ("total", "sum"))
        self.refuse(total, "name", "looks like a row of totals. Remove it, or rename the place")
        self.refuse(names == "", "name", "is empty. Give every row a name")
        self.refuse(names.str.contains("\0", regex=False), "name", "is not text. Retype it")
        return names.str.replace(_FORMULA_GUARD, "", regex=True).to_numpy(object)

    def positions(self) -> tuple[np.ndarray, np.ndarray]:
        """Latitudes and longitudes, from forms such as `-59.9`, `59,9 S` or `59°54'S`."""
        latitude, longitude = self._degrees("latitude", "NS"), self._degrees("longitude", "EW")
        swapped = "is not within -90 to 90. Are latitude and longitude swapped? Correct it"
        self.refuse(np.abs(latitude) > 90, "latitude", swapped)
        self.refuse(np.abs(longitude) > 360, "longitude", "is not within -360 to 360. Correct it")
        return latitude, longitude

    def _degrees(self, column: str, sides: str) -> np.ndarray:
        codes, texts = pd.factorize(self.text(column))
        degrees = pd.to_numeric(texts, errors="coerce").to_numpy(float, copy=True)
        others = ~np.isfinite(degrees)
        degrees[others] = [_parse_degrees(text, sides) for text in texts[others]]
        degrees = degrees[codes]
        self.refuse(np.isnan(degrees), column, "is not in degrees. Write it like -59.91")
        units = split_heading(self.heading(column) or "")[1].lower()
        if not re.fullmatch(
            rf"(decimal)?[ _]?(°|dd|deg\w*?)?[ _]?({sides[0].lower()}|north|east)?|wgs ?84", units
        ):
            raise GraphCastError(
                f"{self.origin} gives {column} in {units!r}. Give degrees north and east, with "
                "a minus sign for south and west."
            )
        return degrees


def _parse_degrees(text: str, sides: str) -> float:
    text = text.upper().replace("\N{MINUS SIGN}", "-").replace(",", ".").removeprefix("'")
    number = r"(\d+\.?\d*|\.\d+)"
    match = re.fullmatch(
        rf"([-+{sides}]?)\s*(\d+\.?\d*(?:E[-+]\d+)?|\.\d+)\s*"
        rf"(?:[°º]\s*(?:{number}\s*['\u2032\u2019]\s*(?:{number}\s*(?:[\"\u2033\u201d]|''))?)?)?"
        rf"\s*([{sides}]?)",
        text[:60],
    )
    if not match or (match[1] and match[5]):
        return np.nan
    degrees, minutes, seconds = (float(part or 0) for part in match.group(2, 3, 4))
    sign = -1 if match[1] + match[5] in ("-", sides[1]) else 1
    return (
        sign * (degrees + minutes / 60 + seconds / 3600) if max(minutes, seconds) < 60 else np.nan
    )


def _cells_of(source: pd.DataFrame | Mapping) -> pd.DataFrame:
    if isinstance(source, Mapping):
        headings = list(map(str, islice(source, SPARE_CELLS)))
        if all(_find(headings, column) for column in PLACE):
            source = pd.DataFrame(source)
        elif all(np.shape(position) == (2,) for position in source.values()):
            source = pd.DataFrame([(k, *v) for k, v in source.items()], columns=list(PLACE))
    if not isinstance(source, pd.DataFrame):
        raise GraphCastError(
            f"Cannot read places from this {type(source).__name__}. Give a CSV file, a DataFrame, "
            'or a mapping such as {"Oslo": (59.9, 10.7)}.'
        )
    named = [name for name in source.index.names if name is not None and name not in source]
    frame = source.reset_index(named or None, drop=not named).reset_index(drop=True)
    cells = frame.astype(str).where(frame.notna(), "").apply(lambda column: column.str.strip())
    return cells.set_axis([str(heading).strip() for heading in cells.columns], axis=1)


def _read_file(path: Path, needs: Sequence[str]) -> pd.DataFrame:
    try:
        with path.open("rb") as file:
            data = file.read(LARGEST_FILE + 1)
        if len(data) > LARGEST_FILE:
            raise GraphCastError(f"{path} is over {format_size(LARGEST_FILE)}. Split it.")
        text = io.TextIOWrapper(io.BytesIO(data), "utf-8-sig")
        line, separator, headings = _find_header(path, text, needs)
        width, height = len(headings) + SPARE_CELLS, max(map(data.count, (b"\n", b"\r")))
        if width * height > MOST_CELLS:
            raise GraphCastError(f"{path} has over {MOST_CELLS // width:,} lines. Split it.")
        text.seek(0)
        list(islice(text, line - 1))  # The header is read again, as the row that sets the width.
        cells = pd.read_csv(
            text,
            sep=separator,
            names=range(width),
            dtype=str,
            na_filter=False,
            skip_blank_lines=False,
            skipinitialspace=True,
        )
    except OSError as error:
        raise GraphCastError(f"Cannot read {path}: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise GraphCastError(f'{path} is not UTF-8 text. Save it as "CSV UTF-8".') from None
    except pd.errors.ParserError:
        cause = "an unclosed quote, or a row with more cells than its header"
        raise GraphCastError(f"{path} has {cause}. Correct it.") from None
    return _rows_of_data(path, cells.set_axis(cells.index + line), headings, separator)


def _rows_of_data(
    path: Path, cells: pd.DataFrame, headings: list[str], separator: str
) -> pd.DataFrame:
    """Without empty rows, comments and the header, which joined files repeat."""
    cells = cells.loc[:, (cells.columns < len(headings)) | (cells != "").any()]
    cells = cells.apply(lambda column: column.str.strip())
    known = cells.iloc[:, : len(headings)]
    # A site may be called "#1", so only a line without a latitude can be a comment.
    comment = cells[0].str.startswith("#")
    latitudes = cells.loc[comment, _find(headings, "latitude")[0]]
    comment[comment] = np.isnan([_parse_degrees(text, "NS") for text in latitudes])
    rows = (cells != "").any(axis=1) & ~comment & (known != headings).any(axis=1)
    last = max(i for i, heading in enumerate(headings) if heading)
    if (long := rows & (cells.iloc[:, last + 1 :] != "").any(axis=1)).any():
        raise GraphCastError(
            f"{path}, line {long.idxmax()}, has more cells than the header. Put quotes around a "
            f"name that contains {separator!r}, and write decimals with a point."
        )
    return known[rows].set_axis(headings, axis=1)


def _find_header(
    path: Path, lines: Iterable[str], needs: Sequence[str]
) -> tuple[int, str, list[str]]:
    """Read up to the line that names the columns. Gives its number, its separator and its cells."""
    best: tuple[int, list[str]] = (-1, [])
    for number, line in enumerate(islice(lines, HEADER_WITHIN), 1):
        for separator in ",;\t|":
            cells = next(csv.reader([line[:100_000]], delimiter=separator, skipinitialspace=True))
            headings = [cell.strip() for cell in cells]
            found = sum(bool(_find(headings, column)) for column in needs)
            if found == len(needs):
                return number, separator, headings
            best = max(best, (found, headings), key=lambda pair: (pair[0], len(pair[1])))
    missing = [column for column in needs if not _find(best[1], column)]
    raise _no_columns(str(path), missing, best[1], needs)


def _no_columns(
    origin: str, missing: Sequence[str], headings: Iterable[str], needs: Sequence[str]
) -> GraphCastError:
    found = list_some(repr(heading[:30]) for heading in headings if heading) or "nothing"
    return GraphCastError(
        f"{origin} has no column for {' or '.join(missing)}; found {found}. "
        f"It needs a header line such as {','.join(needs)}."
    )
