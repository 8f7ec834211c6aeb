"""Filling in what the config leaves open, to suit the data and the device."""

import logging
from math import prod

import jax
import numpy as np

from graphcast_lite.errors import GraphCastError
from graphcast_lite.model import ModelFile, Task
from graphcast_lite.network import Architecture
from graphcast_lite.training import stages as curriculum
from graphcast_lite.training.config import Config, Stage, Validation
from graphcast_lite.training.config_files import PRESETS, nearest, read_config
from graphcast_lite.training.loss import VARIABLE_WEIGHTS
from graphcast_lite.training.tasks import describe_task
from graphcast_lite.weather.grid import Grid
from graphcast_lite.weather.times import HOUR, format_duration, format_time, parse_duration

log = logging.getLogger(__name__)


def resolve(
    config: Config, task: Task, grid: Grid, times: np.ndarray, parent: ModelFile | None
) -> Config:
    """The config with nothing left to choose. Given back as a config, it makes the same run."""
    nodes, on_cpu = prod(grid.shape), jax.default_backend() == "cpu"
    stages = config.stages or _stages(usual_preset(parent is not None), len(times))
    if config.updates is not None:
        stages = curriculum.scale(stages, config.updates)
    usual = parent.architecture if parent else _architecture(task, nodes, len(times), on_cpu)
    architecture = usual.model_dump() | config.model.model_dump(exclude_unset=True)
    # A CPU spends longer converting narrow layers to bfloat16 than it gains in multiplying them.
    precision = "float32" if on_cpu and architecture["latent_size"] < 256 else "bfloat16"
    period = config.data.model_dump(include={"grid", "start", "end"})
    chosen = {
        "updates": None,
        "batch_size": config.batch_size or jax.device_count(),
        "precision": config.precision or precision,
        "data": describe_task(task).model_copy(update=period),
        "validation": _validation(config.validation, task, times, stages),
        "model": read_config({"model": architecture}).model,
        "loss_weights": _loss_weights(config.loss_weights, task),
        "stages": stages,
    }
    return config.model_copy(update=chosen)


def usual_preset(fine_tuning: bool) -> str:
    return "finetune" if fine_tuning else "default"


def _stages(preset: str, frames: int) -> tuple[Stage, ...]:
    """Without rollouts that so few frames could not supply."""
    stages = read_config(PRESETS[preset]).stages or ()
    return stages if frames >= 16 else stages[:1]


def _architecture(task: Task, nodes: int, frames: int, on_cpu: bool) -> Architecture:
    """Several grid nodes to a mesh node, as in the paper, and no wider than the data can feed."""
    mesh_size = int(np.clip(np.log(nodes / 45) / np.log(4), 1, 6))
    width = int(np.clip(32 * np.ceil(len(task.outputs) / 16), 64, 512))
    if on_cpu or frames < 1000:
        return Architecture(mesh_size=mesh_size, latent_size=width, gnn_msg_steps=4)
    return Architecture(mesh_size=mesh_size, latent_size=max(width, 256), gnn_msg_steps=8)


def _loss_weights(given: dict[str, float], task: Task) -> dict[str, float]:
    for name in given.keys() - set(task.target_variables):
        raise GraphCastError(
            f"loss_weights.{name}: the model does not predict that."
            + nearest(name, task.target_variables)
        )
    # The paper plays down surface fields in favour of the upper air, which needs there to be one.
    usual = VARIABLE_WEIGHTS if len(task.levels) > 1 else {}
    weights = {name: given.get(name, usual.get(name, 1.0)) for name in task.target_variables}
    if not any(weights.values()):
        raise GraphCastError("Every loss weight is 0, so there is nothing to learn.")
    return weights


def _validation(
    given: Validation, task: Task, times: np.ndarray, stages: tuple[Stage, ...]
) -> Validation:
    """By default the last tenth of the data, and at most a year, scored at the longest rollout."""
    longest = curriculum.all_lengths(stages)[-1] * task.step
    lead = parse_duration(given.lead) if given.lead else longest
    if lead % task.step:
        raise GraphCastError(f"validation.lead must be a multiple of the step, {task.time_step}.")
    every = int(np.clip(curriculum.total_updates(stages) // 10, 50, 2000))
    chosen = {"lead": format_duration(lead), "every": given.every or every}
    if not (given.start or given.end) and given.fraction:
        first = max(times[int((1 - given.fraction) * len(times))], times[-1] - 365 * 24 * HOUR)
        first = min(first, times[-1] - lead - (task.frames - 1) * task.step)
        if np.mean(times >= first) <= max(0.25, 1.5 * given.fraction):
            chosen["start"] = format_time(first)
        else:
            log.info("There are too few frames to hold some out for validation.")
            return given.model_copy(update={**chosen, "fraction": 0.0})
    return given.model_copy(update=chosen)
