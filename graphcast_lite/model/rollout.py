"""A forecast that is computed as it is taken: step by step, into memory, or into a file."""

import logging
from collections import defaultdict, deque
from collections.abc import Collection, Iterator
from pathlib import Path

import jax
import numpy as np
import xarray as xr

from graphcast_lite import __version__
from graphcast_lite.byte_sizes import format_size
from graphcast_lite.errors import GraphCastError
from graphcast_lite.model.formats.native import file_checksum
from graphcast_lite.model.runs import Run, Runs
from graphcast_lite.model.view import make_view
from graphcast_lite.products import Product, Request, Step
from graphcast_lite.runtime.cluster import announce, check_agreed, is_leader
from graphcast_lite.runtime.devices import describe_devices, host_memory, warn_of_unused_card
from graphcast_lite.runtime.kernel_record import describe_path
from graphcast_lite.weather.forecasts import as_forecast
from graphcast_lite.weather.times import format_duration, format_time
from graphcast_lite.weather.writing import check_output
from graphcast_lite.weather.writing.templates import output_names

log = logging.getLogger(__name__)


class Rollout(Iterator[xr.Dataset]):
    """An iterator of forecasts with one member, start and lead each. `Model.rollout` makes it.

    Attributes:
        starts: Its `times` are the starts.
        leads: The lead time of every step.
        members: The members' numbers, or None for a single forecast.
        inputs: All that is read, and so may not be overwritten.
        whole: The coordinates and attributes of all the model's output. Its values are NaN.
        template: The same for the result, which is what was asked for of that output.
    """

    def __init__(self, runs: Runs, request: Request, clip: bool, inputs: list[object]) -> None:
        self._runs, self._request, self._clip, self.inputs = runs, request, clip, inputs
        self.starts, self.leads, self.members = runs.starts, runs.leads, runs.members.numbers
        self.whole = self._whole(self.starts.times)
        self._product = product = Product(request, self.whole)
        self.template = product.template
        grid = len(self.starts.latitude), len(self.starts.longitude)
        self._shown = make_view(runs.model.task, grid, product.cut, product.points, clip)
        self._schedule = runs.schedule()
        self._pieces = product.pieces(runs.steps(self.starts.times, self._shown))
        warn_of_unused_card()
        check_agreed("forecast", repr(self), self.starts.source, self._shown, runs.members.attrs)

    @property
    def skipped(self) -> dict[np.datetime64, str]:
        """The starts of a range that the data cannot give, as found so far, with the reasons."""
        return dict(sorted(self.starts.skipped.items()))

    def __len__(self) -> int:
        return len(self._product)

    def __next__(self) -> xr.Dataset:
        return next(self._pieces)

    def __repr__(self) -> str:
        starts, steps = len(self.starts.times), len(self.leads)
        first, last = map(format_time, self.starts.times[[0, -1]])
        members = self._runs.members
        return (
            f"Forecast with {self._runs.model.card.name} from "
            + (first if starts == 1 else f"{starts} starts, {first} to {last},")
            + f" out to +{format_duration(self.leads[-1])} ({steps} step{'s' * (steps > 1)}"
            + (")" if members.kind is None else f", {len(members)} members from {members.kind})")
        )

    def describe(self) -> str:
        """What will be computed, on which device, and how much output it gives."""
        path = describe_path(jax.local_devices()[0], self._schedule, self._runs.job.suits_kernel)
        return (
            f"{self!r}\nRunning on {describe_devices()} {path}. "
            f"The output holds {format_size(self._product.nbytes)} of values."
        )

    def describe_skipped(self) -> str:
        """The skipped starts, one to a line, with their reasons."""
        asked = {*self.starts.times, *self.skipped}
        lines = [f"{format_time(t)}: {' '.join(why.split())}" for t, why in self.skipped.items()]
        return "\n  ".join([f"Skipped {len(lines)} of {len(asked)} starts:", *lines])

    def collect(self) -> xr.Dataset:
        """The whole forecast, in main memory."""
        if (size := self._product.nbytes) > (free := host_memory()):
            raise GraphCastError(
                f"This forecast takes {format_size(size)}, and {format_size(free)} of memory is "
                "free. Take it one step at a time with `rollout`, or keep less of it with "
                "`variables=`, `levels=` or `region=`."
            )
        log.info(self.describe())
        return self._product.collect(self._runs.steps(self.starts.times, self._shown))

    def by_lead(self) -> Iterator[xr.Dataset]:
        """One Dataset for each start and lead, with all the members in it.

        The devices then hold the latest frames of every member of a start at once.
        """
        steps = self._runs.steps(self.starts.times, self._shown, together=True)
        waiting = defaultdict(list)
        for piece in self._product.pieces(steps):
            if "number" not in piece.dims:
                yield piece
                continue
            place = tuple(labels[0] for dim, labels in piece.indexes.items() if dim != "number")
            waiting[place].append(piece)
            if len(waiting[place]) == self.template.sizes["number"]:
                members = waiting.pop(place)
                yield xr.concat(members, "number", "all", "minimal", "override", join="override")

    def write(self, path: str | Path, overwrite: bool = False, resume: bool = False) -> list[Path]:
        """Stream the forecast to disk.

        Args:
            path: Its suffix picks the format: .nc, .zarr, .grib2, or .csv for sites. A field such
                as `{start:%Y%m%d%H}` in it is filled in, and each distinct name gets its own file.
            overwrite: Replace what exists. An input is never replaced.
            resume: Continue a forecast that was stopped, with the same inputs and options.

        Returns:
            The files that were written.
        """
        files = output_names(path, self.starts.times)
        if resume and not overwrite and len(files) > 1:
            finished = announce([file.expanduser().exists() for file in files])
            if any(finished):
                log.info("Keeping %d of %d files, which are finished.", sum(finished), len(files))
            files = {file: files[file] for file, ok in zip(files, finished, strict=True) if not ok}
        for file in files if is_leader() else ():
            check_output(file, overwrite, self.inputs)
        if is_leader():
            log.info(self.describe())
        usable = (file for file, times in files.items() if self._runs.any_usable(times))
        return [self._write(file, files[file], overwrite, resume) for file in usable]

    def _write(self, path: Path, times: np.ndarray, overwrite: bool, resume: bool) -> Path:
        """The first process writes. It tells the others which runs are left, and when none is."""

        def steps(done: Collection[Run]) -> Iterator[Step]:
            return self._runs.steps(
                times, self._shown, announce(np.array(list(done), int).tolist())
            )

        if is_leader():
            product = Product(self._request, self._whole(times))
            inputs, job = self.inputs, self._job()
            product.write(steps, path, overwrite=overwrite, resume=resume, inputs=inputs, job=job)
            announce(None)
        else:
            while (done := announce(None)) is not None:
                deque(self._runs.steps(times, self._shown, done), maxlen=0)
        return path

    def _job(self) -> dict[str, object]:
        """What decides the numbers, beside the inputs and the request: a resumed run must agree."""
        runs = self._runs
        return {
            "model": file_checksum(runs.model),
            "precision": runs.job.precision,
            "clip": self._clip,
            "forcing": runs.forcing.checksum(self.starts.times[[0, -1]]),
            "device": jax.devices()[0].device_kind,
            "memory": repr(self._schedule),
            **runs.members.attrs,
        }

    def _whole(self, times: np.ndarray) -> xr.Dataset:
        runs, starts = self._runs, self.starts
        task, card = runs.model.task, runs.model.card
        outer = (*(() if self.members is None else self.members.shape), len(times), len(self.leads))
        fields = {}
        for name in task.target_variables:
            levels = (len(task.levels),) if name in task.upper_air_variables else ()
            shape = (*outer, *levels, len(starts.latitude), len(starts.longitude))
            fields[name] = np.broadcast_to(np.float32("nan"), shape)
        credits = {"Weights": card.license, "Data": starts.catalogue.attrs.get("license")}
        attrs = {
            "model": card.name,
            "source": starts.source,
            "graphcast_lite_version": __version__,
            "precision": runs.job.precision,
            "training_period": card.training_period,
            "model_description": card.description,
            "license": " ".join(
                f"{of}: {text.rstrip('.')}." for of, text in credits.items() if text
            ),
            "forcing": runs.forcing.origin,
            **runs.members.attrs,
        }
        source_steps = starts.source_steps(times)
        return as_forecast(
            fields,
            starts=times,
            leads=self.leads,
            level=np.array(task.levels),
            latitude=starts.latitude,
            longitude=starts.longitude,
            time_step=task.step,
            members=self.members,
            source_steps=source_steps if source_steps.any() else None,
            attrs={key: value for key, value in attrs.items() if value},
            variable_attrs=card.variable_attrs,
        )
