"""What gemm accepts, and what it says about the rest."""

import numpy as np
import pytest
from ml_dtypes import bfloat16
from numpy.lib.stride_tricks import as_strided, sliding_window_view
from numpy.testing import assert_array_equal

from companion import gemm

F16, F32 = np.float16, np.float32
A, B = np.ones((2, 3), F32), np.ones((3, 4), F32)


@pytest.mark.parametrize(
    ("changes", "error", "message"),
    [
        ({"a": A[0]}, ValueError, r"a has shape \(3,\); it must have 2 dimensions"),
        ({"b": B[None]}, ValueError, r"b has shape \(1, 3, 4\)"),
        ({"b": B[:2]}, ValueError, r"b has shape \(2, 4\); it must have 3 rows"),
        ({"a": A.astype(np.int32)}, TypeError, "a is int32; it must be float32, float64, bf"),
        ({"a": A.astype(bfloat16)}, TypeError, "b is float32; it must be bfloat16, because a is"),
        ({"a": A.astype(F16), "b": B.astype(bfloat16)}, TypeError, "b is bfloat16; it must be fl"),
        ({"a": A.astype(F16), "b": B.astype(F16)}, TypeError, "out is float32; it must be float16"),
        (
            {"a": A.astype(F16), "b": B.astype(F16), "out": None, "strategy": "merged"},
            ValueError,
            "strategy is 'merged'; for a float16 a it must be 'tuned'",
        ),
        ({"b": B.astype(np.uint16)}, TypeError, "b is uint16; it must be float32 or bfloat16"),
        ({"b": B.astype(np.float64)}, TypeError, "b is float64"),
        ({"out": np.ones((2, 4))}, TypeError, "out is float64; it must be float32"),
        ({"out": np.ones((4, 2), F32)}, ValueError, r"out has shape \(4, 2\).*\(2, 4\)"),
        ({"out": np.broadcast_to(B[0], (2, 4))}, ValueError, "out is read-only"),
        ({"out": as_strided(B.copy(), (2, 4), (0, 4))}, ValueError, "rows overlap"),
        ({"out": sliding_window_view(np.ones(5, F32), 4, writeable=True)}, ValueError, "overlap"),
        ({"out": [[0.0] * 4] * 2}, TypeError, "out is a list"),
        ({"out": None, "beta": 1}, ValueError, "beta is 1.0.*pass out"),
        ({"alpha": "2"}, TypeError, "alpha is a str"),
        ({"beta": 1j}, TypeError, "beta is a complex"),
        ({"alpha": 10**400}, ValueError, "alpha is too large"),
        ({"strategy": "fast"}, ValueError, "strategy is 'fast'; it must be one of 'before'"),
        ({"strategy": ["tuned"]}, ValueError, "strategy is"),
        ({"a": None}, TypeError, "a is a NoneType"),
        ({"a": [[1, 2, 3], [4]]}, ValueError, "a cannot be read as an array"),
        ({"a": np.ma.masked_array(A)}, TypeError, "a is a masked array"),
    ],
)
def test_bad_input_is_named_and_nothing_is_written(run, changes, error, message):
    if isinstance(changes.get("a"), np.ma.MaskedArray) and run.__name__ != "on_cpu":
        pytest.skip("masked arrays exist on the CPU only")
    out = np.full((2, 4), 7, F32)
    with pytest.raises(error, match=message):
        run(gemm, **{"a": A, "b": B, "out": out, **changes})
    assert_array_equal(out, 7)


def test_devices_cannot_be_mixed(run):
    if run.__name__ == "on_cpu":
        pytest.skip("needs a second device")
    with pytest.raises(ValueError, match="a is on the GPU, b is on the CPU"):
        run(lambda a: gemm(a, B), A)


def test_lists_take_the_type_of_the_arrays_beside_them():
    assert_array_equal(gemm([[1, 2]], [[3], [4]]), np.float64([[11]]), strict=True)
    assert_array_equal(gemm([[1, 2, 3]], B), F32([[6] * 4]), strict=True)
    assert_array_equal(gemm([[1, 2, 3]], B.astype(bfloat16)), F32([[6] * 4]), strict=True)
    assert_array_equal(gemm([[1, 2, 3]], B.astype(F16)), F16([[6] * 4]), strict=True)
    assert gemm(A.astype(bfloat16), [[1], [2], [3]]).dtype == bfloat16
    assert gemm([[1, 2, 3]], B.astype(bfloat16), np.empty((1, 4), bfloat16)).tolist() == [[6] * 4]
    assert_array_equal(gemm([[2]], ((3,),), out=np.empty((1, 1), F32)), F32([[6]]), strict=True)


@pytest.mark.parametrize("alpha", [2, 2.0, F32(2), np.int8(2), bfloat16(2), np.array(2.0)])
def test_any_real_scalar(alpha):
    assert_array_equal(gemm(A, B, alpha=alpha), np.full((2, 4), 6))


def test_fields_of_a_packed_record_are_not_aligned(rng):
    records = np.zeros((20, 20), [("flag", "u1"), ("a", "f4"), ("c", "f4")])
    records["a"] = rng.integers(-5, 5, (20, 20))
    gemm(records["a"], records["a"], out=records["c"])
    assert_array_equal(records["c"], records["a"].astype(int) @ records["a"].astype(int))


def test_an_array_that_only_speaks_dlpack():
    class Foreign:
        __dlpack__, __dlpack_device__ = A.__dlpack__, A.__dlpack_device__

    assert_array_equal(gemm(Foreign(), B), np.full((2, 4), 3))


def test_cpu_tensors():
    torch = pytest.importorskip("torch")
    weights = torch.full((4, 3), 2, dtype=torch.bfloat16, requires_grad=True)
    out = torch.zeros(2, 6)
    band = out[:, 2:]
    assert gemm(torch.ones(2, 3), weights.T, out=band) is band
    assert out.tolist() == [[0, 0, 6, 6, 6, 6]] * 2
    with pytest.raises(ValueError, match="out requires a gradient"):
        gemm(A, B, out=torch.zeros(2, 4, requires_grad=True))
