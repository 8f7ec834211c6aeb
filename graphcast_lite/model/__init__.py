"""A trained model and its forecasts: the one place where xarray meets JAX."""

from graphcast_lite.model.forcings import Forcings
from graphcast_lite.model.loading import is_model, load_model
from graphcast_lite.model.model import Model
from graphcast_lite.model.model_file import Card, ModelFile
from graphcast_lite.model.step import StaticInputs, Stepper, member_key
from graphcast_lite.model.task import Task

__all__ = [
    "Card",
    "Forcings",
    "Model",
    "ModelFile",
    "StaticInputs",
    "Stepper",
    "Task",
    "is_model",
    "load_model",
    "member_key",
]
