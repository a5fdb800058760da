import importlib.metadata

import numpy as np
import pytest

from companion.emulator import CompileError, load

pytestmark = pytest.mark.skipif(
    not any(importlib.metadata.distributions(name="nvidia-cuda-nvcc")),
    reason="it needs the nvcc extra",
)
SOURCE = """
#include <vector>
#include "helpers.cuh"
template <int N> static __global__ void fill(float* x) { put(x, N * FACTOR); }
void launch(std::vector<float*>& arrays) { for (float* x : arrays) fill<2><<<1, 32>>>(x); }
"""


def test_a_file_with_host_code_a_header_and_a_template(tmp_path):
    (folder := tmp_path / "my headers").mkdir()
    (header := folder / "helpers.cuh").write_text(
        "\n__device__ void put(float* x, float v) { x[threadIdx.x] = v; }"
    )
    (file := tmp_path / "fill.cu").write_text(SOURCE)
    settings = {"include": [folder], "options": ["-DFACTOR=10"]}
    (finding,) = load(file, "fill<2>", **settings)[1, 2](x := np.zeros(1, np.float32)).findings
    assert finding.lines == ((str(header), 2),) and x[0] == 20
    assert "line 2 of helpers.cuh (called from line 4 of fill.cu)" in finding.story
    load(file, "fill<7>", **settings)[1, 1](x)  # which the host code never launches
    assert x[0] == 70
    header.write_text("broken")
    with pytest.raises(CompileError, match="error"):
        load(file, "fill<2>", **settings)


def test_an_error_in_a_template_is_shown_and_a_wrong_name_lists_the_kernels(tmp_path):
    (file := tmp_path / "tile.cu").write_text("""
        template <int N> __global__ void tile(float* x) { static_assert(N > 4, "too small"); }
        template __global__ void tile<8>(float*);""")
    with pytest.raises(CompileError, match=r"tile.cu\(2\).*too small"):
        load(file, "tile<2>")
    with pytest.raises(ValueError, match="Name one of: tile<8>"):
        load(file, "tiel<8>")
