"""Reading a config from a file, a preset or a dict, with `--set` on top, and writing one."""

import copy
import tomllib
from collections.abc import Iterable, Iterator, Mapping
from difflib import get_close_matches
from importlib.resources import files
from pathlib import Path
from typing import Any

import tomli_w
from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from graphcast_lite.errors import GraphCastError
from graphcast_lite.training.config.settings import Config, Stage
from graphcast_lite.weather.checks import refuse

PRESETS = {path.stem: path for path in sorted(Path(str(files(__package__))).glob("presets/*.toml"))}
LARGEST_FILE = 2**20  # bytes

ConfigLike = str | Path | Mapping[str, object] | None
Overrides = str | Iterable[str] | Mapping[str, object] | None


def read_config(
    source: ConfigLike = None, overrides: Overrides = None, preset: str = "default"
) -> Config:
    """Read and check a config.

    Args:
        source: A TOML file, a preset's name or a dict.
        overrides: `key=value` texts or a dict, with keys like `model.latent_size`.
        preset: Supplies the stages, if an override changes one and `source` has none.
    """
    if isinstance(source, Mapping):
        table = copy.deepcopy(dict(source))
    else:
        table = {} if source is None else _read_file(source)
    for key, value in _assignments(overrides):
        if key.startswith("stages."):
            table.setdefault("stages", _read_file(PRESETS[preset])["stages"])
        _assign(table, key, value)
    try:
        return Config.model_validate(table)
    except ValidationError as error:
        refuse(
            "The config is not valid",
            [_explain(f) for f in error.errors() if f["type"] != "too_short" or not f["input"]],
        )
        raise


def format_config(config: Config) -> str:
    """The config as TOML."""
    return tomli_w.dumps(config.model_dump(mode="json", exclude_none=True))


def flatten(table: object, prefix: str = "") -> dict[str, object]:
    """Every value of a nested table, by the key that `--set` would give it."""
    if isinstance(table, list) and table and isinstance(table[0], dict):
        table = {"count": len(table)} | dict(enumerate(table))
    if not isinstance(table, dict):
        return {prefix[:-1]: table}
    return {
        k: v for key, part in table.items() for k, v in flatten(part, f"{prefix}{key}.").items()
    }


def nearest(word: str, choices: Iterable[str]) -> str:
    """A sentence that suggests the closest choice, if any is close."""
    close = get_close_matches(word, list(choices), n=1, cutoff=0.5)
    return f" Did you mean {close[0]}?" if close else ""


def _read_file(source: str | Path) -> dict[str, Any]:
    path = Path(source).expanduser()
    if path.is_dir() or not path.exists():
        if str(source) not in PRESETS:
            raise GraphCastError(
                f"There is no config at {source}. Give a TOML file, or one of the presets "
                f"{', '.join(PRESETS)}."
            )
        path = PRESETS[str(source)]
    if path.stat().st_size > LARGEST_FILE:
        raise GraphCastError(f"{source} is too large to be a config. Give a TOML file.")
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except UnicodeDecodeError:
        raise GraphCastError(f"{source} is not UTF-8 text. Save it as UTF-8.") from None
    except tomllib.TOMLDecodeError as error:
        raise GraphCastError(f"{source} is not valid TOML: {error}.") from None


def _assignments(overrides: Overrides) -> Iterator[tuple[str, Any]]:
    if isinstance(overrides, Mapping):
        yield from overrides.items()
        return
    for text in [overrides] if isinstance(overrides, str) else overrides or ():
        key, equals, value = (part.strip() for part in text.partition("="))
        if not (key and equals):
            raise GraphCastError(f"--set takes key=value, such as updates=300, not {text!r}.")
        try:
            yield key, tomllib.loads(f"value = {value}")["value"]
        except tomllib.TOMLDecodeError:  # text, whose quotes the shell removed
            yield key, value


def _assign(table: Any, key: str, value: Any) -> None:
    for part, rest in zip(parts := key.split("."), [*parts[1:], None], strict=True):
        place: Any = part
        if isinstance(table, list) and part.isdecimal() and int(part) < len(table):
            place = int(part)
        elif not isinstance(table, dict) or part.isdecimal():
            raise GraphCastError(
                f"--set {key}: the config has no such entry. Stages count from 0; to give them "
                "all, write stages=[{updates=100,steps=2}]."
            )
        if rest is None:
            table[place] = value
        else:
            table = table.setdefault(place, {}) if isinstance(table, dict) else table[place]


def _keys(table: type[BaseModel], prefix: str = "") -> Iterator[str]:
    for name, field in table.model_fields.items():
        yield prefix + name
        if isinstance(field.default, BaseModel):
            yield from _keys(type(field.default), f"{name}.")


def _key(location: tuple[Any, ...]) -> str:
    """Without the names that pydantic gives to the alternatives of a union."""
    return ".".join(str(part) for part in location if "[" not in str(part) and "-" not in str(part))


def _explain(fault: ErrorDetails) -> str:
    if fault["type"] == "extra_forbidden":
        return _unknown(tuple(map(str, fault["loc"])))
    key = _key(fault["loc"])
    if fault["type"] == "value_error":
        return f"{key}: {fault['ctx']['error']}".removeprefix(": ")
    if fault["type"] == "missing":
        return f"{key} is missing."
    if key == "stages" and fault["type"] == "tuple_type":
        return "stages is a list: begin each stage with [[stages]]."
    return f"{key} = {fault['input']!r}: {fault['msg']}."


def _unknown(location: tuple[str, ...]) -> str:
    """Look for a close name in the same table, or the same name in another."""
    key, (*table, name) = ".".join(location), location
    stage = ".".join(table) if table[:1] == ["stages"] else "stages.0"
    known = [*_keys(Config), *_keys(Stage, f"{stage}.")]
    beside = [each for each in known if each.split(".")[:-1] == table]
    for keys, cutoff in ((known, 1.0), (beside, 0.6), (known, 0.6), (beside, 0.0)):
        by_name = {each.split(".")[-1]: each for each in reversed(keys)}
        if close := get_close_matches(name, by_name, n=1, cutoff=cutoff):
            return f"{key} is not a setting. Did you mean {by_name[close[0]]}?"
    return f"{key} is not a setting."
