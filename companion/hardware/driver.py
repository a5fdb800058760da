"""NVIDIA's driver: its errors, its contexts, and scratch memory in stream order."""

from functools import cache
from typing import Any

from companion.hardware.cuda import CAN_COMPILE, cuda

if CAN_COMPILE:
    from cuda.bindings import driver as api

RETAINED_BYTES = 1 << 30  # freed scratch memory that is kept, because mapping it again is slow


def call(name: str, *args: Any) -> Any:
    """Call a function of the driver, and raise if it fails."""
    answer = getattr(api, name)(*args)
    if not (status := answer[0]):
        return answer[-1]
    if status == api.CUresult.CUDA_ERROR_OUT_OF_MEMORY:
        raise MemoryError("the GPU has no memory left for this call's scratch space")
    raise RuntimeError(f"{name} failed with {status.name}")


@cache
def context(device: int) -> Any:
    with cuda.gpus[device]:
        return call("cuCtxGetCurrent")


def device_at(address: int) -> int | None:
    """Which GPU holds that address, if any does."""
    ordinal = api.CUpointer_attribute.CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL
    status, device = api.cuPointerGetAttribute(ordinal, address)
    return None if status else device


def is_capturing(stream: int) -> bool:
    return bool(int(call("cuStreamIsCapturing", stream)))


@cache
def _has_pools(device: int) -> bool:
    """Stream-ordered ones. Windows's TCC driver and some virtual GPUs have none."""
    supported = api.CUdevice_attribute.CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED
    return bool(call("cuDeviceGetAttribute", supported, call("cuDeviceGet", device)))


@cache
def _scratch_pool(device: int) -> Any:
    properties = api.CUmemPoolProps()
    properties.allocType = api.CUmemAllocationType.CU_MEM_ALLOCATION_TYPE_PINNED
    properties.location.type = api.CUmemLocationType.CU_MEM_LOCATION_TYPE_DEVICE
    properties.location.id = device
    pool = call("cuMemPoolCreate", properties)
    threshold = api.CUmemPool_attribute.CU_MEMPOOL_ATTR_RELEASE_THRESHOLD
    call("cuMemPoolSetAttribute", pool, threshold, api.cuuint64_t(RETAINED_BYTES))
    return pool


def allocate(size: int, device: int, stream: int) -> int:
    if _has_pools(device):
        return int(call("cuMemAllocFromPoolAsync", size, _scratch_pool(device), stream))
    if is_capturing(stream):
        raise RuntimeError(
            "a CUDA graph cannot record this call: it needs scratch memory, and this GPU's "
            "driver has no stream-ordered memory pools"
        )
    return int(call("cuMemAlloc", size))


def free(address: int, device: int, stream: int) -> None:
    """Once the work that is on the stream now has finished."""
    if _has_pools(device):
        call("cuMemFreeAsync", address, stream)
    else:
        call("cuStreamSynchronize", stream)
        call("cuMemFree", address)


def zero(address: int, size: int, stream: int) -> None:
    call("cuMemsetD8Async", address, 0, size, stream)


def read(target: int, address: int, size: int, stream: int) -> None:
    """Copy to the host. This waits for the GPU, so a CUDA graph cannot capture it."""
    call("cuMemcpyDtoHAsync", target, address, size, stream)
    call("cuStreamSynchronize", stream)
