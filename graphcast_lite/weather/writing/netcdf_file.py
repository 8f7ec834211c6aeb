"""NetCDF 4, filled block by block."""

import math
import os
from collections.abc import Sequence
from contextlib import closing, suppress
from pathlib import Path

import netCDF4
import numpy as np
import xarray as xr

# HDF5 is not thread-safe, and the model may be reading its next start from a NetCDF file.
from xarray.backends.netCDF4_ import NETCDF4_PYTHON_LOCK as HDF5_LOCK

from graphcast_lite.weather.reading.pieces import UNFINISHED
from graphcast_lite.weather.writing import paths
from graphcast_lite.weather.writing.blocks import (
    Block,
    Receipt,
    array_receipt,
    chunk_shape,
    field_attributes,
    skeleton,
)
from graphcast_lite.weather.writing.journal import Entry
from graphcast_lite.weather.writing.writer import UNDECODED, ArrayWriter


class NetCDFWriter(ArrayWriter):
    """See `Writer`."""

    def __init__(self, path: Path, whole: xr.Dataset, kept: Sequence[Entry] = ()) -> None:
        super().__init__(path, whole)
        self.chunk_bytes = sum(4 * math.prod(chunk_shape(field)) for field in whole.values())
        if kept:
            self._copy(kept)
        else:
            self._create()

    @staticmethod
    def open(path: Path) -> xr.Dataset:
        return xr.open_dataset(path, engine="netcdf4", **UNDECODED)

    def _copy(self, kept: Sequence[Entry]) -> None:
        """After a kill, HDF5's index may point at space that it would hand out again."""
        copy = paths.copy_of(self.path)
        paths.check_room(copy, sum(entry.receipt.size for entry in kept))
        with closing(NetCDFWriter(copy, self.whole)) as writer:
            for block in self.read(self.path, kept):
                writer.write([block])
        copy.replace(self.path)
        with HDF5_LOCK:
            self.file = netCDF4.Dataset(self.path, "a")
            self.file.set_auto_maskandscale(False)
            for name in self.whole.data_vars:
                self.file[str(name)].set_var_chunk_cache(1)

    def _create(self) -> None:
        skeleton(self.whole).to_netcdf(self.path, engine="netcdf4")
        with HDF5_LOCK:
            self.file = netCDF4.Dataset(self.path, "a")
            for name, field in self.whole.data_vars.items():
                # The default cache would hold on to 64 MB a variable that nobody reads again.
                variable = self.file.createVariable(
                    str(name),
                    "f4",
                    tuple(map(str, field.dims)),
                    fill_value=np.float32("nan"),
                    chunksizes=chunk_shape(field),
                    chunk_cache=1,
                )
                variable.setncatts(field_attributes(field))
                variable.set_auto_maskandscale(False)
            self.file.sync()

    def write(self, blocks: list[Block]) -> list[Receipt]:
        self._check_room(sum(block.nbytes + self.chunk_bytes for block in blocks) + 2**16)
        for block in blocks:
            for name, values in block.fields.items():
                with HDF5_LOCK:
                    self.file[name][block.index] = values
        with HDF5_LOCK:
            self.file.sync()  # From here on these steps survive a kill.
        return [array_receipt(block) for block in blocks]

    def finish(self, labels: xr.Dataset) -> None:
        with HDF5_LOCK:
            self.file.delncattr(UNFINISHED)
            self.file.close()
        if labels.variables:
            labels.to_netcdf(self.path, mode="a", engine="netcdf4")

    def close(self) -> None:
        with HDF5_LOCK, suppress(RuntimeError):  # A failed `write` has been reported already.
            if self.file.isopen():
                self.file.close()

    def _check_room(self, size: int) -> None:
        """Meet a full disk or quota here: if HDF5 meets it, the whole file becomes unreadable."""
        if hasattr(os, "posix_fallocate"):
            with self.path.open("r+b") as file:
                end = file.seek(0, os.SEEK_END)
                try:
                    os.posix_fallocate(file.fileno(), end, size)
                finally:
                    file.truncate(end)
