"""How steps are compiled, and cached from one process to the next."""

import os
from collections.abc import Callable
from typing import Any

import jax

from graphcast_lite.weather.cache import cache_folder

COMPILER_OPTIONS = {
    "xla_cpu_prefer_vector_width": 512,
    "xla_cpu_scheduler_type": "CPU_SCHEDULER_TYPE_MEMORY_OPTIMIZED",
    # The YNNPACK library is fast at matrix products, but slower than XLA's own code at our sums.
    "xla_cpu_experimental_ynn_fusion_type": "LIBRARY_FUSION_TYPE_INDIVIDUAL_DOT",
    # On a GPU this pass would allocate the results of all chunked loops at once, at the start.
    "xla_disable_hlo_passes": "copy_fusion",
    # Merged products would have to be sliced apart again, in passes of their own.
    "xla_gpu_dot_merger_threshold_mb": 0,
}


def jit(function: Callable[..., Any], **options: Any) -> jax.stages.Wrapped:
    """`jax.jit` with our compiler options. JAX allows those on an outermost function only."""
    return jax.jit(function, compiler_options=COMPILER_OPTIONS, **options)


def remember_compilations() -> None:
    """Keep compiled steps in the cache folder, unless JAX has been given a folder of its own.

    JAX has this setting only for the whole process, so call it no sooner than a step is compiled.
    """
    folder = cache_folder() / "compiled"
    existing = next(path for path in (folder, *folder.parents) if os.path.exists(path))  # noqa: PTH110
    usable = existing.is_dir() and os.access(existing, os.W_OK)  # a home may be read-only
    if usable and jax.config.jax_compilation_cache_dir is None:  # type: ignore[attr-defined]
        jax.config.update("jax_compilation_cache_dir", str(folder))
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.1)
