"""Running every start and member of a forecast, on all the devices."""

import logging
from collections import deque
from collections.abc import Callable, Collection, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from itertools import cycle, islice, product, repeat
from math import ceil

import jax
import numpy as np
import xarray as xr

from graphcast_lite.errors import GraphCastError
from graphcast_lite.model.channels import pack, pack_static, scales
from graphcast_lite.model.engine import Engine, Result, each_step
from graphcast_lite.model.given_forcings import ForcingSource, IncompleteForcings
from graphcast_lite.model.members import Members
from graphcast_lite.model.model_file import ModelFile
from graphcast_lite.model.perturbations import perturbation
from graphcast_lite.model.view import Shown, View
from graphcast_lite.network import Schedule
from graphcast_lite.products import Step
from graphcast_lite.progress import progress
from graphcast_lite.runtime.cluster import share
from graphcast_lite.runtime.devices import cores
from graphcast_lite.runtime.memory import Job, choose_schedule
from graphcast_lite.weather.starts import Starts, UnusableStart
from graphcast_lite.weather.times import format_duration, format_time

log = logging.getLogger(__name__)

# Up to this many numbers on the graph's edges, one step cannot keep a CPU's cores busy.
SMALL_STEP = 2**23
MOST_THREADS = 8

Run = tuple[int, int]  # the positions of a start and a member


