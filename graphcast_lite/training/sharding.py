"""Data parallelism: every device has the whole model, and its own share of each batch."""

from dataclasses import dataclass

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec
from jaxtyping import PyTree

AXIS = "samples"
SPLIT, WHOLE = PartitionSpec(AXIS), PartitionSpec()


@dataclass(frozen=True)
class Devices:
    """The devices of all processes, along one axis."""

    mesh: Mesh

    @classmethod
    def all(cls) -> "Devices":
        """Every device that JAX has."""
        return cls(Mesh(np.array(jax.devices()), (AXIS,)))

    @property
    def count(self) -> int:
        """How many there are, in all processes."""
        return self.mesh.size

    @property
    def local(self) -> np.ndarray:
        """The positions of this process's devices."""
        return np.flatnonzero([d.process_index == jax.process_index() for d in self.mesh.devices])

    def replicate(self, tree: PyTree) -> PyTree:
        """Copies on every device of arrays that every process has."""
        return self._place(tree, WHOLE)

    def split(self, tree: PyTree) -> PyTree:
        """Divide this process's rows among its devices, as parts of arrays that span all."""
        return self._place(tree, SPLIT)

    def _place(self, tree: PyTree, spec: PartitionSpec) -> PyTree:
        sharding = NamedSharding(self.mesh, spec)
        return jax.tree.map(
            lambda x: jax.make_array_from_process_local_data(sharding, np.asarray(x)), tree
        )
