"""Checkpoints: the state of training as a safetensors file, with every array under its name."""

import json
from pathlib import Path
from typing import NamedTuple

import jax
import numpy as np
import safetensors.numpy
from safetensors import SafetensorError, safe_open

from graphcast_lite.errors import GraphCastError
from graphcast_lite.model.formats.native import checksum
from graphcast_lite.training.update import State
from graphcast_lite.weather.atomic import atomic_write

KEPT = 2  # checkpoints


class Position(NamedTuple):
    """How far a run has come, and its best validation loss so far. Update 0 is the parent."""

    update: int = 0
    best_loss: float = np.inf
    best_update: int = 0


class TrainingCheckpoints:
    """The latest two states of a run, in `folder`. One process saves, and all restore."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def updates(self) -> list[int]:
        """The updates that have a checkpoint, ascending."""
        files = self.folder.glob("*.safetensors")
        return sorted(int(file.stem) for file in files if file.stem.isdecimal())

    def save(self, state: State, position: Position) -> None:
        """Write a checkpoint in full or not at all, and then remove the older ones."""
        leaves = (np.asarray(leaf, order="C") for leaf in jax.tree.leaves(state))
        arrays = dict(zip(_names(state), leaves, strict=True))
        text = json.dumps(position._asdict())
        header = {"position": text, "crc32": checksum(text, arrays)}
        with atomic_write(self._path(position.update)) as draft:
            draft.write_bytes(safetensors.numpy.save(arrays, header))
        unfinished = self.folder.glob(".*.part")  # from a trainer that was killed
        for file in [*map(self._path, self.updates()[:-KEPT]), *unfinished]:
            file.unlink()

    def restore(self, initial: State) -> tuple[State, Position]:
        """The latest state, in the structure of `initial`, or `initial` if none has been saved."""
        if not (updates := self.updates()):
            return initial, Position()
        path = self._path(updates[-1])
        try:
            with safe_open(path, framework="numpy") as file:
                header = file.metadata() or {}
                arrays = {name: file.get_tensor(name) for name in _names(initial)}
            if header["crc32"] != checksum(header["position"], arrays):
                raise ValueError("wrong checksum")
        except (SafetensorError, KeyError, ValueError) as error:
            raise damaged(path) from error
        state = jax.tree.unflatten(jax.tree.structure(initial), arrays.values())
        return state, Position(**json.loads(header["position"]))

    def _path(self, update: int) -> Path:
        return self.folder / f"{update}.safetensors"


def damaged(checkpoint: Path) -> GraphCastError:
    """The error for a checkpoint that cannot be read."""
    return GraphCastError(
        f"The checkpoint {checkpoint} is damaged. Remove it, and --resume goes on from the one "
        "before."
    )


def _names(state: State) -> list[str]:
    """Such as `params/output/w0` and `optimizer/1/0/mu/output/w0`."""
    paths = (path for path, _ in jax.tree.leaves_with_path(state))
    return [jax.tree_util.keystr(path, simple=True, separator="/") for path in paths]
