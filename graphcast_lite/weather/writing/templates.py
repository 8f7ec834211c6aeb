"""Output paths with the start's date in them, such as `{start:%Y%m%d%H}.nc`."""

import re
from collections import defaultdict
from pathlib import Path

import numpy as np
import pandas as pd

from graphcast_lite.errors import GraphCastError

FIELD = re.compile(r"\{start(?::([^{}]+))?\}")
DEFAULT_FORMAT = "%Y%m%dT%H%M"


def is_template(path: str | Path) -> bool:
    """Whether `path` has a field for the start. A date field with another name is refused."""
    if other := re.search(r"\{[^{}]*%[^{}]*\}", FIELD.sub("", str(path))):
        raise GraphCastError(
            f"Cannot fill in {other[0]} in the output's name. Write it like {{start:%Y%m%d%H}}."
        )
    return FIELD.search(str(path)) is not None


def output_names(path: str | Path, starts: np.ndarray) -> dict[Path, np.ndarray]:
    """Each file to write, with its starts. Starts that give the same name share a file."""
    if not is_template(path):
        return {Path(path): starts}
    files = defaultdict(list)
    for start in starts:
        files[_filled(str(path), pd.Timestamp(start))].append(start)
    return {name: np.array(times) for name, times in files.items()}


def _filled(template: str, start: pd.Timestamp) -> Path:
    return Path(FIELD.sub(lambda field: start.strftime(field[1] or DEFAULT_FORMAT), template))
