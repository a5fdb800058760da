from pathlib import Path

import pytest

from companion.hardware.cuda import CAN_COMPILE


@pytest.mark.skipif(not CAN_COMPILE, reason="NVIDIA has no compiler for this machine")
def test_the_gpu_kernels_pass_the_same_tests_on_the_emulator_with_no_finding(python):
    """The emulated GPU replaces the driver for good, so it needs a process of its own."""
    folders = [str(Path(__file__).parents[1] / name) for name in ("kernels", "graph", "llama")]
    options = [
        *folders, "-qx", "-k", "emulated", "-m", "not large", "--ignore", __file__,
        "-p", "no:cacheprovider", "-n", "0", "-W", "ignore::RuntimeWarning",
    ]  # fmt: skip
    code = f"import pytest; exit(pytest.main({options}))"
    assert "passed" in python(code, timeout=3600, KERNEL_REVIEW_EMULATE="1")
