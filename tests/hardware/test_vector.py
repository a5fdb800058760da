"""The vector code on processors that this machine is not."""

import re

import llvmlite.binding as llvm
import numba
import numpy as np
import pytest

from companion.kernels.gemm import cpu_tiled


def test_the_inner_loop_cross_compiles_to_neon():
    @numba.njit(_nrt=False, no_cpython_wrapper=True)  # reference counting is x86 code by now
    def tile(strip, panel, out):
        rows = cpu_tiled.multiply_tile(strip, panel, len(strip))
        cpu_tiled.store_tile(rows, cpu_tiled.TILE_ROWS, out, 0, np.float32(1), np.float32(0))

    tile.compile((numba.float32[::1], numba.float32[::1], numba.float32[:, ::1]))
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    arm = llvm.Target.from_triple("aarch64-unknown-linux-gnu").create_target_machine()
    module = llvm.parse_assembly(tile.inspect_llvm(tile.signatures[0]))
    module.triple, module.data_layout = arm.triple, str(arm.target_data)
    assert len(re.findall(r"fmla\s+v\d+\.4s", arm.emit_assembly(module))) >= 24


@pytest.mark.parametrize("vector_bytes", [64, 256], ids=["no extensions", "AVX-512's width"])
def test_other_processors_give_the_same_product(python, cache, vector_bytes):
    code = f"""
        from companion.hardware import vector
        vector.VECTOR_BYTES = {vector_bytes}
        import numpy as np
        from companion import gemm
        a, b = np.arange(7 * 70).reshape(7, 70) % 9, np.arange(70 * 150).reshape(70, 150) % 7
        for rows in a, a[:1]:
            for layout in b, np.asfortranarray(b):
                assert (gemm(rows.astype("f4"), layout.astype("f4")) == rows @ b).all()
        print("right")
    """
    folder = cache.mkdir(
        f"vectors-of-{vector_bytes}"
    )  # apart from real code, and kept for next time
    assert python(code, NUMBA_CPU_NAME="generic", NUMBA_CACHE_DIR=str(folder)) == "right"
