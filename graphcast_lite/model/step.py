"""The model's step and rollout, as pure functions of arrays.

A frame is `[outputs, latitude, longitude]`: float32, in physical units, in the channel order of
`Task.outputs`, and NaN where the model's `nan_mask` is set.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cache
from itertools import groupby
from math import prod
from typing import NamedTuple

import haiku as hk
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float, PRNGKeyArray, PyTree

from graphcast_lite.geometry.layout import Layout
from graphcast_lite.model.channels import Scales, is_increment
from graphcast_lite.model.forcings import Forcings, forcing_fields
from graphcast_lite.model.task import Task
from graphcast_lite.network import Architecture, GraphCast, Schedule
from graphcast_lite.network.execution.executor import GridInputs
from graphcast_lite.network.graphcast import NODE_FEATURES, Embedded
from graphcast_lite.runtime.memory import Job
from graphcast_lite.weather.times import TimeLike, parse_time

Frame = Float[Array, "outputs lat lon"]
Frames = Sequence[Frame] | Float[ArrayLike, "frames outputs lat lon"]


class StaticInputs(NamedTuple):
    """The arrays that stay the same through a forecast. `Model.static_inputs` makes them.

    Pass them to a jitted function as an argument. As constants they would slow its compilation.
    """

    graph: Layout
    scales: Scales
    static: Float[ArrayLike, "static lat lon"]
    latitude: Float[ArrayLike, " lat"]
    longitude: Float[ArrayLike, " lon"]


@dataclass(frozen=True)
class Stepper:
    """A model without its arrays. It is hashable, so it can be a static argument of `jax.jit`.

    `Model.stepper` makes one. `masked` names the variables that may hold NaN, and `network` is
    `GraphCast` or a subclass.
    """

    task: Task
    architecture: Architecture
    precision: str = "bfloat16"
    schedule: Schedule = field(default_factory=Schedule)
    masked: tuple[str, ...] = ()
    network: type[GraphCast] = GraphCast

    def step(
        self,
        params: hk.Params,
        static_inputs: StaticInputs,
        frames: Frames,
        forcings: Forcings,
        key: PRNGKeyArray | None = None,
        embedded: Embedded | None = None,
    ) -> Frame:
        """Predict one time step.

        Args:
            params: The weights, such as `model.params`.
            static_inputs: The graph, the normalisation and the static fields.
            frames: The `task.frames` latest frames, oldest first.
            forcings: At the times of `frames`, and then at the time to predict.
            key: Draws the noise of a model that has any. Without a key the noise is zero.
            embedded: The result of `embed`, to compute it once for many steps.

        Returns:
            The next frame.
        """
        history = [jnp.asarray(frame) for frame in frames]  # type: ignore[union-attr]
        if (len(history), len(forcings.clock)) != (self.task.frames, self.task.frames + 1):
            raise ValueError(
                f"A step takes {self.task.frames} frames and the forcings at one time more, "
                f"not {len(history)} and {len(forcings.clock)}."
            )
        if embedded is None:
            embedded = self.embed(params, static_inputs)
        inputs = self._inputs(static_inputs, history, forcings)
        network = self._transform(self.network.__call__)
        outputs = network.apply(params, static_inputs.graph, embedded, inputs, key)
        latest, scales = history[-1], static_inputs.scales
        base = jnp.where(is_increment(self.task) | jnp.isnan(latest), latest, scales.output_mean)
        return base + outputs.T.reshape(latest.shape) * scales.output_stddev

    def rollout(
        self,
        params: hk.Params,
        static_inputs: StaticInputs,
        frames: Frames,
        forcings: Forcings,
        key: PRNGKeyArray | None = None,
        observe: Callable[[Frame, Array], PyTree] = lambda frame, step: frame,
    ) -> PyTree:
        """Predict as many steps as `forcings` reach, each from the predictions before it.

        Args:
            params: The weights, such as `model.params`.
            static_inputs: The graph, the normalisation and the static fields.
            frames: The `task.frames` frames to start from, oldest first.
            forcings: At the times of `frames`, and then at each time to predict.
            key: Step `n`, from 0, draws its noise from `jax.random.fold_in(key, n)`.
            observe: Takes each new frame and its `n`, and gives what to keep, such as a loss.

        Returns:
            What `observe` gave, stacked along a first axis of steps. By default, the frames.
        """
        start = tuple(jnp.asarray(frame) for frame in frames)  # type: ignore[union-attr]
        steps = len(forcings.clock) - len(start)
        if steps < 1:
            raise ValueError("The forcings must reach at least one step beyond the frames.")
        embedded = self.embed(params, static_inputs)

        def advance(history: tuple[Frame, ...], n: Array) -> tuple[tuple[Frame, ...], PyTree]:
            now = forcings.window(n, len(history) + 1)
            frame = self.step(params, static_inputs, history, now, step_key(key, n), embedded)
            return (*history[1:], frame), observe(frame, n)

        return self.schedule.scan_steps(advance, start, steps)

    def init(self, key: PRNGKeyArray) -> hk.Params:
        """Random weights, drawn from `key`."""
        return self._transform(lambda network: None).init(key)

    def embed(self, params: hk.Params, static_inputs: StaticInputs) -> Embedded:
        """The embeddings of the mesh and the edges, which depend on `params` but on no weather."""
        return self._transform(self.network.embed).apply(
            params, static_inputs.graph, self.precision
        )

    def job(self, nodes: int, steps: int = 0, batch: int = 1) -> Job:
        """For the memory plan: a forecast on `nodes` points, or `batch` gradients of `steps`."""
        task, shapes = self.task, parameter_shapes(self.task, self.architecture, self.network)
        sizes = sum(map(prod, shapes.values())), len(task.inputs), len(task.outputs)
        return Job(self.architecture, self.precision, *sizes, task.frames, nodes, steps, batch)

    def _inputs(
        self, static_inputs: StaticInputs, frames: Sequence[Frame], forcings: Forcings
    ) -> GridInputs:
        """The channels of `Task.inputs`, normalised, and then each node's position."""
        task, slices, scales = self.task, self.task.slices, static_inputs.scales
        forced = forcing_fields(forcings.clock, static_inputs.latitude, static_inputs.longitude)
        forced |= {name: jnp.asarray(forcings.given[name]) for name in task.given_forcings}

        def flat(field: Array) -> Float[Array, "channels points"]:
            grid = frames[0].shape[1:]
            return jax.lax.collapse(jnp.broadcast_to(field, (len(field), *grid)), 1)

        def stack(fields: PyTree) -> Float[Array, "points inputs"]:
            (frames, static, forced), positions = fields
            columns, first = [], 0
            for (name, frame), _ in groupby(task.inputs, lambda c: (c.name, c.frame)):
                if frame is None:
                    values = static[task.static_variables.index(name)][None]
                else:
                    time = task.frames - 1 + frame
                    values = (
                        frames[time][slices[name]] if name in slices else forced[name][time, None]
                    )
                channels = slice(first, first := first + len(values))
                mean, stddev = scales.input_mean[channels, 0], scales.input_stddev[channels, 0]
                if name in self.masked:
                    values = jnp.where(jnp.isnan(values), mean, values)
                columns.append(((values - mean) / stddev).astype(self.precision))
            return jnp.concatenate([*columns, positions.astype(self.precision)]).T

        fields = jax.tree.map(flat, (list(frames), static_inputs.static, forced))
        return GridInputs(stack, (fields, static_inputs.graph.grid_nodes.T))

    def _transform(self, method: Callable[..., PyTree]) -> hk.Transformed:
        sizes = len(self.task.inputs) + NODE_FEATURES, len(self.task.outputs)
        return hk.without_apply_rng(
            hk.transform(
                lambda *a: method(self.network(self.architecture, *sizes, self.schedule), *a)
            )
        )


