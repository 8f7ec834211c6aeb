"""Dividing the frames between training and validation."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from graphcast_lite.errors import GraphCastError
from graphcast_lite.training.config.plan import Plan
from graphcast_lite.training.config.stages import all_lengths
from graphcast_lite.training.data.archive import Archive, count_skipped, find_windows
from graphcast_lite.weather.inventory import describe_times
from graphcast_lite.weather.times import format_time


@dataclass(frozen=True, eq=False)
class Split:
    """Which windows train and which validate. No window has frames of both kinds."""

    plan: Plan
    archive: Archive
    usable: np.ndarray

    @cached_property
    def held_out(self) -> np.ndarray:
        """For each frame, whether it is in the validation period."""
        times, validation = self.archive.times, self.plan.validation
        return validation.period.contains(times) if validation else np.zeros(len(times), bool)

    @cached_property
    def training(self) -> dict[int, np.ndarray]:
        """The windows for each rollout length."""
        lengths = all_lengths(self.plan.stages)
        return {steps: self._windows(~self.held_out, steps, "training") for steps in lengths}

    @cached_property
    def validation(self) -> np.ndarray | None:
        """The windows that validate, if any frames are held out."""
        if self.plan.validation is None:
            return None
        return self._windows(self.held_out, self.plan.validation.steps, "validation")

    def check(self) -> None:
        """Refuse a period that has no window."""
        _ = self.training, self.validation

    def _windows(self, allowed: np.ndarray, steps: int, purpose: str) -> np.ndarray:
        times, task = self.archive.times, self.archive.task
        windows = find_windows(times, self.usable & allowed, task.step, task.frames + steps)
        if not len(windows):
            whole = times[self.usable & allowed]
            held = describe_times(whole) if len(whole) else "no whole frame"
            setting = "the stages' steps" if purpose == "training" else "validation.lead"
            raise GraphCastError(
                f"A {purpose} sample is {task.frames + steps} whole frames in a row, "
                f"{task.time_step} apart ({task.frames} in, {steps} out), and there is none. "
                f"The {purpose} period has {held}. "
                f"Give more data, move the validation period, or lower {setting}."
            )
        return windows

    def describe(self) -> dict[str, str]:
        """A line on each of the two periods."""
        times, task = self.archive.times, self.archive.task

        def part(allowed: np.ndarray, windows: np.ndarray) -> str:
            skipped = count_skipped(times, self.usable, allowed, task.step, windows.shape[1])
            gaps = f" ({skipped:,} skipped for gaps)" if skipped else ""
            period = " to ".join(map(format_time, times[allowed][[0, -1]]))
            return f"{len(windows):,} samples{gaps} of {windows.shape[1]} frames, {period}"

        held = self.validation
        return {
            "Training": part(~self.held_out, self.training[min(self.training)]),
            "Validation": "none" if held is None else part(self.held_out, held),
        }
