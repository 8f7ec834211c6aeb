"""A model that forecasts."""

from collections.abc import Hashable
from dataclasses import dataclass, field, replace
from math import prod
from pathlib import Path
from typing import Any

import haiku as hk
import jax
import numpy as np
import xarray as xr
from jaxtyping import ArrayLike, Float

from graphcast_lite.errors import GraphCastError
from graphcast_lite.model.channels import GRID, pack, pack_static, scales, unpack
from graphcast_lite.model.description import describe
from graphcast_lite.model.engine import Engine
from graphcast_lite.model.forcings import Forcings
from graphcast_lite.model.formats import deepmind
from graphcast_lite.model.formats.native import write_model
from graphcast_lite.model.given_forcings import ForcingInputs, open_forcings
from graphcast_lite.model.graph_cache import laid_out_graph
from graphcast_lite.model.members import Members
from graphcast_lite.model.model_file import Card, ModelFile
from graphcast_lite.model.rollout import Rollout
from graphcast_lite.model.runs import Runs
from graphcast_lite.model.step import StaticInputs, Stepper
from graphcast_lite.network import GraphCast, Schedule
from graphcast_lite.products import Request
from graphcast_lite.products.request import Names, Numbers
from graphcast_lite.products.sites import SitesLike
from graphcast_lite.runtime.memory import choose_schedule
from graphcast_lite.weather import Assume, find_starts, open_catalogue
from graphcast_lite.weather.grid import Grid
from graphcast_lite.weather.reading import Inputs, as_list
from graphcast_lite.weather.times import DurationLike, TimeLike, format_time, parse_duration
from graphcast_lite.weather.writing.paths import claim_output

PRECISIONS = ("bfloat16", "float32")
MOST_STEPS = 1_000_000
LAST_TIME = np.datetime64("2262-01-01", "ns")


