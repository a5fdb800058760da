import gc
import os
import signal
import subprocess
import sys
import textwrap

import numpy as np
import pytest
from hypothesis import HealthCheck, settings

from tests.devices import DEVICES, EMULATED
from tests.shell import notebook_shell

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    max_examples=6 if EMULATED else 150,
    suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow],
)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--slow", action="store_true", help="also run the tests marked slow")


def pytest_collection_modifyitems(config, items):
    for item in items:
        is_slow = item.get_closest_marker("slow") or item.path.suffix == ".ipynb"
        if is_slow and not config.getoption("slow"):
            item.add_marker(pytest.mark.skip(reason="slow by nature; add --slow to run it"))
    # This one test is long. Started last, it would leave the other core idle.
    items.sort(key=lambda item: not item.nodeid.startswith("tests/kernels/test_emulated.py"))


@pytest.fixture(scope="module", autouse=True)
def cheap_collections():
    """numba and pytest hold millions of objects, which each full collection would visit again."""
    gc.set_threshold(20_000)
    gc.collect()
    gc.freeze()


def pytest_unconfigure():
    gc.unfreeze()  # or Triton reports its uncollected objects as leaks


@pytest.fixture(scope="session", params=DEVICES)
def run(request):
    """`run(function, *args)` moves the arrays to a device, calls, and moves them back."""
    return request.param


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def shell(tmp_path, monkeypatch):
    """`shell(text)` runs a notebook's cell in this process, and gives its outputs as saved."""
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path / ".ipython"))
    with notebook_shell() as run_cell:
        yield run_cell


@pytest.fixture
def python():
    """Run code in a new interpreter, with extra environment variables, and give its output."""

    def run_code(code, cwd=None, timeout=600, **variables):
        done = subprocess.run(
            [sys.executable, "-c", textwrap.dedent(code)],
            env={**os.environ, **variables},
            cwd=cwd,
            capture_output=True,
            text=True,
            timeout=timeout,
        )
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout.strip()

    return run_code


@pytest.fixture(autouse=True)
def interruptible():
    """A shell starts a background job with Ctrl-C ignored, and some tests send it."""
    signal.signal(signal.SIGINT, signal.default_int_handler)
