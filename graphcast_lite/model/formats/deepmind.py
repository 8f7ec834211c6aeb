"""DeepMind's files: a checkpoint (`.npz`) and three NetCDF files of statistics."""

from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import haiku as hk
import numpy as np
import xarray as xr

from graphcast_lite.errors import GraphCastError
from graphcast_lite.model.channels import STATISTICS
from graphcast_lite.model.forcings import FORCINGS
from graphcast_lite.model.formats.official import STATISTICS_FILES
from graphcast_lite.model.model_file import LARGEST_GRID, Card, ModelFile, statistics_dataset
from graphcast_lite.model.task import Task
from graphcast_lite.network import Architecture, GraphCast
from graphcast_lite.network.graphcast import NODE_FEATURES
from graphcast_lite.weather.grid import Grid
from graphcast_lite.weather.times import HOUR, format_duration, parse_duration
from graphcast_lite.weather.writing import check_output

CHECKPOINT_FILE, STATIC_FILE = "checkpoint.npz", "static.nc"
CARD_ATTRIBUTE = "graphcast_lite_card"  # in the static file, as a checkpoint has no place for it
LARGEST_CHECKPOINT = 16 * 2**30  # bytes, unpacked; the official ones have 0.14 GiB
OPTIONAL_SETTING = "mesh2grid_edge_normalization_factor"
MODEL_CONFIG = (
    "mesh_size",
    "latent_size",
    "gnn_msg_steps",
    "hidden_layers",
    "radius_query_fraction_edge_length",
    OPTIONAL_SETTING,
)
VARIABLE_LISTS = ("input_variables", "target_variables", "forcing_variables")
UNUSED_MLP = "mesh2grid_gnn/~_networks_builder/processor_nodes_0_mesh_nodes"  # reaches no output


def weight_keys(architecture: Architecture) -> Iterator[tuple[str, str, str]]:
    """Each weight's key in a checkpoint, then our module and name for it."""
    mlps = {
        "embed_grid_nodes": ("grid2mesh", "encoder_nodes_grid_nodes"),
        "embed_mesh_nodes": ("grid2mesh", "encoder_nodes_mesh_nodes"),
        "embed_grid2mesh_edges": ("grid2mesh", "encoder_edges_grid2mesh"),
        "encoder_edges": ("grid2mesh", "processor_edges_0_grid2mesh"),
        "encoder_nodes": ("grid2mesh", "processor_nodes_0_mesh_nodes"),
        "encoder_grid_nodes": ("grid2mesh", "processor_nodes_0_grid_nodes"),
        "embed_mesh_edges": ("mesh", "encoder_edges_mesh"),
        "embed_mesh2grid_edges": ("mesh2grid", "encoder_edges_mesh2grid"),
        "decoder_edges": ("mesh2grid", "processor_edges_0_mesh2grid"),
        "decoder_nodes": ("mesh2grid", "processor_nodes_0_grid_nodes"),
        "output": ("mesh2grid", "decoder_nodes_grid_nodes"),
    }
    for layer in range(architecture.gnn_msg_steps):
        mlps[f"processor_{layer}_edges"] = ("mesh", f"processor_edges_{layer}_mesh")
        mlps[f"processor_{layer}_nodes"] = ("mesh", f"processor_nodes_{layer}_mesh_nodes")
    for module, (stage, mlp) in mlps.items():
        path = f"{stage}_gnn/~_networks_builder/{mlp}"
        for key, name in _mlp_keys(path, architecture, normalised=module != "output"):
            yield key, module, name


def _mlp_keys(path: str, architecture: Architecture, normalised: bool) -> Iterator[tuple[str, str]]:
    for layer in range(architecture.hidden_layers + 1):
        for kind in "wb":
            yield f"params:{path}_mlp/~/linear_{layer}:{kind}", f"{kind}{layer}"
    for name in ("scale", "offset") if normalised else ():
        yield f"params:{path}_layer_norm:{name}", name


def import_weights(arrays: Mapping[str, np.ndarray], architecture: Architecture) -> hk.Params:
    """Our parameter tree, from a checkpoint's arrays."""
    params: dict[str, dict[str, Any]] = {}
    for key, module, name in weight_keys(architecture):
        params.setdefault(module, {})[name] = np.asarray(arrays[key], np.float32)
    # DeepMind pads the mesh nodes' features with zeros, so the other rows never count.
    params["embed_mesh_nodes"]["w0"] = params["embed_mesh_nodes"]["w0"][-NODE_FEATURES:]
    return params


