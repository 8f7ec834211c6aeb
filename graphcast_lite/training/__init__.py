"""Training and fine-tuning: from weather and a config to a run folder with a model in it."""

from graphcast_lite.training.entry import train
from graphcast_lite.training.losses import LOSSES, Sphere
from graphcast_lite.training.objective import forecast_loss, loss_weights

__all__ = ["LOSSES", "Sphere", "forecast_loss", "loss_weights", "train"]
