"""The training loop."""

import logging
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing
from dataclasses import replace
from itertools import islice
from typing import Any

import jax
import numpy as np

from graphcast_lite.errors import GraphCastError
from graphcast_lite.model import Model
from graphcast_lite.model.formats.native import write_model
from graphcast_lite.model.step import StaticInputs, Stepper
from graphcast_lite.network import Schedule
from graphcast_lite.progress import progress
from graphcast_lite.runtime.cluster import is_leader, wait_for_all
from graphcast_lite.training.checkpoints import Position, TrainingCheckpoints
from graphcast_lite.training.fitting import fit
from graphcast_lite.training.folder import RunFolder
from graphcast_lite.training.loader import Batch, Loader, Samples, draw_batch
from graphcast_lite.training.loss import loss_weights
from graphcast_lite.training.metrics import Metrics
from graphcast_lite.training.sharding import Devices
from graphcast_lite.training.split import Split
from graphcast_lite.training.stages import lesson, total_updates
from graphcast_lite.training.stopping import stop_requests
from graphcast_lite.training.update import Outcome, State, accumulate, apply, gradient, optimizer
from graphcast_lite.training.validation import spread_out, validate
from graphcast_lite.weather.times import parse_duration

log = logging.getLogger(__name__)


class Trainer:
    """Takes a run from its latest checkpoint, or from `model`, to its last update."""

    def __init__(
        self, folder: RunFolder, model: Model, split: Split, memory: str | int | None
    ) -> None:
        self.folder, self.model, self.split, self.config = folder, model, split, split.config
        self.stages, self.batch_size = self.config.stages or (), self.config.batch_size or 1
        self.total = total_updates(self.stages)
        self.devices, grid = Devices.all(), split.archive.grid
        microbatch, self.schedules = fit(model.stepper(), self.config, grid, memory)
        self.loader = Loader(split.archive, model.nan_mask, self.devices, microbatch)
        weights = loss_weights(model.task, grid.latitude, self.config.loss_weights)
        self.weights = self.devices.replicate(weights)
        self.worlds: dict[Schedule, StaticInputs] = {}

        self.checkpoints = TrainingCheckpoints(folder.path / "checkpoints")
        shapes = jax.eval_shape(optimizer(self.config.optimizer, 0.0).init, model.params)
        moments = jax.tree.map(lambda x: np.zeros(x.shape, x.dtype), shapes)
        state, self.position = self.checkpoints.restore(State(model.params, model.params, moments))
        self.state: State = self.devices.replicate(jax.tree.map(np.array, state))
        self.metrics = (
            Metrics(folder.path, model.task, self.position.update) if is_leader() else None
        )
        self.saved_at, self.waited = time.monotonic(), 0.0

    def run(self) -> None:
        first = self.position.update
        if first:
            log.info("Resuming after update %d of %d.", first, self.total)
        with ExitStack() as stack:
            if self.metrics:
                stack.enter_context(closing(self.metrics))
            self.stop = stack.enter_context(stop_requests())
            longest = self.model.task.frames + max(self.split.training)
            batches = map(self._batch, range(first, self.total))
            samples = stack.enter_context(closing(self.loader.load(batches, longest)))
            options: dict[str, Any] = {
                "initial": first,
                "total": self.total,
                "disable": not is_leader(),
            }
            self.bar = stack.enter_context(progress(desc="Training", unit=" updates", **options))
            if not self.total:
                self._validate()
            elif not first and self.folder.record()["parent"]:
                self._score()  # the mark that fine-tuning has to beat
            while self.position.update < self.total:
                self._stretch(samples)
        if np.isfinite(self.position.best_loss):
            log.info("The model of update %d validated best.", self.position.best_update)
        wait_for_all("trained")

    def _stretch(self, samples: Iterator[Samples]) -> None:
        """Train up to the next row of the metrics, and do whatever is due there."""
        began, self.waited = time.monotonic(), 0.0
        outcomes: list[Outcome] = []
        save = stop = False
        while not (outcomes and (save or stop or self._is_milestone())):
            outcomes.append(self._update(samples))
            # Looking one update back leaves the device busy with the latest.
            if len(outcomes) > 1:
                save, stop = self._check(outcomes[-2], self.position.update - 1)
        save, stop = np.logical_or((save, stop), self._check(outcomes[-1], self.position.update))
        self._record(outcomes, time.monotonic() - began)

        update, finished = self.position.update, self.position.update == self.total
        if finished or update % (self.config.validation.every or 1) == 0:
            self._validate()
        every = self.config.checkpoint_every
        if save or stop or finished or (isinstance(every, int) and update % every == 0):
            self.checkpoints.save(self.state, self.position)
            self.saved_at = time.monotonic()
            if self.metrics and save:
                self.metrics.draw()
        if stop and not finished:
            self.bar.close()
            log.info("Stopped and saved after update %d. Add --resume to continue.", update)
            raise KeyboardInterrupt

    def _is_milestone(self) -> bool:
        update = self.position.update
        if update == self.total or self._steps(update) != self._steps(update - 1):
            return True
        rows = int(np.clip(self.total // 200, 1, 100))
        periods = rows, self.config.validation.every, self.config.checkpoint_every
        return any(isinstance(period, int) and update % period == 0 for period in periods)

    def _steps(self, update: int) -> int:
        return lesson(self.stages, update).steps

    def _batch(self, update: int) -> Batch:
        windows = self.split.training[self._steps(update)]
        return draw_batch(windows, self.config.seed, update, self.batch_size)

    def _update(self, samples: Iterator[Samples]) -> Outcome:
        update = self.position.update
        steps, rate = lesson(self.stages, update)
        stepper, world = self._network(steps)
        fixed = self.devices, stepper, self.config.augment, self.state.params, world, self.weights
        total = None
        for part in islice(self._timed(samples), self.loader.rounds(self.batch_size)):
            more = gradient(*fixed, part)
            # Waiting for the round before keeps at most two rounds of samples on the device.
            total = more if total is None else accumulate(jax.block_until_ready(total), more)
        self.state, outcome = apply(
            self.config.optimizer, self.state, total, self._votes(), rate, update
        )
        self.position = self.position._replace(update=update + 1)
        self.bar.update()
        return outcome

    def _timed(self, samples: Iterator[Samples]) -> Iterator[Samples]:
        while True:
            began = time.monotonic()
            part = next(samples)
            self.waited += time.monotonic() - began
            yield part

    def _network(self, steps: int) -> tuple[Stepper, StaticInputs]:
        schedule = self.schedules[steps]
        if schedule not in self.worlds:  # keep only this stage's graph and validation's
            self.worlds = {s: w for s, w in self.worlds.items() if 0 in (steps, s.gradient)}
            self.worlds[schedule] = self.devices.replicate(self.model.static_inputs(schedule))
        return self.model.stepper(schedule), self.worlds[schedule]

    def _votes(self) -> jax.Array:
        """Whether this process wants a checkpoint, and whether it wants to stop."""
        every, unsaved = self.config.checkpoint_every, time.monotonic() - self.saved_at
        due = isinstance(every, str) and unsaved > parse_duration(every) / np.timedelta64(1, "s")
        votes = np.array([due, self.stop.is_set()], np.float32)
        return self.devices.split(np.tile(votes, (len(self.devices.local), 1)))

    def _check(self, outcome: Outcome, update: int) -> np.ndarray:
        """Stop before weights that are not finite can be saved. Returns the votes."""
        losses, norm, votes = jax.device_get(outcome)
        if not (np.isfinite(losses).all() and np.isfinite(norm)):
            saved = self.checkpoints.manager.latest_step()
            kept = f"The checkpoint of update {saved} is kept. " if saved else ""
            kept += f"So is {self.folder.model}. " if saved and self.folder.model.exists() else ""
            raise GraphCastError(
                f"The loss or its gradient turned NaN or infinite at update {update}. {kept}"
                "Begin a new run with a lower learning rate or a longer warm-up."
            )
        return votes > 0

    def _record(self, outcomes: list[Outcome], seconds: float) -> None:
        losses, norm, _ = jax.tree.map(lambda *x: np.mean(x, axis=0), *jax.device_get(outcomes))
        speed = len(outcomes) * self.batch_size / seconds
        self.bar.set_postfix_str(f"loss {losses.sum():.4g}, {speed:.3g} samples/s", refresh=False)
        if self.metrics:
            self.metrics.training(
                self.position.update,
                losses,
                **lesson(self.stages, self.position.update - 1)._asdict(),
                gradient_norm=norm,
                samples_per_second=speed,
                waiting_for_data=self.waited / seconds,
            )

    def _validate(self) -> None:
        """Keep the model if it is the best so far. Without validation, the latest is the best."""
        loss = self._score()
        if loss is None or loss < self.position.best_loss:
            best = np.inf if loss is None else loss
            self.position = Position(self.position.update, best, self.position.update)
            if is_leader():
                params = jax.device_get(self.state.average)
                write_model(replace(self.model, params=params), self.folder.model)

    def _score(self) -> float | None:
        if self.split.validation is None:
            return None
        batch = spread_out(self.split.validation, self.config.validation.samples)
        stepper, world = self._network(0)
        scores = validate(self.loader, batch, stepper, self.state.average, world, self.weights)
        loss, persistence = scores.loss.mean(axis=1)
        if self.metrics:
            self.metrics.validation(self.position.update, scores)
            self.bar.clear()
            text = "Update %d: validation loss %.4g, against %.4g for persistence"
            log.info(text, self.position.update, loss, persistence)
        return float(loss)
