"""numba kernels get the same verdicts, whether they are compiled or run as Python."""

import inspect
import re

import numpy as np
import pytest

from companion.emulator import CompileError
from companion.emulator.routes.numba import NumbaKernel
from companion.hardware.cuda import CAN_COMPILE, cuda
from tests.course.answers import edited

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


def barrier_that_idle_threads_go_round(x, y):
    t = cuda.threadIdx.x
    if t < 40:
        cuda.syncthreads()  # !
    if t < len(y) - 30:
        y[t] = 1


def barrier_in_a_loop_that_idle_threads_leave(x, y):
    t = cuda.threadIdx.x
    for _ in range(int(x[t]), 40, 40):
        cuda.syncthreads()  # !
    if t < len(y) - 30:
        cuda.atomic.add(y, 0, 1)


def tile_that_one_thread_fills(x, y):
    tile = cuda.shared.array(THREADS, np.float64)
    t = cuda.threadIdx.x
    for i in range(len(x) * (t == 0)):
        tile[i] = x[i]  # !
    y[t] = tile[t]  # !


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
    barrier_that_idle_threads_go_round: "divergent_barrier",
    barrier_in_a_loop_that_idle_threads_leave: "divergent_barrier",
    tile_that_one_thread_fills: "race",
    short_mask: "divergent_barrier", unwritten_slot: "uninitialized",
}  # fmt: skip


@pytest.mark.parametrize("function", FAULTS)
def test_a_fault_is_named_at_its_lines(load, function):
    lines, first = inspect.getsourcelines(function)
    marked = {(__file__, first + i) for i, line in enumerate(lines) if "# !" in line}
    (finding,) = load(function)[1, THREADS](np.arange(64.0), np.zeros(64)).findings
    assert (finding.kind, {*finding.lines}) == (FAULTS[function], marked)


def leaves_first(x, y):
    t = cuda.threadIdx.x
    if t >= 40:
        return
    cuda.syncthreads()
    y[t] = 1


def has_nothing_left_to_do(x, y):
    t = cuda.threadIdx.x
    if t < 40:
        cuda.syncthreads()
        y[t] = 1


def leaves_between_two_turns(x, y):
    t = cuda.threadIdx.x
    for turn in range(int(x[4])):
        if turn % 2:
            cuda.syncthreads()
        if x[t] >= 40 - turn:
            return
        y[t] += 1


def whole_blocks_go_round(x, y):
    if cuda.blockIdx.x == 0:
        cuda.syncthreads()
    if cuda.grid(1) < len(y):
        y[cuda.grid(1)] = 1


@pytest.mark.parametrize(
    ("function", "blocks"),
    [
        (leaves_first, 1), (has_nothing_left_to_do, 1), (leaves_between_two_turns, 1),
        (whole_blocks_go_round, 2),
    ],
)  # fmt: skip
def test_a_thread_that_has_ended_is_not_waited_for(load, function, blocks):
    assert load(function)[blocks, THREADS](np.arange(64.0), np.zeros(64)).findings == []


def test_a_tile_that_each_thread_fills_for_itself_still_needs_a_barrier(load):
    def differences(x, y):
        tile = cuda.shared.array(65, np.float64)
        t = cuda.threadIdx.x
        tile[t], tile[t + 1] = x[t], x[t + 1]
        y[t] = tile[t + 1] - tile[t]

    run = load(differences)[1, THREADS](np.arange(65.0), np.zeros(64))
    assert {finding.kind for finding in run.findings} == {"race"}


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


@pytest.mark.filterwarnings("error")
def test_overflow_and_extreme_arguments_give_no_warning(load):
    def overflows(y, large, least, small):
        y[0], y[1], y[2] = large * large, least, small / y[2]

    y = np.zeros(3, np.float32)
    load(overflows)[1, 1](y, np.finfo(np.float32).max, np.int64(-(2**63)), np.float32(1))
    assert y.tolist() == [np.inf, -(2**63), np.inf]


def with_line(line):
    """A kernel in a notebook's cell. The line is its ninth."""
    return edited(f"""\
        def plain(value):
            return value
        @cuda.jit(device=True)
        def helper(value):
            assert value < 2
            return np.float64(value)
        def answer(x, y):
            i = cuda.grid(1)
            {line}
    """)


