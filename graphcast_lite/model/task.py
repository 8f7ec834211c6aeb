"""What a model sees and predicts, and the order in which its channels lie."""

from functools import cached_property
from itertools import pairwise
from typing import NamedTuple, Self

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, field_validator, model_validator

from graphcast_lite.model.forcings import FORCINGS
from graphcast_lite.weather.times import format_duration, parse_duration


class Channel(NamedTuple):
    """One number per grid node. `frame` is 0 at the start, -1 before it and 1 at the target."""

    name: str
    level: float | None = None
    frame: int | None = None


class Task(BaseModel):
    """Each input variable is a target, a static field, or a forcing, computed or given."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    input_variables: tuple[str, ...] = Field(min_length=1)
    target_variables: tuple[str, ...] = Field(min_length=1)
    forcing_variables: tuple[str, ...] = ()  # also known at the time being predicted
    given_forcings: tuple[str, ...] = ()  # the forcings that come from data or a function
    static_variables: tuple[str, ...] = ()
    upper_air_variables: tuple[str, ...] = ()  # those on `levels`
    levels: tuple[float, ...] = ()  # hPa
    time_step: str = "6h"
    frames: int = Field(2, ge=1, le=64)

    @field_validator("*")
    @classmethod
    def _sorted(cls, value: object) -> object:
        return tuple(sorted(set(value))) if isinstance(value, tuple) else value

    @field_validator("time_step")
    @classmethod
    def _in_hours(cls, value: str) -> str:
        return format_duration(parse_duration(value))

    @model_validator(mode="after")
    def _can_roll_out(self) -> Self:
        targets, static = set(self.target_variables), set(self.static_variables)
        given = set(self.given_forcings)
        forcings = given | set(FORCINGS)
        faults = {
            "are inputs that nothing supplies after the first step": (
                set(self.input_variables) - targets - static - forcings
            ),
            "are neither computed nor given forcings": set(self.forcing_variables) - forcings,
            "are known in advance, so cannot be targets": targets & (static | forcings),
            "are computed or static, so cannot be given": given & {*static, *FORCINGS},
            "are given but not read": given - {*self.input_variables, *self.forcing_variables},
            "are static but not inputs": static - set(self.input_variables),
            "are on levels but not targets": set(self.upper_air_variables) - targets,
            "need at least one level": set() if self.levels else set(self.upper_air_variables),
        }
        for fault, names in faults.items():
            if names:
                raise ValueError(f"{', '.join(sorted(names))} {fault}")
        if not targets & set(self.input_variables):
            raise ValueError("at least one target must also be an input")
        return self

    @property
    def step(self) -> np.timedelta64:
        """`time_step` as a duration."""
        return parse_duration(self.time_step)

    @cached_property
    def outputs(self) -> tuple[Channel, ...]:
        """The channels of one frame of the state, and of the network's output."""
        return tuple(
            Channel(name, level) for name in self.target_variables for level in self.levels_of(name)
        )

    @cached_property
    def inputs(self) -> tuple[Channel, ...]:
        """The channels of the network's input, before the three that give a node's position.

        This is the one definition of their order, which is that of DeepMind's checkpoints.
        """
        past = range(1 - self.frames, 1)
        known = tuple(
            Channel(name, level, frame)
            for name in self.input_variables
            for frame in ([None] if name in self.static_variables else past)
            for level in self.levels_of(name)
        )
        return known + tuple(Channel(name, frame=1) for name in self.forcing_variables)

    @property
    def slices(self) -> dict[str, slice]:
        """Where each target lies in a frame."""
        edges = np.cumsum([0, *(len(self.levels_of(name)) for name in self.target_variables)])
        bounds = pairwise(edges.tolist())
        return {name: slice(*b) for name, b in zip(self.target_variables, bounds, strict=True)}

    @property
    def variables(self) -> tuple[str, ...]:
        """Every variable, each of which needs statistics."""
        return tuple(
            sorted({*self.input_variables, *self.target_variables, *self.forcing_variables})
        )

    def levels_of(self, name: str) -> tuple[float | None, ...]:
        """The level of each channel of a variable: `(None,)` for one without levels."""
        return self.levels if name in self.upper_air_variables else (None,)
