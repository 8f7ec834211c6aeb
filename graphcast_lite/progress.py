"""Progress bars on standard error."""

import sys
from collections.abc import Iterable
from typing import Any

from tqdm import tqdm


def progress(items: Iterable[object] | None = None, **options: Any) -> tqdm:
    """A tqdm bar that is not shown for short work, and is updated rarely in a log file.

    Args:
        items: What to iterate over, unless the caller updates the bar itself.
        options: tqdm's keywords, such as `total` and `desc`.
    """
    interval = 0.2 if sys.stderr.isatty() else 10
    return tqdm(items, **{"delay": 2, "mininterval": interval, "dynamic_ncols": True, **options})
