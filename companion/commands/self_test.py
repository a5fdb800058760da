"""The checks of `doctor` that need working imports. Each gives a remark, or raises."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from companion import Graph, gemm, llama, reduce, scatter_reduce
from companion.bench import gemm as gemm_cases
from companion.bench import results, super_kernel
from companion.bench.rig import Rig
from companion.commands.set_up import require_writable
from companion.course import simulate
from companion.course.guard import guarded
from companion.graph.examples import one_pattern
from companion.graph.random_graphs import random_inputs
from companion.hardware import cache
from companion.hardware.cuda import cuda
from companion.hardware.floats import BFLOAT16
from companion.resources import NOTEBOOKS


def course_files() -> str:
    lessons = list(NOTEBOOKS.glob("*.ipynb"))
    if not lessons:
        raise FileNotFoundError(f"there are no lessons in {NOTEBOOKS}")
    return f"{len(lessons)} lessons, GPU timings from {results.recorded('gemm').device_name}"


def compile_cache() -> str:
    require_writable(cache.FOLDER, "NUMBA_CACHE_DIR")
    return str(cache.FOLDER)


def _number_threads(out: Any) -> None:
    out[cuda.grid(1)] = cuda.grid(1)


def exercises() -> str:
    out = np.zeros(6)
    simulate(_number_threads, 2, 3, out)
    if out.tolist() != [0, 1, 2, 3, 4, 5]:
        raise RuntimeError("a kernel did not run on the emulator")
    if problem := guarded(int).problem:
        raise RuntimeError(f"the checker's child process failed. {problem}")
    return "the checker's child process and the emulator work"


def _verify_gemm(rig: Rig, dtype: Any, b_dtype: Any) -> str:
    """Shapes that reach the tiled and the one-row kernels, serial and threaded."""
    rng = np.random.default_rng(0)
    for m, n, k in (7, 19, 5), (1, 19, 5), (131, 150, 300), (1, 1100, 700):
        a, b = (
            rng.standard_normal((m, k)).astype(dtype),
            rng.standard_normal((k, n)).astype(b_dtype),
        )
        old = rng.standard_normal((m, n + 3)).astype(dtype)
        want = old.astype(np.float64)
        want[:, :n] += a.astype(np.float64) @ b.astype(np.float64)
        for strategy in "tuned", "scratch_copy":
            buffer = rig.put(old)
            gemm(rig.put(a), rig.put(b), buffer[:, :n], beta=1, strategy=strategy)
            if not np.allclose(rig.get(buffer), want, rtol=0, atol=1e-3):
                raise RuntimeError(f"{strategy} gives a wrong result for {m}×{n}×{k}")
    return "compiled, and right"


def _verify_scatter(rig: Rig) -> str:
    """The variants that lesson 02 uses, on a short row and on many."""
    for rows, dtype, op in (1, "f4", "sum"), (1, "f2", "sum"), (99, "f4", "mean"):
        x, src = np.full((rows, 300), 2048, dtype), np.ones((rows, 100), dtype)
        index = np.tile(np.arange(100) // 2, (rows, 1))
        want = x.astype(np.float64)
        want[:, :50] = 2050 if op == "sum" else 2050 / 3
        got = rig.get(scatter_reduce(rig.put(x), 1, rig.put(index), rig.put(src), op))
        if not np.allclose(got, want, rtol=1e-6):
            raise RuntimeError(f"a {np.dtype(dtype)} {op} is wrong")
    return "compiled, and right"


def _verify_reduce(rig: Rig) -> str:
    """Short rows, long rows and columns; and on the CPU, the model of the warps."""
    for shape, axis in ((99, 2), 1), ((5, 300), 1), ((5, 300), 0):
        x = np.random.default_rng(0).random(shape, np.float32)
        for strategy in "tuned", "merged":
            got = rig.get(reduce(rig.put(x), "sum", axis, strategy=strategy))
            if not np.allclose(got, x.sum(axis, np.float64)):
                raise RuntimeError(f"{strategy} gives a wrong sum of {shape} along axis {axis}")
    return "compiled, and right"


def _verify_graph(rig: Rig) -> str:
    """The patterns that lesson 04 times, fused against unfused."""
    for name in "norm_mul_add", "unary_mul", "matmul_add":
        y = one_pattern(Graph(), name, 5, 40)
        inputs = {key: rig.put(values) for key, values in random_inputs([y]).items()}
        programs = (y.graph.compile([y], fuse, rig.device) for fuse in (True, False))
        fused, unfused = (rig.get(program(inputs)[0]) for program in programs)
        if not np.allclose(fused, unfused, atol=1e-5):
            raise RuntimeError(f"{name} changes the result")
    return "compiled, and fusing changes no result"


def _verify_super_kernel(rig: Rig) -> str:
    for case in super_kernel.chain(512, None, rig), super_kernel.sinking("step", rig):
        if not case.is_right("tuned"):
            raise RuntimeError("one launch and separate launches give different results")
    return "compiled, and right"


def _verify_model(rig: Rig) -> str:
    at_once, in_turn = (llama.Decoder(llama.seeded(), rig.device, context=64) for _ in range(2))
    at_once.feed(range(64))
    for token in range(64):
        in_turn.feed([token])
    same_choice = at_once.best_token() == in_turn.best_token()
    if not (same_choice and np.allclose(at_once.logits(), in_turn.logits(), atol=1e-3)):
        raise RuntimeError("prefill and decoding give different logits")
    return "compiled, and prefill agrees with decoding"


def _verify_lesson_kernels(rig: Rig) -> str:
    case = gemm_cases.every_step(128, rig)
    if wrong := [name for name in case.contenders if not case.is_right(name)]:
        raise RuntimeError(f"wrong results from {', '.join(wrong)}")
    found = rig.ceilings()
    return f"{found.bytes_per_s / 1e9:,.0f} GB/s, {found.flops_per_s / 1e9:,.0f} GFLOP/s"


def kernel_checks(rig: Rig) -> dict[str, Callable[[], str]]:
    where = rig.device.upper()
    types = [(np.float32, np.float32), (np.float64, np.float64), (np.float32, BFLOAT16)]
    checks: dict[str, Callable[[], str]] = {
        f"gemm, {where}, {np.dtype(b)}": partial(_verify_gemm, rig, a, b) for a, b in types
    }
    checks[f"scatter_reduce, {where}"] = partial(_verify_scatter, rig)
    checks[f"reduce, {where}"] = partial(_verify_reduce, rig)
    checks[f"Graph, {where}"] = partial(_verify_graph, rig)
    checks[f"super kernel, {where}"] = partial(_verify_super_kernel, rig)
    checks[f"language model, {where}"] = partial(_verify_model, rig)
    checks[f"lesson kernels, {where}"] = partial(_verify_lesson_kernels, rig)
    return checks
