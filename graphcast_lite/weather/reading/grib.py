"""GRIB 1 and 2, message by message.

Real files mix level types, steps and windows in ways that fit no single array, so we use
cfgrib's messages and not its Datasets. That also leaves no index file beside the data.
"""

import threading
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pandas as pd

from graphcast_lite.errors import GraphCastError
from graphcast_lite.weather.reading.grib_grids import layout_of, values_of
from graphcast_lite.weather.reading.grib_headers import credit, headers
from graphcast_lite.weather.reading.grib_meaning import Meaning, meaning_of
from graphcast_lite.weather.reading.layouts import Layout
from graphcast_lite.weather.reading.pieces import Piece, Unreadable, reading_values, say_once

if TYPE_CHECKING:
    from cfgrib import FileStream, Message

_LOCK = threading.Lock()  # cfgrib switches ecCodes' global multi-field mode on and off
_MAX_KINDS = 50_000
# GRIB has no attributes, so this is how we know ours: from research, at no centre, by no process.
OUR_KEYS = {"centre": 255, "productionStatusOfProcessedData": 2, "generatingProcessIdentifier": 255}


class _Kind(NamedTuple):
    """All that a header says, but for the time of the run."""

    meaning: Meaning
    layout: Layout
    levels: np.ndarray | None
    about: dict[str, str]


_kinds: dict[bytes, _Kind | str | None] = {}  # or why we cannot read it, or None if we need not


@dataclass(frozen=True, slots=True)
class _MessageReader:
    """A Piece's `read` for one message."""

    stream: "FileStream"
    address: tuple[int, int]
    origin: str
    layout: Layout

    def __call__(self, times: np.ndarray, levels: np.ndarray) -> np.ndarray:
        with reading_values(self.origin), _LOCK:
            values = values_of(self.stream[self.address])
        values = self.layout.arrange(values)
        return np.broadcast_to(values, (len(times), len(levels), *values.shape))

    def precision(self) -> float:
        """The spacing of the values that this message's packing can hold."""
        with reading_values(self.origin), _LOCK:
            message = self.stream[self.address]
            if "ieee" in message["packingType"] or not message["bitsPerValue"]:
                return 0.0
            return 2.0 ** message["binaryScaleFactor"] / 10.0 ** message["decimalScaleFactor"]


def grib_pieces(path: Path, origin: str) -> list[Piece]:
    """One piece for each message on pressure levels or near the surface."""
    try:
        import cfgrib
        import eccodes
    except (ImportError, RuntimeError) as error:
        raise Unreadable("GRIB needs the `grib` extra: pip install cfgrib eccodes") from error
    stream = cfgrib.FileStream(str(path), errors="raise")
    pieces = []
    reasons: dict[str, None] = {}  # for leaving messages out, in the order met
    try:
        with _LOCK:
            for address, run, digest in headers(path, lambda start: stream[start]["totalLength"]):
                if digest not in _kinds:
                    if len(_kinds) > _MAX_KINDS:
                        _kinds.clear()
                    _kinds[digest] = _describe(stream[address])
                if isinstance(kind := _kinds[digest], str):
                    reasons[kind] = None
                elif kind:
                    read = _MessageReader(stream, address, origin, kind.layout)
                    pieces.append(_piece(kind, run, read))
    except GraphCastError:
        raise
    except (eccodes.GribInternalError, EOFError, KeyError, ValueError, OverflowError) as error:
        raise Unreadable(f"it is truncated or damaged ({error}).") from error
    if not pieces:
        raise Unreadable(
            next(iter(reasons), "it has no fields on pressure levels or at the surface.")
        )
    for reason in reasons:
        say_once(f"Leaving out part of a GRIB file: {reason}")
    return pieces


def _piece(kind: _Kind, run: tuple[int, ...], read: _MessageReader) -> Piece:
    field, _, member, step, preliminary = kind.meaning
    return Piece(
        field,
        _valid_time(run, step),
        kind.levels,
        kind.layout.grid,
        read,
        read.origin,
        member=member,
        step=step,
        preliminary=preliminary,
        precision=read.precision,
        about=kind.about,
    )


def _describe(message: "Message") -> _Kind | str | None:
    try:
        layout, meaning = layout_of(message), meaning_of(message)
    except Unreadable as error:
        return str(error)
    if meaning is None:
        return None
    levels = None if meaning.pressure is None else _level(meaning.pressure)
    return _Kind(meaning, layout, levels, _about(message))


def _about(message: "Message") -> dict[str, str]:
    """The global attributes that one of our own forecasts would have in another format."""
    from eccodes import codes_get_message

    if any(message.get(f"{key}:int") != value for key, value in OUR_KEYS.items()):
        return {}
    text = credit(codes_get_message(message.codes_id))
    return {"graphcast_lite_version": ""} | ({"license": text} if text else {})


@lru_cache(maxsize=4096)  # messages share their labels
def _valid_time(run: tuple[int, ...], step: np.timedelta64) -> np.ndarray:
    return np.array([(pd.Timestamp(*run).as_unit("ns") + step).to_datetime64()])


@lru_cache(maxsize=4096)
def _level(pressure: float) -> np.ndarray:
    return np.array([pressure])
