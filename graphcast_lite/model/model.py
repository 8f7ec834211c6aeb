"""A model that forecasts."""

from dataclasses import dataclass, field, replace
from functools import lru_cache
from math import prod
from pathlib import Path
from typing import Any

import haiku as hk
import jax
import numpy as np
import xarray as xr
from jaxtyping import ArrayLike, Float

from graphcast_lite.errors import GraphCastError
from graphcast_lite.geometry import build_graph
from graphcast_lite.geometry.layout import Layout
from graphcast_lite.model.channels import GRID, pack, pack_static, scales, unpack
from graphcast_lite.model.engine import Engine
from graphcast_lite.model.forcings import Forcings
from graphcast_lite.model.formats import deepmind
from graphcast_lite.model.formats.native import write_model
from graphcast_lite.model.given_forcings import ForcingInputs, open_forcings
from graphcast_lite.model.model_file import Card, ModelFile, parameter_shapes
from graphcast_lite.model.rollout import Rollout
from graphcast_lite.model.step import StaticInputs, Stepper
from graphcast_lite.network import Architecture, Schedule
from graphcast_lite.weather import open_weather
from graphcast_lite.weather.grid import Grid
from graphcast_lite.weather.needs import Needs
from graphcast_lite.weather.reading import Inputs, as_list
from graphcast_lite.weather.selection import Selection
from graphcast_lite.weather.starts import find_starts
from graphcast_lite.weather.times import DurationLike, TimeLike, parse_duration
from graphcast_lite.weather.writing import check_output

PRECISIONS = ("bfloat16", "float32")
MOST_STEPS = 1_000_000
MOST_MEMBERS = 10_000
LAST_TIME = np.datetime64("2262-01-01", "ns")


