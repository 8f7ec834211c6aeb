"""Pictures of weather, forecasts, scores and meshes. None needs a screen or the network."""

from graphcast_lite.plots.animation import animate
from graphcast_lite.plots.calibration import calibration_plots
from graphcast_lite.plots.canvas import FORMATS, save
from graphcast_lite.plots.curves import skill_curves
from graphcast_lite.plots.maps import comparison_map, weather_map
from graphcast_lite.plots.meshes import multi_mesh
from graphcast_lite.plots.meteograms import meteogram
from graphcast_lite.plots.sensitivity_maps import sensitivity_map
from graphcast_lite.plots.tracks import track_map

__all__ = [
    "FORMATS",
    "animate",
    "calibration_plots",
    "comparison_map",
    "meteogram",
    "multi_mesh",
    "save",
    "sensitivity_map",
    "skill_curves",
    "track_map",
    "weather_map",
]
