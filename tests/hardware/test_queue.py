"""Other libraries' CUDA arrays: their types, streams and graphs."""

from types import SimpleNamespace

import numpy as np
import pytest

from companion import gemm
from companion.hardware import driver
from companion.hardware.cuda import cuda
from tests.devices import needs_gpu

pytestmark = needs_gpu
A_LONG_TIME = 200_000_000  # GPU cycles


@pytest.fixture
def torch():
    torch = pytest.importorskip("torch")
    gemm(*[torch.ones(3, 3, device="cuda")] * 2)  # a compile would hide a missing wait
    return torch


def test_a_tensor_comes_back_as_a_tensor(torch):
    a = torch.randn(70, 33, device="cuda")
    weights = torch.randn(45, 33, device="cuda", dtype=torch.bfloat16, requires_grad=True)
    torch.testing.assert_close(gemm(a, weights.T), (a.double() @ weights.double().T).float())


def test_a_cupy_array_comes_back_as_one_on_its_stream():
    cupy = pytest.importorskip("cupy")
    with cupy.cuda.Stream(non_blocking=True):
        a = cupy.arange(12, dtype=cupy.float64).reshape(3, 4)[::-1]
        result = gemm(a, a.T)
        assert isinstance(result, cupy.ndarray)
        assert (result.get() == a.get() @ a.get().T).all()


def test_a_plan_gives_a_result_from_each_calls_own_library():
    cupy = pytest.importorskip("cupy")
    for put in cupy.asarray, cuda.to_device, cupy.asarray:
        assert type(gemm(a := put(np.ones((5, 5))), a)) is type(a)


def test_a_numba_array_keeps_its_stream():
    stream = cuda.stream()
    a = cuda.to_device(np.full((5, 5), 2, np.float32), stream=stream)
    result = gemm(a, a)
    assert result.stream is stream
    assert (result.copy_to_host() == 20).all()


def test_an_array_that_only_speaks_dlpack(torch):
    a = torch.full((4, 6), 2.0, device="cuda").T
    foreign = SimpleNamespace(__dlpack__=a.__dlpack__, __dlpack_device__=a.__dlpack_device__)
    assert (gemm(foreign, a.T).copy_to_host() == np.full((6, 6), 16)).all()


def test_work_waits_for_the_callers_stream(torch):
    with torch.cuda.stream(torch.cuda.Stream()):
        a = torch.zeros(64, 64, device="cuda")
        torch.cuda._sleep(A_LONG_TIME)
        a.fill_(1)
        assert (gemm(a, a) == 64).all()


def test_work_is_ordered_with_every_operands_stream(torch):
    a = cuda.to_device(np.ones((64, 64), np.float32), stream=cuda.stream())
    with torch.cuda.stream(torch.cuda.Stream()):
        b, out = torch.zeros(2, 64, 64, device="cuda")
        torch.cuda._sleep(A_LONG_TIME)
        b.fill_(1)
        assert (gemm(a, b, out) == 64).all()


def test_a_call_can_be_captured_in_a_graph(torch):
    a, out = torch.zeros(2, 37, 37, device="cuda")
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        gemm(a, a, out)
    for value in (1, 2):
        a.fill_(value)
        graph.replay()
        assert (out == 37 * value**2).all()


def test_a_plan_follows_the_stream_and_the_tensors_of_each_call(torch):
    for value in 1, 2, 3:
        with torch.cuda.stream(torch.cuda.Stream()):
            a = torch.zeros(64, 64, device="cuda")
            torch.cuda._sleep(A_LONG_TIME)
            assert (gemm(a.fill_(value), a) == 64 * value**2).all()
    gemm(a, a, torch.ones_like(a))
    with pytest.raises(ValueError, match="requires a gradient"):
        gemm(a, a, torch.ones_like(a).requires_grad_())


def test_scratch_on_a_driver_without_memory_pools(monkeypatch):
    monkeypatch.setattr(driver, "_has_pools", lambda device: False)
    a = cuda.to_device(np.full((64, 64), 2, np.float32))
    assert (gemm(a, a, a).copy_to_host() == 256).all()  # the overlap takes a copy


def test_a_host_address_is_refused():
    host = np.ones((2, 2), np.float32)
    impostor = SimpleNamespace(__cuda_array_interface__=host.__array_interface__)
    with pytest.raises(ValueError, match="a says it is on a GPU"):
        gemm(impostor, impostor)
