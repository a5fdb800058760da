import numpy as np
import pytest
from numpy.testing import assert_allclose

from companion.emulator import CompileError, load

try:
    import triton
    import triton.language as tl
except ImportError:
    pytest.skip("it needs the triton extra", allow_module_level=True)


@triton.jit
def softmax(x, y, width, stride, BLOCK: tl.constexpr, MASKED: tl.constexpr = True):
    columns = tl.arange(0, BLOCK)
    at = tl.program_id(0) * stride + columns
    row = tl.load(x + at, mask=columns < width, other=-float("inf"))
    powers = tl.exp(row - tl.max(row, 0))
    tl.store(y + at, powers / tl.sum(powers, 0), mask=columns < width if MASKED else None)


@triton.autotune([triton.Config({"SIDE": 32}, num_warps=2, num_stages=3)], key=["k"])
@triton.heuristics({"STEP": lambda named: named["SIDE"]})
@triton.jit
def product(a, b, c, n, k, SIDE: tl.constexpr, STEP: tl.constexpr):
    rows, columns = tl.program_id(0) * SIDE + tl.arange(0, SIDE), tl.arange(0, SIDE)
    total = tl.zeros((SIDE, SIDE), tl.float32)
    for first in range(0, k, STEP):
        inner = first + tl.arange(0, STEP)
        left = tl.load(a + rows[:, None] * k + inner[None, :])
        total += tl.dot(left, tl.load(b + inner[:, None] * n + columns[None, :]))
    tl.store(c + rows[:, None] * n + columns[None, :], total)


def test_a_softmax_is_right_and_clean_and_a_missing_mask_is_found(rng):
    x, y = rng.standard_normal((5, 300)).astype(np.float32), np.zeros((5, 300), np.float32)
    kernel = load(softmax)
    assert kernel[(5,)](x, y, 300, 300, BLOCK=512, num_warps=4).findings == []
    assert_allclose(
        y, np.exp(x.astype(float)) / np.exp(x.astype(float)).sum(1, keepdims=True), 1e-5
    )
    assert 0 < kernel.registers < 64
    found = kernel[(5,)](x, y, 300, 300, BLOCK=512, MASKED=False).findings
    assert {each.kind for each in found} == {"out_of_bounds", "race"}
    assert {each.lines for each in found} == {((__file__, softmax.fn.__code__.co_firstlineno + 6),)}


def test_tensor_cores_with_an_autotuner_and_a_grid_function(rng):
    a, b = (rng.standard_normal(shape).astype(np.float16) for shape in [(64, 128), (128, 32)])
    kernel, c = load(product), np.zeros((64, 32), np.float32)
    assert kernel[lambda named: (64 // named["SIDE"],)](a, b, c, 32, 128).findings == []
    assert "mma.sync" in kernel.ptx and "cp.async" in kernel.ptx
    assert_allclose(c, a.astype(float) @ b.astype(float), atol=1e-4)


def test_bad_calls():
    x = np.zeros(4, np.float32)
    with pytest.raises(CompileError, match="power of 2"):
        load(softmax)[(1,)](x, x, 4, 4, BLOCK=5)
    with pytest.raises(TypeError, match="BLOCK"):
        load(softmax)[(1,)](x, x, 4, 4)
    with pytest.raises(TypeError, match="x is a list"):
        load(softmax)[(1,)]([1.0], x, 4, 4, BLOCK=4)
