"""A forecast in the making: every start, member and step, handed over one at a time."""

from collections import deque
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import islice, product
from math import prod
from pathlib import Path
from typing import TYPE_CHECKING, Any

import jax
import numpy as np
import xarray as xr

from graphcast_lite import __version__
from graphcast_lite.byte_sizes import format_size
from graphcast_lite.errors import GraphCastError
from graphcast_lite.model.channels import pack, pack_static, scales
from graphcast_lite.model.perturbations import AMPLITUDE, perturbation
from graphcast_lite.model.view import make_view
from graphcast_lite.progress import progress
from graphcast_lite.runtime.cluster import check_agreed, is_leader, share
from graphcast_lite.runtime.devices import host_memory
from graphcast_lite.runtime.memory import choose_schedule
from graphcast_lite.weather.forecasts import as_forecast
from graphcast_lite.weather.selection import Selection
from graphcast_lite.weather.starts import Starts
from graphcast_lite.weather.times import format_duration, format_time
from graphcast_lite.weather.writing import check_writable, write_forecast

if TYPE_CHECKING:
    from graphcast_lite.model.model import Model

Place = tuple[int, int, int]  # the positions of a member, a start and a lead
CHECKED_UP_FRONT = 2**29  # bytes of input; beyond that each start is checked when its turn comes


