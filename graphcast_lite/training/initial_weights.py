"""The weights that a run begins with: random ones, or a parent model's, matched by name."""

import logging
from collections.abc import Collection, Hashable, Sequence

import haiku as hk
import jax
import numpy as np
import xarray as xr
from jaxtyping import PyTree

from graphcast_lite.errors import GraphCastError
from graphcast_lite.model import ModelFile, Task
from graphcast_lite.model.model_file import statistics_dataset
from graphcast_lite.model.step import Stepper
from graphcast_lite.model.task import Channel
from graphcast_lite.network import Architecture
from graphcast_lite.network.graphcast import NODE_FEATURES
from graphcast_lite.weather.checks import list_levels, list_some

log = logging.getLogger(__name__)

SCALED_DOWN = ("processor", "embed_mesh_nodes", "encoder_edges", "encoder_grid_nodes")
LARGEST_GAIN = 8  # more would magnify the rounding of bfloat16 inputs

Weights = dict[str, dict[str, PyTree]]  # as `hk.Params`, but NumPy arrays that can be changed


def random_weights(
    task: Task, architecture: Architecture, statistics: xr.Dataset, seed: int
) -> Weights:
    """Random, but arranged so that the network sees differences from the first update.

    Weather changes by its differences in time and space, which are small beside its values.
    Plain random weights spend hundreds of updates on learning to subtract.
    """
    params = _persistence_weights(Stepper(task, architecture), seed)
    _subtract_frames(params["embed_grid_nodes"]["w0"], task, statistics)
    width = architecture.latent_size
    for module, weights in params.items():
        if module.startswith("processor") and module.endswith("edges"):
            sender, receiver = np.split(weights["w0"][width : 3 * width], 2)
            receiver *= 2
            sender[:] = -receiver
        # Residual updates start small, so that the latent vectors are mostly the embedded input.
        if module.startswith(SCALED_DOWN) and "scale" in weights:
            weights["scale"] *= 0.25
    return params


def plain_weights(stepper: Stepper, seed: int) -> Weights:
    """As the paper draws them: truncated normal matrices, and zero biases."""
    return jax.tree.map(np.array, stepper.init(jax.random.key(seed)))


def _persistence_weights(stepper: Stepper, seed: int) -> Weights:
    """Plain weights with the last layer zero, so that the first forecast is persistence."""
    params = plain_weights(stepper, seed)
    params["output"][f"w{stepper.architecture.hidden_layers}"][:] = 0
    return params


def _subtract_frames(weights: np.ndarray, task: Task, statistics: xr.Dataset) -> None:
    """Make each earlier frame's weights act on its difference from the next, at unit size."""
    drawn, rows = weights.copy(), {channel: row for row, channel in enumerate(task.inputs)}
    for (name, level, frame), row in rows.items():
        if name in task.target_variables and frame:
            table = statistics[name].values.reshape(3, -1)
            _, spread, change = table[:, task.levels_of(name).index(level)]
            gain = min(spread / change, LARGEST_GAIN)
            weights[row] += (gain - 1) * drawn[row]
            weights[rows[Channel(name, level, frame + 1)]] -= gain * drawn[row]


def check_inheritable(parent: Architecture, architecture: Architecture) -> None:
    """Refuse a change of the network after which no weight of the parent would fit."""
    for key in ("latent_size", "hidden_layers"):
        if getattr(parent, key) != getattr(architecture, key):
            raise GraphCastError(
                f"model.{key} must stay {getattr(parent, key)}, or no weight of --from would fit."
            )


def inherit_weights(
    parent: ModelFile, task: Task, architecture: Architecture, seed: int
) -> Weights:
    """New inputs and outputs get zeros, so the first forecast is the parent's."""
    old = jax.tree.map(np.array, dict(parent.params))
    last = architecture.hidden_layers
    grid, output = old["embed_grid_nodes"], old["output"]
    grid["w0"] = _rearrange(grid["w0"], _inputs(parent.task), _inputs(task), axis=0)
    for name in (f"w{last}", f"b{last}"):
        output[name] = _rearrange(output[name], _outputs(parent.task), _outputs(task), axis=-1)

    stepper = Stepper(task, architecture, network=parent.network)
    params, new = _persistence_weights(stepper, seed), {}
    for module, name, fresh in hk.data_structures.traverse(params):
        if name in old.get(module, {}) and old[module][name].shape == fresh.shape:
            params[module][name] = old[module][name]
        else:
            new[module] = True
            if name == "scale" and module.startswith("processor"):
                fresh[:] = 0  # an added layer begins by changing nothing
    _report(parent, task, architecture, list(new))
    return params


def check_frozen(frozen: Collection[str], task: Task, parent: ModelFile | None) -> None:
    """Refuse to freeze weights that begin at zero: what depends on them could never be learnt."""
    if frozen and parent is None:
        raise GraphCastError("freeze keeps trained weights as they are, so it needs --from.")
    for module, channels in (("embed_grid_nodes", _inputs), ("output", _outputs)):
        if parent and module in frozen and set(channels(task)) - set(channels(parent.task)):
            raise GraphCastError(
                f"freeze includes {module}, which has to learn the new variables, levels or "
                "frames. Freeze other parts only, such as the processor."
            )


def inherit_statistics(parent: ModelFile, task: Task, measured: xr.Dataset) -> xr.Dataset:
    """The parent's wherever it has them, because its weights expect those."""
    values = {name: measured[name].values.copy() for name in task.variables}
    for name in set(task.variables) & set(parent.task.variables):
        # The size of a change holds only for the same time step, and if it was predicted at all.
        same = task.step == parent.task.step and name in parent.task.input_variables
        rows = 3 if same or name not in task.input_variables else 2
        ours, theirs = values[name].reshape(3, -1), parent.statistics[name].values.reshape(3, -1)
        for column, level in enumerate(task.levels_of(name)):
            if level in (levels := parent.task.levels_of(name)):
                ours[:rows, column] = theirs[:rows, levels.index(level)]
    return statistics_dataset(task, values)


def _inputs(task: Task) -> list[Hashable]:
    return [*task.inputs, *range(NODE_FEATURES)]


def _outputs(task: Task) -> list[Hashable]:
    """A variable's change and its value are different outputs."""
    return [(channel, channel.name in task.input_variables) for channel in task.outputs]


def _rearrange(
    weights: np.ndarray, old: Sequence[Hashable], new: Sequence[Hashable], axis: int
) -> np.ndarray:
    """Reorder an axis from the labels `old` to the labels `new`, with zeros for unknown ones."""
    places = {label: place for place, label in enumerate(old)}
    padded = np.insert(weights, len(old), 0, axis=axis)
    return padded.take([places.get(label, len(old)) for label in new], axis=axis)


def _report(parent: ModelFile, task: Task, architecture: Architecture, layers: list[str]) -> None:
    before = parent.architecture.model_dump() | parent.task.model_dump(
        include={"time_step", "frames"}
    )
    after = architecture.model_dump() | task.model_dump(include={"time_step", "frames"})
    notes = [
        f"{key} {before[key]} becomes {after[key]}" for key in after if before[key] != after[key]
    ]
    for verb, a, b in (("new", task, parent.task), ("dropped", parent.task, task)):
        if names := sorted(set(a.variables) - set(b.variables)):
            notes.append(f"{verb}: {', '.join(names)}")
        if levels := sorted(set(a.levels) - set(b.levels)):
            notes.append(f"{verb} levels: {list_levels(levels)}")
    notes += [f"new layers: {list_some(layers)}"] if layers else []
    log.info("Fine-tuning %s; %s.", parent.card.name, "; ".join(notes) or "every weight is kept")
