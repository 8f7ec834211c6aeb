"""What the writers of all formats are told: the shape of the whole, and blocks to fill it."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from graphcast_lite.weather.forecasts import LEAD, run_coordinates
from graphcast_lite.weather.reading.pieces import UNFINISHED

CHUNK_BYTES = 2**20  # Large enough to write at the disk's speed, small enough to read one map.

Run = tuple[int, ...]  # positions along ([number,] time)


@dataclass(frozen=True, eq=False)
class Block:
    """Consecutive steps of one run. Every array has the steps as its first axis."""

    run: Run
    steps: slice
    fields: dict[str, np.ndarray]
    labels: dict[str, np.ndarray]  # coordinates that vary with the start or step: `source_step`

    @property
    def index(self) -> tuple[int | slice, ...]:
        """Where the block lies in a field of the whole forecast."""
        return (*self.run, self.steps)

    @property
    def nbytes(self) -> int:
        """The size of the fields."""
        return sum(values.nbytes for values in self.fields.values())


class Receipt(NamedTuple):
    """What a writer needs to check later that a block is intact."""

    size: int
    checksum: int


def array_receipt(block: Block) -> Receipt:
    """The receipt for a format that stores float32 as it is: the sum of the bit patterns."""
    sums = (values.view(np.uint32).sum(dtype=np.uint32) for values in block.fields.values())
    return Receipt(block.nbytes, sum(map(int, sums)))


def step_dimension(data: xr.Dataset | xr.DataArray) -> str:
    """The dimension after `time`: the lead, or `day` in daily values."""
    dims = (data if isinstance(data, xr.DataArray) else next(iter(data.values()))).dims
    return str(dims[dims.index("time") + 1])


def whole_forecast(
    piece: xr.Dataset, starts: ArrayLike, steps: ArrayLike, members: ArrayLike | None
) -> xr.Dataset:
    """The forecast that `piece` is part of, all NaN and taking no memory."""
    step = step_dimension(piece)
    coords = run_coordinates(starts, steps if step == LEAD else [], members)
    if step != LEAD:
        del coords[LEAD], coords["valid_time"]
        coords[step] = xr.Variable(step, np.asarray(steps), piece[step].attrs)
    sizes = dict(piece.sizes) | {name: labels.size for name, labels in coords.items()}
    fields = {
        name: (
            field.dims,
            np.broadcast_to(np.float32("nan"), [sizes[d] for d in field.dims]),
            field.attrs,
        )
        for name, field in piece.data_vars.items()
    }
    fixed = {
        name: c.variable for name, c in piece.coords.items() if coords.keys().isdisjoint(c.dims)
    }
    return xr.Dataset(fields, {**coords, **fixed}, piece.attrs)


def only_starts(whole: xr.Dataset, starts: list[int]) -> xr.Dataset:
    """`whole` with the starts at these positions, still taking no memory."""
    labels = whole.coords.to_dataset().isel(time=starts).coords
    return whole.isel(time=slice(len(starts))).assign_coords(labels)


def skeleton(whole: xr.Dataset) -> xr.Dataset:
    """The coordinates and attributes, marked unfinished, for xarray to start a file with."""
    header = whole.drop_vars(list(whole.data_vars)).reset_coords().copy()
    header.attrs[UNFINISHED] = "Writing has not ended. Whatever it did not reach is NaN."
    for variable in header.variables.values():
        variable.encoding = {"_FillValue": None}  # CF allows no gaps in coordinates.
    return header


def field_attributes(field: xr.DataArray) -> dict[str, object]:
    """A field's attributes, with CF's list of its auxiliary coordinates."""
    auxiliary = " ".join(str(name) for name in field.coords if name not in field.dims)
    return {**field.attrs, "coordinates": auxiliary} if auxiliary else field.attrs


def chunk_shape(field: xr.DataArray) -> tuple[int, ...]:
    """Whole maps; on a small grid, several levels and then several steps together."""
    chunks = {d: n if d in ("latitude", "longitude", "site") else 1 for d, n in field.sizes.items()}
    # A forecast's chunk never spans two runs. Weather has no runs, and is chunked along time.
    step = next((dim for dim in (LEAD, "day") if dim in chunks), "time")
    for dim in ("level", step):
        if dim in chunks:
            room = max(1, CHUNK_BYTES // (4 * math.prod(chunks.values())))
            pieces = math.ceil(field.sizes[dim] / room)
            chunks[dim] = math.ceil(field.sizes[dim] / pieces)  # even, as a short one is padded
    return tuple(chunks.values())
