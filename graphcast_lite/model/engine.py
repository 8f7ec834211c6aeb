"""A model at work on one device: its weights and graph there, and the compiled step."""

from collections.abc import Iterator
from dataclasses import dataclass

import haiku as hk
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from graphcast_lite.model.forcings import read_clock
from graphcast_lite.model.step import Frame, StaticInputs, Stepper
from graphcast_lite.model.view import View, show
from graphcast_lite.network.graphcast import Embedded
from graphcast_lite.runtime.compiling import jit, remember_compilations


@dataclass(frozen=True, eq=False)
class Engine:
    stepper: Stepper
    device: jax.Device
    params: hk.Params
    world: StaticInputs
    embedded: Embedded

    @classmethod
    def start(
        cls, stepper: Stepper, params: hk.Params, world: StaticInputs, device: jax.Device
    ) -> "Engine":
        remember_compilations()
        params, world = jax.device_put((params, world), device)
        return cls(stepper, device, params, world, _embed(stepper, params, world))

    def run(
        self,
        start: Float[np.ndarray, "frames outputs lat lon"],
        static: np.ndarray,
        times: np.ndarray,
        view: View,
    ) -> Iterator[tuple[Array, Array]]:
        """Step through `times`, which begin with those of `start`, without waiting for results.

        Yields the view of each new frame, on its way to the host, and whether the step was sound.
        """
        count = len(start)
        frames, static, view = jax.device_put((tuple(start), static, view), self.device)
        del start  # the host need not keep it
        world = self.world._replace(static=static)
        clock = read_clock(times)
        for step in range(len(times) - count):
            now = clock[step : step + count + 1]
            frame, sound = _advance(
                self.stepper, self.params, world, self.embedded, frames[0], frames[1:], now
            )
            frames = (*frames[1:], frame)
            yield self._to_host(show(frame, view)), sound

    def _to_host(self, array: Array) -> Array:
        if self.device.platform == "gpu":
            return to_page_locked(array)
        array.copy_to_host_async()
        return array


def to_page_locked(array: Array) -> Array:
    """A GPU copies into page-locked host memory many times faster than into ordinary memory."""
    return jax.device_put(array, array.sharding.with_memory_kind("pinned_host"))


def advance(
    stepper: Stepper,
    params: hk.Params,
    world: StaticInputs,
    embedded: Embedded,
    oldest: Frame,
    newer: tuple[Frame, ...],
    clock: Array,
) -> tuple[Frame, Array]:
    """The next frame, in the memory of the oldest, and whether it is finite but for holes."""
    frames = (oldest, *newer)
    frame = stepper.advance(params, world, embedded, frames, clock)
    return frame, (jnp.isfinite(frame) | jnp.isnan(frames[-1])).all()


_embed = jit(Stepper.embed, static_argnums=0)
_advance = jit(advance, static_argnums=0, donate_argnames="oldest")
