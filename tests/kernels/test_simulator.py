from pathlib import Path

from tests.devices import SIMULATED

# Simulated threads take turns. Waking each one on another core, or at once, only costs time.
ON_ONE_CORE = """
import os, sys
if sys.platform == "linux":
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))
"""


def test_the_gpu_kernels_pass_the_same_tests_in_the_cuda_simulator(python):
    """Numba chooses the simulator once, at import, so it needs a process of its own."""
    assert not SIMULATED, "run this test without NUMBA_ENABLE_CUDASIM"
    folders = [str(Path(__file__).parents[1] / name) for name in ("kernels", "graph", "llama")]
    options = [
        *folders, "-qx", "-k", "simulator", "-m", "not large", "--ignore", __file__,
        "-p", "no:cacheprovider", "-n", "0", "-W", "ignore::RuntimeWarning",
    ]  # fmt: skip
    code = f"{ON_ONE_CORE}import pytest; exit(pytest.main({options}))"
    assert "passed" in python(code, NUMBA_ENABLE_CUDASIM="1")