@pytest.mark.skipif(not CAN_COMPILE, reason="NVIDIA's compiler has no wheels for this platform")
@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("cuda.shared.array(9, float)", "needs a NumPy dtype"),
        ("cuda.local.array((3, 3))", "needs a NumPy dtype"),
        ("cuda.shared.array(dtype=x.dtype, shape=(2, len(x)))", "must be a constant"),
        ("cuda.shared.array((2, 3), 4)", "nothing takes `array("),
        ('print(f"i is {i}")', "cannot build a string"),
        ('print(f"x is {x[i]}")', "cannot build a string"),
        ('print(f"{x[i]:.1f}")', "cannot build a string"),
        ("print(x)", "cannot print a whole array"),
        ('print(i, end="")', "takes no keywords"),
        ("y[i] = np.sqrt(x[i])", "cannot call `np.sqrt`. Use `math.sqrt`"),
        ("y[i] = np.abs(x[i])", "Use `abs`"),
        ("y[i] = plain(x[i])", "only if it has `@cuda.jit(device=True)`"),
        ("y[i] = i < y.shape", "write `.shape[0]`"),
        ("y[:2] = x[:2]", "cannot assign an array to a slice"),
        ("y[i] = np.zeros(3)[0]", "cannot make an array with `np.zeros`"),
        ("y[i] = (x + 1)[0]", "cannot make a new array"),
        ("y[i / 2] = 0", "an index is a float"),
        ("y[i] = x.length", "Unknown attribute 'length'"),
        ("y[i] = cuda.shfl_down_sync(x[i], 1)", "takes `(mask, value, distance)`"),
    ],
)
def test_a_refusal_gives_its_cause_and_the_learners_line(line, cause):
    with pytest.raises(CompileError, match=re.escape(cause)) as refusal:
        NumbaKernel(with_line(line))[1, 1](np.ones(4), np.zeros(4))
    assert str(refusal.value).endswith(f". Line 9 is `{line}`.")


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("cuda.shared.array(9, float)", "needs a NumPy dtype"),
        ("cuda.shared.array(9)", "needs a NumPy dtype"),
        ("y[i] = i < y.shape", "write `.shape[0]`"),
        ("cuda.shfl_down_sync(x[i], 1)", "takes `(mask, value, distance)`"),
        ("cuda.shfl_up_sync(x[i], 1, -1)", "`(mask, value, distance)`, and the first must be"),
        ("cuda.shfl_xor_sync(-1, 1, x[i])", "`(mask, value, bits)`, and the last must be"),
        ("y[i] = np.sqrt(x)", "cannot compute with all of `x`"),
        ("y[i] = np.min(x)", "cannot compute with all of `x`"),
    ],
)
def test_python_refuses_what_the_compiler_would(line, message):
    with pytest.raises(TypeError, match=re.escape(message)) as refusal:
        NumbaKernel(with_line(line), as_python=True)[1, 1](np.ones(4), np.zeros(4))
    assert "/" not in str(refusal.value)


def test_python_prints_none_of_its_internals(capsys):
    line = 'print(x, x.shape, cuda.threadIdx, (x[i], i), end="!")'
    NumbaKernel(with_line(line), as_python=True)[1, 1](np.ones(4), np.zeros(4))
    array = "<`x`, float64 of shape (4,): print one element at a time>"
    assert capsys.readouterr().out == f"{array} (4,) (0, 0, 0) (1.0, 0)!"


def test_a_slice_can_be_added_up_and_a_shuffle_takes_keywords(load):
    line = "y[0], y[1], y[2] = np.sum(x[1:]), x[:2].mean(), cuda.shfl_up_sync(1, 7, delta=0)"
    run = load(with_line(line))[1, 1](np.float32([1, 2, 3, 4]), y := np.zeros(3))
    assert (run.findings, y.tolist()) == ([], [9, 1.5, 7])


def test_an_assert_is_checked_in_a_helper_too(load):
    kernel = load(with_line("y[i] = helper(i)"))
    assert kernel[1, 2](np.ones(4), np.zeros(4)).findings == []
    with pytest.raises(AssertionError):
        kernel[1, 3](np.ones(4), np.zeros(4))