@dataclass(frozen=True, eq=False, repr=False)
class Model(ModelFile):
    """A trained model. Get one from `load_model` or `train`.

    Attributes:
        precision: Of the network's activations.
        files: What it was loaded from, which no output may replace.
    """

    precision: str = "bfloat16"
    files: tuple[Path, ...] = ()
    _engines: dict[jax.Device, tuple[Hashable, Engine]] = field(default_factory=dict, init=False)

    def __post_init__(self) -> None:
        if self.precision not in PRECISIONS:
            raise GraphCastError(f"--precision is {' or '.join(PRECISIONS)}, not {self.precision}.")
        super().__post_init__()

    def forecast(self, weather: Inputs, lead: DurationLike = "10d", **options: Any) -> xr.Dataset:
        """Make a whole forecast in memory.

        Args:
            weather: Anything that `open_weather` takes.
            lead: How far ahead, a whole number of the model's steps.
            **options: The keywords of `rollout`, such as `start`, `members` and `variables`.

        Returns:
            The predicted variables, with the start along `time` and the lead along
            `prediction_timedelta`, and any members along `number`.
        """
        return self.rollout(weather, lead, **options).collect()

    def rollout(
        self,
        weather: Inputs,
        lead: DurationLike = "10d",
        *,
        start: TimeLike | None = None,
        end: TimeLike | None = None,
        every: DurationLike | None = None,
        max_age: DurationLike | None = None,
        forcing: ForcingInputs | None = None,
        members: int | None = None,
        perturb: float | None = None,
        seed: int = 0,
        variables: Names | None = None,
        levels: Numbers | None = None,
        region: Numbers | None = None,
        sites: SitesLike | None = None,
        daily: bool = False,
        timezone: str | None = None,
        summary: bool = False,
        quantiles: Numbers | None = None,
        threshold: Names | None = None,
        memory: str | int | None = None,
        clip: bool = True,
        allow_coarse: bool = False,
        assume: Assume = None,
    ) -> Rollout:
        """Forecast one step at a time, in memory that does not grow with the lead.

        Args:
            weather: Anything that `open_weather` takes.
            lead: How far ahead, a whole number of the model's steps.
            start: The time of the latest input frame; by default, the latest possible.
            end, every: Make a range of starts. Those that the data cannot give are skipped.
            max_age: Refuse if the latest start is longer ago than this.
            forcing: The model's given forcings: anything that `open_weather` takes, or a dict from
                names to DataArrays, Series or functions `(time, latitude, longitude)`. Those that
                it lacks are taken from `weather`.
            members: The size of an ensemble, from a model with noise.
            perturb: Perturb the start of each member but 0, by so many typical one-step changes.
            seed: Fixes the noise and the perturbations.
            variables, levels, region: Keep only these. Variables may be derived ones.
            sites: Keep only these places: a CSV file or table of name, latitude and longitude.
            daily, timezone: Give values over whole days, in this time zone or else in UTC.
            summary, quantiles, threshold: Give statistics of the members in their place.
            memory: The device memory to stay within, such as "8GB".
            clip: Set negative precipitation and humidity to 0.
            allow_coarse: Accept weather over twice as coarse as the model's grid.
            assume: Facts that the files leave open, such as "tp.window=6h".

        Returns:
            An iterator of Datasets, which can also `collect` or `write` them all.
        """
        leads = self.leads(lead)
        request = Request.parse(
            variables, levels, region, sites, daily, timezone, summary, quantiles, threshold
        )
        ensemble = Members.parse(members, seed, perturb, self.architecture.noise > 0)
        oldest = None if max_age is None else np.datetime64("now") - parse_duration(max_age)
        inputs = as_list(weather)
        starts = find_starts(inputs, self.needs, start, end, every, allow_coarse, assume)
        if starts.times[-1] > LAST_TIME - leads[-1]:
            raise GraphCastError(f"A lead of {lead} runs past 2262, the last year that xarray has.")
        grid = Grid(starts.latitude, starts.longitude)
        source = open_forcings(self.task, grid, forcing, inputs, self.nan_mask, self.card, assume)
        job = self.stepper(Schedule()).job(prod(grid.shape))
        ensemble = ensemble.for_input(starts.members)
        runs = Runs(self, self.engine, job, memory, starts, leads, ensemble, source)
        runs.check_forcings()
        if oldest is not None and starts.times[-1] < oldest:
            raise GraphCastError(
                f"The start, {format_time(starts.times[-1])} UTC, is older than "
                f"--max-age {max_age} allows. Check that the input is up to date."
            )
        return Rollout(runs, request, clip, [inputs, source.inputs, self.files])

    def leads(self, lead: DurationLike) -> np.ndarray:
        """The lead time of every step up to `lead`."""
        steps, rest = divmod(parse_duration(lead), self.task.step)
        if rest or steps > MOST_STEPS:
            raise GraphCastError(
                f"This model takes steps of {self.task.time_step}. The lead must be a whole number "
                f"of them, at most {MOST_STEPS:,}, and {lead} is not."
            )
        return self.task.step * np.arange(1, steps + 1)

    def save(self, path: str | Path, overwrite: bool = False) -> None:
        """Write the model to `path`, such as `NAME.safetensors`. `overwrite` replaces a file."""
        if Path(path).suffix == ".npz":
            raise GraphCastError("End the name in .safetensors. For DeepMind's .npz, use `export`.")
        with claim_output(path, overwrite) as target:
            write_model(self, target)

    def export(self, folder: str | Path, overwrite: bool = False) -> None:
        """Write DeepMind's checkpoint and statistics files into `folder`. `overwrite` replaces."""
        deepmind.export(self, Path(folder).expanduser(), overwrite, self.files)

    def describe(self) -> str:
        """A few lines on the model's origin, sizes, inputs and outputs."""
        return describe(self)

    def __repr__(self) -> str:
        return self.describe()

    def stepper(self, schedule: Schedule | None = None) -> Stepper:
        """The step and the rollout as pure functions, for `jax.jit`, `jax.grad` and `jax.vmap`.

        Args:
            schedule: How the work is cut up. By default, the fastest way to take the gradient of
                one step on this machine or, if that does not fit, a way that only forecasts.
        """
        masked = tuple(map(str, self.nan_mask))
        parts = self.task, self.architecture, self.precision
        stepper = Stepper(*parts, schedule or Schedule(), masked, self.network)
        if schedule is not None:
            return stepper
        nodes, device = prod(self.static.sizes.values()), jax.local_devices()[0]
        try:
            return replace(stepper, schedule=choose_schedule(stepper.job(nodes, steps=1), device))
        except GraphCastError:
            return replace(stepper, schedule=choose_schedule(stepper.job(nodes), device))

    def to_arrays(
        self,
        weather: Inputs,
        steps: int = 0,
        forcing: ForcingInputs | None = None,
        *,
        allow_coarse: bool = False,
        assume: Assume = None,
    ) -> tuple[Float[np.ndarray, "times outputs lat lon"], Forcings]:
        """Weather as the stepper takes it: checked, in the model's units and on its grid.

        Args:
            weather: Anything that `open_weather` takes. All of it is read, one time step apart
                and back from its last time, so select the times first.
            steps: For how many steps beyond the weather the forcings go on.
            forcing, allow_coarse, assume: As for `rollout`.

        Returns:
            The frames, and the forcings at their times and `steps` more.
        """
        task, inputs = self.task, as_list(weather)
        catalogue = open_catalogue(inputs, assume)
        if "time" not in catalogue.axes:
            raise GraphCastError("The weather has no times.")
        first, last = catalogue.axes["time"][[0, -1]]
        needs = replace(self.needs, frames=int((last - first) // task.step) + 1, start_hours=None)
        if needs.frames > task.frames:  # later frames are truth, so they need every target
            surface = set(task.target_variables) - set(task.upper_air_variables)
            needs = replace(needs, upper_air=task.upper_air_variables, surface=(*sorted(surface),))
        loaded = find_starts(catalogue, needs, last, allow_coarse=allow_coarse).load(last)
        if "number" in loaded.dims:
            raise GraphCastError("The weather is an ensemble. Select one member of it.")
        times = last + task.step * np.arange(1 - needs.frames, steps + 1)
        grid = Grid.of(loaded)
        source = open_forcings(task, grid, forcing, inputs, self.nan_mask, self.card, assume)
        source.check(times)
        return pack(task, loaded, self.nan_mask), source.read(times)

    def to_dataset(
        self,
        frames: Float[ArrayLike, "times outputs lat lon"],
        time: ArrayLike,
        weather: Inputs | None = None,
    ) -> xr.Dataset:
        """Label frames: the reverse of `to_arrays`.

        Args:
            frames: From `to_arrays` or the stepper.
            time: The time of each frame.
            weather: Gives the grid, to a model that has none.

        Returns:
            Weather with the dimensions (time, level, latitude, longitude).
        """
        grid = Grid.of(self.grid_and_static(weather))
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

    def with_network(self, network: type[GraphCast], seed: int = 0) -> "Model":
        """The same model with a subclass of `GraphCast` for its network, ready to be trained.

        It keeps the weights that fit by name and shape. The others are random, fixed by `seed`.
        """

        def kept(module: str, name: str, new: jax.Array) -> jax.Array:
            old = self.params.get(module, {}).get(name)
            return old if old is not None and old.shape == new.shape else jax.device_get(new)

        random = Stepper(self.task, self.architecture, network=network).init(jax.random.key(seed))
        return replace(self, params=hk.data_structures.map(kept, random), network=network)

    def static_inputs(
        self, schedule: Schedule | None = None, weather: Inputs | None = None
    ) -> StaticInputs:
        """The stepper's arrays that do not change with time.

        Args:
            schedule: The same as the stepper's.
            weather: Gives any grid or static field that the model does not carry.
        """
        fields = self.grid_and_static(weather)
        if absent := [name for name in self.task.static_variables if name not in fields]:
            raise GraphCastError(
                f"The model does not carry {', '.join(absent)}. Give weather= that has them."
            )
        return self._static_inputs(self.stepper(schedule).schedule, fields)

    def _static_inputs(self, schedule: Schedule, fields: xr.Dataset) -> StaticInputs:
        latitude, longitude = (fields[axis].values for axis in GRID)
        grid = tuple(latitude), tuple(longitude)
        return StaticInputs(
            laid_out_graph(self.architecture, schedule, self.precision, *grid),
            scales(self.task, self.statistics),
            pack_static(self.task, fields),
            latitude.astype(np.float32),
            longitude.astype(np.float32),
        )

    def engine(self, schedule: Schedule, weather: xr.Dataset, device: jax.Device) -> Engine:
        """The model on a device, where it stays for the next forecast on the same grid."""
        key = schedule, *(weather[axis].values.tobytes() for axis in GRID)
        if self._engines.get(device, [None])[0] != key:
            self._engines.pop(device, None)  # make room first
            static_inputs = self._static_inputs(schedule, self.with_own_static(weather))
            self._engines[device] = (
                key,
                Engine.start(self.stepper(schedule), self.params, static_inputs, device),
            )
        return self._engines[device][1]
