"""Walking a GRIB file by the lengths in its headers, without reading any values.

ecCodes reads a whole message, and takes milliseconds to name it. In an archive, most headers
repeat but for their date, so it needs to be asked only once about each kind.
"""

import hashlib
import mmap
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

from graphcast_lite.weather.reading.pieces import Unreadable

# Section 2 of our messages starts with this. ecCodes takes its two zeros for "no local template".
CREDIT_MARK = b"\0\0license: "
_DAMAGED = "it is truncated or damaged. Download it again."


class Header(NamedTuple):
    """One field."""

    address: tuple[int, int]  # the message's offset, and which of its fields this is
    run: tuple[int, ...]  # year, month, day, hour, minute, and in GRIB 2 the second
    kind: bytes  # equal for fields whose headers differ only in `run`


def headers(path: Path, measure: Callable[[int], int]) -> Iterator[Header]:
    """Every field. `measure` gives the length of a GRIB 1 message too long to state its own."""
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        start = data.find(b"GRIB", 0)
        while start >= 0:
            edition = _number(data, start + 7, 1)
            length = _number(data, start + 4, 3) if edition == 1 else _number(data, start + 8, 8)
            if edition == 1 and length >= 2**23:
                length = measure(start)
            end = start + length
            if edition not in (1, 2) or length < 32 or data[end - 4 : end] != b"7777":
                raise Unreadable(_DAMAGED)
            yield from _edition_1(data, start) if edition == 1 else _edition_2(data, start, end - 4)
            start = data.find(b"GRIB", end)  # there may be padding


def credit(message: bytes) -> str:
    """The licence text in one of our own messages, or ""."""
    start = 16 + int.from_bytes(message[16:20])  # of section 2
    text = message[start + 4 : start + int.from_bytes(message[start : start + 4])]
    mark = b"\x02" + CREDIT_MARK
    return text.removeprefix(mark).decode(errors="replace") if text.startswith(mark) else ""


def _number(data: mmap.mmap, start: int, size: int) -> int:
    return int.from_bytes(data[start : start + size])


def _digest(*parts: bytes) -> bytes:
    return hashlib.blake2b(b"".join(parts), digest_size=16).digest()


def _edition_1(data: mmap.mmap, start: int) -> Iterator[Header]:
    after = start + 8 + _number(data, start + 8, 3)
    product = data[start + 8 : after]
    if len(product) < 28:
        raise Unreadable(_DAMAGED)
    grid = data[after : after + _number(data, after, 3)] if product[7] & 0x80 else b""
    run = (100 * (product[24] - 1) + product[12], *product[13:17])
    yield Header((start, 0), run, _digest(product[:12], product[17:], grid))


def _edition_2(data: mmap.mmap, start: int, end: int) -> Iterator[Header]:
    """Sections 1 to 4 describe a field and 7 holds it. NCEP repeats some, to pair u with v."""
    sections = {0: data[start : start + 8]}
    position, field, run = start + 16, 0, None
    while position < end:
        length, number = _number(data, position, 4), data[position + 4]
        if not 5 <= length <= end - position or (run is None and (number != 1 or length < 21)):
            raise Unreadable(_DAMAGED)
        if number <= 4:
            sections[number] = data[position : position + length]
        if number == 6:  # the kind of bitmap
            sections[number] = data[position + 5 : position + 6]
        if run is None:
            run = (_number(data, position + 12, 2), *sections[1][14:19])
            sections[1] = sections[1][:12] + sections[1][19:]
        if number == 7:
            yield Header((start, field), run, _digest(*sections.values()))
            field += 1
        position += length
