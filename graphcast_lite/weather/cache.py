"""Where downloads and compiled steps are kept."""

import hashlib
import os
from pathlib import Path

from platformdirs import user_cache_path


def cache_folder() -> Path:
    """GRAPHCAST_LITE_CACHE, else the user's cache folder. It may not exist yet."""
    chosen = os.environ.get("GRAPHCAST_LITE_CACHE")
    return Path(chosen).expanduser().absolute() if chosen else user_cache_path("graphcast-lite")


def digest(text: str) -> str:
    """A short file name that stands for `text`."""
    return hashlib.sha256(text.encode()).hexdigest()[:16]
