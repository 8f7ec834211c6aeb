"""The members of a forecast, and what makes them differ."""

from contextlib import suppress
from dataclasses import dataclass, replace
from math import inf

import numpy as np
from jaxtyping import PRNGKeyArray

from graphcast_lite.errors import GraphCastError
from graphcast_lite.model.step import member_key

MOST_MEMBERS = 10_000


@dataclass(frozen=True, eq=False)
class Members:
    """`numbers` is None for a single forecast, which is member 0 without the dimension."""

    numbers: np.ndarray | None
    seed: int
    noise: bool  # whether the model has any
    perturb: float | None = None  # in standard deviations of a variable's change over one step
    from_analyses: bool = False

    @classmethod
    def parse(cls, members: int | None, seed: int, perturb: float | None, noise: bool) -> "Members":
        """Check the options of `Model.rollout` that have these names."""
        seed = _whole_number("--seed", seed, 0, 2**63)
        if members is None:
            if perturb is not None:
                raise GraphCastError("--perturb is for an ensemble. Give --members too.")
            return cls(None, seed, noise)
        numbers = np.arange(_whole_number("--members", members, 1, MOST_MEMBERS))
        if perturb is None and not noise:
            raise GraphCastError(
                "This model has no noise, so --members would give the same forecast many times. "
                "Make an ensemble model of it with `graphcast-lite train DATA --from MODEL "
                "--config ensemble -o RUN`. As an experiment, --perturb 0.5 perturbs the start; "
                "such members are far too alike to give probabilities."
            )
        return cls(numbers, seed, noise, None if perturb is None else _size(perturb))

    def for_input(self, numbers: np.ndarray | None) -> "Members":
        """An input that is an ensemble, with these member numbers, gives one member for each."""
        if numbers is None:
            return self
        if self.numbers is not None:
            options = "--members and --perturb" if self.perturb else "--members"
            raise GraphCastError(f"The input has members of its own. Leave {options} out.")
        return replace(self, numbers=numbers, from_analyses=True)

    def __len__(self) -> int:
        return 1 if self.numbers is None else len(self.numbers)

    def key(self, position: int, start: np.datetime64) -> PRNGKeyArray | None:
        """The key for the noise of the member at `position`, if the model has noise."""
        number = 0 if self.numbers is None else self.numbers[position]
        return member_key(self.seed, number, start) if self.noise else None

    @property
    def kind(self) -> str | None:
        """What makes the members differ: the forecast's `ensemble` attribute."""
        if self.numbers is None:
            return None
        return "perturbed starts" if self.perturb else "analyses" if self.from_analyses else "noise"

    @property
    def attrs(self) -> dict[str, str | float | None]:
        """The attributes that tell a reader of the forecast how its members came about."""
        seed = str(self.seed) if self.noise or self.perturb else None
        return {"ensemble": self.kind, "perturbation": self.perturb, "seed": seed}


def _whole_number(option: str, value: int | str, least: int, most: int) -> int:
    if not (str(value).isdecimal() and least <= int(value) <= most):
        raise GraphCastError(f"{option} is a whole number from {least} to {most:,}, not {value}.")
    return int(value)


def _size(value: float | str) -> float:
    with suppress(TypeError, ValueError):
        if 0 < float(value) < inf and not isinstance(value, bool):
            return float(value)
    raise GraphCastError(f"--perturb is a positive number such as 0.5, not {value}.")
