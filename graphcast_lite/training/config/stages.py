"""The curriculum: the rollout length and learning rate of every update."""

from collections.abc import Sequence
from itertools import accumulate
from math import cos, pi
from typing import NamedTuple

from graphcast_lite.training.config.settings import Stage

DECAYS = {
    "cosine": lambda done: (1 + cos(pi * done)) / 2,
    "linear": lambda done: 1 - done,
    "none": lambda done: 1.0,
}


class UpdateSettings(NamedTuple):
    """What one update does."""

    stage: int  # its position among the stages
    steps: int
    learning_rate: float


def update_settings(stages: Sequence[Stage], update: int) -> UpdateSettings:
    """The settings of the update that follows `update` earlier ones."""
    for number, stage in enumerate(stages):
        if update < stage.updates:
            lengths = rollout_lengths(stage)
            steps = lengths[update * len(lengths) // stage.updates]
            return UpdateSettings(number, steps, _rate(stage, update))
        update -= stage.updates
    raise IndexError("the stages are over")


def _rate(stage: Stage, update: int) -> float:
    if update < stage.warmup:
        return stage.learning_rate * (update + 1) / stage.warmup
    done = (update - stage.warmup) / (stage.updates - stage.warmup)
    return stage.learning_rate * DECAYS[stage.decay](done)


def rollout_lengths(stage: Stage) -> range:
    """The rollout lengths of a stage, in the order that it takes them."""
    last = stage.final_steps or stage.steps
    direction = 1 if last >= stage.steps else -1
    return range(stage.steps, last + direction, direction)


def all_lengths(stages: Sequence[Stage]) -> list[int]:
    """Every rollout length of the stages that have updates, ascending."""
    return sorted({n for stage in stages if stage.updates for n in rollout_lengths(stage)}) or [1]


def total_updates(stages: Sequence[Stage]) -> int:
    """The updates of all stages together."""
    return sum(stage.updates for stage in stages)


def scale(stages: Sequence[Stage], updates: int) -> tuple[Stage, ...]:
    """The same curriculum, stretched or shrunk to exactly `updates` in all."""
    factor = updates / max(total_updates(stages), 1)
    ends = [round(end * factor) for end in accumulate(stage.updates for stage in stages)]
    ends[-1] = updates
    return tuple(
        stage.model_copy(update={"updates": end - begin, "warmup": round(stage.warmup * factor)})
        for stage, begin, end in zip(stages, [0, *ends], ends, strict=False)
    )
