"""One step of the weather, as a pure function of arrays.

A frame is `[outputs, latitude, longitude]`, float32, in physical units, NaN in a variable's holes.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import haiku as hk
import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float

from graphcast_lite.geometry.layout import Layout
from graphcast_lite.model.channels import Scales, is_increment
from graphcast_lite.model.forcings import FORCINGS, forcing_fields
from graphcast_lite.model.task import Task
from graphcast_lite.network import Architecture, GraphCast, Schedule
from graphcast_lite.network.graphcast import NODE_FEATURES, Embedded
from graphcast_lite.runtime.memory import Job

Frame = Float[Array, "outputs lat lon"]


class StaticInputs(NamedTuple):
    """The arrays that stay the same through a forecast. They are arguments, never compiled in."""

    graph: Layout
    scales: Scales
    static: Float[ArrayLike, "static lat lon"]
    latitude: Float[ArrayLike, " lat"]
    longitude: Float[ArrayLike, " lon"]


@dataclass(frozen=True)
class Stepper:
    """All that a compiled step is specific to. `masked` names the variables with holes."""

    task: Task
    architecture: Architecture
    precision: str = "bfloat16"
    schedule: Schedule = field(default_factory=Schedule)
    masked: tuple[str, ...] = ()

    def init(self, key: Array) -> hk.Params:
        """Random weights."""
        return self._transform(lambda network: None).init(key)

    def job(self, nodes: int, steps: int = 0, batch: int = 1) -> Job:
        """The sizes that the memory plan needs, on a grid of `nodes`."""
        task, weights = self.task, jax.eval_shape(lambda: self.init(jax.random.key(0)))
        sizes = hk.data_structures.tree_size(weights), len(task.inputs), len(task.outputs)
        return Job(self.architecture, self.precision, *sizes, task.frames, nodes, steps, batch)

    def embed(self, params: hk.Params, world: StaticInputs) -> Embedded:
        """The part of the network that no weather changes."""
        return self._transform(GraphCast.embed).apply(params, world.graph, self.precision)

    def advance(
        self,
        params: hk.Params,
        world: StaticInputs,
        embedded: Embedded,
        frames: Sequence[Frame],
        clock: Float[Array, "frames+1 5"],
    ) -> Frame:
        """The frame after `frames` (oldest first). `clock` is read at their times and at its."""
        inputs = self._inputs(world, frames, clock)
        outputs = self._transform(GraphCast.__call__).apply(params, world.graph, embedded, inputs)
        latest = frames[-1]
        base = jnp.where(
            is_increment(self.task) | jnp.isnan(latest), latest, world.scales.output_mean
        )
        return base + outputs.T.reshape(latest.shape) * world.scales.output_stddev

    def unroll(
        self,
        params: hk.Params,
        world: StaticInputs,
        frames: Sequence[Frame],
        clock: Float[Array, "frames+steps 5"],
        observe: Callable[[Frame, Any], Any],
        extras: Any = None,
    ) -> Any:
        """A differentiable forecast: `observe(frame, extras[step])` of every step, stacked."""
        embedded = self.embed(params, world)
        steps = len(clock) - len(frames)
        windows = jnp.stack([clock[step : step + len(frames) + 1] for step in range(steps)])

        def step(frames: tuple[Frame, ...], now: tuple[Array, Any]) -> tuple[Any, Any]:
            frame = self.advance(params, world, embedded, frames, now[0])
            return (*frames[1:], frame), observe(frame, now[1])

        if steps == 1:  # without a loop the compiler sees that the start needs no gradient
            _, seen = step(tuple(frames), jax.tree.map(lambda x: x[0], (windows, extras)))
            return jax.tree.map(lambda x: x[None], seen)
        body = jax.checkpoint(step, prevent_cse=False) if self.schedule.recompute_steps else step
        return jax.lax.scan(body, tuple(frames), (windows, extras))[1]

    def _inputs(self, world: StaticInputs, frames: Sequence[Frame], clock: Array) -> Array:
        """`[grid nodes, channels]`, normalised, in the order of `Task.inputs`."""
        task, slices = self.task, self.task.slices
        forcings = forcing_fields(clock, world.latitude, world.longitude)
        static = dict(zip(task.static_variables, jnp.asarray(world.static), strict=True))
        fields = []
        for name in task.input_variables:
            if name in static:
                fields.append((name, static[name][None]))
            elif name in FORCINGS:
                fields.append((name, forcings[name][:-1]))
            else:
                fields += [(name, frame[slices[name]]) for frame in frames]
        fields += [(name, forcings[name][-1:]) for name in task.forcing_variables]

        columns, first = [], 0
        for name, values in fields:
            mean, stddev = (scale[first : first + len(values)] for scale in world.scales[:2])
            if name in self.masked:
                values = jnp.where(jnp.isnan(values), mean, values)
            columns.append(
                ((values - mean) / stddev).astype(self.precision).reshape(len(values), -1)
            )
            first += len(values)
        return jnp.concatenate([*columns, world.graph.grid_nodes.T.astype(self.precision)]).T

    def _transform(self, method: Callable[..., Any]) -> hk.Transformed:
        sizes = len(self.task.inputs) + NODE_FEATURES, len(self.task.outputs)
        return hk.without_apply_rng(
            hk.transform(lambda *a: method(GraphCast(self.architecture, *sizes, self.schedule), *a))
        )
