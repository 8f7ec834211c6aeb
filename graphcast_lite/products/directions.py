"""Compass directions. They are averaged as unit vectors: the mean of 350 and 10 is not 180."""

from collections.abc import Mapping
from typing import Any

import numpy as np


def is_direction(name: str, attrs: Mapping[str, Any]) -> bool:
    """Whether a variable with this name and these attributes is an angle in degrees."""
    named = any(text.endswith("_direction") for text in (name, attrs.get("standard_name", "")))
    return named and str(attrs.get("units", "degree")).lower().startswith("deg")


def to_vectors(degrees: np.ndarray) -> np.ndarray:
    """The eastward and northward parts of unit vectors, along a new first axis."""
    angle = np.radians(degrees)
    return np.stack([np.sin(angle), np.cos(angle)])


def to_degrees(east: np.ndarray, north: np.ndarray) -> np.ndarray:
    """Where vectors point, clockwise from north. As in weather reports, north is 360, calm 0."""
    degrees = np.degrees(np.arctan2(east, north))
    degrees = degrees + np.float32(360) * (degrees <= 0)
    return degrees * ((east != 0) | (north != 0))
