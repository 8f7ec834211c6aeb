"""What a forecast depends on: its gradient with respect to the start."""

from collections.abc import Callable
from functools import lru_cache
from pathlib import Path

import haiku as hk
import jax
import jax.numpy as jnp
import numpy as np
import xarray as xr
from jaxtyping import Array, Float, PRNGKeyArray

from graphcast_lite import __version__
from graphcast_lite.errors import GraphCastError
from graphcast_lite.model import Forcings, Model, StaticInputs, Stepper, load_model, member_key
from graphcast_lite.model.channels import GRID, pack
from graphcast_lite.model.given_forcings import ForcingInputs, open_forcings
from graphcast_lite.products.request import Names, Numbers
from graphcast_lite.runtime.compiling import jit, remember_compilations
from graphcast_lite.runtime.memory import choose_schedule
from graphcast_lite.verification.regions import EARTH_RADIUS, RegionLike, find_box
from graphcast_lite.weather import Assume, area_weights, find_starts
from graphcast_lite.weather.forecasts import COORDINATE_ATTRIBUTES
from graphcast_lite.weather.grid import Grid
from graphcast_lite.weather.reading import Inputs, as_list
from graphcast_lite.weather.selection import Selection
from graphcast_lite.weather.times import DurationLike, TimeLike, format_duration, format_time

MOST_STEPS = 1000  # the backward pass needs every step's state


def sensitivity(
    model: Model | str | Path,
    weather: Inputs,
    *,
    variables: Names,
    region: RegionLike,
    levels: Numbers | None = None,
    lead: DurationLike = "24h",
    start: TimeLike | None = None,
    forcing: ForcingInputs | None = None,
    seed: int = 0,
    memory: str | int | None = None,
    allow_coarse: bool = False,
    assume: Assume = None,
) -> xr.Dataset:
    """The gradient of one forecast variable, averaged by area over a box, at one lead.

    Args:
        model: A model, or its name, which is then loaded in float32.
        weather: Anything that `open_weather` takes.
        variables, levels: The one variable, and its one level if it has levels.
        region: The box as south, north, west and east, or the name of a region.
        lead: When the average is taken.
        start, forcing, seed, memory, allow_coarse, assume: As for `Model.rollout`.

    Returns:
        For each value of the input frames, which lie along `time`, the change in that average
        for a unit change of the value. Divide by `cell_area` to compare latitudes.
    """
    model = model if isinstance(model, Model) else load_model(model, precision="float32")
    task, leads = model.task, model.leads(lead)
    if len(leads) > MOST_STEPS:
        raise GraphCastError(f"A sensitivity reaches {MOST_STEPS} steps at most. Shorten --lead.")
    inputs = as_list(weather)
    starts = find_starts(inputs, model.needs, start, allow_coarse=allow_coarse, assume=assume)
    if starts.members is not None:
        raise GraphCastError("The input is an ensemble. Give one of its members.")
    initial = starts.load(starts.times[-1])
    frames = pack(task, initial, model.nan_mask)
    box = find_box(region)[1]
    name, level, weights = _target(model, Selection.parse(variables, levels, box), initial)
    channel = task.slices[name].start + task.levels_of(name).index(level)
    weights[np.isnan(frames[-1, channel])] = 0
    if not weights.any():
        raise GraphCastError(f"{name} has no values in this region. Choose another.")

    times = np.concatenate([initial.time.values, starts.times[-1] + leads])
    source = open_forcings(
        task, Grid.of(initial), forcing, inputs, model.nan_mask, model.card, assume
    )
    source.check(times)
    key = member_key(seed, 0, starts.times[-1]) if model.architecture.noise else None
    job = model.stepper().job(weights.size, len(leads))
    schedule = choose_schedule(job, jax.local_devices()[0], memory)
    arrays = model.params, model.static_inputs(schedule, initial), source.read(times), key
    weights = (weights / weights.sum()).astype(np.float32)
    remember_compilations()
    value, gradient = _value_and_gradient(model.stepper(schedule))(
        frames, *arrays, channel, weights
    )
    if not (np.isfinite(value) and np.isfinite(gradient).all()):
        raise GraphCastError("The forecast or its gradient turned NaN or infinite. Shorten --lead.")

    about = {
        "title": "Sensitivity of a forecast to its start",
        "target_variable": name,
        **({} if level is None else {"target_level": level}),
        "target_region": list(box),
        "target_value": float(value),
        "target_units": _units(model, name),
        "start": format_time(starts.times[-1]),
        "lead": format_duration(leads[-1]),
        "model": model.card.name,
        "source": starts.source,
        "graphcast_lite_version": __version__,
    }
    credits = {"Weights": model.card.license, "Data": starts.weather.attrs.get("license")}
    if stated := [f"{of}: {text.rstrip('.')}." for of, text in credits.items() if text]:
        about["license"] = " ".join(stated)
    return _label(np.array(gradient), model, initial, about)


