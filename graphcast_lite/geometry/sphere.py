"""Points on the unit sphere, and the features that describe them to the network."""

from typing import NamedTuple, Self

import numpy as np
from jaxtyping import Float, Int


class Points(NamedTuple):
    """Points on the sphere. Longitude is kept beside the position, which loses it at a pole."""

    x: Float[np.ndarray, " points"]
    y: Float[np.ndarray, " points"]
    z: Float[np.ndarray, " points"]
    cos_lon: Float[np.ndarray, " points"]
    sin_lon: Float[np.ndarray, " points"]

    @classmethod
    def of_grid(cls, latitude: np.ndarray, longitude: np.ndarray) -> Self:
        """Every (latitude, longitude) pair in degrees, with longitude running fastest."""
        lat = np.deg2rad(np.asarray(latitude, np.float64))[:, None]
        lon = np.deg2rad(np.asarray(longitude, np.float64))
        cos, sin = np.cos(lon), np.sin(lon)
        fields = np.broadcast_arrays(np.cos(lat) * cos, np.cos(lat) * sin, np.sin(lat), cos, sin)
        return cls(*(field.ravel() for field in fields))

    @classmethod
    def of_vertices(cls, vertices: Float[np.ndarray, "points 3"]) -> Self:
        """From unit vectors."""
        x, y, z = vertices.T.copy()
        lon = np.arctan2(y, x)
        return cls(x, y, z, np.cos(lon), np.sin(lon))

    @property
    def xyz(self) -> Float[np.ndarray, "points 3"]:
        """As unit vectors."""
        return np.stack([self.x, self.y, self.z], axis=-1)

    def take(self, index: np.ndarray) -> Self:
        """The points with these numbers."""
        return type(self)(*(field[index] for field in self))

    def local(self, x: np.ndarray, y: np.ndarray, z: np.ndarray) -> tuple[np.ndarray, ...]:
        """A vector's components along these points' own up, east and north."""
        cos_lat = self.x * self.cos_lon + self.y * self.sin_lon
        outward = x * self.cos_lon + y * self.sin_lon
        east = y * self.cos_lon - x * self.sin_lon
        return outward * cos_lat + z * self.z, east, z * cos_lat - outward * self.z


def node_features(points: Points) -> Float[np.ndarray, "points 3"]:
    """Sine of latitude, cosine and sine of longitude."""
    return np.stack([points.z, points.cos_lon, points.sin_lon], axis=-1, dtype=np.float32)


def edge_features(
    sources: Points,
    targets: Points,
    senders: Int[np.ndarray, " edges"],
    receivers: Int[np.ndarray, " edges"],
    scale: float | None = None,
) -> Float[np.ndarray, "edges 4"]:
    """Each edge's length and its sender as seen from its receiver, over `scale` (the longest)."""
    features = np.empty((len(senders), 4), np.float32)
    for first in range(0, len(senders), 2**14):  # in pieces that stay in the cache
        piece = slice(first, first + 2**14)
        up, east, north = targets.take(receivers[piece]).local(
            *(coordinate[senders[piece]] for coordinate in sources[:3])
        )
        up -= 1
        features[piece] = np.stack([np.sqrt(up**2 + east**2 + north**2), up, east, north], -1)
    features /= scale or features[:, 0].max(initial=1e-12)
    return features
