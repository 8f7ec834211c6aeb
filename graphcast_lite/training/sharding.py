"""Data parallelism: every device has the whole model, and its own share of each batch."""

from dataclasses import dataclass
from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

AXIS = "samples"
SPLIT, WHOLE = PartitionSpec(AXIS), PartitionSpec()


@dataclass(frozen=True)
class Devices:
    mesh: Mesh

    @classmethod
    def all(cls) -> "Devices":
        return cls(Mesh(np.array(jax.devices()), (AXIS,)))

    @property
    def count(self) -> int:
        return self.mesh.size

    @property
    def local(self) -> np.ndarray:
        """The positions of this process's devices."""
        return np.flatnonzero([d.process_index == jax.process_index() for d in self.mesh.devices])

    def replicate(self, tree: Any) -> Any:
        """Copies on every device of arrays that every process has."""
        return self._place(tree, WHOLE)

    def split(self, tree: Any) -> Any:
        """Deal this process's rows out to its devices, as parts of arrays that span all."""
        return self._place(tree, SPLIT)

    def _place(self, tree: Any, spec: PartitionSpec) -> Any:
        sharding = NamedSharding(self.mesh, spec)
        return jax.tree.map(
            lambda x: jax.make_array_from_process_local_data(sharding, np.asarray(x)), tree
        )
