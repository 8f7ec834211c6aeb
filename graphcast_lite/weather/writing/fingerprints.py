"""Telling whether a run that resumes still has the same inputs."""

import hashlib
import os
from collections.abc import Collection, Iterator
from pathlib import Path

import numpy as np
import xarray as xr

from graphcast_lite.weather.reading.files import walk
from graphcast_lite.weather.writing.paths import local_paths


def fingerprint(inputs: object) -> str:
    """A hash that changes when the inputs do.

    Args:
        inputs: Paths, globs, folders, URLs, source names, Datasets, or lists of these. Files count
            by name, size and time of change. A Dataset counts by its files, its coordinates and
            the values that it holds in memory, so nothing is read for this.

    Returns:
        32 hexadecimal digits. The order of the inputs does not matter.
    """
    sources = {s for path in local_paths(inputs) for s in walk(path) if ".unfinished" not in s.name}
    files = {line for source in sources for line in _files(source)}
    return _digest("\n".join(sorted({*files, *_other_inputs(inputs)})).encode(errors="replace"))


def _files(source: Path) -> Iterator[str]:
    """Descriptions of a file, or of the files in a store."""
    inside = (Path(folder, name) for folder, _, names in os.walk(source) for name in names)
    for file in inside if source.is_dir() else [source]:
        status = file.stat()
        yield f"{file.name} {status.st_size} {status.st_mtime_ns}"


def _other_inputs(inputs: object) -> Iterator[str]:
    """Descriptions of what is not a local file."""
    if isinstance(inputs, xr.DataArray):
        yield from _other_inputs(inputs.to_dataset(name=inputs.name or "field"))
    elif isinstance(inputs, xr.Dataset):
        for name, variable in inputs.variables.items():
            known = name in inputs.coords or variable._in_memory
            values = _values_digest(variable.values) if known else ""
            yield f"{name} {dict(variable.sizes)} {variable.attrs.get('units')} {values}"
    elif isinstance(inputs, str | os.PathLike):
        if not any(local_paths(inputs)):
            yield str(inputs).partition("?")[0]  # The signature in a URL may have been renewed.
    elif isinstance(inputs, Collection):
        for item in inputs:
            yield from _other_inputs(item)


def _values_digest(values: np.ndarray) -> str:
    values = values.astype(str) if values.dtype == object else values
    return _digest(np.ascontiguousarray(values).reshape(-1).view(np.uint8).data)


def _digest(content: bytes | memoryview) -> str:
    return hashlib.sha256(content).hexdigest()[:32]
