"""The curriculum: the rollout length and learning rate of every update."""

from collections.abc import Sequence
from itertools import accumulate
from math import cos, pi
from typing import NamedTuple

from graphcast_lite.training.config import Stage

DECAYS = {
    "cosine": lambda done: (1 + cos(pi * done)) / 2,
    "linear": lambda done: 1 - done,
    "none": lambda done: 1.0,
}


class UpdateSettings(NamedTuple):
    steps: int
    learning_rate: float


def lesson(stages: Sequence[Stage], update: int) -> UpdateSettings:
    """What the update that follows `update` earlier ones does."""
    for stage in stages:
        if update < stage.updates:
            lengths = rollout_lengths(stage)
            return UpdateSettings(
                lengths[update * len(lengths) // stage.updates], _rate(stage, update)
            )
        update -= stage.updates
    raise IndexError("the stages are over")


def _rate(stage: Stage, update: int) -> float:
    if update < stage.warmup:
        return stage.learning_rate * (update + 1) / stage.warmup
    done = (update - stage.warmup) / (stage.updates - stage.warmup)
    return stage.learning_rate * DECAYS[stage.decay](done)


def rollout_lengths(stage: Stage) -> range:
    last = stage.final_steps or stage.steps
    direction = 1 if last >= stage.steps else -1
    return range(stage.steps, last + direction, direction)


def all_lengths(stages: Sequence[Stage]) -> list[int]:
    """Every rollout length of the stages that have updates, ascending."""
    return sorted({n for stage in stages if stage.updates for n in rollout_lengths(stage)}) or [1]


def total_updates(stages: Sequence[Stage]) -> int:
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
