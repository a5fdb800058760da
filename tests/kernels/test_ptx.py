"""The GPU kernels compile, with no GPU, to the instructions that their speed depends on."""

import re
from types import SimpleNamespace

import numpy as np
import pytest
from numba import boolean, float32, float64, int16, int32, int64, types, uint16

from companion.bench import gpu as ceilings
from companion.hardware import overlap
from companion.hardware.cuda import CAN_COMPILE
from companion.kernels.combining import AMAX, MEAN, SUM
from companion.kernels.formats import iq4_nl
from companion.kernels.gemm import gpu, gpu_mma, gpu_passes, gpu_small, gpu_steps, gpu_tiled
from companion.kernels.nn import formulas, gpu_super, jobs
from companion.kernels.nn.gpu import alone
from companion.kernels.nn.ops import elementwise, matmul, rms_norm, rope
from companion.kernels.reduce import gpu_dense, gpu_planned
from companion.kernels.scatter import gpu_global, gpu_shared, gpu_staged
from companion.kernels.scatter import gpu_passes as scatter_passes
from companion.kernels.scatter.gpu_cells import Rule, Scratch
from companion.kernels.scatter.gpu_layout import Shape, Strided
from companion.kernels.statistics import gpu_moments, gpu_pieces, gpu_softmax
from tests.compiling import ptx_file

pytestmark = pytest.mark.skipif(not CAN_COMPILE, reason="NVIDIA has no compiler for this machine")

PAIR = types.UniTuple(int64, 2)
F32 = float32[::1]
ACCESS = r"\s(?:ld|st|atom|red)\.(?!param)"


def view(dtype):
    return dtype[::1], int64, PAIR


def tiled(dtype):
    operand = dtype[::1], int64
    return *operand, *operand, int64, int64, *view(dtype), PAIR, boolean, dtype, dtype


def small(dtype, b_dtype):
    return *view(dtype), *view(b_dtype), int64, *view(dtype), PAIR, dtype, dtype


def mma_signature(in_type, out_type):
    stored = {"bfloat16": uint16, "float16": int16, "float32": float32}
    a, c = view(stored[in_type]), view(stored[out_type])
    return *a, *a, int64, *c, PAIR, boolean, float32, float32


def mma(in_type, out_type, b_along_k):
    kernel = gpu_mma.multiply_kernel(gpu.TILINGS[0], in_type, out_type, True, b_along_k)
    return kernel, mma_signature(in_type, out_type)


TRIPLE, SHAPE = types.UniTuple(int64, 3), types.NamedUniTuple(int64, 3, Shape)


def strided(dtype):
    return types.NamedTuple((dtype[::1], *[int64] * 4), Strided)


def cells(dtype):
    """The target and its width, and the index."""
    return strided(dtype), int64, strided(int64)


def chunks(dtype, total):
    return strided(dtype), *cells(dtype), strided(dtype), int64, total


def staged(dtype, total):
    scratch = types.NamedTuple((total[::1], int32[::1], int64[::1]), Scratch)
    steps = types.NamedUniTuple(int64, 3, gpu_staged.SlotSteps)
    return SHAPE, boolean, *cells(dtype), strided(dtype), scratch, steps, total


ONE = types.UniTuple(int64, 1)
ROWS = types.NamedTuple((F32, int64, ONE, ONE, ONE, ONE, int64, int64), gpu_pieces.Rows)
TARGET = types.NamedTuple((F32, int64, ONE, int64), gpu_softmax.Target)
RESULTS = types.NamedTuple((F32, F32, int64, ONE, boolean), gpu_moments.Results)


def axes(dtype, rank=1):
    """`x` with its reduced and kept axes, and `out`."""
    steps = types.UniTuple(int64, rank)
    return dtype[::1], int64, *[steps] * 4, dtype[::1], int64, steps


def op(file, function, values=0, prefetcher=None):
    """`values` is how many its formula takes."""
    length = max(jobs.places_of(file.KERNEL).values()) + max(1, jobs.OPERAND_WORDS * values)
    kernel = alone(file.KERNEL, function, overlaps=True, prefetcher=prefetcher)
    return kernel, (types.UniTuple(int64, length),)


