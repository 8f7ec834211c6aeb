"""Saving and restoring the state of training. Orbax makes each checkpoint appear whole."""

from pathlib import Path
from typing import NamedTuple

import jax
import numpy as np
import orbax.checkpoint as ocp

from graphcast_lite.errors import GraphCastError
from graphcast_lite.training.update import State


class Position(NamedTuple):
    update: int = 0
    best_loss: float = np.inf
    best_update: int = 0


class TrainingCheckpoints:
    """The latest two. Every process must make the same calls."""

    def __init__(self, folder: Path) -> None:
        options = ocp.CheckpointManagerOptions(
            max_to_keep=2, enable_async_checkpointing=False, cleanup_tmp_directories=True
        )
        self.folder = folder.resolve()  # an absolute local path, which Orbax cannot take for a URL
        self.manager = ocp.CheckpointManager(self.folder, options=options)

    def save(self, state: State, position: Position) -> None:
        if position.update != self.manager.latest_step():
            self.manager.save(position.update, args=ocp.args.StandardSave(_pack(state, position)))

    def restore(self, initial: State) -> tuple[State, Position]:
        """The latest state, or `initial` if none has been saved."""
        if (update := self.manager.latest_step()) is None:
            return initial, Position()
        try:
            like = ocp.args.StandardRestore(_pack(initial, Position()))
            saved = self.manager.restore(update, args=like)
        except Exception as error:  # Orbax and TensorStore raise many kinds
            raise GraphCastError(
                f"The checkpoint {self.folder / str(update)} is damaged. Remove it, and --resume "
                "goes on from the one before."
            ) from error
        leaves, structure = jax.tree.flatten(initial)
        parts = np.split(saved["state"], np.cumsum([leaf.size for leaf in leaves]))
        leaves = [p.view(x.dtype).reshape(x.shape) for p, x in zip(parts, leaves, strict=False)]
        best_loss, best_update = saved["best"]
        return jax.tree.unflatten(structure, leaves), Position(
            update, float(best_loss), int(best_update)
        )


def _pack(state: State, position: Position) -> dict[str, np.ndarray]:
    """As one array of 32-bit words: Orbax's time goes by the number of arrays, not their size."""
    words = [np.asarray(leaf).ravel().view(np.uint32) for leaf in jax.tree.leaves(state)]
    return {"state": np.concatenate(words), "best": np.array(position[1:], np.float64)}
