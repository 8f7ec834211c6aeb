"""What the writer of a format does, and the part that NetCDF and Zarr have in common."""

from abc import ABC, abstractmethod
from collections.abc import Generator, Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import xarray as xr

from graphcast_lite.weather.writing import paths
from graphcast_lite.weather.writing.blocks import Block, Receipt, array_receipt, only_starts
from graphcast_lite.weather.writing.journal import Entry

UNDECODED: dict[str, Any] = {
    "decode_times": False,
    "decode_timedelta": False,
    "mask_and_scale": False,
}


class Writer(ABC):
    """Fills the draft at `path` with the forecast that `whole` describes.

    `kept` are the entries of an earlier run that are in the draft already, and are to stay.
    """

    BYTES_PER_VALUE = 4
    IS_FOLDER = False

    def __init__(self, path: Path, whole: xr.Dataset, kept: Sequence[Entry] = ()) -> None:
        self.path, self.whole = path, whole

    @classmethod
    @abstractmethod
    def intact(cls, path: Path, entries: Sequence[Entry]) -> Iterator[Entry]:
        """The entries up to the first whose block does not read back as it was written."""

    @abstractmethod
    def write(self, blocks: list[Block]) -> list[Receipt]:
        """Store blocks, so that they survive a kill."""

    @abstractmethod
    def finish(self, labels: xr.Dataset) -> None:
        """Add the coordinates that were not known at first, and mark the draft as finished."""

    @abstractmethod
    def close(self) -> None:
        """Release the file, finished or not."""

    def without_skipped_starts(self, entries: Sequence[Entry]) -> "Writer":
        """A writer, still to be finished, of a draft that has only the starts in `entries`."""
        return self


class ArrayWriter(Writer):
    """A format that has a place for every value from the outset, and stores float32 as it is."""

    @staticmethod
    @abstractmethod
    def open(path: Path) -> xr.Dataset:
        """The draft, lazily and with nothing decoded but which variables are coordinates."""

    @classmethod
    def read(cls, path: Path, entries: Sequence[Entry]) -> Generator[Block, None, None]:
        """The blocks that are in a draft."""
        with cls.open(path) as draft:
            for entry in entries:
                steps = slice(entry.first, entry.stop)
                fields = {
                    str(name): draft.variables[name][*entry.run, steps].values
                    for name in draft.data_vars
                }
                yield Block(entry.run, steps, fields, {})

    @classmethod
    def intact(cls, path: Path, entries: Sequence[Entry]) -> Iterator[Entry]:
        # Each library has its own exceptions for a damaged file.
        with suppress(Exception), closing(cls.read(path, entries)) as blocks:
            for entry, block in zip(entries, blocks, strict=True):
                if array_receipt(block) != entry.receipt:
                    return
                yield entry

    def without_skipped_starts(self, entries: Sequence[Entry]) -> Writer:
        """A dimension cannot shrink, so this copies. The first draft stays, in case of a kill."""
        starts = sorted({entry.run[-1] for entry in entries})
        places = {start: place for place, start in enumerate(starts)}
        self.close()
        path, whole = paths.copy_of(self.path), only_starts(self.whole, starts)
        paths.check_room(path, whole.nbytes)
        copy = type(self)(path, whole)
        try:
            for block in self.read(self.path, entries):
                copy.write([replace(block, run=(*block.run[:-1], places[block.run[-1]]))])
        except BaseException:
            copy.close()
            raise
        return copy
