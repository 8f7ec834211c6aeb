"""Copying weather into a Zarr store, block by block, so that a stopped copy can resume."""

import logging
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import xarray as xr

from graphcast_lite.errors import GraphCastError
from graphcast_lite.progress import progress
from graphcast_lite.weather.atomic import disk_errors
from graphcast_lite.weather.reading.files import is_store
from graphcast_lite.weather.reading.pieces import UNFINISHED
from graphcast_lite.weather.writing import paths, zarr_store

log = logging.getLogger(__name__)

RECIPE, DONE = "prepare_recipe", "prepare_times_done"  # attributes of an unfinished store


def write_store(
    data: xr.Dataset, output: str | Path, recipe: str, frames_a_block: int, overwrite: bool
) -> None:
    """Write `data` to `output`.

    Args:
        recipe: Stands for the request. Only a draft with the same recipe is continued.
        frames_a_block: How many times are copied between two records of progress.
        overwrite: Replace a finished store, or a draft with another recipe.
    """
    with paths.claim_output(output, overwrite) as target, disk_errors(target):
        draft = target.with_name(f"{target.name}.{UNFINISHED}")
        done = _begin(draft, data, recipe, overwrite)
        _fill(draft, data, done, frames_a_block)
        zarr_store.finish_store(draft, RECIPE, DONE)
        paths.publish(draft, target, overwrite)


def _begin(draft: Path, data: xr.Dataset, recipe: str, overwrite: bool) -> int:
    """Start the draft, or continue one that the same request began. Returns the times done."""
    done = 0
    if draft.exists():
        attrs = zarr_store.open_group(draft).attrs if is_store(draft) else {}
        if attrs.get(RECIPE) == recipe:
            done = int(str(attrs.get(DONE, 0)))
        elif RECIPE not in attrs or not overwrite:
            remedy = "Delete it, or add --overwrite" if RECIPE in attrs else "Move or delete it"
            raise GraphCastError(f"{draft} was begun with other inputs or options. {remedy}.")
    total = data.sizes.get("time", 1)
    paths.check_room(draft, data.nbytes * (total - done) // total)
    if done:
        log.info(f"Resuming after {done:,} of {total:,} times.")
    else:
        # Under another name at first, so that there is never a draft without its recipe.
        zarr_store.create_store(new := paths.copy_of(draft), data.assign_attrs({RECIPE: recipe}))
        paths.remove(draft)
        new.rename(draft)
    return done


def _fill(draft: Path, data: xr.Dataset, done: int, frames_a_block: int) -> None:
    group, total = zarr_store.open_group(draft), data.sizes.get("time", 1)
    arrays = zarr_store.open_arrays(draft, data)

    def copy(name: str, times: slice) -> None:
        field = data.variables[name]
        if "time" in field.dims or times.start == 0:
            index = tuple(times if dim == "time" else slice(None) for dim in field.dims)
            arrays[name][index] = field[index].values

    bar = progress(desc="Preparing", total=total, initial=done, unit=" times")
    # Two variables at a time, so that reading one overlaps with writing the other.
    with ThreadPoolExecutor(2) as threads, bar:
        try:
            for first in range(done, total, frames_a_block):
                times = slice(first, min(first + frames_a_block, total))
                list(threads.map(copy, arrays, [times] * len(arrays)))
                group.attrs[DONE] = done = times.stop
                bar.update(times.stop - first)
        except BaseException:
            log.warning(f"{done:,} of {total:,} times are in {draft}. Run it again to resume.")
            raise
