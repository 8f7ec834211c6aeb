"""What defines a run: the contents of `run.json`, and the same in memory."""

import platform
import zlib
from importlib.metadata import version
from typing import NamedTuple

import jax
import numpy as np
from jaxtyping import UInt32
from pydantic import BaseModel, Field, JsonValue

from graphcast_lite.model import Model, ModelFile
from graphcast_lite.model.formats.native import checksum
from graphcast_lite.training.config.plan import Plan
from graphcast_lite.training.data.split import Split

FORMAT_VERSION = 2
PACKAGES = ("graphcast-lite", "jax", "jaxlib", "dm-haiku", "optax", "numpy")


class DataRecord(BaseModel):
    """The data that a run began with."""

    source: str | None
    times: str
    fingerprint: str  # a checksum of the times; in format 1, of three frames too
    unusable_frames: list[int]
    checksums: str = ""  # of each frame, in 8 hexadecimal digits

    @property
    def frame_checksums(self) -> UInt32[np.ndarray, " times"]:
        """The checksums as numbers."""
        return np.frombuffer(bytes.fromhex(self.checksums), ">u4")

    def with_checksums(self, times: np.ndarray, frames: np.ndarray) -> "DataRecord":
        """The same record with the checksums of these times and frames."""
        text = frames.astype(">u4").tobytes().hex()
        return self.model_copy(update={"fingerprint": times_checksum(times), "checksums": text})


def _versions() -> dict[str, str]:
    return {"python": platform.python_version()} | {name: version(name) for name in PACKAGES}


class Record(BaseModel):
    """`run.json`. `given` is the config as it was asked for, and `config` the plan's."""

    format_version: int
    versions: dict[str, str] = Field(default_factory=_versions)
    devices: list[str] = Field(default_factory=lambda: [d.device_kind for d in jax.devices()])
    config: dict[str, JsonValue]
    given: dict[str, JsonValue]
    parent: str | None  # its name
    parent_checksum: str | None = None
    parent_noise: int = 0
    python_losses: dict[int, float] = {}  # by stage, from `objective.probe`
    data: DataRecord


class Run(NamedTuple):
    """A run that has begun. `model` has the initial weights."""

    plan: Plan
    model: Model
    split: Split
    record: Record


def times_checksum(times: np.ndarray) -> str:
    """Tells one series of times from another."""
    return f"{zlib.crc32(times.astype('datetime64[ns]').tobytes()):08x}"


def parent_checksum(model: ModelFile) -> str:
    """Tells one parent from another, by its weights and statistics."""
    arrays = [*jax.tree.leaves(model.params), *(model.statistics[v] for v in model.task.variables)]
    return checksum("", {str(n): np.ascontiguousarray(x, np.float32) for n, x in enumerate(arrays)})
