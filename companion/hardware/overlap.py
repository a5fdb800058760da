"""Starting a kernel while the one before it still runs: NVIDIA's programmatic dependent launch.

A kernel that `Queue.launch_early` launched may start once each block of the one before has called
`let_next_kernel_start`. It must then call `await_earlier_kernels` before it reads or writes global
memory. Until then it may only prefetch, which is safe because every write also goes through L2.

On an older GPU, and on the emulator, kernels run one after another and these functions are empty.
"""

from typing import Any

from numba import types

from companion.hardware.cuda import compute_capability, device_function, intrinsic
from companion.hardware.ptx import ALIGNMENT, with_addresses

FIRST_TO_OVERLAP = 9, 0  # a compute capability


def _emitter(text: str) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        if compute_capability() >= FIRST_TO_OVERLAP:
            with_addresses(builder, text, *args)

    return emit


@intrinsic
def let_next_kernel_start(_: Any) -> Any:
    return types.void(), _emitter("griddepcontrol.launch_dependents;")


@intrinsic
def await_earlier_kernels(_: Any) -> Any:
    """Until the kernel before has ended, and its writes can be seen. It too has waited."""
    return types.void(), _emitter("griddepcontrol.wait;")


@intrinsic
def _prefetch_chunks(_: Any, address: Any, size: Any) -> Any:
    text = "{ .reg .b32 n; cvt.u32.u64 n, $1; cp.async.bulk.prefetch.L2.global [$0], n; }"
    return types.void(types.int64, types.int64), _emitter(text)


@device_function
def prefetch(address: int, size: int) -> None:
    """One thread asks for about that many bytes to be brought into L2."""
    if size >= ALIGNMENT:
        _prefetch_chunks(address & -ALIGNMENT, size & -ALIGNMENT)
