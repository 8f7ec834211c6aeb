"""Our model file: one safetensors file, with the config as JSON in its header."""

import json
import zlib
from pathlib import Path
from typing import Any

import haiku as hk
import numpy as np
import safetensors.numpy
import xarray as xr
from safetensors import safe_open

from graphcast_lite import __version__
from graphcast_lite.errors import GraphCastError
from graphcast_lite.model.channels import GRID
from graphcast_lite.model.model_file import Card, ModelFile, statistics_dataset
from graphcast_lite.model.task import Task
from graphcast_lite.network import Architecture, GraphCast
from graphcast_lite.weather.atomic import atomic_write

# Format 2 added fields to the config. Their defaults are what format 1 meant.
FORMAT_VERSION = 2
HEADER = "graphcast-lite"
NAN_MASK = "holes"  # what the file format calls `nan_mask`
MODEL_FILE = "model.safetensors"  # its name in a run folder


def write_model(model: ModelFile, path: Path) -> None:
    """Write `model` to `path`, in full or not at all."""
    config, tensors = _contents(model)
    header = {HEADER: config, "crc32": checksum(config, tensors)}
    with atomic_write(path) as draft:
        draft.write_bytes(safetensors.numpy.save(tensors, header))


def file_checksum(model: ModelFile) -> str:
    """The checksum that the model's file has, wherever the model came from."""
    return checksum(*_contents(model))


def _contents(model: ModelFile) -> tuple[str, dict[str, np.ndarray]]:
    weights = hk.data_structures.traverse(model.params)
    arrays: dict[str, Any] = {f"params/{module}/{name}": w for module, name, w in weights}
    arrays |= {f"grid/{axis}": model.static[axis] for axis in GRID if axis in model.static.coords}
    groups = {"statistics": model.statistics, "static": model.static, NAN_MASK: model.nan_mask}
    for group, fields in groups.items():
        for name, array in fields.items():
            order = [axis for axis in ("statistic", "level", *GRID) if axis in array.dims]
            arrays[f"{group}/{name}"] = array.transpose(*order)
    tensors = {key: np.asarray(array, order="C") for key, array in arrays.items()}
    parts = {part: getattr(model, part).model_dump() for part in ("task", "architecture", "card")}
    parts["network"] = model.network.__name__
    config = json.dumps({"format_version": FORMAT_VERSION, "written_by": __version__, **parts})
    return config, tensors


def read_model(path: Path, network: type[GraphCast] = GraphCast) -> ModelFile:
    """Read a model file of this format or an earlier one, which was saved with this `network`."""
    with safe_open(path, framework="numpy") as file:
        header = file.metadata() or {}
        if HEADER not in header:
            raise GraphCastError("it holds another program's weights")
        config = json.loads(header[HEADER])
        if config["format_version"] > FORMAT_VERSION:
            raise GraphCastError(f"it needs graphcast-lite {config['written_by']}; please upgrade")
        if (saved := config.get("network", "GraphCast")) != network.__name__:
            raise GraphCastError(
                f"its network is the class {saved}, not {network.__name__}, and a file holds no "
                f"code; load it in Python with `load_model(path, network={saved})`"
            )
        tensors = {key: file.get_tensor(key) for key in file.keys()}  # noqa: SIM118
    if header["crc32"] != checksum(header[HEADER], tensors):
        raise GraphCastError("its contents do not match their checksum; copy it again")

    def group(name: str) -> dict[str, np.ndarray]:
        return {k.partition("/")[2]: v for k, v in tensors.items() if k.startswith(f"{name}/")}

    def on_grid(name: str) -> xr.Dataset:
        fields = {key: (("level", *GRID)[-v.ndim :], v) for key, v in group(name).items()}
        return xr.Dataset(fields, group("grid"))

    params: dict[str, dict[str, Any]] = {}
    for key, weight in group("params").items():
        module, _, name = key.rpartition("/")
        params.setdefault(module, {})[name] = weight
    task = Task(**config["task"])
    return ModelFile(
        task,
        Architecture(**config["architecture"]),
        params,
        statistics_dataset(task, group("statistics")),
        on_grid("static"),
        on_grid(NAN_MASK),
        Card(**config["card"]),
        network=network,
    )


def checksum(config: str, tensors: dict[str, np.ndarray]) -> str:
    """The CRC-32 of a text and of named, C-contiguous arrays, in hexadecimal."""
    crc = zlib.crc32(config.encode())
    for key in sorted(tensors):
        crc = zlib.crc32(tensors[key].data, zlib.crc32(key.encode(), crc))
    return f"{crc:08x}"