def export_weights(params: hk.Params, architecture: Architecture) -> dict[str, np.ndarray]:
    """A checkpoint's arrays, from our parameter tree. Those that reach no output are zeros."""
    arrays = {}
    for key, module, name in weight_keys(architecture):
        arrays[key] = np.asarray(params[module][name])
        if (module, name) == ("embed_mesh_nodes", "w0"):
            padding = len(params["embed_grid_nodes"]["w0"]) - NODE_FEATURES
            arrays[key] = np.pad(arrays[key], ((padding, 0), (0, 0)))
    for key, name in _mlp_keys(UNUSED_MLP, architecture, normalised=True):
        arrays[key] = np.zeros(params["encoder_grid_nodes"][name].shape, np.float32)
    return arrays


def read_checkpoint(path: Path, stats: Path) -> ModelFile:
    """Read the checkpoint at `path`, with the statistics in the folder `stats`.

    The descriptions in official checkpoints are out of date, so only the config counts.
    """
    with np.load(path, allow_pickle=False) as file:
        if sum(member.file_size for member in file.zip.infolist()) > LARGEST_CHECKPOINT:
            raise GraphCastError(f"it unpacks to more than {LARGEST_CHECKPOINT >> 30} GiB")
        arrays = dict(file)

    def listed(name: str) -> tuple[Any, ...]:
        count = sum(key.startswith(f"task_config:{name}:") for key in arrays)
        return tuple(arrays[f"task_config:{name}:{index}"].item() for index in range(count))

    stated = [n for n in MODEL_CONFIG if n != OPTIONAL_SETTING or f"model_config:{n}" in arrays]
    architecture = Architecture(**{name: arrays[f"model_config:{name}"].item() for name in stated})
    known = {key for key, _, _ in weight_keys(architecture)}
    if any(k.startswith("params:") and k not in known and UNUSED_MLP not in k for k in arrays):
        raise GraphCastError("it has weights for more layers than its config has")
    inputs, targets, forcings = map(listed, VARIABLE_LISTS)
    levels = listed("pressure_levels")
    if list(levels) != sorted(levels):
        raise GraphCastError("its pressure levels do not ascend")
    tables = _read_statistics(stats)
    task = Task(
        input_variables=inputs,
        target_variables=targets,
        forcing_variables=forcings,
        static_variables=tuple(set(inputs) - set(targets) - set(FORCINGS)),
        upper_air_variables=tuple(n for n in targets if n in tables[0] and tables[0][n].ndim),
        levels=levels,
        frames=int(parse_duration(str(arrays["task_config:input_duration"])) // (6 * HOUR)),
    )
    static = xr.Dataset(coords=_grid(float(arrays["model_config:resolution"])))
    card = Card(
        name=path.stem,
        description=str(arrays.get("description", "")),
        license=str(arrays.get("license", "")),
        start_hours=(0, 6, 12, 18),
    )
    if path.name == CHECKPOINT_FILE and path.with_name(STATIC_FILE).is_file():  # one of our exports
        static = xr.load_dataset(path.with_name(STATIC_FILE), engine="netcdf4")
        if CARD_ATTRIBUTE in static.attrs:
            card = Card.model_validate_json(static.attrs.pop(CARD_ATTRIBUTE))
    return ModelFile(
        task,
        architecture,
        import_weights(arrays, architecture),
        _select_statistics(tables, task, stats),
        static,
        card=card,
    )


def export(model: ModelFile, folder: Path, overwrite: bool, inputs: Iterable[Path] = ()) -> None:
    """Write the checkpoint, the statistics, and a file with the grid, static fields and card."""
    if obstacles := _obstacles(model):
        raise GraphCastError(
            f"DeepMind's format cannot hold {', '.join(obstacles)}. "
            "Share the model's .safetensors file instead."
        )
    for name in (CHECKPOINT_FILE, STATIC_FILE, *STATISTICS_FILES):
        check_output(folder / name, overwrite, inputs)
    with TemporaryDirectory(dir=folder) as draft:
        _write_checkpoint(model, Path(draft))
        for file in Path(draft).iterdir():
            file.replace(folder / file.name)


def _write_checkpoint(model: ModelFile, folder: Path) -> None:
    task, architecture = model.task, model.architecture
    arrays: dict[str, Any] = export_weights(model.params, architecture)
    for name, value in architecture.model_dump(include=set(MODEL_CONFIG)).items():
        if value is not None:
            arrays[f"model_config:{name}"] = value
    arrays["model_config:resolution"] = _resolution(model.static)
    lists = task.model_dump(include=set(VARIABLE_LISTS))
    for name, values in {**lists, "pressure_levels": map(int, task.levels)}.items():
        arrays |= {f"task_config:{name}:{index}": value for index, value in enumerate(values)}
    arrays["task_config:input_duration"] = format_duration(task.frames * task.step)
    arrays |= {"description": model.card.description, "license": model.card.license}
    np.savez(folder / CHECKPOINT_FILE, **arrays)

    statistics = model.statistics.assign_coords(level=np.array(task.levels, np.int32))
    for name, file in zip(STATISTICS, STATISTICS_FILES, strict=True):
        statistics.sel(statistic=name, drop=True).to_netcdf(folder / file)
    card = {CARD_ATTRIBUTE: model.card.model_dump_json()}
    model.static.assign_attrs(card).to_netcdf(folder / STATIC_FILE)


def _obstacles(model: ModelFile) -> list[str]:
    """What this model has that DeepMind's format cannot hold."""
    options = model.architecture.model_dump(exclude=set(MODEL_CONFIG), exclude_defaults=True)
    obstacles = ["the noise of an ensemble model"] if options.pop("noise", 0) else []
    obstacles += [f"the option {name} = {value}" for name, value in options.items()]
    if model.network is not GraphCast:
        obstacles.append(f"the network {model.network.__name__}")
    if model.task.step != 6 * HOUR:
        obstacles.append(f"a time step of {model.task.time_step} (it is always 6h)")
    if any(level % 1 for level in model.task.levels):
        obstacles.append("levels that are not whole hPa")
    obstacles += [f"the given forcing {name}" for name in model.task.given_forcings]
    return obstacles + [f"the points where {name} is missing" for name in model.nan_mask]


def _grid(resolution: float) -> dict[str, np.ndarray]:
    if resolution == 0:  # any grid
        return {}
    if not 0 < 360 * 180 / resolution**2 <= LARGEST_GRID or not 0 < resolution <= 90:
        raise GraphCastError(f"its resolution of {resolution} degrees is out of range")
    return Grid.from_resolution(resolution)._asdict()


def _resolution(static: xr.Dataset) -> float:
    """The spacing of a grid like DeepMind's own, or 0 for any other."""
    if "longitude" not in static.coords:
        return 0.0
    resolution = 360 / static.sizes["longitude"]
    alike = all(
        len(labels) == static.sizes[axis] and np.allclose(labels, static[axis], atol=1e-4)
        for axis, labels in _grid(resolution).items()
    )
    return resolution if alike else 0.0


def _read_statistics(folder: Path) -> list[xr.Dataset]:
    files = [folder / name for name in STATISTICS_FILES]
    if absent := [file.name for file in files if not file.is_file()]:
        raise GraphCastError(
            f"it needs its statistics, and {folder} has no {', '.join(absent)}; "
            "name their folder with --stats"
        )
    return [xr.load_dataset(file, engine="netcdf4", decode_timedelta=False) for file in files]


def _select_statistics(tables: list[xr.Dataset], task: Task, folder: Path) -> xr.Dataset:
    """By label: the files hold more variables and levels than a model uses."""
    increments = set(task.input_variables) & set(task.target_variables)
    values, missing = {}, []
    for name in task.variables:
        # Only a variable that the network increments has a use for the spread of its changes.
        sources = tables if name in increments else [*tables[:2], tables[1]]
        if any(name not in table for table in sources):
            missing.append(name)
            continue
        rows = [table[name] for table in sources]
        if name in task.upper_air_variables:
            absent = {x for row in rows for x in set(task.levels) - set(row.level.values.tolist())}
            missing += [f"level {level:g}" for level in sorted(absent)]
            rows = [row.reindex(level=list(task.levels)) for row in rows]
        values[name] = np.array(rows, np.float32)
    if missing:
        raise GraphCastError(
            f"the statistics in {folder} lack {', '.join(dict.fromkeys(missing))}; "
            "give --stats the ones that this checkpoint was trained with"
        )
    return statistics_dataset(task, values)
