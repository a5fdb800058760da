"""Running whole topics, and noting what they ran on."""

import datetime
import os
import platform
import subprocess
import sys
from collections.abc import Sequence
from dataclasses import replace
from importlib.metadata import version

import numba

from companion.bench import (
    emulator,
    fusion,
    gemm,
    llama_cpp,
    model,
    quantised,
    reduce,
    scatter,
    super_kernel,
    wall_clock,
)
from companion.bench.cpu import CpuRig
from companion.bench.results import Run
from companion.bench.rig import Rig, Suite, measure
from companion.progress import with_progress
from companion.resources import PACKAGE

SUITES = {
    "wall-clock": wall_clock.suite,
    "gemm": gemm.suite,
    "scatter": scatter.suite,
    "reduce": reduce.suite,
    "fusion": fusion.suite,
    "super-kernel": super_kernel.suite,
    "model": model.suite,
    "quantised": quantised.suite,
    "emulator": emulator.suite,
}
ROUNDS = 21
_THREAD_LIMITS = "OMP", "OPENBLAS", "MKL", "NUMBA"


def _commit() -> str | None:
    if given := os.environ.get("KERNEL_REVIEW_COMMIT"):  # for a copy of the tree with no history
        return given
    if not (PACKAGE.parent / ".git").exists():
        return None
    describe = ["git", "-C", str(PACKAGE), "describe", "--always", "--dirty", "--abbrev=12"]
    try:
        return subprocess.run(describe, capture_output=True, text=True).stdout.strip() or None
    except FileNotFoundError:  # a checkout, but no git
        return None


def _run_on(rig: Rig, topics: Sequence[str]) -> Run:
    return run_on(rig, {topic: SUITES[topic](rig.device) for topic in topics}, ROUNDS)


def run_on(rig: Rig, suites: dict[str, Suite], rounds: int) -> Run:
    where = "GPU" if rig.threads is None else f"{rig.threads} thread(s)"
    cases = {
        f"{topic}, {where}: {name}": (topic, name, build)
        for topic, suite in suites.items()
        for name, build in suite.items()
    }
    ceilings = rig.ceilings()
    measurements = [
        measure(rig, topic, name, build(rig), rounds)
        for _, (topic, name, build) in with_progress(cases)
    ]
    packages = ["kernel-review", "numba", *(["numba-cuda"] if rig.device == "gpu" else [])]
    versions = {"Python": platform.python_version(), **{name: version(name) for name in packages}}
    versions |= {"NumPy": version("numpy")}
    versions |= {name: str(library.__version__) for name, library in rig.peers.items()}
    today = datetime.date.today().isoformat()
    return Run(rig.device, rig.name(), today, _commit(), versions, [ceilings], measurements)


def _run_on_cpu(topics: Sequence[str], threads: int) -> Run:
    """In a new process, because libraries read their thread limits once, as they load."""
    settings = {f"{library}_NUM_THREADS": str(threads) for library in _THREAD_LIMITS}
    settings["VECLIB_MAXIMUM_THREADS"] = str(threads)
    settings["THP_MEM_ALLOC_ENABLE"] = "1"  # spares PyTorch page faults that NumPy does not have
    command = [sys.executable, "-P", "-m", "companion.bench.runner", *topics]
    child = subprocess.run(command, env=os.environ | settings, stdout=subprocess.PIPE)
    if child.returncode:
        raise RuntimeError(f"the benchmark at {threads} thread(s) failed; its error is above")
    return Run.from_json(child.stdout)


def run_topics(topics: Sequence[str], device: str) -> Run:
    if "wall-clock" in topics and (missing := wall_clock.missing_peer(device)):
        if len(topics) == 1:
            raise ValueError(f"the wall-clock cases need {missing}, which is not installed")
        print(f"{missing} is not installed, so the wall-clock cases are left out.", file=sys.stderr)
        topics = [topic for topic in topics if topic != "wall-clock"]
    if not any(SUITES[topic](device) for topic in topics):
        raise ValueError("the emulator's cases are for the CPU, and need NVIDIA's compiler")
    if device == "gpu":
        from companion.bench.gpu import GpuRig

        with GpuRig() as rig:
            return _run_on(rig, topics)
    if "model" in topics and not llama_cpp.is_installed():
        print(f"{llama_cpp.PROGRAM} is not on the PATH, so llama.cpp is left out.", file=sys.stderr)
    runs = [_run_on_cpu(topics, threads) for threads in sorted({1, numba.config.NUMBA_NUM_THREADS})]
    return replace(
        runs[0],
        ceilings=[ceilings for run in runs for ceilings in run.ceilings],
        measurements=[measurement for run in runs for measurement in run.measurements],
    )


if __name__ == "__main__":
    print(_run_on(CpuRig(numba.config.NUMBA_NUM_THREADS), sys.argv[1:]).to_json())