FLOAT, COUNTS = np.dtype("f4"), [int64] * 4
SILU_TIMES, BIASED = formulas.gated(formulas.silu), formulas.with_biases(formulas.swiglu)
KERNELS = {
    "graph silu times": (
        *op(elementwise, elementwise.on_gpu(SILU_TIMES, 2, True), 2),
        ["ld.v4", "st.v4"],
    ),
    "graph norm": (
        *op(rms_norm, rms_norm.on_gpu(formulas.norm_mul_add, 3, True), 3),
        ["ld.v4", "st.v4", "shfl.sync"],
    ),
    "graph rope, whose angle is float64": (*op(rope, rope.on_gpu()), ["mul.f64"]),
    "graph glu": (
        *op(matmul, matmul.on_gpu(BIASED, 4, 2, FLOAT, True), 4),
        ["ld.global.cs.v4", "shfl.sync"],
    ),
    "graph iq4_nl": (
        *op(matmul, matmul.on_gpu(formulas.copy, 1, 1, iq4_nl.FORMAT.dtype, False), 1),
        ["dp4a", "prmt", "ld.shared.v4"],
    ),
    "super kernel, whose rotation is float64": (
        gpu_super.walker(gpu_super.ALWAYS),
        (int64, int64),
        ["cudaCGSynchronize", "ld.shared"],
    ),
    "reduce before": (
        gpu_planned.block_kernel(SUM, FLOAT, True, gpu_planned.ONE_LOAD),
        (*axes(float32), *COUNTS, TRIPLE),
        ["shfl.sync.down", "st.shared"],
    ),
    "reduce merged": (
        gpu_planned.block_kernel(SUM, FLOAT, True, gpu_planned.FOUR_LOADS),
        (*axes(float32), *COUNTS, TRIPLE),
        ["shfl.sync.down", "st.shared"],
    ),
    "reduce float16 in fours": (
        gpu_planned.block_kernel(AMAX, FLOAT, True, gpu_planned.FOUR_WIDE_LOADS),
        (*axes(int16), *COUNTS, TRIPLE),
        ["ld.global.v"],
    ),
    "reduce any axes": (
        gpu_planned.block_kernel(SUM, FLOAT, False, gpu_planned.FOUR_LOADS),
        (*axes(float32, 3), *COUNTS, TRIPLE),
        ["ld.shared"],
    ),
    "reduce higher dim": (
        gpu_planned.higher_dim_kernel(SUM, FLOAT),
        (*axes(float32, 2), *COUNTS, TRIPLE, int64),
        ["ld.global"],
    ),
    "reduce short rows": (
        gpu_dense.short_rows_kernel(SUM, FLOAT),
        (F32, int64, F32, int64, int64, *COUNTS),
        ["ld.global.v4", "st.shared.v4"],
    ),
    "reduce four columns": (
        gpu_dense.four_columns_kernel(SUM, FLOAT),
        (*axes(float32), *COUNTS),
        ["ld.global.cs.v4"],
    ),
    "softmax": (gpu_softmax.short_rows_kernel(True), (ROWS, TARGET), ["st.global.v4", "ex2"]),
    "batch norm, whose sums are float64": (
        gpu_moments.parts_kernel(True),
        (ROWS, RESULTS, float64[::1]),
        ["ld.global.v4", "shfl.sync"],
    ),
    "scatter in shared": (
        gpu_shared.chunk_kernel(Rule(SUM, True, False, False), True, 4),
        chunks(float32, float32),
        ["atom.shared.add.f32", "ld.global.v4", "st.global.v4"],
    ),
    "scatter float16 in shared": (
        gpu_shared.chunk_kernel(Rule(AMAX, False, True, False), False, 4),
        chunks(int16, float32),
        ["atom.shared.cas"],
    ),
    "scatter staged": (
        gpu_staged.staged_kernel(gpu_staged.STORE, Rule(MEAN, True, True, False)),
        staged(uint16, float32),
        ["div.rn.f32"],
    ),
    "scatter rows": (
        gpu_global.add_rows,
        (SHAPE, *cells(float32), strided(float32)),
        ["red.global.add.v4"],
    ),
    "scatter directly": (
        gpu_global.update_directly,
        (SHAPE, *cells(float32), strided(float32), int64, strided(int32)),
        ["global.add.f32"],
    ),
    "scatter reset": (gpu_global.reset_directly, (SHAPE, *cells(float32), float32), ["st.global"]),
    "scatter copy": (scatter_passes.copy, (SHAPE, *[strided(float32)] * 2), ["st.global"]),
    "scatter check": (
        scatter_passes.flag_outside,
        (SHAPE, strided(int64), int64, int32[::1]),
        ["st.global"],
    ),
    "scatter crowd": (
        scatter_passes.flag_crowd,
        (SHAPE, strided(int64), strided(int32), int64, int32[::1]),
        ["atom.global.add"],
    ),
    "tiled": (gpu_tiled.multiply_kernel(4), tiled(float32), ["cp.async.cg", "st.global.v4"]),
    "tiled float64": (gpu_tiled.multiply_kernel(8), tiled(float64), ["fma.rn.f64"]),
    "tensor cores": (
        *mma("bfloat16", "bfloat16", False),
        ["m16n8k16.row.col.f32.bf16", "x4.trans", "cp.async.wait_group", "st.global.v4"],
    ),
    "tensor cores, float16 into float32": (
        *mma("float16", "float32", True),
        ["m16n8k16.row.col.f32.f16", "ldmatrix", "cp.async.cg", "st.shared.v2", "st.global.v4"],
    ),
    "add layers": (
        gpu_passes.add_layers,
        (F32, int64, *view(float32), PAIR, float32, float32),
        ["add.f32"],
    ),
    "small": (gpu_small.multiply, small(float32, float32), ["ld.shared.v4"]),
    "small bfloat16": (gpu_small.multiply, small(float32, uint16), ["fma.rn.f32"]),
    "pack": (gpu_passes.pack, (*view(uint16), PAIR, F32, int64, int64), ["st.shared"]),
    "copy": (gpu_passes.copy, (*view(float32), *view(float32), int64), ["st.global"]),
    "blend": (gpu_passes.blend, (F32, *view(float32), int64, float32, float32), ["fma.rn.f32"]),
    "thread per result": (gpu_steps.thread_per_result, (float32[:, ::1],) * 3, ["fma.rn.f32"]),
    "shared tiles": (gpu_steps.shared_tiles, (float32[:, ::1],) * 3, ["ld.shared"]),
    "read ceiling": (ceilings.read_memory, (F32,), ["ld.global.v4"]),
    "compute ceiling": (ceilings.multiply_and_add, (F32,), ["fma.rn.f32"]),
}


