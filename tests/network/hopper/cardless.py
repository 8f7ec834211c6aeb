"""Compiling for an H100 without one."""

import importlib.util
import os
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

import jax
import pytest

from benchmarks.h100 import UNTUNED, h100_with, shapes_on

needs_cuda_compiler = pytest.mark.skipif(
    jax.__version_info__ < (0, 11, 2) or not importlib.util.find_spec("jax_cuda13_plugin"),
    reason="needs the cuda extra, with jax 0.11.2 or later",
)


def assemble(function, *arguments):
    """The PTX of the one kernel in `function`, and the assembler's report on it."""
    with TemporaryDirectory() as folder:
        dump = {f"MOSAIC_GPU_DUMP_{what}": "1" for what in ("PTX", "PTXAS")}
        with patch.dict(os.environ, dump, MOSAIC_GPU_DUMP_TO=folder):
            jax.jit(function).lower(*shapes_on(h100_with(), arguments)).compile(UNTUNED)
        return [next(Path(folder).glob(f"*.{kind}")).read_text() for kind in ("ptx", "ptxas")]
