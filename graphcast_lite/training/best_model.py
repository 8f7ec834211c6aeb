"""Which weights a run keeps: those that validate best, the parent's included."""

import logging
from dataclasses import replace

import haiku as hk
import jax
import numpy as np

from graphcast_lite.model import Model
from graphcast_lite.training.run.record import Run
from graphcast_lite.training.run.state import Position
from graphcast_lite.training.validation import Scores

log = logging.getLogger(__name__)

NOISE = "embed_noise"  # the module that turns random numbers into latent vectors


def parent_params(run: Run) -> hk.Params:
    """The initial weights of a fine-tuning run, made to forecast as the parent does.

    Noise that the parent lacks is zero, so its CRPS is its mean absolute error.
    """
    params = dict(run.model.params)
    if _has_new_noise(run):
        params[NOISE] = jax.tree.map(np.zeros_like, params[NOISE])
    return params


def parent_model(run: Run) -> Model:
    """What a run keeps until it beats its parent. Untrained noise would not be calibrated."""
    model, about = run.model, f"The weights of {run.record.parent}, which fine-tuning did not beat"
    if _has_new_noise(run):
        model = replace(
            model,
            architecture=model.architecture.model_copy(update={"noise": 0}),
            params={name: weights for name, weights in model.params.items() if name != NOISE},
        )
    return model.with_params(model.params, description=about)


def describe_scores(update: int, loss: str, scores: Scores) -> str:
    """One line on a validation by the loss of this name."""
    text = (
        f"Update {update}: validation {loss} {scores.loss.mean():.4g}, against "
        f"{scores.persistence_loss.mean():.4g} for persistence"
    )
    ratios = scores.by_channel.get("spread_over_error")
    if ratios is not None and np.isfinite(ratios).any():
        text += f"; spread over error {np.nanmedian(ratios):.2f}"
    return text


def report_best(run: Run, position: Position) -> None:
    """Say which weights a finished run has kept."""
    if not np.isfinite(position.best_loss):
        return
    if position.best_update or not (run.record.parent and run.plan.updates):
        log.info("The model of update %d validated best.", position.best_update)
        return
    log.warning(
        "Fine-tuning never beat %s in validation, so the run keeps that model's weights%s. Try a "
        "lower learning rate or more data.",
        run.record.parent,
        ", without noise: it is not an ensemble" * _has_new_noise(run),
    )


def _has_new_noise(run: Run) -> bool:
    return run.plan.architecture.noise not in (0, run.record.parent_noise)