def parameter_shapes(
    task: Task, architecture: Architecture, network: type[GraphCast] = GraphCast
) -> dict[str, tuple[int, ...]]:
    """The shape of each weight, by `module/name`."""
    return _shapes(Stepper(task, architecture, network=network))


@cache
def _shapes(stepper: Stepper) -> dict[str, tuple[int, ...]]:
    shapes = jax.eval_shape(lambda: stepper.init(jax.random.key(0)))
    return {f"{m}/{name}": w.shape for m, name, w in hk.data_structures.traverse(shapes)}


def member_key(seed: int, member: int, start: TimeLike) -> PRNGKeyArray:
    """The key with which `Stepper.rollout` gives this member of a forecast from `start`."""
    seconds = parse_time(start).astype("datetime64[s]").astype(np.int64)
    entropy = [int(part) % 2**64 for part in (seed, member, seconds)]  # none may be negative
    words = np.random.SeedSequence(np.array(entropy, np.uint64).view(np.uint32)).generate_state(2)
    return jax.random.wrap_key_data(jnp.asarray(words), impl="threefry2x32")


def step_key(key: PRNGKeyArray | None, step: ArrayLike) -> PRNGKeyArray | None:
    """The key of one step, counted from 0, in the rollout that has `key`."""
    return None if key is None else jax.random.fold_in(key, step)
