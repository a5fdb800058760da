import runpy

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


@triton.jit
def add_dot(x, y, total, BLOCK: tl.constexpr):
    at = tl.arange(0, BLOCK)
    left = tl.load(x + at)
    tl.store(total, tl.load(total) + tl.sum(left * tl.load(y + at), 0))
    tl.store(x + at, 2 * left)


def test_threads_that_hold_one_element_do_not_race_with_each_other(rng):
    """With fewer elements than threads, several threads load each, and sum it in their own way."""
    x, y = rng.standard_normal((2, 64)).astype(np.float32)
    want, total = 1 + x.astype(float) @ y, np.ones(1, np.float32)
    assert load(add_dot)[(1,)](x, y, total, BLOCK=64, num_warps=4).findings == []
    assert_allclose(total, want, 1e-5)
    found = load(add_dot)[(2,)](x, y, total, BLOCK=64, num_warps=4).findings
    assert {each.kind for each in found} == {"race"}, "two programs still do"


def test_a_lock_orders_programs():
    @triton.jit
    def add_one(x, lock, LOCKED: tl.constexpr):
        if LOCKED:
            while tl.atomic_cas(lock, 0, 1) == 1:
                pass
        at = x + tl.arange(0, 32)
        tl.store(at, tl.load(at) + 1)
        tl.debug_barrier()
        tl.atomic_xchg(lock, 0)

    x, lock = np.zeros(32, np.float32), np.zeros(1, np.int32)
    assert load(add_one)[(5,)](x, lock, True).findings == []
    assert (x == 5).all()
    assert {each.kind for each in load(add_one)[(5,)](x, lock, False).findings} == {"race"}


def test_an_autotuners_own_pruning_is_obeyed():
    def that_fit(configurations, named, **keywords):
        return [each for each in configurations if each.kwargs["BLOCK"] <= len(named["x"])]

    configurations = [triton.Config({"BLOCK": 256}), triton.Config({"BLOCK": 16})]
    tuned = triton.autotune(configurations, [], {"early_config_prune": that_fit})(add_dot)
    x, y, total = np.ones(16, np.float32), np.ones(16, np.float32), np.zeros(1, np.float32)
    assert load(tuned)[(1,)](x, y, total).findings == []
    assert total[0] == 16


STRAY = "import triton, triton.language as tl\n@triton.jit\ndef k(x):\n    tl.store(x + 9, 1)\n"


def test_the_same_function_in_two_checkouts_has_its_own_lines(tmp_path):
    for file in tmp_path / "before.py", tmp_path / "after.py":
        file.write_text(STRAY)
        (finding,) = load(runpy.run_path(str(file))["k"])[(1,)](np.zeros(1)).findings
        assert finding.lines == ((str(file), 4),)


def test_a_kernel_in_a_notebook_is_shown_with_its_source(shell):
    shell(f"import numpy, companion.emulator\n{STRAY}")
    (shown,) = shell("companion.emulator.load(k)[(1,)](numpy.zeros(1))")
    assert "tl.store(x + 9, 1)" in str(shown)


def test_bad_calls():
    x = np.zeros(4, np.float32)
    with pytest.raises(CompileError, match="power of 2"):
        load(softmax)[(1,)](x, x, 4, 4, BLOCK=5)
    with pytest.raises(CompileError, match="num_warps"):
        load(softmax)[(1,)](x, x, 4, 4, BLOCK=4, num_warps=3)
    with pytest.raises(TypeError, match="BLOCK"):
        load(softmax)[(1,)](x, x, 4, 4)
    with pytest.raises(TypeError, match="x is a list"):
        load(softmax)[(1,)]([1.0], x, 4, 4, BLOCK=4)


TEXT = """
@triton.jit
def scale(x, y, n, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    values = tl.load(x + at)
    tl.store(y + at, values * 2, mask=at < n)
"""


def test_text_runs_and_a_stray_load_is_at_its_own_line():
    x, y = np.ones(100, np.float32), np.zeros(100, np.float32)
    (finding,) = load(TEXT)[(1,)](x, y, 100, BLOCK=128).findings
    assert finding.lines == (("kernel.py", 5),) and (y == 2).all()


@pytest.mark.parametrize(
    ("old", "new", "told"),
    [("tl.load", "tl.lod", "line 5: .*lod"), ("* 2", "* * 2", "line 6: invalid syntax")],
)
def test_text_that_does_not_compile_is_refused_at_its_line(old, new, told):
    with pytest.raises(CompileError, match=told):
        load(TEXT.replace(old, new))[(1,)](np.ones(4), np.ones(4), 4, BLOCK=4)


def test_a_cell_of_triton(shell):
    shell("import numpy as np\nfrom companion.emulator import magic\nmagic.register()")
    assert shell(f"%%triton scale{TEXT}") == []
    (shown,) = shell("scale[(1,)](np.ones(3), np.ones(3), 3, BLOCK=4)")
    assert "reads `x[3]` at line 5" in str(shown)
    assert "@triton.jit" in shell("%%triton scale\ndef scale(x): pass")[0].evalue


def test_a_general_launch_compiles_once_for_every_size(rng):
    kernel = load(softmax)
    for width in 1, 32, 35:
        x, y = rng.random((2, width), np.float32), np.zeros((2, width), np.float32)
        assert kernel[(2,)](x, y, width, width, BLOCK=64, general=True).findings == []
        assert_allclose(y, np.exp(x) / np.exp(x).sum(1, keepdims=True), 1e-5)
    assert len(kernel.variants) == 1
