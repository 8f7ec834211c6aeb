"""Writing GRIB 2: one message for each map."""

import os
import zlib
from collections.abc import Iterator, Sequence
from itertools import takewhile
from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr

from graphcast_lite.weather.forecasts import LEAD
from graphcast_lite.weather.reading.grib_headers import CREDIT_MARK
from graphcast_lite.weather.variables import accumulation_window
from graphcast_lite.weather.writing.blocks import Block, Receipt
from graphcast_lite.weather.writing.grib_keys import (
    SINCE_START,
    check_grib,
    height_keys,
    time_keys,
    variable_keys,
)
from graphcast_lite.weather.writing.journal import Entry
from graphcast_lite.weather.writing.writer import Writer

MM_PER_M = 1000
BITS = 16
MISSING = 1e30


class GribWriter(Writer):
    """See `Writer`. Messages are appended, so a file resumes by cutting off its end."""

    BYTES_PER_VALUE = BITS // 8

    def __init__(self, path: Path, whole: xr.Dataset, kept: Sequence[Entry] = ()) -> None:
        super().__init__(path, whole)
        self.members = whole["number"].values if "number" in whole.dims else None
        grid = whole.get("latitude", ()), whole.get("longitude", ())
        check_grib(map(str, whole.data_vars), *grid, self.members, map(str, whole.dims))
        self.starts, self.leads = whole.time.values, whole[LEAD].values
        self.levels = whole.level.values.tolist() if "level" in whole.dims else []
        self.credit = str(whole.attrs.get("license", "")).encode()
        described = {name: variable_keys(field) for name, field in whole.data_vars.items()}
        # A new message costs ten times as much as filling a small one, so each is refilled.
        self.messages = {name: _Message(keys) for name, keys in described.items()}
        os.truncate(path, sum(entry.receipt.size for entry in kept))

    @classmethod
    def intact(cls, path: Path, entries: Sequence[Entry]) -> Iterator[Entry]:
        with path.open("rb") as file:
            yield from takewhile(
                lambda entry: zlib.crc32(file.read(entry.receipt.size)) == entry.receipt.checksum,
                entries,
            )

    def write(self, blocks: list[Block]) -> list[Receipt]:
        end, receipts = self.path.stat().st_size, []
        try:
            with self.path.open("ab") as file:
                for block in blocks:
                    size = checksum = 0
                    for message in self._messages(block):
                        message = _with_local_section(message, self.credit)
                        size, checksum = size + file.write(message), zlib.crc32(message, checksum)
                    receipts.append(Receipt(size, checksum))
        except OSError:
            os.truncate(self.path, end)  # Readers would fail on half a message.
            raise
        return receipts

    def finish(self, labels: xr.Dataset) -> None:
        """GRIB has no header to complete."""

    def close(self) -> None:
        while self.messages:
            self.messages.popitem()[1].release()

    def _messages(self, block: Block) -> Iterator[bytes]:
        start = pd.Timestamp(self.starts[block.run[-1]])
        run = {key: getattr(start, key) for key in ("year", "month", "day", "hour", "minute")}
        if self.members is not None:
            run["perturbationNumber"] = int(self.members[block.run[0]])
        for step, lead in enumerate(self.leads[block.steps]):
            for name, values in block.fields.items():
                window = lead if name == SINCE_START else accumulation_window(name)
                keys = {**run, **time_keys(start, lead, window)}
                message = self.messages[name]
                if values.ndim == 3:
                    yield message.encode(keys, values[step] * (MM_PER_M if window else 1))
                    continue
                for level, field in zip(self.levels, values[step], strict=True):
                    yield message.encode(keys | height_keys(round(100 * level)), field)


def _with_local_section(message: bytes, text: bytes) -> bytes:
    """Add `text` as section 2, which is free for local use. ecCodes has no key to do so."""
    if not text:
        return message
    text = CREDIT_MARK + text
    section = (5 + len(text)).to_bytes(4) + b"\x02" + text
    after = 16 + int.from_bytes(message[16:20])  # the end of section 1
    length = (len(message) + len(section)).to_bytes(8)
    return b"".join([message[:8], length, message[16:after], section, message[after:]])


class _Message:
    """One of ecCodes' messages."""

    def __init__(self, keys: dict[str, int]) -> None:
        import eccodes

        self.codes, self.handle = eccodes, eccodes.codes_grib_new_from_samples("GRIB2")
        self.set(keys)
        eccodes.codes_set(self.handle, "missingValue", MISSING)

    def set(self, keys: dict[str, int]) -> None:
        for key, value in keys.items():
            self.codes.codes_set_long(self.handle, key, value)

    def encode(self, keys: dict[str, int], field: np.ndarray) -> bytes:
        values = field[::-1].astype(np.float64).ravel()
        nan_mask = np.isnan(values)
        values[nan_mask] = MISSING
        if nan_mask.any() != self.codes.codes_get_long(self.handle, "bitmapPresent"):
            self.set({"bitmapPresent": int(nan_mask.any())})
        self.set({**keys, "bitsPerValue": BITS})  # A constant field will have set it to 0.
        self.codes.codes_set_values(self.handle, values)
        return self.codes.codes_get_message(self.handle)

    def release(self) -> None:
        self.codes.codes_release(self.handle)