@dataclass(eq=False)
class Runs:
    """The computing side of a forecast. A run is one member from one start.

    Each run goes through the same compiled step by itself, so that no bit of it depends on the
    others. A batch made with `jax.vmap` would change the bits, and is slower on a CPU.
    """

    model: ModelFile
    engine: Callable[[Schedule, xr.Dataset, jax.Device], Engine]
    job: Job
    memory: str | int | None
    starts: Starts
    leads: np.ndarray
    members: Members
    forcing: ForcingSource
    _loaded: dict[np.datetime64, xr.Dataset] = field(default_factory=dict, init=False)

    def check_forcings(self) -> None:
        """Skip the starts for which a forcing lacks a time, and refuse if none is left."""
        starts, problems = self.starts, {}
        for start in starts.times if self.forcing.sources else ():
            try:
                self.forcing.check(self._times(start))
            except IncompleteForcings as error:
                problems[start] = str(error)
        if len(problems) == len(starts.times):
            raise GraphCastError(problems[starts.times[0]])
        starts.times = starts.times[[start not in problems for start in starts.times]]
        starts.skipped |= problems
        if len(starts.times) == 1:
            self._check_forcing_values(starts.times[0])

    def schedule(self, runs: int = 1) -> Schedule:
        """The fastest that fits on a device that holds the frames of so many runs."""
        frames = self.job.frames + (runs - 1) * (self.job.frames + 1)
        return choose_schedule(
            replace(self.job, frames=frames), jax.local_devices()[0], self.memory
        )

    def any_usable(self, times: np.ndarray) -> bool:
        """Whether one of these starts has usable values. It is kept for `steps`."""
        return any(self._load(start) is not None for start in times)

    def steps(
        self, times: np.ndarray, shown: Shown, done: Collection[Run] = (), together: bool = False
    ) -> Iterator[Step]:
        """Deal the runs out to the devices, a few at a time, and take a step from each in turn.

        Args:
            times: The starts. One whose values cannot be used goes into `starts.skipped`.
            shown: What to copy of each frame.
            done: Runs to leave out.
            together: Keep all the members of a start at the same lead.
        """
        devices, threads, members = jax.devices(), self._threads(), len(self.members)
        done = {(start, member) for start, member in done}
        waiting = (run for run in product(range(len(times)), range(members)) if run not in done)
        size = members if together else len(devices) * threads
        schedule = self.schedule(ceil(members / len(devices)) if together else 1)
        total = (len(times) * members - len(done)) * len(self.leads)
        bar = progress(total=total, desc="Forecast", unit="step")
        with bar, ThreadPoolExecutor(threads) as pool:
            while batch := list(islice(waiting, size)):
                running = []
                for (start, member), device in zip(batch, cycle(devices)):
                    if results := self._launch(times[start], member, device, schedule, shown):
                        running.append((start, member, _is_local(device), results))
                    else:
                        bar.update(len(self.leads))
                each = pool.map if threads > 1 and len(running) > 1 else map
                for lead in range(len(self.leads)):
                    fetched = each(lambda run: jax.device_get(next(run[-1])), running)
                    for (start, member, mine, _), result in zip(running, fetched, strict=True):
                        values, finite = share(result, mine)
                        if not finite:
                            raise self._not_finite(times[start], lead)
                        yield Step(member, start, lead, shown.split(values))
                        bar.update()
        self._loaded.clear()

    def _threads(self) -> int:
        """How many runs one device works on at once."""
        architecture = self.model.architecture
        edges = 3 * self.job.nodes + 80 * 4**architecture.mesh_size
        small = edges * max(architecture.latent_size, self.job.outputs) <= SMALL_STEP
        one_cpu = jax.default_backend() == "cpu" and jax.device_count() == 1
        return min(cores(), MOST_THREADS) if small and one_cpu and self.memory is None else 1

    def _launch(
        self,
        start: np.datetime64,
        member: int,
        device: jax.Device,
        schedule: Schedule,
        shown: Shown,
    ) -> Iterator[Result] | None:
        """Begin one run, unless its start is unusable. Another process's gives placeholders."""
        mine = _is_local(device)
        if not share(np.bool_(mine and self._load(start) is not None), mine):
            self.starts.skipped.setdefault(start, f"Process {device.process_index} gave the cause.")
            return None
        if not mine:
            return repeat((np.zeros(shown.shape, np.float32), np.False_))
        return _one_ahead(self._run(start, member, device, schedule, shown.view))

    def _run(
        self, start: np.datetime64, member: int, device: jax.Device, schedule: Schedule, view: View
    ) -> Iterator[Result]:
        """The steps from a loaded start. Its last member frees it before the device needs room."""
        model, task, members = self.model, self.model.task, self.members
        weather = self._loaded.pop(start) if member == len(members) - 1 else self._loaded[start]
        weather = weather.isel(number=member, missing_dims="ignore")
        engine = self.engine(schedule, weather, device)  # it embeds while the frames are packed
        frames = pack(task, weather, model.nan_mask)
        if members.perturb and member:
            grid = self.starts.latitude, self.starts.longitude
            noise = perturbation(members.seed, member, start, *grid, len(task.outputs))
            frames += members.perturb * scales(task, model.statistics).output_stddev * noise
        static = pack_static(task, model.with_own_static(weather))
        forcings = each_step(self.forcing.read, self._times(start), task.frames)
        return engine.run(frames, static, forcings, members.key(member, start), view)

    def _load(self, start: np.datetime64) -> xr.Dataset | None:
        """The frames of a start, kept for its other members. None if it has to be skipped."""
        starts = self.starts
        if start not in self._loaded and start not in starts.skipped:
            self._loaded.clear()
            try:
                if len(starts.times) > 1:
                    self._check_forcing_values(start)
                self._loaded[start] = starts.load(start)
            except (UnusableStart, IncompleteForcings) as error:
                if all(other == start or other in starts.skipped for other in starts.times):
                    raise
                starts.skipped[start] = str(error)
                log.warning("Skipping the start %s. %s", format_time(start), error)
        return self._loaded.get(start)

    def _check_forcing_values(self, start: np.datetime64) -> None:
        if self.forcing.sources:
            deque(each_step(self.forcing.read, self._times(start), self.model.task.frames), 0)

    def _times(self, start: np.datetime64) -> np.ndarray:
        """Those of the first frames, and of every step."""
        task = self.model.task
        return start + task.step * np.arange(1 - task.frames, len(self.leads) + 1)

    def _not_finite(self, start: np.datetime64, lead: int) -> GraphCastError:
        return GraphCastError(
            f"The forecast from {format_time(start)} turned NaN or infinite at step {lead + 1} "
            f"(+{format_duration(self.leads[lead])}). Check the input with "
            "`graphcast-lite inspect`, or ask for a shorter lead."
        )


def _is_local(device: jax.Device) -> bool:
    return device.process_index == jax.process_index()


def _one_ahead(results: Iterator[Result]) -> Iterator[Result]:
    """Queue the first step now, and each later one before the one before it is taken."""
    queued = [next(results)]

    def delayed() -> Iterator[Result]:
        for result in results:
            queued.append(result)
            yield queued.pop(0)
        yield queued.pop()

    return delayed()
