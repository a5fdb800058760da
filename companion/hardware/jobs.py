"""CPU kernels of one signature, `kernel(job, first, last)`, which are called by their address.

A job is a record or a row of addresses and sizes, and the kernel does its tasks `first` to `last`.
Numba takes seconds to compile a threaded loop. This way there is one, for all such kernels.
"""

import operator
from collections.abc import Callable
from typing import Any, NamedTuple

import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin

from companion.hardware.cpu import compiled, threaded, with_address
from companion.hardware.intrinsics import define_each, define_values_at
from companion.hardware.threads import run_on_threads
from companion.hardware.vector import emit_prefetch


class JobKernel:
    def __init__(self, function: Callable[..., None], record: np.dtype | None = None) -> None:
        job = types.CPointer(types.int64) if record is None else numba.from_dtype(record)
        signature = job, types.intp, types.intp
        self.dispatcher, self.address = with_address(function, signature)

    def run(self, job: np.ndarray, tasks: int, most_threads: int = 1) -> None:
        def share(threads: int) -> None:
            _share_out(self.address, job.ctypes.data, tasks, threads)

        most_threads = min(most_threads, tasks)
        if most_threads < 2 or not run_on_threads(most_threads, share):
            _run(self.address, job.ctypes.data, tasks)


class Work(NamedTuple):
    kernel: JobKernel
    job: np.ndarray
    tasks: int
    most_threads: int

    def run(self) -> None:
        self.kernel.run(self.job, self.tasks, self.most_threads)


values_at, each = intrinsic(define_values_at), intrinsic(define_each)


@lower_builtin(operator.getitem, types.CPointer(types.boolean), types.Integer)
def _bool_at(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    """Numba reads a pointer's byte as it is, where the rest of its code expects one bit."""
    return context.unpack_value(builder, types.boolean, builder.gep(args[0], [args[1]]))


@intrinsic
def address_of(_: Any, values: Any) -> Any:
    return types.intp(values), lambda _, builder, __, args: builder.ptrtoint(
        args[0], ir.IntType(64)
    )


@intrinsic
def prefetch_at(_: Any, address: Any) -> Any:
    """Start to bring a cache line in. Harmless at any address."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        emit_prefetch(builder, builder.inttoptr(args[0], cgutils.voidptr_t), level=1)

    return types.void(types.intp), emit


@intrinsic
def on_stack(_: Any, count: Any, like: Any) -> Any:
    """Room for `count` values of `like`'s type, until the kernel returns. `count` is a constant."""
    if not isinstance(count, types.IntegerLiteral):
        return None

    stored = getattr(like, "dtype", like)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        room = cgutils.alloca_once(builder, context.get_data_type(stored), count.literal_value)
        room.align = 64
        return room

    return types.CPointer(stored)(count, like), emit


@intrinsic
def call_at(_: Any, kernel: Any, job: Any, first: Any, last: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, args[2].type, args[3].type])
        record = builder.inttoptr(args[1], cgutils.voidptr_t)
        builder.call(builder.inttoptr(args[0], kind.as_pointer()), [record, *args[2:]])

    return types.void(*[types.intp] * 4), emit


@compiled
def _run(kernel: int, job: int, tasks: int) -> None:
    call_at(kernel, job, 0, tasks)


@threaded
def _share_out(kernel: int, job: int, tasks: int, threads: int) -> None:
    for thread in numba.prange(threads):
        first, last = np.intp(thread) * tasks, (np.intp(thread) + 1) * tasks
        call_at(kernel, job, first // threads, last // threads)
