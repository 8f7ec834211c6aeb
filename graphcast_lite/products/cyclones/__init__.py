"""Cyclones: their centres in sea-level pressure, and the tracks that the centres make."""

from graphcast_lite.products.cyclones.tracking import tracks, write_tracks

__all__ = ["tracks", "write_tracks"]