@pytest.mark.parametrize("name", KERNELS)
def test_instructions(name):
    kernel, signature, wanted = KERNELS[name]
    ptx = ptx_file(kernel, signature, (9, 0)).read_text()
    assert [instruction for instruction in wanted if instruction not in ptx] == []
    assert ".local" not in ptx, "an array has left the registers"
    assert "float64" in name or ".f64" not in ptx, "float32 arithmetic was promoted"


def before_waiting(ptx):
    before, after = ptx.split("griddepcontrol.wait")
    assert re.search(ACCESS, after) and "griddepcontrol.launch_dependents" in after
    return before


@pytest.mark.parametrize("name", [name for name in KERNELS if name.startswith("graph")])
def test_an_op_touches_no_memory_until_the_one_before_has_ended(name):
    assert not re.search(ACCESS, before_waiting(ptx_file(*KERNELS[name][:2], (9, 0)).read_text()))


def test_an_older_gpu_gets_plain_16_byte_loads(python):
    """In a new process, because a device function is compiled once, for one generation."""
    ptx = python("""
        from tests.kernels.test_ptx import KERNELS, ptx_file
        print(ptx_file(*KERNELS["tiled"][:2], (7, 5)).read_text())
    """)
    assert "ld.global.v4" in ptx
    assert "cp.async" not in ptx


def test_a_product_prefetches_each_matrix_while_it_waits():
    glu = op(matmul, matmul.on_gpu(BIASED, 4, 2, FLOAT, True), 4, matmul.prefetcher(2))
    before = before_waiting(ptx_file(*glu, (9, 0)).read_text())
    assert before.count("prefetch.L2") == 2 and not re.search(ACCESS, before)


@pytest.mark.parametrize(
    ("generations", "overlaps"), [([(9, 0), (12, 0)], True), ([(12, 0), (8, 9)], False)]
)
def test_ops_overlap_only_if_every_gpu_can(generations, overlaps, monkeypatch):
    gpus = [SimpleNamespace(compute_capability=each) for each in generations]
    monkeypatch.setattr(overlap, "cuda", SimpleNamespace(gpus=gpus))
    assert overlap.can_overlap.__wrapped__() is overlaps