class Rollout(Iterator[xr.Dataset]):
    """An iterator of forecasts with one member, start and lead each. `Model.rollout` makes it."""

    def __init__(
        self,
        model: "Model",
        weather: Any,
        starts: Starts,
        leads: np.ndarray,
        selection: Selection,
        *,
        members: int | None,
        seed: int,
        clip: bool,
        memory: str | int | None,
    ) -> None:
        task = model.task
        self.model, self.starts, self.leads, self.seed = model, starts, leads, seed
        self.inputs, self.selection = [weather, model.files], selection
        self.members = starts.members if members is None else np.arange(members)
        self.cut = selection.indices(
            task.target_variables, task.levels, starts.latitude, starts.longitude
        )
        grid = len(starts.latitude), len(starts.longitude)
        self.view, self.channels = make_view(task, self.cut, grid, clip)
        self.shown_shape = len(self.view.floor), len(self.cut.latitude), len(self.cut.longitude)
        job = model.stepper().job(prod(grid))
        self.schedule = choose_schedule(job, jax.local_devices()[0], memory)
        self.source_steps = starts.source_steps(starts.times)
        self._loaded: tuple[int, xr.Dataset] | None = None
        if 4 * job.nodes * len(task.inputs) * prod(self.shape[:2]) <= CHECKED_UP_FRONT:
            for start in reversed(range(len(starts.times))):
                self._load(start)
        self._pieces = (self._label(self._split(shown), *at) for at, shown in self._run())

    @property
    def shape(self) -> Place:
        members = 1 if self.members is None else len(self.members)
        return members, len(self.starts.times), len(self.leads)

    def __len__(self) -> int:
        return prod(self.shape)

    def __next__(self) -> xr.Dataset:
        return next(self._pieces)

    def __repr__(self) -> str:
        members, starts, steps = self.shape
        first, last = map(format_time, self.starts.times[[0, -1]])
        return (
            f"Forecast with {self.model.card.name} from "
            + (first if starts == 1 else f"{starts} starts, {first} to {last},")
            + f" out to +{format_duration(self.leads[-1])} ({steps} step{'s' * (steps > 1)}"
            + (")" if self.members is None else f", {members} members)")
        )

    def collect(self) -> xr.Dataset:
        """The whole forecast, in main memory."""
        size = 4 * len(self) * prod(self.shown_shape)
        if size > (free := host_memory()):
            raise GraphCastError(
                f"This forecast takes {format_size(size)}, and {format_size(free)} of memory is "
                "free. Take it one step at a time with `rollout`, or keep less of it with "
                "`variables=`, `levels=` or `region=`."
            )
        frame = np.broadcast_to(np.float32(0), self.shown_shape)
        fields = {
            name: np.empty((*self.shape, *field.shape[3:]), np.float32)
            for name, field in self._split(frame).items()
        }
        with ThreadPoolExecutor() as threads:  # one thread cannot fill fresh memory fast enough
            for at, shown in self._run():
                slots = [field[at] for field in fields.values()]
                parts = [part[0, 0, 0] for part in self._split(shown).values()]
                list(threads.map(np.copyto, slots, parts))
        return self._label(fields, slice(None), slice(None), slice(None))

    def write(self, path: str | Path, overwrite: bool = False) -> None:
        """Stream the forecast to NetCDF, Zarr or GRIB2, as the suffix of `path` says."""
        if not is_leader():
            deque(self._run(), maxlen=0)
            return
        grid = {"latitude": self.cut.latitude, "longitude": self.cut.longitude}
        check_writable(path, self.cut.variables, members=self.members, **grid)
        write_forecast(
            self,
            path,
            starts=self.starts.times,
            leads=self.leads,
            members=self.members,
            overwrite=overwrite,
            inputs=self.inputs,
        )

    def _run(self) -> Iterator[tuple[Place, np.ndarray]]:
        """Deal the forecasts out to the devices, and take a step from each in turn."""
        members, starts, _ = self.shape
        waiting, devices = product(range(starts), range(members)), jax.devices()
        check_agreed("forecast", repr(self), self.starts.source, self.selection, self.seed)
        with progress(total=len(self), desc="Forecast", unit="step") as bar:
            while batch := list(islice(waiting, len(devices))):
                runs = [self._results(*job, d) for job, d in zip(batch, devices, strict=False)]
                for lead, results in enumerate(zip(*runs, strict=True)):
                    for (start, member), (shown, sound) in zip(batch, results, strict=True):
                        if not sound:
                            raise self._blown_up(start, lead)
                        yield (member, start, lead), np.asarray(shown)
                        bar.update()

    def _results(self, start: int, member: int, device: jax.Device) -> Iterator[Any]:
        """Set one forecast going. On another process's device, that process does so."""
        if device.process_index != jax.process_index():
            blank = np.zeros(self.shown_shape, np.float32), np.False_
            return (share(blank, mine=False) for _ in self.leads)
        return (share(step, mine=True) for step in _one_ahead(self._launch(start, member, device)))

    def _launch(self, start: int, member: int, device: jax.Device) -> Iterator[Any]:
        model, task, time = self.model, self.model.task, self.starts.times[start]
        weather = self._load(start).isel(number=member, missing_dims="ignore")
        frames = pack(task, weather, model.nan_mask)
        static = pack_static(task, model.with_own_static(weather))
        grid = self.starts.latitude, self.starts.longitude
        if member and self.starts.members is None:
            noise = perturbation(self.seed, member, time, *grid, len(task.outputs))
            frames += AMPLITUDE * scales(task, model.statistics).output_stddev * noise
        if member == self.shape[0] - 1:
            self._loaded = None
        times = time + task.step * np.arange(1 - task.frames, len(self.leads) + 1)
        return model.engine(self.schedule, weather, device).run(frames, static, times, self.view)

    def _load(self, start: int) -> xr.Dataset:
        if self._loaded is None or self._loaded[0] != start:
            self._loaded = start, self.starts.load(self.starts.times[start])
        return self._loaded[1]

    def _split(self, shown: np.ndarray) -> dict[str, np.ndarray]:
        return {name: shown[None, None, None, place] for name, place in self.channels.items()}

    def _label(
        self,
        fields: dict[str, np.ndarray],
        member: int | slice,
        start: int | slice,
        lead: int | slice,
    ) -> xr.Dataset:
        card = self.model.card
        attrs = {
            "model": card.name,
            "source": self.starts.source,
            "graphcast_lite_version": __version__,
            "precision": self.model.precision,
            "training_period": card.training_period,
            "model_description": card.description,
        }
        return as_forecast(
            {name: f[0] if self.members is None else f for name, f in fields.items()},
            starts=self.starts.times[start],
            leads=self.leads[lead],
            level=self.cut.level,
            latitude=self.cut.latitude,
            longitude=self.cut.longitude,
            time_step=self.model.task.step,
            members=None if self.members is None else self.members[member],
            source_steps=self.source_steps[start] if self.source_steps.any() else None,
            attrs={key: value for key, value in attrs.items() if value},
            variable_attrs=card.variable_attrs,
        )

    def _blown_up(self, start: int, lead: int) -> GraphCastError:
        return GraphCastError(
            f"The forecast from {format_time(self.starts.times[start])} turned NaN or infinite at "
            f"step {lead + 1} (+{format_duration(self.leads[lead])}). Check the input with "
            "`graphcast-lite inspect`, or ask for a shorter lead."
        )


def _one_ahead(steps: Iterator[Any]) -> Iterator[Any]:
    """Start the first step now, and each later one before the one before it is handed over."""
    started = [next(steps)]

    def hand_over() -> Iterator[Any]:
        for step in steps:
            started.append(step)
            yield started.pop(0)
        yield started.pop()

    return hand_over()
