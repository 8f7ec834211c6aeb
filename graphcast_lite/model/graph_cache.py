"""The laid-out graph, kept in memory and in the cache folder, because building it takes seconds."""

import json
import zipfile
from contextlib import suppress
from functools import cache, lru_cache
from pathlib import Path
from typing import Any

import jax.numpy as jnp
import numpy as np

from graphcast_lite import geometry
from graphcast_lite.errors import GraphCastError
from graphcast_lite.geometry.layout import EdgeSet, Layout, Links, Segments
from graphcast_lite.network import Architecture, Schedule
from graphcast_lite.network.execution import schedule as schedules
from graphcast_lite.weather.atomic import atomic_write
from graphcast_lite.weather.cache import cache_folder, digest

PARTS = {part.__name__: part for part in (Layout, EdgeSet, Links, Segments)}


@lru_cache(maxsize=2)
def laid_out_graph(
    architecture: Architecture,
    schedule: Schedule,
    precision: str,
    latitude: tuple[float, ...],
    longitude: tuple[float, ...],
) -> Layout:
    """The graph between this grid and the architecture's mesh, laid out for `schedule`."""
    settings = (
        architecture.mesh_size,
        architecture.radius_query_fraction_edge_length,
        architecture.mesh2grid_edge_normalization_factor,
        architecture.mesh_levels,
    )
    key = repr((settings, schedule, precision, latitude, longitude, _source()))
    path = cache_folder() / "graphs" / f"{digest(key)}.npz"
    with suppress(OSError, EOFError, KeyError, ValueError, zipfile.BadZipFile):
        return _read(path)
    graph = geometry.build_graph(np.array(latitude), np.array(longitude), *settings)
    layout = schedule.lay_out(graph, precision)
    with suppress(OSError, GraphCastError):  # a read-only or full disk only costs time
        _write(layout, path)
    return layout


@cache
def _source() -> str:
    """Any change to the code that makes a layout gives other file names."""
    files = [*sorted(Path(geometry.__file__).parent.glob("*.py")), Path(schedules.__file__)]
    return digest("".join(file.read_text("utf-8") for file in files))


def _write(layout: Layout, path: Path) -> None:
    """Arrays are stored as bytes, since NumPy's format has no bfloat16, and their tree as JSON."""
    arrays: list[np.ndarray] = []

    def described(node: Any) -> Any:
        if isinstance(node, np.ndarray):
            arrays.append(node.ravel().view(np.uint8))
            return {
                "array": f"arr_{len(arrays) - 1}",
                "dtype": node.dtype.name,
                "shape": node.shape,
            }
        if node is None:
            return None
        return {"part": type(node).__name__, "items": [described(item) for item in node]}

    tree = json.dumps(described(layout))
    path.parent.mkdir(parents=True, exist_ok=True)
    with atomic_write(path) as scratch, scratch.open("wb") as file:
        np.savez(file, *arrays, tree=tree)


def _read(path: Path) -> Layout:
    def built(node: Any) -> Any:
        if node is None:
            return None
        if "array" in node:
            return arrays[node["array"]].view(jnp.dtype(node["dtype"])).reshape(node["shape"])
        items = map(built, node["items"])
        return tuple(items) if node["part"] == "tuple" else PARTS[node["part"]](*items)

    with path.open("rb") as file, np.load(file, allow_pickle=False) as arrays:
        return built(json.loads(str(arrays["tree"])))
