"""From a stream of pieces to blocks, written in a second thread while the next are computed."""

import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor

import numpy as np
import xarray as xr

from graphcast_lite.weather.writing.blocks import Block, step_dimension

# A write has a fixed cost, so small steps are buffered, up to this size or for this long.
BATCH_BYTES = 8 * 2**20
BATCH_SECONDS = 1.0


def as_blocks(pieces: Iterable[xr.Dataset], whole: xr.Dataset) -> Iterator[Block]:
    """Each piece, of one member, start and step, with its place in `whole`."""
    dims = [dim for dim in ("number", "time", step_dimension(whole)) if dim in whole.dims]
    places = {dim: whole.indexes[dim] for dim in dims}
    names, known = [str(name) for name in whole.data_vars], set(whole.variables)
    for piece in pieces:
        variables = piece.variables
        *run, step = (places[dim].get_loc(variables[dim].values[0]) for dim in dims)
        fields = {n: np.asarray(variables[n].values[(0,) * len(run)], np.float32) for n in names}
        labels = {str(n): v.values.reshape(1) for n, v in variables.items() if n not in known}
        yield Block(tuple(map(int, run)), slice(int(step), int(step) + 1), fields, labels)


def write_behind(blocks: Iterable[Block], write: Callable[[list[Block]], None]) -> None:
    """Call `write` on batches of `blocks`, in which the steps of each run are joined."""
    batch: list[Block] = []
    size, due = 0, 0.0
    busy: Future | None = None
    with ThreadPoolExecutor(1) as thread:
        try:
            for block in blocks:
                batch.append(block)
                size += block.nbytes
                if size >= BATCH_BYTES or time.monotonic() >= due:
                    if busy:
                        busy.result()
                    ready, batch, size, due = batch, [], 0, time.monotonic() + BATCH_SECONDS
                    busy = thread.submit(lambda steps: write(_joined(steps)), ready)
        finally:  # Whatever stopped the forecast, the steps before it are worth keeping.
            if busy:
                busy.result()
            if batch:
                thread.submit(write, _joined(batch)).result()


def _joined(batch: list[Block]) -> list[Block]:
    runs = defaultdict(list)
    for block in batch:
        runs[block.run].append(block)
    return [
        Block(
            run,
            slice(blocks[0].steps.start, blocks[-1].steps.stop),
            _concatenated([block.fields for block in blocks]),
            _concatenated([block.labels for block in blocks]),
        )
        for run, blocks in runs.items()
    ]


def _concatenated(parts: list[dict[str, np.ndarray]]) -> dict[str, np.ndarray]:
    if len(parts) == 1:
        return parts[0]
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
