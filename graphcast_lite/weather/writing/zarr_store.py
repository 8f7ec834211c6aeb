"""Zarr, in format 2, which old and new readers open without a warning."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import xarray as xr
import zarr
from zarr.storage import LocalStore  # A bare path with `::` in it is taken for a chain of URLs.

from graphcast_lite.weather.reading.pieces import UNFINISHED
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


class ZarrWriter(ArrayWriter):
    """See `Writer`. No chunk spans two runs, so a store resumes in place."""

    IS_FOLDER = True

    def __init__(self, path: Path, whole: xr.Dataset, kept: Sequence[Entry] = ()) -> None:
        super().__init__(path, whole)
        if not kept:
            create_store(path, whole)
        self.arrays = open_arrays(path, whole)

    @staticmethod
    def open(path: Path) -> xr.Dataset:
        return xr.open_zarr(LocalStore(path), chunks=None, consolidated=False, **UNDECODED)

    def write(self, blocks: list[Block]) -> list[Receipt]:
        for block in blocks:
            for name, values in block.fields.items():
                self.arrays[name][block.index] = values
        return [array_receipt(block) for block in blocks]

    def finish(self, labels: xr.Dataset) -> None:
        if labels.variables:
            labels = labels.assign_attrs(open_group(self.path).attrs)
            labels.attrs.pop("coordinates", None)  # from a run that was killed at this point
            labels.to_zarr(LocalStore(self.path), mode="a", zarr_format=2, consolidated=False)
        finish_store(self.path)

    def close(self) -> None:
        """A store keeps no file open."""


def create_store(path: Path, whole: xr.Dataset) -> None:
    """Make an unfinished store with the coordinates of `whole`, and its fields yet to be filled."""
    skeleton(whole).to_zarr(LocalStore(path), mode="w", zarr_format=2, consolidated=False)
    group = open_group(path)
    for name, field in whole.data_vars.items():
        attributes = {k: np.asarray(v).tolist() for k, v in field_attributes(field).items()}
        group.create_array(
            str(name),
            shape=field.shape,
            chunks=chunk_shape(field),
            dtype="f4",
            fill_value=np.nan,
            compressors=None,  # Weather in float32 barely shrinks, and slowly.
            attributes={**attributes, "_ARRAY_DIMENSIONS": list(map(str, field.dims))},
        )
    zarr.consolidate_metadata(LocalStore(path), zarr_format=2)


def open_arrays(path: Path, whole: xr.Dataset) -> dict[str, zarr.Array]:
    """The fields of an unfinished store, to write to."""
    for scratch in path.glob("*/*.partial"):  # zarr's, from a killed run
        scratch.unlink()
    with zarr.config.set({"array.write_empty_chunks": True}):  # spares a search for NaN
        return {
            name: zarr.open_array(LocalStore(path), path=name, mode="r+", zarr_format=2)
            for name in map(str, whole.data_vars)
        }


def finish_store(path: Path, *attributes: str) -> None:
    """Remove the mark of an unfinished store, and these other attributes."""
    attrs = open_group(path).attrs
    attrs.put({key: attrs[key] for key in attrs if key not in (UNFINISHED, *attributes)})
    zarr.consolidate_metadata(LocalStore(path), zarr_format=2)


def open_group(path: Path) -> zarr.Group:
    """The root of a store that is being written."""
    return zarr.open_group(LocalStore(path), mode="r+", zarr_format=2, use_consolidated=False)
