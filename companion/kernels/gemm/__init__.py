"""The matrix product C = alpha·A·B + beta·C: its argument checks, and the choice of device."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from companion.hardware.floats import BFLOAT16, FLOAT16
from companion.hardware.plans import planned
from companion.kernels import arguments
from companion.kernels.arguments import Array
from companion.kernels.formats.matrix import Quantized, format_named
from companion.kernels.gemm import history
from companion.kernels.gemm.backend import Backend
from companion.kernels.gemm.cpu import Cpu

FLOAT32, FLOAT64 = np.dtype(np.float32), np.dtype(np.float64)
B_TYPES = {  # for each type of a
    FLOAT32: (FLOAT32, BFLOAT16),
    FLOAT64: (FLOAT64,),
    BFLOAT16: (BFLOAT16,),
    FLOAT16: (FLOAT16,),
}
_CPU = Cpu()


def tuned(device: Backend, a: Array, b: Array, c: Array, alpha: float, beta: float) -> None:
    device.multiply(a, b, c, alpha, beta)


STRATEGIES = {
    "before": history.before,
    "scratch_copy": history.scratch_copy,
    "slice": history.always_slice,
    "merged": history.merged,
    "tuned": tuned,
}


@planned
def gemm(
    a: Any, b: Any, out: Any = None, *, alpha: float = 1, beta: float = 0, strategy: str = "tuned"
) -> Any:
    """Compute `out = alpha * a @ b + beta * out`, as BLAS defines it, and return `out`.

    `a` is M×K, `b` is K×N and `out` is M×N: any views, all on the CPU or all on one GPU. They are
    all float32, float64, bfloat16 or float16, except that `b` may be bfloat16 when `a` is float32.
    The 16-bit types are summed in float32, and rounded once. With beta = 0 the old contents of
    `out` are ignored, and with alpha = 0 those of `a` and `b` are.

    `b` may also be `quantize(weights, format).T`. Then `a` is rounded to 8 bits, in blocks of 32.

    `strategy` is "tuned", or a step of the review in lesson 01: "before", "scratch_copy", "slice"
    or "merged". Those four keep upstream's temporaries, and its fault when beta = 0.
    """
    run = arguments.choose("strategy", strategy, STRATEGIES)
    alpha, beta = arguments.as_real("alpha", alpha), arguments.as_real("beta", beta)
    c = None if out is None else arguments.as_output(out)
    if isinstance(b, Quantized):
        return _times_quantised(a, b, out, c, alpha, beta, strategy)
    if type(a) is np.ndarray and type(b) is np.ndarray:
        _check_devices(a, b, c)
        _check_shapes(a, b, c, beta)
    else:
        a, b = _as_operands(a, b, c, beta)
    _check_types(a, b, c)
    if a.itemsize == 2 and run is not tuned:
        raise ValueError(f"strategy is {strategy!r}; for a {a.dtype} a it must be 'tuned'")
    shape = a.shape[0], b.shape[1]

    if isinstance(a, np.ndarray):
        if out is None:
            out = c = np.empty(shape, a.dtype)
            _compute_fresh(run, _CPU, a, b, c, alpha)
        else:
            _compute(run, _CPU, a, b, c, alpha, beta)
        return out

    from companion.hardware.device import empty_like, view_of
    from companion.hardware.queue import queue_for
    from companion.kernels.gemm.gpu import Gpu

    with queue_for(a=a, b=b, **({} if c is None else {"out": c})) as queue:
        if out is None:
            out = empty_like(a, shape)
            _compute_fresh(run, Gpu(queue), a, b, view_of(out), alpha)
        else:
            _compute(run, Gpu(queue), a, b, c, alpha, beta)
    return out


def _times_quantised(
    given: Any, b: Quantized, out: Any, c: Array, alpha: float, beta: float, strategy: str
) -> Any:
    if strategy != "tuned":
        raise ValueError(f"strategy is {strategy!r}; for a quantised b it must be 'tuned'")
    if not b.is_transposed:
        raise ValueError(
            "b is quantised along its rows; it must be w.T, so that its blocks lie along the sums"
        )
    a, blocks = arguments.preview("a", given), b.stored
    _check_devices(a, blocks, c)
    _check_shapes(a, b, c, beta)
    a = arguments.in_full("a", given, a)
    a = a.astype(FLOAT32) if isinstance(given, list | tuple) and a.dtype.kind in "biuf" else a
    for name, array in ("a", a), ("out", a if c is None else c):
        if array.dtype != FLOAT32:
            arguments.refuse_type(name, array.dtype, f"float32, because b is {b.format}")
    if c is not None and arguments.overlap(blocks, c):
        raise ValueError("out overlaps b's blocks; it must have memory of its own")

    def run(device: Backend, c: Array) -> None:
        if alpha == 0 or not a.size or not c.size:
            _compute(tuned, device, a[:, :0], c[:0, :], c, alpha, beta)
        else:
            apart = arguments.copy_of(device, a) if arguments.overlap(a, c) else a
            device.multiply_quantised(apart, blocks, format_named(b.format), c, alpha, beta)

    if isinstance(a, np.ndarray):
        out = np.empty((len(a), b.shape[1]), FLOAT32) if out is None else out
        run(_CPU, out if c is None else c)
        return out

    from companion.hardware.device import empty_like, view_of
    from companion.hardware.queue import queue_for
    from companion.kernels.gemm.gpu import Gpu

    with queue_for(a=a, b=blocks, **({} if c is None else {"out": c})) as queue:
        out = empty_like(a, (a.shape[0], b.shape[1])) if out is None else out
        run(Gpu(queue), view_of(out) if c is None else c)
    return out


def _as_operands(a: Any, b: Any, c: Array, beta: float) -> tuple[Array, Array]:
    """A list has no type of its own. It takes that of the arrays beside it, or else float64."""
    given = {"a": a, "b": b}
    arrays = {name: arguments.preview(name, value) for name, value in given.items()}
    _check_devices(arrays["a"], arrays["b"], c)
    _check_shapes(arrays["a"], arrays["b"], c, beta)
    arrays = {name: arguments.in_full(name, given[name], arrays[name]) for name in given}
    lists = [name for name, value in given.items() if isinstance(value, list | tuple)]
    typed = [array.dtype for name, array in arrays.items() if name not in lists]
    dtype = typed[0] if typed else FLOAT64 if c is None else c.dtype
    if dtype == BFLOAT16 and "a" in lists and (c is None or c.dtype != BFLOAT16):
        dtype = FLOAT32  # as activations beside bfloat16 weights
    for name in lists:
        if arrays[name].dtype.kind in "biuf":
            arrays[name] = arrays[name].astype(dtype if dtype in B_TYPES else FLOAT32)
    return arrays["a"], arrays["b"]


def _check_devices(a: Array, b: Array, c: Array) -> None:
    if type(a) is not type(b) or (c is not None and type(a) is not type(c)):
        arguments.refuse_mixed_devices(a=a, b=b, out=c)


def _check_shapes(a: Array, b: Array, c: Array, beta: float) -> None:
    if a.ndim != 2 or b.ndim != 2:
        name, wrong = ("a", a) if a.ndim != 2 else ("b", b)
        raise ValueError(f"{name} has shape {wrong.shape}; it must have 2 dimensions")
    (m, k), (b_rows, n) = a.shape, b.shape
    if b_rows != k:
        raise ValueError(f"b has shape {b.shape}; it must have {k} rows, as a has shape {a.shape}")
    if c is None:
        if beta != 0:
            raise ValueError(f"beta is {beta}, which scales the old contents of out; pass out too")
    elif c.shape != (m, n):
        raise ValueError(f"out has shape {c.shape}; it must have the product's shape, {(m, n)}")


def _check_types(a: Array, b: Array, c: Array) -> None:
    if a.dtype not in B_TYPES:
        arguments.refuse_type("a", a.dtype, "float32, float64, bfloat16 or float16")
    if b.dtype not in B_TYPES[a.dtype]:
        allowed = " or ".join(map(str, B_TYPES[a.dtype]))
        arguments.refuse_type("b", b.dtype, f"{allowed}, because a is {a.dtype}")
    if c is not None and c.dtype != a.dtype:
        arguments.refuse_type("out", c.dtype, f"{a.dtype}, as a is")


def _compute(
    run: Callable, device: Backend, a: Array, b: Array, c: Array, alpha: float, beta: float
) -> None:
    if not c.size:
        return
    if alpha == 0 or not a.size:  # no product: not even a NaN in A, B or alpha may reach C
        a, b, alpha = a[:, :0], b[:0, :], alpha if math.isfinite(alpha) else 0.0
    if arguments.overlap(a, c):
        a = arguments.copy_of(device, a)
    if arguments.overlap(b, c):
        b = arguments.copy_of(device, b)
    run(device, a, b, c, alpha, beta)


def _compute_fresh(
    run: Callable, device: Backend, a: Array, b: Array, c: Array, alpha: float
) -> None:
    if run is not tuned and alpha != 1:  # they read C; the caller cannot have put a NaN in this one
        _compute(tuned, device, a, b, c, alpha=0.0, beta=0.0)
    _compute(run, device, a, b, c, alpha, 0.0)
