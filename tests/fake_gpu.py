"""Runs the program on the fake GPUs of tests/model/gpu/fake_gpu.hpp."""

import pytest
from program import BUILD

PRELOAD = {"LD_PRELOAD": str(BUILD / "lib/libfake_gpu.so")}
needs_fake_gpu = pytest.mark.skipif(
    "SWAFLOW_CUDA:BOOL=ON" in (BUILD / "CMakeCache.txt").read_text(), reason="a CUDA build has no fake GPU"
)
