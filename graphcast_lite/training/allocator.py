"""Keeping the C library from handing memory back to the system between updates.

Every update allocates the same large buffers. By default glibc maps each afresh and unmaps it
afterwards, and on a CPU the page faults then take as long as the arithmetic. A freed buffer that
is kept may be split, so the process can hold twice as much. A job with a limit goes without this.
"""

import ctypes
import platform
from importlib.metadata import entry_points
from importlib.util import find_spec

import jax

M_TRIM_THRESHOLD, M_MMAP_MAX, M_ARENA_MAX = -1, -4, -8  # from malloc.h


def only_cpu() -> bool:
    """Whether JAX will run on a CPU. Asking JAX itself would start its threads."""
    if platforms := jax.config.jax_platforms:  # type: ignore[attr-defined]
        return platforms == "cpu"
    return not (entry_points(group="jax_plugins") or find_spec("libtpu"))


def reuse_freed_memory() -> None:
    """Has its full effect only if called before JAX starts its threads, with its first array."""
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(M_ARENA_MAX, 1)  # any other arena maps large blocks regardless
        mallopt(M_MMAP_MAX, 0)
        mallopt(M_TRIM_THRESHOLD, -1)  # never; a long rollout frees more than any int
