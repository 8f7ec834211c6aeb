"""Finding a model by name or path."""

import zipfile
import zlib
from dataclasses import replace
from importlib.resources import files
from pathlib import Path

import xarray as xr
from pydantic import ValidationError
from safetensors import SafetensorError

from graphcast_lite.errors import GraphCastError
from graphcast_lite.model.channels import GRID
from graphcast_lite.model.formats import deepmind
from graphcast_lite.model.formats.native import MODEL_FILE, read_model
from graphcast_lite.model.formats.official import CREDIT, OFFICIAL, STATISTICS_FILES, fetch_official
from graphcast_lite.model.model import Model
from graphcast_lite.model.model_file import Card, ModelFile
from graphcast_lite.network import GraphCast
from graphcast_lite.weather import open_weather
from graphcast_lite.weather.grid import Grid
from graphcast_lite.weather.regrid import Bilinear

BUNDLED = {"demo": MODEL_FILE, "demo-ensemble": "ensemble.safetensors"}
NAMES = (*BUNDLED, *OFFICIAL)
LAST_TRAINING_YEAR = {"graphcast": 2017, "graphcast-small": 2015, "graphcast-operational": 2021}


def load_model(
    model: str | Path,
    stats: str | Path | None = None,
    precision: str = "bfloat16",
    network: type[GraphCast] = GraphCast,
) -> Model:
    """Load a model.

    Args:
        model: A name (see `NAMES`), a model file, a run folder, a folder from `export`, or one of
            DeepMind's `.npz` files.
        stats: The folder with the statistics for an `.npz` file; by default, the file's own.
        precision: Of the network's activations: "bfloat16" or "float32".
        network: The class of a model that was saved after `Model.with_network`.
    """
    path = _model_file(model)
    if path is None and model not in OFFICIAL:
        raise GraphCastError(
            f"There is no model at {model}. Give a model file, a run folder that has one, "
            f"a DeepMind .npz file, or one of the names {', '.join(NAMES)}."
        )
    if stats is not None and (path is None or not _is_deepminds(path)):
        raise GraphCastError(f"{model} has its own statistics. Leave --stats out.")
    if network is not GraphCast and (path is None or _is_deepminds(path)):
        raise GraphCastError(f"{model} is a plain GraphCast. Load it, then use `with_network`.")
    if path is None:
        return Model(**vars(_official(str(model))), precision=precision)
    folder = path.parent if stats is None else Path(stats).expanduser()
    contents = _read(path, folder, network)
    for name, file in OFFICIAL.items():
        if path.name == file:  # downloaded by hand
            contents = replace(contents, card=_official_card(name, contents.card))
    sources = (path, *(folder / name for name in STATISTICS_FILES))
    return Model(**vars(contents), precision=precision, files=sources)


def is_model(name: str | Path) -> bool:
    """Whether `name` looks like a model rather than like weather. Reads and downloads nothing."""
    path = _model_file(name)
    return path.suffix in (".safetensors", ".npz") if path else name in OFFICIAL


def _model_file(model: str | Path) -> Path | None:
    path = Path(model).expanduser()
    candidates = [path, path / MODEL_FILE, path / deepmind.CHECKPOINT_FILE]
    if model in BUNDLED:
        candidates.append(Path(str(files("graphcast_lite") / "demo" / BUNDLED[str(model)])))
    return next((candidate for candidate in candidates if candidate.is_file()), None)


def _is_deepminds(path: Path) -> bool:
    return path.suffix == ".npz" or zipfile.is_zipfile(path)


def _read(path: Path, stats: Path, network: type[GraphCast] = GraphCast) -> ModelFile:
    try:
        if not _is_deepminds(path):
            return read_model(path, network)
        if not zipfile.is_zipfile(path):
            raise zipfile.BadZipFile("not a whole .npz archive")
        return deepmind.read_checkpoint(path, stats)
    except GraphCastError as error:
        cause = str(error)
    except ValidationError as error:
        first = error.errors()[0]
        cause = f"its config is invalid ({'.'.join(map(str, first['loc']))}: {first['msg']})"
    except KeyError as error:
        cause = f"it lacks {error}, so is damaged or not a GraphCast model"
    except (SafetensorError, zipfile.BadZipFile, zlib.error, EOFError, ValueError) as error:
        cause = f"it is damaged or not a model ({error}); copy or download it again"
    raise GraphCastError(f"Cannot load the model {path}: {cause}.")


def _official(name: str) -> ModelFile:
    weights, stats, static_file = fetch_official(name)
    contents = _read(weights, stats)
    era5 = open_weather(static_file)
    grid = Grid.of(contents.static if contents.static.coords else era5)
    on_grid = Bilinear(Grid.of(era5), grid)
    fields = {name: (GRID, on_grid(era5[name].values)) for name in contents.task.static_variables}
    static = xr.Dataset(fields, grid._asdict())
    return replace(contents, static=static, card=_official_card(name, contents.card))


def _official_card(name: str, card: Card) -> Card:
    known = {
        "name": name,
        "description": OFFICIAL[name].removesuffix(".npz"),
        "license": CREDIT,
        "training_period": f"1979-01-01T00:00/{LAST_TRAINING_YEAR[name]}-12-31T18:00",
    }
    return card.model_copy(update=known)
