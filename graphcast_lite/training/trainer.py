"""The training loop."""

import logging
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing
from itertools import islice

import haiku as hk
import jax
import numpy as np

from graphcast_lite.errors import GraphCastError, advice
from graphcast_lite.model import Model, StaticInputs, Stepper
from graphcast_lite.model.formats.native import write_model
from graphcast_lite.network import Schedule
from graphcast_lite.progress import progress
from graphcast_lite.runtime.cluster import is_leader, wait_for_all
from graphcast_lite.training import best_model
from graphcast_lite.training.config.plan import loss_of
from graphcast_lite.training.config.settings import Augment, loss_name
from graphcast_lite.training.config.stages import UpdateSettings, update_settings
from graphcast_lite.training.data.loader import Batch, Loader, Samples, draw_batch
from graphcast_lite.training.freezing import frozen_modules, partition
from graphcast_lite.training.memory_plan import plan_memory
from graphcast_lite.training.objective import loss_weights
from graphcast_lite.training.run.folder import RunFolder
from graphcast_lite.training.run.logs import Metrics
from graphcast_lite.training.run.record import Run
from graphcast_lite.training.run.state import Position, TrainingCheckpoints
from graphcast_lite.training.run.stopping import stop_requests
from graphcast_lite.training.sharding import Devices
from graphcast_lite.training.update import (
    Objective,
    Outcome,
    State,
    accumulate,
    apply,
    gradient,
    initial_state,
)
from graphcast_lite.training.validation import choose_windows, validate
from graphcast_lite.weather.times import parse_duration

log = logging.getLogger(__name__)


