"""numba kernels get the same verdicts, whether they are compiled or run as Python."""

import inspect

import numpy as np
import pytest

from companion.emulator import CompileError
from companion.emulator.routes.numba import NumbaKernel
from companion.hardware.cuda import CAN_COMPILE, cuda

THREADS = 64


@pytest.fixture(params=["compiled", "as Python"])
def load(request):
    if request.param == "compiled" and not CAN_COMPILE:
        pytest.skip("NVIDIA's compiler has no wheels for this platform")
    return lambda function: NumbaKernel(function, as_python=request.param != "compiled")


def last_element(x, y):
    y[cuda.threadIdx.x] = x[-1]  # !


def left_neighbour(x, y):
    tile = cuda.shared.array(THREADS, np.float64)
    t = cuda.threadIdx.x
    tile[t] = x[t]
    cuda.syncthreads()
    y[t] = tile[t - 1]  # !


def next_row(x, y):
    tile = cuda.shared.array((8, 8), np.float64)
    t = cuda.threadIdx.x
    tile[t // 8, t % 8] = x[t]
    cuda.syncthreads()
    y[t] = tile[0, t % 8 + 1]  # !


def histogram(x, y):
    y[cuda.threadIdx.x % 4] += 1  # !


def neighbour_with_no_barrier(x, y):
    tile = cuda.shared.array(THREADS, np.float64)
    t = cuda.threadIdx.x
    tile[t] = x[t]  # !
    y[t] = tile[t ^ 1]  # !


def barrier_in_each_branch(x, y):
    t = cuda.threadIdx.x
    if t < 32:
        y[t] = 1
        cuda.syncthreads()  # !
        x[t] = 2
    else:
        x[t] += 3
        cuda.syncthreads()  # !
        y[t] += 4


def barrier_that_some_go_round(x, y):
    t = cuda.threadIdx.x
    if t < 40:
        cuda.syncthreads()  # !
    y[t] = 1


def short_mask(x, y):
    t = cuda.threadIdx.x
    y[t] = cuda.shfl_down_sync(0xFFFF, x[t], 0)  # !


def unwritten_slot(x, y):
    tile = cuda.shared.array(THREADS, np.float64)
    t = cuda.threadIdx.x
    if t < 60:
        tile[t] = x[t]
    cuda.syncthreads()
    y[t] = 2 * tile[t] + 1  # !


FAULTS = {
    last_element: "out_of_bounds", left_neighbour: "out_of_bounds", next_row: "out_of_bounds",
    histogram: "race", neighbour_with_no_barrier: "race",
    barrier_in_each_branch: "divergent_barrier", barrier_that_some_go_round: "divergent_barrier",
    short_mask: "divergent_barrier", unwritten_slot: "uninitialized",
}  # fmt: skip


@pytest.mark.parametrize("function", FAULTS)
def test_a_fault_is_named_at_its_lines(load, function):
    lines, first = inspect.getsourcelines(function)
    marked = {(__file__, first + i) for i, line in enumerate(lines) if "# !" in line}
    (finding,) = load(function)[1, THREADS](np.arange(64.0), np.zeros(64)).findings
    assert (finding.kind, {*finding.lines}) == (FAULTS[function], marked)


def test_an_endless_loop_is_stopped_at_one_of_its_lines(load):
    def never_ends(x, y):
        while x[0] > -1:
            y[cuda.threadIdx.x] += 1

    (finding,) = load(never_ends)[1, THREADS](np.ones(1), np.zeros(64), budget=1_000_000).findings
    assert finding.kind == "endless"
    assert finding.lines[0].number - never_ends.__code__.co_firstlineno in (1, 2)


@cuda.jit(device=True)
def warp_sum(value):
    for bits in 16, 8, 4, 2, 1:
        value += cuda.shfl_xor_sync(0xFFFFFFFF, value, bits)
    return value


@cuda.jit
def statistics(x, out, sizes):
    slots = cuda.shared.array(0, np.float64)
    own = cuda.local.array(2, np.float64)
    t, i = cuda.threadIdx.x, cuda.grid(1)
    own[t % 2] = x[i] if i < sizes[0] else 0
    slots[t // 32] = warp_sum(own[t % 2])
    if cuda.syncthreads_or(np.int32(own[t % 2] > 0)) and t == 0:
        for slot in slots[: cuda.blockDim.x // 32]:
            cuda.atomic.add(out, 0, slot)
    if own[t % 2] > 990:
        cuda.atomic.max(out, 1, own[t % 2])


def test_shuffles_dynamic_shared_memory_atomics_and_many_threads(load, rng):
    x, out = rng.integers(1000, size=9000).astype(float), np.zeros(2)
    assert load(statistics)[71, 128](x, out, (len(x), 0), shared_bytes=32).findings == []
    assert out.tolist() == [x.sum(), x.max()]


def test_a_literal_has_64_bits(load):
    def add_up(x, out):
        total = 0.0
        for i in range(len(x)):
            total += x[i]
        out[0] = total

    load(add_up)[1, 1](np.float32([2**24, 1, 1, 1, 1]), out := np.zeros(1, np.float32))
    assert out[0] == 2**24 + 4


def test_a_shared_array_needs_a_constant_size(load):
    def sized_late(x):
        x[0] = cuda.shared.array(cuda.blockDim.x + 1, np.float64)[0]

    with pytest.raises((CompileError, TypeError), match="must be a constant") as refusal:
        load(sized_late)[1, 8](np.zeros(1))
    assert len(str(refusal.value)) < 400


def test_views_and_a_grid_barrier(load):
    def transposed(x, y, z):
        row, column = cuda.grid(2)
        y[row, column] = x[row, column]
        cuda.cg.this_grid().sync()
        z[row][column] = y[column, row]

    x, y, z = np.arange(72.0).reshape(6, 12)[::-1, ::2], np.zeros((6, 6)).T, np.zeros((6, 6))
    assert load(transposed)[(2, 3), (3, 2)](x, y, z).findings == []
    assert (z == x.T).all()


def test_both_ways_count_the_same(load):
    def transpose(x, y):
        tile = cuda.shared.array((32, 32), np.float32)
        tx, ty = cuda.threadIdx.x, cuda.threadIdx.y
        if tx < 30:
            tile[ty, tx] = x[ty, tx]
        cuda.syncthreads()
        if ty < 30:
            y[ty, tx] = tile[tx, ty]

    counts = load(transpose)[1, (32, 32)](*np.zeros((2, 32, 32), np.float32)).counts
    assert (counts.load_sectors, counts.store_sectors) == (32 * 4, 30 * 4)
    assert (counts.shared_load_wavefronts, counts.shared_store_wavefronts) == (30 * 32, 32)


def test_a_wrong_argument(load):
    with pytest.raises(TypeError, match=r"takes 2 argument\(s\), not 1: \(x, y\)"):
        load(histogram)[1, 1](np.zeros(4))
    with pytest.raises(TypeError, match="y is a list"):
        load(histogram)[1, 1](np.zeros(4), [0])
    with pytest.raises(ValueError, match="y is read-only"):
        load(histogram)[1, 1](np.zeros(4), np.broadcast_to(0.0, 4))
