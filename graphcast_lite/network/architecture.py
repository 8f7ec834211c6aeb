"""The sizes of a GraphCast network, and its variants."""

from typing import Literal, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationInfo, field_validator, model_validator

from graphcast_lite.geometry.graph import RADIUS_FRACTION
from graphcast_lite.geometry.mesh import FINEST_LEVEL


class Architecture(BaseModel):
    """The defaults are the paper's model."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    # These have the names that DeepMind's checkpoints give them.
    mesh_size: int = Field(6, ge=0, le=FINEST_LEVEL)
    latent_size: int = Field(512, ge=2, le=8192)
    gnn_msg_steps: int = Field(16, ge=1, le=256)
    hidden_layers: int = Field(1, ge=1, le=16)
    radius_query_fraction_edge_length: float = Field(RADIUS_FRACTION, gt=0, le=4)
    mesh2grid_edge_normalization_factor: float | None = Field(None, gt=0)

    noise: int = Field(0, ge=0, le=1024)  # random numbers for each mesh node, new in every step

    # These vary the processor.
    aggregation: Literal["sum", "mean", "max", "min", "attention"] = "sum"
    attention_heads: int = Field(4, ge=1)  # of that attention, and of the registers'
    global_node: bool = False
    registers: int = Field(0, ge=0, le=1024)
    shared_processor: bool = False  # one set of weights for all its layers
    mesh_levels: tuple[int, ...] | None = None  # whose edges it uses; None is all, the multi-mesh

    @field_validator("mesh_levels")
    @classmethod
    def _one_spelling(
        cls, levels: tuple[int, ...] | None, info: ValidationInfo
    ) -> tuple[int, ...] | None:
        if levels is None or "mesh_size" not in info.data:
            return levels
        every = set(range(info.data["mesh_size"] + 1))
        if not levels or not every.issuperset(levels):
            raise ValueError(f"name one or more levels from 0 to the mesh_size, {max(every)}")
        return None if set(levels) == every else tuple(sorted(set(levels)))

    @model_validator(mode="after")
    def _options_agree(self) -> Self:
        if self.global_node and self.registers:
            raise ValueError("choose either global_node or registers")
        attends = self.aggregation == "attention" or self.registers
        if attends and self.latent_size % self.attention_heads:
            raise ValueError(
                f"attention_heads ({self.attention_heads}) must divide "
                f"latent_size ({self.latent_size})"
            )
        return self
