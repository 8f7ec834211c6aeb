"""Filling in what the config leaves open, to suit the data and the device."""

import logging
from math import prod

import jax
import numpy as np

from graphcast_lite.errors import GraphCastError
from graphcast_lite.model import ModelFile, Task
from graphcast_lite.network import Architecture, GraphCast
from graphcast_lite.training.config import stages as curriculum
from graphcast_lite.training.config.parsing import PRESETS, nearest, read_config
from graphcast_lite.training.config.plan import HeldOut, Period, Plan, scores_members
from graphcast_lite.training.config.settings import Config, Stage, Validation
from graphcast_lite.training.objective import VARIABLE_WEIGHTS
from graphcast_lite.weather.grid import TOLERANCE, Grid
from graphcast_lite.weather.times import HOUR, format_time, parse_duration

log = logging.getLogger(__name__)

USUAL_NOISE = 8  # random numbers for each mesh node


def make_plan(
    config: Config, task: Task, grid: Grid, times: np.ndarray, parent: ModelFile | None
) -> Plan:
    """Choose all that `config` leaves open.

    Args:
        config: The request.
        task: What the model reads and predicts.
        grid: The model's.
        times: Of the frames that the run may read.
        parent: The model to fine-tune, if any.
    """
    nodes, on_cpu = prod(grid.shape), jax.default_backend() == "cpu"
    stages = config.stages or _stages(usual_preset(parent is not None), len(times))
    if config.updates is not None:
        stages = curriculum.scale(stages, config.updates)
    usual = parent.architecture if parent else _architecture(task, nodes, len(times), on_cpu)
    sizes = usual.model_dump()
    if "crps" in [stage.loss or config.loss for stage in stages]:
        sizes["noise"] = usual.noise or USUAL_NOISE
    architecture = read_config({"model": sizes | config.model.model_dump(exclude_unset=True)}).model
    loss = config.loss or ("crps" if architecture.noise else "mse")
    stages = tuple(stage.model_copy(update={"loss": stage.loss or loss}) for stage in stages)
    _check_losses(stages, architecture, grid)
    # In narrow layers, bfloat16 gains only on CPUs that have instructions for it.
    narrow = on_cpu and architecture.latent_size < 256
    every = int(np.clip(curriculum.total_updates(stages) // 10, 50, 2000))
    return Plan(
        name=config.name or "unnamed",
        task=task,
        architecture=architecture,
        network=parent.network if parent else GraphCast,
        grid=config.data.grid,
        period=Period(config.data.start, config.data.end),
        validation=_held_out(config.validation, task, times, stages),
        validate_every=config.validation.every or every,
        stages=stages,
        loss_weights=_loss_weights(config.loss_weights, task),
        members=config.members,
        optimizer=config.optimizer,
        augment=config.augment,
        freeze=config.freeze,
        initial_weights=config.initial_weights,
        seed=config.seed,
        batch_size=config.batch_size or jax.device_count(),
        microbatch=config.microbatch,
        precision=config.precision or ("float32" if narrow else "bfloat16"),
        checkpoint_every=config.checkpoint_every,
    )


def usual_preset(fine_tuning: bool) -> str:
    """The preset whose stages a config without any gets."""
    return "finetune" if fine_tuning else "default"


def _check_losses(stages: tuple[Stage, ...], architecture: Architecture, grid: Grid) -> None:
    losses = [stage.loss for stage in stages]
    if "crps" in losses and not architecture.noise:
        raise GraphCastError(
            f"The loss crps trains an ensemble, which needs noise: --set model.noise={USUAL_NOISE}"
        )
    if architecture.noise and not scores_members(stages[-1]):
        raise GraphCastError(
            f"The model has noise, and a last stage on {losses[-1]} would leave its spread "
            "untrained. End with the loss crps, or remove the noise with --set model.noise=0"
        )
    if "spectral" in losses and np.ptp(np.diff(grid.longitude)) > 2 * TOLERANCE:
        raise GraphCastError("The spectral loss needs evenly spaced longitudes. Set data.grid.")


def _stages(preset: str, frames: int) -> tuple[Stage, ...]:
    """Without rollouts that so few frames could not supply."""
    stages = read_config(PRESETS[preset]).stages or ()
    return stages if frames >= 16 else stages[:1]


def _architecture(task: Task, nodes: int, frames: int, on_cpu: bool) -> Architecture:
    """Several grid nodes to a mesh node, as in the paper, and a narrow network for few data."""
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
    # The paper weights surface fields less than the upper air; that needs several levels.
    usual = VARIABLE_WEIGHTS if len(task.levels) > 1 else {}
    weights = {name: given.get(name, usual.get(name, 1.0)) for name in task.target_variables}
    if not any(weights.values()):
        raise GraphCastError("Every loss weight is 0, so there is nothing to learn.")
    return weights


def _held_out(
    given: Validation, task: Task, times: np.ndarray, stages: tuple[Stage, ...]
) -> HeldOut | None:
    """By default the last tenth of the data, and at most a year, scored at the longest rollout."""
    longest = curriculum.all_lengths(stages)[-1] * task.step
    lead = parse_duration(given.lead) if given.lead else longest
    if lead % task.step:
        raise GraphCastError(f"validation.lead must be a multiple of the step, {task.time_step}.")
    period = Period(given.start, given.end)
    if not any(period):
        if not given.fraction:
            return None
        first = max(times[int((1 - given.fraction) * len(times))], times[-1] - 365 * 24 * HOUR)
        first = min(first, times[-1] - lead - (task.frames - 1) * task.step)
        if np.mean(times >= first) > max(0.25, 1.5 * given.fraction):
            log.info("There are too few frames to hold some out for validation.")
            return None
        period = Period(format_time(first), None)
    return HeldOut(period, int(lead // task.step), given.samples, given.members)