class Trainer:
    """Takes a run from its latest checkpoint, or from its initial weights, to its last update."""

    def __init__(self, folder: RunFolder, run: Run, memory: str | int | None) -> None:
        self.folder, self.run, self.plan = folder, run, run.plan
        plan, archive, self.devices = run.plan, run.split.archive, Devices.all()
        self.memory_plan = plan_memory(plan, archive.grid, memory)
        checksums = run.record.data.frame_checksums
        self.loader = Loader(archive, checksums, self.devices, self.memory_plan.microbatch)
        weights = loss_weights(plan.task, archive.grid, plan.loss_weights, plan.needs_harmonics)
        self.static_inputs: dict[Schedule, StaticInputs] = {}

        self.checkpoints = TrainingCheckpoints(folder.checkpoints)
        params, frozen = partition(run.model.params, frozen_modules(plan))
        state, self.position = self.checkpoints.restore(initial_state(plan.optimizer, params))
        self.state: State = self.devices.replicate(state)
        self.frozen, self.weights = self.devices.replicate((frozen, weights))
        self.metrics = (
            Metrics(folder.path, plan.task, self.position.update) if is_leader() else None
        )
        self.saved_at, self.waited = time.monotonic(), 0.0

    def train(self) -> None:
        """Run the remaining updates. A request to stop ends in KeyboardInterrupt."""
        first, total = self.position.update, self.plan.updates
        if first:
            log.info("Resuming after update %d of %d.", first, total)
        with ExitStack() as stack:
            if self.metrics:
                stack.enter_context(closing(self.metrics))
            self.stop = stack.enter_context(stop_requests())
            longest = self.plan.task.frames + max(self.run.split.training)
            batches = map(self._batch, range(first, total))
            samples = stack.enter_context(closing(self.loader.load(batches, longest)))
            bar = progress(
                desc="Training",
                unit=" updates",
                initial=first,
                total=total,
                disable=not is_leader(),
            )
            self.bar = stack.enter_context(bar)
            if not total:
                self._validate()
            elif not first and self.run.record.parent:
                self._validate_parent()
            while self.position.update < total:
                self._train_to_next_row(samples)
        best_model.report_best(self.run, self.position)
        wait_for_all("trained")

    def _train_to_next_row(self, samples: Iterator[Samples]) -> None:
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

        update, finished = self.position.update, self.position.update == self.plan.updates
        if finished or update % self.plan.validate_every == 0:
            self._validate()
        every = self.plan.checkpoint_every
        if save or stop or finished or (isinstance(every, int) and update % every == 0):
            if stop:
                self.stop.take_time()
            if is_leader():
                self.checkpoints.save(self.state, self.position)
            wait_for_all("saved")
            self.saved_at = time.monotonic()
            if self.metrics and save:
                self.metrics.draw()
        if stop and not finished:
            self.bar.close()
            log.info(advice(f"Stopped and saved after update {update}. Add --resume to continue."))
            raise KeyboardInterrupt

    def _is_milestone(self) -> bool:
        update, plan = self.position.update, self.plan
        if update == plan.updates or self._settings(update)[:2] != self._settings(update - 1)[:2]:
            return True
        rows = int(np.clip(plan.updates // 200, 1, 100))
        periods = rows, plan.validate_every, plan.checkpoint_every
        return any(isinstance(period, int) and update % period == 0 for period in periods)

    def _settings(self, update: int) -> UpdateSettings:
        return update_settings(self.plan.stages, update)

    def _batch(self, update: int) -> Batch:
        windows = self.run.split.training[self._settings(update).steps]
        return draw_batch(windows, self.plan.seed, update, self.plan.batch_size)

    def _update(self, samples: Iterator[Samples]) -> Outcome:
        plan, update = self.plan, self.position.update
        number, steps, rate = self._settings(update)
        stage = plan.stages[number]
        augment = plan.augment if stage.augment else Augment()
        objective = Objective(loss_of(stage), plan.members_of(stage), augment)
        stepper, static_inputs = self._network(self.memory_plan.training[steps, objective.members])
        arrays = self.state.params, self.frozen, static_inputs, self.weights
        total = None
        for part in islice(self._timed(samples), self.loader.rounds(self.plan.batch_size)):
            more = gradient(self.devices, stepper, objective, *arrays, part)
            # Waiting for the round before keeps at most two rounds of samples on the device.
            total = more if total is None else accumulate(jax.block_until_ready(total), more)
        self.state, outcome = apply(
            self.plan.optimizer, self.state, total, self._votes(), rate, update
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

    def _network(self, schedule: Schedule) -> tuple[Stepper, StaticInputs]:
        kept = self.static_inputs
        if schedule not in kept:  # keep only this stage's graph and validation's
            for other in [each for each in kept if each.gradient and schedule.gradient]:
                del kept[other]
            kept[schedule] = self.devices.replicate(self.run.model.static_inputs(schedule))
        return self.run.model.stepper(schedule), kept[schedule]

    def _votes(self) -> jax.Array:
        """Whether this process wants a checkpoint, and whether it wants to stop."""
        every, unsaved = self.plan.checkpoint_every, time.monotonic() - self.saved_at
        due = isinstance(every, str) and unsaved > parse_duration(every) / np.timedelta64(1, "s")
        votes = np.array([due, self.stop.made], np.float32)
        return self.devices.split(np.tile(votes, (len(self.devices.local), 1)))

    def _check(self, outcome: Outcome, update: int) -> np.ndarray:
        """Stop before weights that are not finite can be saved. Returns the votes."""
        losses, norm, votes = jax.device_get(outcome)
        if not (np.isfinite(losses).all() and np.isfinite(norm)):
            saved = max(self.checkpoints.updates(), default=0)
            kept = f"The checkpoint of update {saved} is kept. " if saved else ""
            kept += f"So is {self.folder.model}. " if saved and self.folder.model.exists() else ""
            raise GraphCastError(
                f"The loss or its gradient turned NaN or infinite at update {update}. {kept}"
                "Begin a new run with a lower learning rate or a longer warm-up."
            )
        return votes > 0

    def _record(self, outcomes: list[Outcome], seconds: float) -> None:
        losses, norm, _ = jax.tree.map(lambda *x: np.mean(x, axis=0), *jax.device_get(outcomes))
        speed = len(outcomes) * self.plan.batch_size / seconds
        self.bar.set_postfix_str(f"loss {losses.sum():.4g}, {speed:.3g} samples/s", refresh=False)
        if self.metrics:
            _, steps, rate = self._settings(self.position.update - 1)
            self.metrics.training(
                self.position.update,
                losses,
                steps=steps,
                learning_rate=rate,
                gradient_norm=norm,
                samples_per_second=speed,
                waiting_for_data=self.waited / seconds,
            )

    def _validate_parent(self) -> None:
        """The parent is the best model until an update beats it by the run's own final loss."""
        if self.plan.validation:
            loss = self._score(self.devices.replicate(best_model.parent_params(self.run)))
            if np.isfinite(loss):
                self._keep(best_model.parent_model(self.run), loss)

    def _validate(self) -> None:
        """Keep the model if it is the best so far. Without validation, the latest is the best."""
        params = {**self.state.average, **self.frozen}
        loss = self._score(params)
        if loss < self.position.best_loss or not self.plan.validation:
            self._keep(self.run.model.with_params(params), loss)

    def _keep(self, model: Model, loss: float) -> None:
        self.position = Position(self.position.update, loss, self.position.update)
        if is_leader():
            write_model(model, self.folder.model)

    def _score(self, params: hk.Params) -> float:
        """The last stage's loss on the held-out frames; infinite if there are none."""
        held_out, windows, last = (
            self.plan.validation,
            self.run.split.validation,
            self.plan.stages[-1],
        )
        if held_out is None or windows is None:
            return np.inf
        stepper, static_inputs = self._network(self.memory_plan.validation)
        members = held_out.members if self.plan.architecture.noise else 0
        arguments = stepper, params, static_inputs, self.weights, loss_of(last), members
        scores = validate(self.loader, choose_windows(windows, held_out.samples), *arguments)
        if self.metrics:
            self.metrics.validation(self.position.update, scores)
            self.bar.clear()
            name = loss_name(last.loss or "loss")
            log.info("%s", best_model.describe_scores(self.position.update, name, scores))
        return float(scores.loss.mean())