@lru_cache(maxsize=4)
def _value_and_gradient(stepper: Stepper) -> Callable[..., tuple[Array, Array]]:
    """The target is an argument, so another box or variable needs no new compilation."""

    def average(
        frames: Float[Array, "frames outputs lat lon"],
        params: hk.Params,
        static_inputs: StaticInputs,
        forcings: Forcings,
        key: PRNGKeyArray | None,
        channel: Array,
        weights: Float[Array, "lat lon"],
    ) -> Array:
        def observe(frame: Array, step: Array) -> Array:
            return jnp.sum(jnp.where(weights > 0, frame[channel], 0) * weights)

        return stepper.rollout(params, static_inputs, frames, forcings, key, observe)[-1]

    return jit(jax.value_and_grad(average))


def _target(
    model: Model, selection: Selection, grid: xr.Dataset
) -> tuple[str, float | None, np.ndarray]:
    """The variable, its level, and the area of each grid cell if it is in the box."""
    task = model.task
    cut = selection.indices(task.target_variables, task.levels, grid.latitude, grid.longitude)
    if len(cut.variables) != 1:
        raise GraphCastError("A sensitivity is of one variable. Name just one in --variables.")
    (name,) = cut.variables
    on_levels = name in task.upper_air_variables
    if on_levels and len(cut.level) != 1:
        known = ", ".join(f"{level:g}" for level in task.levels)
        raise GraphCastError(f"A sensitivity is of one level. Give --levels one of {known}.")
    weights = np.zeros([grid.sizes[axis] for axis in GRID])
    rows = cut.latitude_index[:, None]
    weights[rows, cut.longitude_index] = area_weights(grid.latitude)[rows]
    return name, float(cut.level[0]) if on_levels else None, weights


def _label(gradient: np.ndarray, model: Model, initial: xr.Dataset, about: dict) -> xr.Dataset:
    task, fields = model.task, {}
    for name in (*model.needs.surface, *model.needs.upper_air):
        units = f"{about['target_units']} per {_units(model, name)}"
        attrs = {"long_name": f"sensitivity to {name}", "units": units}
        field = xr.Variable(("time", "level", *GRID), gradient[:, task.slices[name]], attrs)
        fields[name] = field if name in task.upper_air_variables else field.isel(level=0)
    result = xr.Dataset(fields, {"time": initial.time.values}, about)
    axes = [axis for axis in ("level", *GRID) if axis in result.dims]
    coords = {axis: (axis, initial[axis].values, COORDINATE_ATTRIBUTES[axis]) for axis in axes}
    shape = gradient.shape[-2:]
    area = area_weights(initial.latitude)[:, None] * 4 * np.pi * EARTH_RADIUS**2 / np.prod(shape)
    cells = xr.Variable(GRID, np.broadcast_to(area, shape), {"units": "m2"})
    return result.assign_coords({**coords, "cell_area": cells})


def _units(model: Model, name: str) -> str:
    return model.card.attributes(name).get("units", "unit")
