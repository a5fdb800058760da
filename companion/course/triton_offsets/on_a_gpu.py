"""Lesson 10's recording. `companion.course.recording` runs it; it needs PyTorch and Triton."""

import tempfile
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial
from pathlib import Path
from typing import Any

from companion.course.cells import Cell
from companion.course.recording import LAUNCHES_A_ROUND, ROUNDS, under
from companion.course.triton_offsets import kernels
from companion.course.triton_offsets.kernels import RMS_NORM, SHAPE, TILE, VERSIONS
from companion.emulator.routes.triton import SOURCE_FILE
from companion.hardware.timing import alternate

SOURCES = [*VERSIONS.values(), RMS_NORM]
TIMED = (2, 2560, 3072), (16384, 128, 32)
SANITIZER = "compute-sanitizer --print-limit 1 --show-backtrace no"
UNCACHED = f"env PYTORCH_NO_CUDA_MEMORY_CACHING=1 {SANITIZER}"
_FOLDERS: list[tempfile.TemporaryDirectory] = []  # Triton reads a kernel back from its file


@cache
def jitted(cell: Cell) -> Any:
    """Its lines have the numbers that the emulator gives them."""
    _FOLDERS.append(tempfile.TemporaryDirectory())
    path, names = Path(_FOLDERS[-1].name, SOURCE_FILE), {"__name__": "__main__"}
    path.write_text(text := f"import triton, triton.language as tl{cell.source}\n", "utf-8")
    exec(compile(text, path, "exec"), names)
    return names[cell.name]


def _launcher(version: str, a: Any, c: Any) -> Callable[[], Any]:
    batches, rows, columns = a.shape
    kernel = jitted(VERSIONS[version])[(batches * kernels.programs_for(rows),)]
    return partial(kernel, a, c, rows, columns, *a.stride()[:2], *c.stride()[:2], TILE=TILE)


def _empty(*shape: int) -> Any:
    import torch

    return torch.empty(shape, dtype=torch.float16, device="cuda")


def _outcome(version: str, a: Any) -> str:
    import torch

    for matrix in a:
        matrix.normal_()
    c = _empty(len(a), a.shape[1], a.shape[1])
    try:
        _launcher(version, a, c)()
        torch.cuda.synchronize()
    except RuntimeError as error:
        return str(error).splitlines()[0]
    wanted = (matrix.float() @ matrix.float().T for matrix in a)
    wrong = [b for b, x in enumerate(wanted) if not torch.allclose(c[b].float(), x, 1e-2, 0.1)]
    if not wrong:
        return "every matrix is right"
    return f"no error, but {len(wrong)} matrices are wrong, from {wrong[0]} to {wrong[-1]}"


def run_gram(version: str, shape: tuple[int, int, int], has_neighbour: bool = False) -> None:
    """A neighbour is 2³² other values, just before `a` in the same allocation."""
    before = 2**32 * has_neighbour
    pool = _empty(before + shape[0] * shape[1] * shape[2]).zero_()
    print(_outcome(version, pool[before:].view(shape)))


def run_far_apart(version: str) -> None:
    """Three small matrices, the last of them 2³¹ values after the first."""
    a = _empty(2**31 + TILE * TILE).as_strided((3, TILE, TILE), (2**30, TILE, 1))
    print(_outcome(version, a))


def run_rms_norm() -> None:
    import torch

    x, weight, y = (torch.rand(shape).cuda() for shape in [(2, 1000), (1000,), (2, 1000)])
    want = torch.nn.functional.rms_norm(x.cpu(), [1000], weight.cpu(), 1e-6)
    try:
        jitted(RMS_NORM)[(2,)](x, weight, y, 1000, BLOCK=1024)
        print("test", "passed" if torch.allclose(y.cpu(), want, atol=1e-4) else "FAILED")
    except RuntimeError as error:
        print(str(error).splitlines()[0])


def _time_us(launch: Callable[[], Any]) -> float:
    """The first launch keeps the GPU busy while Python queues the others."""
    import torch

    start, stop = (torch.cuda.Event(enable_timing=True) for _ in range(2))
    launch()
    start.record()
    for _ in range(LAUNCHES_A_ROUND):
        launch()
    stop.record()
    stop.synchronize()
    return round(1e3 * start.elapsed_time(stop) / LAUNCHES_A_ROUND, 2)


def _measured() -> dict[str, Any]:
    times, registers = {}, {}
    for shape in TIMED:
        a, c = _empty(*shape).normal_(), _empty(shape[0], shape[1], shape[1])
        launches = {version: _launcher(version, a, c) for version in VERSIONS}
        registers = {version: launch().n_regs for version, launch in launches.items()}
        timers = {version: partial(_time_us, launch) for version, launch in launches.items()}
        times[str(list(shape))] = alternate(timers, ROUNDS)
    return {"times_us": times, "registers": registers}


def record() -> dict[str, Any]:
    """A fault spoils its process's CUDA context, so each run has a process of its own."""
    import torch
    import triton

    plain: dict[str, tuple[Any, ...]] = {
        "before, small": (run_gram, "before", (4, 100, 70)),
        "before, huge": (run_gram, "before", SHAPE),
        "before, huge, after a neighbour": (run_gram, "before", SHAPE, True),
        "merged, huge": (run_gram, "merged", SHAPE),
        "before, far apart": (run_far_apart, "before"),
        "merged, far apart": (run_far_apart, "merged"),
    }
    checked: dict[str, tuple[Any, ...]] = {
        "memcheck, before": (SANITIZER, run_far_apart, "before"),
        "memcheck, rms_norm": (SANITIZER, run_rms_norm),
        "memcheck, rms_norm, uncached": (UNCACHED, run_rms_norm),
    }
    with ThreadPoolExecutor(len(plain) + len(checked)) as pool:
        runs = {name: pool.submit(under, "", *job) for name, job in plain.items()}
        texts = {name: pool.submit(under, *job) for name, job in checked.items()}
    return {
        "versions": {"torch": str(torch.__version__), "triton": triton.__version__},
        "plain runs": {name: x.result().partition("\n")[2] for name, x in runs.items()},
        **{name: x.result() for name, x in texts.items()},
        **_measured(),
    }
