"""The text that `inspect` prints for a model."""

import jax

from graphcast_lite.model.channels import GRID
from graphcast_lite.model.model_file import ModelFile


def describe(model: ModelFile) -> str:
    """A line each on the model's origin, sizes, inputs and outputs."""
    task, card = model.task, model.card
    weights = sum(w.size for w in jax.tree.leaves(model.params))
    grid = " x ".join(str(model.static.sizes[axis]) for axis in GRID if axis in model.static.dims)
    sizes = model.architecture.model_dump(include={"mesh_size", "latent_size", "gnn_msg_steps"})
    settings = (sizes | model.architecture.model_dump(exclude_defaults=True)).items()
    lines = {
        "Model": card.name,
        "About": card.description,
        "Licence": card.license,
        "Trained on": card.training_period,
        "Weights": f"{weights:,}",
        "Network": ", ".join(f"{name} {value}" for name, value in settings),
        "Grid": grid or "any global grid",
        "Steps": f"{task.time_step}, from {task.frames} frame{'s' * (task.frames > 1)}",
        "Levels": ", ".join(f"{level:g}" for level in task.levels),
        "Reads": ", ".join((*model.needs.surface, *model.needs.upper_air, *model.needs.static)),
        "Carries": ", ".join(map(str, model.static)),
        "Is given": ", ".join(task.given_forcings),
        "Predicts": ", ".join(task.target_variables),
    }
    return "\n".join(f"{label + ':':12}{text}" for label, text in lines.items() if text)
