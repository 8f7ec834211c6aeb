"""Compiling for an H100 without one."""

import importlib.util
import os
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

import jax
import pytest

from benchmarks.h100 import UNTUNED, h100_with, shapes_on
from graphcast_lite.runtime.kernel_record import OLDEST_JAX

needs_cuda_compiler = pytest.mark.skipif(
    jax.__version_info__ < OLDEST_JAX
    or not importlib.util.find_spec("jax_cuda13_plugin")
    or jax.config.jax_platforms != "cpu",
    reason="needs the cuda extra, jax 0.11.2 or later, and JAX_PLATFORMS=cpu",
)


def assemble(function, *arguments):
    """The PTX of the one kernel in `function`, and the assembler's report on it."""
    with TemporaryDirectory() as folder:
        dump = {f"MOSAIC_GPU_DUMP_{what}": "1" for what in ("PTX", "PTXAS")}
        with patch.dict(os.environ, dump, MOSAIC_GPU_DUMP_TO=folder):
            jax.jit(function).lower(*shapes_on(h100_with(), arguments)).compile(UNTUNED)
        return [next(Path(folder).glob(f"*.{kind}")).read_text() for kind in ("ptx", "ptxas")]
