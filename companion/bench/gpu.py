"""The GPU as a benchmark rig, and the two kernels that find its ceilings."""

import statistics
import time
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from functools import partial
from types import SimpleNamespace
from typing import Any

import numpy as np
from numba import float32

from companion.bench.results import Ceilings, is_peer
from companion.bench.rig import CHECKED, importable
from companion.hardware.cuda import cuda, device_function, gpu_name, kernel, why_no_gpu
from companion.hardware.floats import as_bits
from companion.hardware.ptx import each, load4
from companion.hardware.queue import capture
from companion.hardware.stopwatch import elapsed_us
from companion.hardware.timing import Call, Times, alternate

THREADS = 256
READ_BYTES = 512 << 20
LOADS = 4  # of 16 bytes, by each thread
CHAINS, UNROLLED, ROUNDS_OF_ARITHMETIC = 8, 64, 16
BURST_US, MOST_CALLS = 2_000, 10


@kernel(THREADS)
def read_memory(values: Any) -> None:
    total = float32(0)
    for load in range(LOADS):
        w, x, y, z = load4(
            values, 4 * ((cuda.blockIdx.x * LOADS + load) * THREADS + cuda.threadIdx.x)
        )
        total += w + x + y + z
    if total < 0:  # never, but the compiler cannot know, so it keeps the loads
        values[0] = total


@device_function
def advance_chains(_: int, chains: Any, x: float) -> None:
    for chain in range(CHAINS):
        chains[chain] = chains[chain] * x + float32(0.5)


@kernel(THREADS)
def multiply_and_add(values: Any) -> None:
    chains, x, total = cuda.local.array(CHAINS, float32), values[0], float32(0)
    for chain in range(CHAINS):
        chains[chain] = values[cuda.threadIdx.x + chain]
    for _ in range(ROUNDS_OF_ARITHMETIC):
        each(UNROLLED, advance_chains, (chains, x))
    for chain in range(CHAINS):
        total += chains[chain]
    if total < 0:
        values[0] = total


class GpuRig:
    """Use it in a `with` block, which puts every library's work on one stream."""

    device = "gpu"
    threads: int | None = None

    def __init__(self) -> None:
        if reason := why_no_gpu():
            raise RuntimeError(f"there is no usable GPU: {reason}")
        self.stream = cuda.stream()
        self.peers = importable(PyTorch="torch", CuPy="cupy")
        if "PyTorch" in self.peers and not self.peers["PyTorch"].cuda.is_available():
            del self.peers["PyTorch"]

    def __enter__(self) -> "GpuRig":
        self._streams = ExitStack()
        if torch := self.peers.get("PyTorch"):
            stream = torch.cuda.ExternalStream(int(self.stream))
            self._streams.enter_context(torch.cuda.stream(stream))
        if cupy := self.peers.get("CuPy"):
            self._streams.enter_context(cupy.cuda.ExternalStream(int(self.stream)))
        return self

    def __exit__(self, *error: object) -> None:
        self.stream.synchronize()
        self._streams.close()

    def name(self) -> str:
        return gpu_name()

    def put(self, array: np.ndarray) -> Any:
        # numba copies only types that Python's buffers know, which bfloat16 is not.
        return cuda.to_device(as_bits(array), stream=self.stream).view(array.dtype)

    def get(self, array: Any) -> np.ndarray:
        values = array.copy_to_host(stream=self.stream)
        self.stream.synchronize()
        return values

    def overwrite(self, array: Any, values: np.ndarray) -> None:
        array.copy_to_device(values, stream=self.stream)

    def broadcast(self, array: Any, shape: tuple[int, ...]) -> Any:
        axes = zip(array.shape, array.strides, strict=True)
        strides = tuple(stride * (length > 1) for length, stride in axes)
        interface = array.__cuda_array_interface__ | {"shape": shape, "strides": strides}
        return SimpleNamespace(__cuda_array_interface__=interface, owner=array)

    def share(self, peer: str, array: Any) -> Any:
        library = self.peers[peer]
        return (
            library.as_tensor(array, device="cuda") if peer == "PyTorch" else library.asarray(array)
        )

    def time_in_turns(self, calls: Mapping[str, Call], rounds: int) -> Times:
        return alternate({name: self._timer(name, call) for name, call in calls.items()}, rounds)

    def _timer(self, name: str, call: Call) -> Callable[[], float]:
        """Replays a graph of calls. A peer is launched plainly instead, if that is faster."""
        elapsed = partial(elapsed_us, stream=self.stream)
        call()
        count = min(MOST_CALLS, 1 + int(BURST_US / elapsed(call)))
        forms: list[Call] = [lambda: [call() for _ in range(count)]]
        if name not in ("CuPy", CHECKED):  # CuPy refuses to call cuBLAS while a graph is recorded
            replay = partial(capture(forms[0], int(self.stream)), int(self.stream))
            forms = [replay, *(forms if is_peer(name) else [])]
        burst = min(forms, key=lambda form: min(elapsed(form) for _ in range(3)))

        def timer() -> float:
            burst()  # keeps the GPU busy while the host issues the timed one
            return elapsed(burst) / count

        return timer

    def finish(self) -> None:
        cuda.synchronize()  # every stream: a case may hold arrays that it did not get from `put`

    def host_us(self, call: Call) -> float:
        times = []
        for _ in range(9):
            self.stream.synchronize()
            start = time.perf_counter()
            call()
            times.append(1e6 * (time.perf_counter() - start))
        return round(statistics.median(times), 1)

    def ceilings(self) -> Ceilings:
        values = self.put(np.random.default_rng(0).random(READ_BYTES // 4, np.float32))
        blocks = values.size // (4 * LOADS * THREADS)
        calls = {
            "read": partial(read_memory[blocks, THREADS, self.stream], values),
            "compute": partial(multiply_and_add[blocks, THREADS, self.stream], values),
        }
        best_s = {name: min(times) / 1e6 for name, times in self.time_in_turns(calls, 9).items()}
        flops = 2 * blocks * THREADS * CHAINS * UNROLLED * ROUNDS_OF_ARITHMETIC
        return Ceilings(None, READ_BYTES / best_s["read"], flops / best_s["compute"])
