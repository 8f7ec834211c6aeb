"""Bringing a run folder of format 1 up to date.

Format 1 kept the state as one array of 32-bit words in an Orbax checkpoint, and one checksum of
the times and three frames. Format 2 has named arrays, and a checksum of every frame.
"""

import logging
import shutil
import zlib
from pathlib import Path

import jax
import numpy as np
import xarray as xr

from graphcast_lite.model.channels import pack
from graphcast_lite.training.data.archive import Archive
from graphcast_lite.training.run.folder import RunFolder
from graphcast_lite.training.run.record import FORMAT_VERSION, Record
from graphcast_lite.training.run.state import Position, TrainingCheckpoints, damaged
from graphcast_lite.training.update import State

log = logging.getLogger(__name__)


def format_1_fingerprint(archive: Archive) -> str:
    """The checksum by which format 1 recognised its data."""
    checksum = zlib.crc32(archive.times.tobytes())
    for frame in np.linspace(0, len(archive.times) - 1, 3).astype(int):
        values = pack(archive.task, archive.fields.isel(time=[frame]), xr.Dataset())
        checksum = zlib.crc32(np.nan_to_num(values).data, checksum)
    return f"{checksum:08x}"


def migrate(folder: RunFolder, record: Record, like: State) -> None:
    """Rewrite the checkpoints, which have the structure of `like`, and then `record`.

    The old checkpoints go last, so a migration that is cut short can be repeated.
    """
    old = [path for path in folder.checkpoints.glob("*") if path.is_dir()]
    for update in sorted(int(path.name) for path in old if path.name.isdecimal()):
        state, position = _read(folder.checkpoints / str(update), like)
        TrainingCheckpoints(folder.checkpoints).save(state, position)
    folder.write_record(record.model_copy(update={"format_version": FORMAT_VERSION}))
    for path in old:
        shutil.rmtree(path)
    log.info("Converted %s to run folder format %d.", folder.path, FORMAT_VERSION)


def _read(checkpoint: Path, like: State) -> tuple[State, Position]:
    import tensorstore  # Orbax's storage layer; nothing else needs it

    def array(name: str) -> np.ndarray:
        base = {"driver": "file", "path": f"{checkpoint.resolve() / 'default'}/"}
        store = {"driver": "ocdbt", "base": base, "path": name}
        return tensorstore.open({"driver": "zarr", "kvstore": store}).result().read().result()

    leaves, structure = jax.tree.flatten(like)
    try:
        best_loss, best_update = array("best")
        parts = np.split(array("state"), np.cumsum([leaf.size for leaf in leaves])[:-1])
        leaves = [p.view(x.dtype).reshape(x.shape) for p, x in zip(parts, leaves, strict=True)]
    except ValueError as error:
        raise damaged(checkpoint) from error
    position = Position(int(checkpoint.name), float(best_loss), int(best_update))
    return jax.tree.unflatten(structure, leaves), position
