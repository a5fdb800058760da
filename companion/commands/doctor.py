"""`kernel-review doctor`: try everything that the lessons need, and name the fix for what fails.

The packages are checked first, so whatever needs them is imported only after that.
"""

import time
from collections.abc import Callable, Mapping
from importlib.metadata import version

from companion.commands.lab import require_lab
from companion.commands.set_up import REINSTALL, SetUpError, load
from companion.progress import with_progress

# Each comes after those that it imports, so the first to fail is the one at fault.
MODULES = (
    "numpy", "ml_dtypes", "llvmlite.binding", "numba", "matplotlib.figure", "psutil", "IPython",
    "ipykernel.kernelapp", "ipywidgets", "cloudpickle", "threadpoolctl",
    "companion.hardware.cuda", "companion.commands.self_test",
)  # fmt: skip


def _packages() -> str:
    for name in MODULES:
        load(name)
    return ", ".join(f"{name} {version(name)}" for name in ("numpy", "numba", "ml_dtypes"))


def _lab() -> str:
    return require_lab().version


def _failure(name: str, error: Exception, usual_fix: str) -> str:
    explained = error if isinstance(error, SetUpError) else SetUpError(str(error), usual_fix)
    return f"FAILED  {name}: {explained}".replace("\n", "\n        ")


def _run(checks: Mapping[str, Callable[[], str]], usual_fix: str) -> int:
    """Report on each check, and count those that fail."""
    lines, failures = [], 0
    for name, check in with_progress(checks):
        try:
            lines.append(f"ok      {name}: {check()}")
        except Exception as error:
            lines.append(_failure(name, error, usual_fix))
            failures += 1
    print(*lines, sep="\n", flush=True)
    return failures


def _check_course() -> int:
    from companion.bench.cpu import CpuRig
    from companion.commands import self_test
    from companion.hardware import cache
    from companion.hardware.cuda import why_no_gpu

    set_up = {
        "course files": self_test.course_files,
        "compile cache": self_test.compile_cache,
        "exercises": self_test.exercises,
    }
    clear_cache = f"Delete {cache.FOLDER} and try again. If it still fails, please report it."
    failures = _run(set_up, REINSTALL)
    failures += _run(self_test.kernel_checks(CpuRig(threads=1, with_pytorch=False)), clear_cache)
    if reason := why_no_gpu():
        print(f"no GPU  {reason}\n        No lesson needs one: they show recorded timings instead.")
        return failures
    try:
        with load("companion.bench.gpu").GpuRig() as rig:
            print(f"ok      GPU: {rig.name()} is usable")
            return failures + _run(self_test.kernel_checks(rig), clear_cache)
    except Exception as error:
        print(_failure("GPU", error, "Set CUDA_VISIBLE_DEVICES=-1 to learn without it."))
        return failures + 1


def doctor() -> int:
    start = time.perf_counter()
    failures = _run({"JupyterLab": _lab}, REINSTALL)
    failures += _run({"packages": _packages}, REINSTALL) or _check_course()
    verdict = f"{failures} check(s) failed" if failures else "Ready"
    print(f"{verdict} ({time.perf_counter() - start:.0f} s).")
    return int(failures > 0)
