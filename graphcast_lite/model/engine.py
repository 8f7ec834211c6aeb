"""A model on one device: its weights and graph there, and the compiled step."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import haiku as hk
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Bool, Float, PRNGKeyArray

from graphcast_lite.model.forcings import Forcings
from graphcast_lite.model.step import Frame, StaticInputs, Stepper, step_key
from graphcast_lite.model.view import View, show
from graphcast_lite.network.graphcast import Embedded
from graphcast_lite.runtime.compiling import jit, remember_compilations

FORCING_STEPS = 16  # the forcings are read for this many steps at a time

# What the user keeps of one frame, and whether the whole frame is finite.
Result = tuple[Float[ArrayLike, "shown ..."], Bool[ArrayLike, ""]]


@dataclass(frozen=True, eq=False)
class Engine:
    """Runs any number of forecasts, also at the same time. `Engine.start` makes one."""

    stepper: Stepper
    device: jax.Device
    params: hk.Params
    static_inputs: StaticInputs
    embedded: Embedded

    @classmethod
    def start(
        cls, stepper: Stepper, params: hk.Params, static_inputs: StaticInputs, device: jax.Device
    ) -> "Engine":
        """Move the arrays to `device`, and embed the graph there."""
        remember_compilations()
        params, static_inputs = jax.device_put((params, static_inputs), device)
        return cls(stepper, device, params, static_inputs, _embed(stepper, params, static_inputs))

    def run(
        self,
        start: Float[np.ndarray, "frames outputs lat lon"],
        static: Float[np.ndarray, "static lat lon"],
        forcings: Iterator[Forcings],
        key: PRNGKeyArray | None,
        view: View,
    ) -> Iterator[Result]:
        """Queue one step on the device for each result that is taken, without waiting for it.

        Args:
            start: The first frames.
            static: The static fields, which may differ from one input to the next.
            forcings: Those of each step, from `each_step`.
            key: As for `Stepper.rollout`.
            view: The part of each frame to copy to the host.
        """
        frames, static, key, view = jax.device_put((tuple(start), static, key, view), self.device)
        del start  # the host need not keep it
        fixed = self.params, self.static_inputs._replace(static=static), self.embedded
        for step, now in enumerate(forcings):
            frame, finite = _advance(self.stepper, *fixed, frames[0], frames[1:], now, key, step)
            frames = (*frames[1:], frame)
            yield self._to_host(show(frame, view)), finite

    def _to_host(self, array: Array) -> Array:
        if self.device.platform == "gpu":
            return to_page_locked(array)
        array.copy_to_host_async()
        return array


def each_step(
    read: Callable[[np.ndarray], Forcings], times: np.ndarray, frames: int
) -> Iterator[Forcings]:
    """The forcings of each step through `times`, which begin with those of the `frames` frames."""
    for first in range(0, len(times) - frames, FORCING_STEPS):
        block = read(times[first : first + FORCING_STEPS + frames])
        for step in range(len(block.clock) - frames):
            yield block.window(step, frames + 1)


def to_page_locked(array: Array) -> Array:
    """A GPU copies into page-locked host memory many times faster than into ordinary memory."""
    return jax.device_put(array, array.sharding.with_memory_kind("pinned_host"))


def advance(
    stepper: Stepper,
    params: hk.Params,
    static_inputs: StaticInputs,
    embedded: Embedded,
    oldest: Frame,
    newer: tuple[Frame, ...],
    forcings: Forcings,
    key: PRNGKeyArray | None = None,
    step: int = 0,
) -> tuple[Frame, Bool[Array, ""]]:
    """The next frame, in the memory of `oldest`, and whether it is finite where unmasked."""
    frames = (oldest, *newer)
    frame = stepper.step(params, static_inputs, frames, forcings, step_key(key, step), embedded)
    return frame, (jnp.isfinite(frame) | jnp.isnan(frames[-1])).all()


_embed = jit(Stepper.embed, static_argnums=0)
_advance = jit(advance, static_argnums=0, donate_argnames="oldest")
