"""What flows through the products: the fields of one member, start and lead at a time."""

from typing import Any, NamedTuple

import numpy as np

Fields = dict[str, np.ndarray]
Attributes = dict[str, Any]


class Step(NamedTuple):
    """Fields shaped ([level,] latitude, longitude) or ([level,] site), and their positions.

    The leads of one member and start come in order. Different ones may take turns.
    """

    member: int
    start: int
    lead: int
    fields: Fields
