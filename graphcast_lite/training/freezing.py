"""Dividing the weights into those that train and those that `freeze` names."""

from collections.abc import Collection

import haiku as hk

from graphcast_lite.errors import GraphCastError
from graphcast_lite.training.config.parsing import nearest
from graphcast_lite.training.config.plan import Plan

# The modules of each part, beside those whose names begin with the part's.
PARTS = {
    "encoder": ("embed_grid_nodes", "embed_mesh_nodes", "embed_grid2mesh_edges"),
    "processor": ("embed_mesh_edges", "embed_globals"),
    "decoder": ("embed_mesh2grid_edges", "output"),
}


def frozen_modules(plan: Plan) -> frozenset[str]:
    """The modules that `freeze` names: by part, in full, or by first words, as `processor_3`."""
    modules = {module for module, _ in plan.weight_shapes}
    frozen: set[str] = set()
    for name in plan.freeze:
        starts = (f"{name}_", f"{name}/")
        named = {m for m in modules if f"{m}_".startswith(starts) or m in PARTS.get(name, ())}
        if not named:
            raise GraphCastError(
                f"freeze: the network has no part {name}. Name {', '.join(PARTS)}, a layer such as "
                f"processor_0, or a key of model.params.{nearest(name, [*PARTS, *modules])}"
            )
        frozen |= named
    if frozen == modules:
        raise GraphCastError("freeze names every part of the network. Leave one to train.")
    return frozenset(frozen)


def partition(params: hk.Params, frozen: Collection[str]) -> tuple[hk.Params, hk.Params]:
    """The weights that train, and those of the `frozen` modules."""
    return hk.data_structures.partition(lambda module, *_: module not in frozen, params)
