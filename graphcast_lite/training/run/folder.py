"""The run folder: what is in it, and who may write to it."""

import json
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import reduce
from pathlib import Path

import jax
import numpy as np
from filelock import FileLock, Timeout

from graphcast_lite.errors import GraphCastError
from graphcast_lite.model import ModelFile
from graphcast_lite.model.formats.native import MODEL_FILE, write_model
from graphcast_lite.runtime.cluster import is_leader, wait_for_all
from graphcast_lite.training.config.parsing import format_config
from graphcast_lite.training.config.settings import Config
from graphcast_lite.training.data.survey import Survey, merge
from graphcast_lite.training.run.record import FORMAT_VERSION, Record
from graphcast_lite.weather.atomic import atomic_write
from graphcast_lite.weather.reading import Inputs
from graphcast_lite.weather.writing import check_output

RECORD, CONFIG, INITIAL, LOCK = "run.json", "config.toml", "initial.safetensors", ".lock"


@dataclass(frozen=True)
class RunFolder:
    """A run exists once `run.json` does. That file is written last."""

    path: Path

    @property
    def name(self) -> str:
        """The default name of the run's model."""
        return self.path.resolve().name

    @property
    def model(self) -> Path:
        """The best model so far."""
        return self.path / MODEL_FILE

    @property
    def checkpoints(self) -> Path:
        """The folder of `TrainingCheckpoints`."""
        return self.path / "checkpoints"

    @property
    def has_run(self) -> bool:
        """Whether a run has begun here."""
        return (self.path / RECORD).exists()

    @contextmanager
    def claimed(self, resume: bool, inputs: Inputs) -> Iterator[None]:
        """Keep other trainers out. The system frees the lock however this process ends."""
        is_new = not self.path.exists()
        self._check(resume)
        wait_for_all("checked")
        if not is_leader():
            wait_for_all("claimed")
            yield
            return
        if not self.has_run:
            check_output(self.path / RECORD, False, inputs)
        lock = FileLock(self.path / LOCK, blocking=False)
        try:
            lock.acquire()
        except Timeout:
            raise GraphCastError(
                f"Another trainer is using {self.path}. Wait for it to end."
            ) from None
        try:
            self._check(resume)  # another trainer may have come and gone
            wait_for_all("claimed")
            yield
        finally:
            if not self.has_run:
                for name in (INITIAL, CONFIG, LOCK):
                    (self.path / name).unlink(missing_ok=True)
                with suppress(OSError):
                    self.path.rmdir() if is_new else None
            lock.release()

    def _check(self, resume: bool) -> None:
        if self.has_run and not resume:
            raise GraphCastError(
                f"{self.path} already holds a run. Add --resume to continue it, or choose another "
                "folder."
            )
        # A trainer that was killed while it set the run up has left its lock file behind.
        is_ours = self.has_run or (self.path / LOCK).exists()
        if self.path.is_file() or (not is_ours and any(self.path.glob("*"))):
            raise GraphCastError(f"{self.path} exists and is not a run. Choose a new folder.")

    def begin(self, config: Config, initial: ModelFile, record: Record) -> None:
        """Write the files that define a run."""
        write_model(initial, self.path / INITIAL)
        with atomic_write(self.path / CONFIG) as draft:
            draft.write_text(format_config(config), encoding="utf-8")
        self.write_record(record)

    def write_record(self, record: Record) -> None:
        """Write `run.json`."""
        with atomic_write(self.path / RECORD) as draft:
            draft.write_text(record.model_dump_json(indent=2), encoding="utf-8")

    def record(self) -> Record:
        """Read `run.json`, of this format or an earlier one."""
        try:
            table = json.loads((self.path / RECORD).read_bytes())
            if table["format_version"] <= FORMAT_VERSION:
                return Record(**table)
        except (ValueError, KeyError, TypeError):
            raise GraphCastError(f"{self.path / RECORD} is damaged, or not ours.") from None
        raise GraphCastError(f"{self.path} is from a newer graphcast-lite. Please upgrade.")

    def pool(self, mine: Survey) -> Survey:
        """Join the surveys of all processes. Through files, as JAX would cut them to float32."""
        if jax.process_count() == 1:
            return mine
        files = [self.path / f".survey-{number}.npz" for number in range(jax.process_count())]
        np.savez_compressed(files[jax.process_index()], **mine._asdict())
        wait_for_all("surveys written")
        whole = reduce(merge, (Survey(**np.load(file)) for file in files))
        wait_for_all("surveys read")
        files[jax.process_index()].unlink()
        return whole
