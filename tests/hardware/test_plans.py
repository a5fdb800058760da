"""A plan must do what the call would have done. `tests/devices.py` tries that on every kernel."""

import weakref
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from companion import Graph, reduce, scatter_reduce
from companion.graph import examples
from companion.graph.random_graphs import random_inputs
from companion.hardware import driver, plans
from companion.hardware.cuda import cuda
from companion.hardware.device import view_of
from companion.hardware.floats import BFLOAT16
from companion.hardware.launch import Launch
from companion.hardware.queue import queue_for
from tests.devices import EMULATED, needs_gpu

pytestmark = pytest.mark.parametrize(
    "put", [pytest.param(cuda.to_device, id="emulated" if EMULATED else "gpu",
                         marks=[] if EMULATED else needs_gpu)],
)  # fmt: skip


def part(array, start, shape, **changes):
    interface = array.__cuda_array_interface__
    data = interface["data"][0] + 4 * start, False
    changes = {"data": data, "shape": shape, "strides": None} | changes
    return SimpleNamespace(__cuda_array_interface__=interface | changes)


@pytest.fixture
def counted():
    """A planned sum of rows, and the calls for which it had no plan."""
    calls = []

    @plans.planned
    def total(x, out=None, note=None):
        calls.append(note)
        return reduce(x, "sum", 1, out=out)

    return total, calls


@pytest.fixture
def driver_calls(monkeypatch):
    names, call = [], driver.call
    monkeypatch.setattr(driver, "call", lambda name, *x: names.append(name) or call(name, *x))
    return names


def test_a_second_call_is_one_launch_on_its_own_arrays(put, counted, driver_calls):
    total, calls = counted
    x, y = (put(np.full((3, 8), value, np.float32)) for value in (1, 2))
    first = total(x)
    driver_calls.clear()
    second = total(y)
    assert driver_calls == ["cuCtxPushCurrent", "cuLaunchKernelEx"]
    assert (len(calls), [*first.copy_to_host(), *second.copy_to_host()]) == (1, [8] * 3 + [16] * 3)


def test_another_alignment_stride_or_overlap_gets_another_plan(put, counted):
    (total, calls), values = counted, np.arange(256, dtype=np.float32)
    ways = [(0, 8, 128), (1, 8, 128), (0, 16, 128), (0, 8, 0), (0, 8, 64), (64, 8, 64)]
    for start, step, out_start in ways * 2:
        memory = put(values)
        total(part(memory, start, (3, 8), strides=(4 * step, 4)), part(memory, out_start, (3,)))
        want = [values[start + row * step :][:8].sum() for row in range(3)]
        assert_array_equal(memory.copy_to_host()[out_start:][:3], want)
    assert len(calls) == 4  # the last two are the first and the fourth, moved by 256 bytes


def test_the_oldest_plan_is_forgotten(put, monkeypatch, request):
    monkeypatch.setattr(plans, "MOST_PLANS", 2)
    (total, calls), x = request.getfixturevalue("counted"), put(np.ones((3, 8), np.float32))
    for note in "abacab":
        total(x, note=note)
    assert calls == [*"abcb"]


def test_a_plan_hides_no_error(put):
    x, out = put(np.ones((3, 8), np.float32)), put(np.ones(3, np.float32))
    reduce(x, "sum", 1, out=part(out, 0, (3,)))
    with pytest.raises(TypeError, match="axis"):
        reduce(x, "sum", True, out=part(out, 0, (3,)))
    with pytest.raises(ValueError, match="read-only"):
        address = out.__cuda_array_interface__["data"][0]
        reduce(x, "sum", 1, out=part(out, 0, (3,), data=(address, True)))


def test_a_checked_scatter_reads_one_flag_and_follows_it(put, driver_calls):
    """The three indices share a key, and each needs something else done."""
    count = 5000
    spread, src = np.arange(count) % 2500, put(np.full(count, 2.0**-24, np.float32))
    ones, out = put(np.ones(2500, np.float32)), put(np.ones(2500, np.float32))
    for index, first in (spread, 1), (spread, 1), (0 * spread, 1 + count * 2.0**-24), (spread, 1):
        scatter_reduce(ones, 0, put(index), src, "sum", out=out)
        assert out.copy_to_host()[0] == first
    index = put(spread)
    driver_calls.clear()
    scatter_reduce(ones, 0, index, src, "sum", out=out)
    assert driver_calls.count("cuMemcpyDtoHAsync") == 1
    with pytest.raises(IndexError, match=r"index\[2499\] is 2500"):
        scatter_reduce(put(np.zeros(2500, np.float32)), 0, put(spread + 1), src, "sum", out=out)
    assert (out.copy_to_host() == 1).all()


def test_threads_share_a_plan(put):
    arrays = [put(np.full((3, 8), value, np.float32)) for value in range(24)]
    with ThreadPoolExecutor(4) as pool:
        results = [*pool.map(lambda x: reduce(x, "sum", 1), arrays)]
    assert [result.copy_to_host()[0] for result in results] == [*range(0, 8 * 24, 8)]


def test_neither_a_call_nor_its_plan_holds_the_callers_arrays(put):
    """Under compute-sanitizer it needs `--show-backtrace no`, or the tool holds our frames."""
    reduce(put(np.ones((3, 8), np.float32)), "sum", 1)  # numba's compiler does, until a collection
    reduce.forget_plans()
    for _ in range(2):
        x = put(np.ones((3, 8), np.float32))
        arrays = weakref.ref(x), weakref.ref(reduce(x, "sum", 1))
        del x
        assert [array() for array in arrays] == [None, None]


@pytest.fixture
def packed(monkeypatch):
    launches, pack = [], Launch._pack
    monkeypatch.setattr(Launch, "_pack", lambda *args: launches.append(1) or pack(*args))
    return launches


def test_a_bound_product_that_needs_scratch_is_not_packed_again(put, packed):
    g, weights = Graph(), np.ones((64, 64), BFLOAT16)
    y = g.input("x", (32, 64)) @ g.constant(weights)
    program = g.compile([y], device="gpu", precision="bfloat16")
    bound = program.bind({"x": put(np.ones((32, 64), np.float32))})
    for _ in range(3):  # a rehearsal, a plan, and its use
        packed.clear()
        assert (bound()[0].copy_to_host() == 64).all()
    assert not packed


def test_a_bound_program_packs_its_launches_once_unless_the_host_has_a_part(put, packed):
    y = examples.decode_step(g := Graph(), sink=False)  # the host tiles one op of the five
    values = random_inputs([y]) | {"lengths": np.array([17, 60, 3, 41])}
    inputs = {name: put(x) for name, x in values.items()}
    bound = g.compile([y], fuse=False, device="gpu").bind(inputs)
    bound()
    assert len(packed) == 5
    values["lengths"] = np.array([1, 2, 3, 4])
    with queue_for(lengths=(lengths := view_of(inputs["lengths"]))) as queue:
        queue.write(values["lengths"], lengths.address)
    assert_allclose(bound()[0].copy_to_host(), g.compile([y])(values)[0], 1e-4, 1e-5)
    assert len(packed) == 6
