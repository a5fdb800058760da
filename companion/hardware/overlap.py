"""Starting a kernel while the one before it still runs: NVIDIA's programmatic dependent launch.

A kernel that `Queue.launch_early` launched may start once each block of the one before has called
`let_next_kernel_start`. It must then call `await_earlier_kernels` before it reads or writes global
memory. Until then it may only prefetch, which is safe because every write also goes through L2.

This needs compute capability 9.0. Elsewhere, and on the emulator, kernels run one after another.
"""

from functools import cache

from numba import types

from companion.hardware.cuda import cuda, device_function
from companion.hardware.ptx import ALIGNMENT
from companion.hardware.tensor_cores import instruction


@cache
def can_overlap() -> bool:
    """Every GPU must be able to, because numba compiles a kernel once for all of them."""
    return all(gpu.compute_capability >= (9, 0) for gpu in cuda.gpus)


let_next_kernel_start = instruction(
    "griddepcontrol.launch_dependents;", types.void(), touches_memory=True
)
# Until the kernel before has ended, and its writes can be seen. That one has waited too.
await_earlier_kernels = instruction("griddepcontrol.wait;", types.void(), touches_memory=True)
_prefetch_chunks = instruction(
    "cp.async.bulk.prefetch.L2.global [$0], $1;",
    types.void(types.int64, types.int32),
    touches_memory=True,
)


@device_function
def prefetch(address: int, size: int) -> None:
    """One thread asks for about that many bytes to be brought into L2."""
    if size >= ALIGNMENT:
        _prefetch_chunks(address & -ALIGNMENT, types.int32(size & -ALIGNMENT))
