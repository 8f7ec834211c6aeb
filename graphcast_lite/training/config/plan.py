"""A run with nothing left to choose."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np
from jaxtyping import Bool

from graphcast_lite.errors import GraphCastError
from graphcast_lite.model import Task
from graphcast_lite.model.forcings import COMPUTED
from graphcast_lite.model.step import parameter_shapes
from graphcast_lite.network import Architecture, GraphCast
from graphcast_lite.training.config.settings import (
    NO_END,
    Augment,
    Config,
    Data,
    Optimizer,
    Stage,
    Validation,
)
from graphcast_lite.training.config.stages import total_updates
from graphcast_lite.training.losses import LOSSES, Loss
from graphcast_lite.weather.times import format_duration, parse_time


class Period(NamedTuple):
    """From `start` to `end`, both included. Either may be open."""

    start: str | None
    end: str | None

    def contains(self, times: np.ndarray) -> Bool[np.ndarray, " times"]:
        """Whether each of the ascending `times` is in the period."""
        first = parse_time(self.start) if self.start else times[0]
        last = parse_time(self.end) if self.end and self.end != NO_END else times[-1]
        return (first <= times) & (times <= last)


class HeldOut(NamedTuple):
    """The validation period, and the forecasts that are scored in it."""

    period: Period
    steps: int
    samples: int
    members: int


@dataclass(frozen=True)
class Plan:
    """What `defaults.make_plan` makes of a `Config`. Every stage names its loss."""

    name: str
    task: Task
    architecture: Architecture
    network: type[GraphCast]  # a parent's may be a subclass
    grid: Literal["data", "model"] | float | None  # as asked for; the model has the coordinates
    period: Period
    validation: HeldOut | None
    validate_every: int  # updates; without validation, the model is saved that often
    stages: tuple[Stage, ...]
    loss_weights: dict[str, float]
    members: int
    optimizer: Optimizer
    augment: Augment
    freeze: tuple[str, ...]
    initial_weights: Literal["differences", "plain"]
    seed: int
    batch_size: int
    microbatch: int | None  # an upper limit; the memory plan chooses
    precision: Literal["bfloat16", "float32"]
    checkpoint_every: int | str

    @property
    def updates(self) -> int:
        """The updates of all stages."""
        return total_updates(self.stages)

    @property
    def weight_shapes(self) -> dict[tuple[str, str], tuple[int, ...]]:
        """The shape of each weight, by its module and its name."""
        shapes = parameter_shapes(self.task, self.architecture, self.network)  # type: ignore[arg-type]
        return {key.rpartition("/")[::2]: shape for key, shape in shapes.items()}

    @property
    def needs_harmonics(self) -> bool:
        """Whether any stage's loss may take spherical harmonics."""
        return any(stage.loss == "spectral" or callable(stage.loss) for stage in self.stages)

    def members_of(self, stage: Stage) -> int:
        """How many members a stage rolls out for each sample; 0 is one forecast without noise."""
        return self.members if self.architecture.noise and scores_members(stage) else 0

    def as_config(self) -> Config:
        """The config that asks for exactly this plan, on any device."""
        validation = Validation(fraction=0, every=self.validate_every)
        if held_out := self.validation:
            validation = Validation(
                **held_out.period._asdict(),
                lead=format_duration(held_out.steps * self.task.step),
                samples=held_out.samples,
                members=held_out.members,
                every=self.validate_every,
            )
        data = {"grid": self.grid, **self.period._asdict()}
        shared = {key: value for key, value in vars(self).items() if key in Config.model_fields}
        tables = {
            "data": describe_task(self.task).model_copy(update=data),
            "model": self.architecture,
            "validation": validation,
        }
        return Config(**shared | tables)


def loss_of(stage: Stage) -> Loss:
    """The function that a planned stage names."""
    if callable(stage.loss):
        return stage.loss
    if stage.loss not in LOSSES:
        raise GraphCastError(
            f"The loss {stage.loss} is a Python function, and a run folder stores no code. "
            'Give it to gl.train again, as at first, or with set={"loss": function}.'
        )
    return LOSSES[stage.loss]


def scores_members(stage: Stage) -> bool:
    """Whether a stage's loss can reward spread: the CRPS, and perhaps a Python loss."""
    return stage.loss == "crps" or callable(stage.loss) or stage.loss not in LOSSES


def describe_task(task: Task) -> Data:
    """The settings that give this task."""
    inputs, targets = set(task.input_variables), set(task.target_variables)
    return Data(
        variables=tuple(sorted(targets & inputs)),
        outputs=tuple(sorted(targets - inputs)),
        static=task.static_variables,
        forcings=tuple(n for n in task.variables if n in COMPUTED or n in task.given_forcings),
        levels=task.levels,
        time_step=task.time_step,
        frames=task.frames,
    )