@dataclass(frozen=True, eq=False, repr=False)
class Model(ModelFile):
    """Get one from `load_model` or `train`. `precision` is that of the network's activations."""

    precision: str = "bfloat16"
    files: tuple[Path, ...] = ()  # what it was loaded from, which no output may replace
    _engines: dict[jax.Device, tuple[Any, Engine]] = field(default_factory=dict, init=False)

    def __post_init__(self) -> None:
        if self.precision not in PRECISIONS:
            raise GraphCastError(f"--precision is {' or '.join(PRECISIONS)}, not {self.precision}.")
        super().__post_init__()

    def forecast(self, weather: Any, lead: DurationLike = "10d", **options: Any) -> xr.Dataset:
        """The whole forecast as one Dataset in memory. Takes the options of `rollout`."""
        return self.rollout(weather, lead, **options).collect()

    def rollout(
        self,
        weather: Any,
        lead: DurationLike = "10d",
        *,
        start: TimeLike | None = None,
        end: TimeLike | None = None,
        every: DurationLike | None = None,
        variables: Any = None,
        levels: Any = None,
        region: Any = None,
        members: int | None = None,
        seed: int = 0,
        memory: str | int | None = None,
        clip: bool = True,
        allow_coarse: bool = False,
    ) -> Rollout:
        """Forecast one step at a time, in memory that does not grow with the lead.

        `weather` is anything that `open_weather` takes. `start` is the latest input frame, by
        default the last possible one; `end` and `every` make it a range. `variables`, `levels`
        and `region` cut the output. `members` perturbs the start that many times less one, fixed
        by `seed`. `memory` caps the device memory used. `clip=False` keeps negative rain.
        """
        leads = self.leads(lead)
        selection = Selection.parse(variables, levels, region)
        members = None if members is None else _whole_number("--members", members, 1, MOST_MEMBERS)
        seed = _whole_number("--seed", seed, 0, 2**63)
        weather = as_list(weather)
        starts = find_starts(weather, self.needs, start, end, every, allow_coarse)
        if starts.times[-1] > LAST_TIME - leads[-1]:
            raise GraphCastError(f"A lead of {lead} runs past 2262, the last year that xarray has.")
        if members is not None and starts.members is not None:
            raise GraphCastError("The input has members of its own. Leave --members out.")
        return Rollout(
            self,
            weather,
            starts,
            leads,
            selection,
            members=members,
            seed=seed,
            clip=clip,
            memory=memory,
        )

    def leads(self, lead: DurationLike) -> np.ndarray:
        """The lead time of every step up to `lead`."""
        steps, rest = divmod(parse_duration(lead), self.task.step)
        if rest or steps > MOST_STEPS:
            raise GraphCastError(
                f"This model takes steps of {self.task.time_step}. The lead must be a whole number "
                f"of them, at most {MOST_STEPS:,}, and {lead} is not."
            )
        return self.task.step * np.arange(1, steps + 1)

    @property
    def needs(self) -> Needs:
        """What the input of a forecast must hold."""
        task = self.task
        changing = [name for name in task.input_variables if name in task.target_variables]
        latitude, longitude = (
            self.static[axis].values if axis in self.static.coords else None for axis in GRID
        )
        return Needs(
            upper_air=tuple(name for name in changing if name in task.upper_air_variables),
            surface=tuple(name for name in changing if name not in task.upper_air_variables),
            static=tuple(name for name in task.static_variables if name not in self.static),
            levels=task.levels,
            time_step=task.step,
            frames=task.frames,
            latitude=latitude,
            longitude=longitude,
            start_hours=self.card.start_hours,
            masked=tuple(map(str, self.nan_mask)),
            absent=frozenset(
                (name, level)
                for name in task.upper_air_variables
                if name in self.nan_mask
                for level, holes in zip(task.levels, self.nan_mask[name].values, strict=True)
                if holes.all()
            ),
        )

    def save(self, path: str | Path, overwrite: bool = False) -> None:
        """Write the model as one file, by convention `NAME.safetensors`."""
        if Path(path).suffix == ".npz":
            raise GraphCastError("End the name in .safetensors. For DeepMind's .npz, use `export`.")
        check_output(path, overwrite)
        write_model(self, Path(path).expanduser())

    def export(self, folder: str | Path, overwrite: bool = False) -> None:
        """Write DeepMind's checkpoint and statistics files into `folder`."""
        deepmind.export(self, Path(folder).expanduser(), overwrite, self.files)

    def describe(self) -> str:
        """A few lines on what the model is."""
        task, card = self.task, self.card
        weights = sum(map(prod, parameter_shapes(task, self.architecture).values()))
        grid = " x ".join(str(self.static.sizes[axis]) for axis in GRID if axis in self.static.dims)
        sizes = self.architecture.model_dump(include={"mesh_size", "latent_size", "gnn_msg_steps"})
        settings = (sizes | self.architecture.model_dump(exclude_defaults=True)).items()
        lines = {
            "Model": card.name,
            "About": card.description,
            "Licence": card.license,
            "Trained on": card.training_period,
            "Weights": f"{weights:,}",
            "Network": ", ".join(f"{name} {value}" for name, value in settings),
            "Grid": grid or "any global grid",
            "Steps": f"{task.time_step}, from {task.frames} frame{'s' * (task.frames > 1)}",
            "Levels": ", ".join(f"{level:g}" for level in task.levels),
            "Reads": ", ".join((*self.needs.surface, *self.needs.upper_air, *self.needs.static)),
            "Carries": ", ".join(map(str, self.static)),
            "Predicts": ", ".join(task.target_variables),
        }
        return "\n".join(f"{label + ':':12}{text}" for label, text in lines.items() if text)

    def __repr__(self) -> str:
        return self.describe()

    def stepper(self, schedule: Schedule | None = None) -> Stepper:
        """The step and the rollout as pure functions, for `jax.jit`, `jax.grad` and `jax.vmap`.

        Args:
            schedule: How the work is cut up to save memory. By default it is not.
        """
        masked = tuple(map(str, self.nan_mask))
        return Stepper(self.task, self.architecture, self.precision, schedule or Schedule(), masked)

    def to_arrays(
        self, weather: Inputs, steps: int = 0, forcing: ForcingInputs | None = None
    ) -> tuple[Float[np.ndarray, "times outputs lat lon"], Forcings]:
        """Weather as the stepper takes it: checked, in the model's units and on its grid.

        Args:
            weather: Anything that `open_weather` takes. All of it is read, one time step apart
                and back from its last time, so select the times first.
            steps: For how many steps beyond the weather the forcings go on.
            forcing: The source of the model's given forcings, as for `rollout`.

        Returns:
            The frames, and the forcings at their times and `steps` more.
        """
        task, weather = self.task, open_weather(weather)
        first, last = weather["time"].values[[0, -1]]
        needs = replace(self.needs, frames=int((last - first) // task.step) + 1, start_hours=None)
        if needs.frames > task.frames:  # later frames are truth, so they need every target
            surface = set(task.target_variables) - set(task.upper_air_variables)
            needs = replace(needs, upper_air=task.upper_air_variables, surface=(*sorted(surface),))
        loaded = find_starts(weather, needs, last).load(last)
        if "number" in loaded.dims:
            raise GraphCastError("The weather is an ensemble. Select one member of it.")
        times = last + task.step * np.arange(1 - needs.frames, steps + 1)
        source = open_forcings(task, Grid.of(loaded), forcing, weather, self.nan_mask, self.card)
        source.check(times)
        return pack(task, loaded, self.nan_mask), source.read(times)

    def to_dataset(
        self,
        frames: Float[ArrayLike, "times outputs lat lon"],
        time: ArrayLike,
        weather: xr.Dataset | None = None,
    ) -> xr.Dataset:
        """Label frames: the reverse of `to_arrays`.

        Args:
            frames: From `to_arrays` or the stepper.
            time: The time of each frame.
            weather: Gives the grid, to a model that has none.

        Returns:
            Weather with the dimensions (time, level, latitude, longitude).
        """
        grid = Grid.of(self.static if weather is None else weather)
        fields = unpack(self.task, np.asarray(frames), np.asarray(time, "datetime64[ns]"), grid)
        for name, variable in fields.items():
            variable.attrs = self.card.attributes(str(name))
        return fields

    def with_params(self, params: hk.Params, **card: str | None) -> "Model":
        """The same model with other weights, such as those from a training loop of your own.

        Args:
            params: A tree like `self.params`.
            **card: Changes to the card, such as `name` and `training_period`.
        """
        changed = Card(**self.card.model_dump() | card)
        return replace(self, params=jax.device_get(params), card=changed)

    def static_inputs(
        self, schedule: Schedule | None = None, weather: xr.Dataset | None = None
    ) -> StaticInputs:
        """The stepper's arrays that do not change with time.

        Args:
            schedule: The same as the stepper's.
            weather: Gives any grid or static field that the model does not carry.
        """
        schedule = schedule or Schedule()
        fields = self.static if weather is None else self.with_own_static(weather)
        latitude, longitude = (fields[axis].values for axis in GRID)
        return StaticInputs(
            _layout(self.architecture, schedule, self.precision, tuple(latitude), tuple(longitude)),
            scales(self.task, self.statistics),
            pack_static(self.task, fields),
            latitude.astype(np.float32),
            longitude.astype(np.float32),
        )

    def with_own_static(self, weather: xr.Dataset) -> xr.Dataset:
        """The model was trained on the static fields that it carries, so those win."""
        return weather.assign(self.static.data_vars.variables)

    def engine(self, schedule: Schedule, weather: xr.Dataset, device: jax.Device) -> Engine:
        """The model on a device, where it stays for the next forecast on the same grid."""
        key = schedule, *(weather[axis].values.tobytes() for axis in GRID)
        if self._engines.get(device, [None])[0] != key:
            self._engines.pop(device, None)  # make room first
            world = self.static_inputs(schedule, weather)
            self._engines[device] = (
                key,
                Engine.start(self.stepper(schedule), self.params, world, device),
            )
        return self._engines[device][1]


def _whole_number(option: str, value: int | str, least: int, most: int) -> int:
    if not (str(value).isdecimal() and least <= int(value) <= most):
        raise GraphCastError(f"{option} is a whole number from {least} to {most:,}, not {value}.")
    return int(value)


@lru_cache(maxsize=2)
def _layout(
    architecture: Architecture,
    schedule: Schedule,
    precision: str,
    latitude: tuple[float, ...],
    longitude: tuple[float, ...],
) -> Layout:
    graph = build_graph(
        np.array(latitude),
        np.array(longitude),
        architecture.mesh_size,
        architecture.radius_query_fraction_edge_length,
        architecture.mesh2grid_edge_normalization_factor,
        architecture.mesh_levels,
    )
    return schedule.lay_out(graph, precision)
