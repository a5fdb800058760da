from pathlib import Path

from tests.devices import SIMULATED


def test_the_gpu_kernels_pass_the_same_tests_in_the_cuda_simulator(python):
    """Numba chooses the simulator once, at import, so it needs a process of its own."""
    assert not SIMULATED, "run this test without NUMBA_ENABLE_CUDASIM"
    folders = [str(Path(__file__).parents[1] / name) for name in ("kernels", "graph", "llama")]
    options = [
        *folders, "-qx", "-k", "simulator", "-m", "not large", "--ignore", __file__,
        "-p", "no:cacheprovider", "-n", "0", "-W", "ignore::RuntimeWarning",
    ]  # fmt: skip
    report = python(f"import pytest; exit(pytest.main({options}))", NUMBA_ENABLE_CUDASIM="1")
    assert "passed" in report
