"""What passes in the lessons runs on a real GPU, with the same results."""

from types import SimpleNamespace

import numpy as np
import pytest

from companion.course import cuda, launches
from companion.course.checker import tasks
from companion.course.feedback import Status
from companion.emulator import Counts
from companion.emulator.routes.numba import NumbaKernel
from tests.course.lessons import solutions
from tests.devices import needs_gpu

pytestmark = [needs_gpu, pytest.mark.filterwarnings("ignore:.*Host array used")]
IN_CUDA = [task for task, solution in solutions().items() if "@cuda.jit" in solution.cell]


class OnTheGpu:
    launches = 0

    def __init__(self, source):
        self.kernel = cuda.jit(getattr(source, "py_func", source))

    def __getitem__(self, shape):
        def launch(*args, **options):
            self.kernel[shape](*args)
            OnTheGpu.launches += 1
            return SimpleNamespace(findings=[], trace=[], counts=Counts())

        return launch


@pytest.mark.parametrize("task", IN_CUDA)
def test_a_solution_passes_its_check_on_the_gpu(task, monkeypatch):
    def loaded(source, as_python=False):
        return NumbaKernel(source, as_python=True) if as_python else OnTheGpu(source)

    monkeypatch.setattr(launches, "NumbaKernel", loaded)
    before, feedback = OnTheGpu.launches, tasks()[task].grade(solutions()[task].function())
    assert feedback.status is Status.PASSED, feedback.message
    assert OnTheGpu.launches > before


@pytest.mark.parametrize(
    ("task", "name", "shape", "values"),
    [
        ("start.shared-memory", "introduce", (2, 3), np.zeros((6, 3), int)),
        ("start.shared-memory", "reverse_each_block", (2, 4), np.arange(8.0)),
        ("launch.share", "show_rounds", (1, 32), np.arange(128).reshape(4, 32)),
    ],
)
def test_a_demonstration_gives_what_the_emulator_shows(task, name, shape, values):
    kernel, emulated, real = solutions()[task].names[name], values.copy(), values.copy()
    NumbaKernel(kernel)[shape](emulated)
    OnTheGpu(kernel)[shape](real)
    assert np.array_equal(emulated, real)
    assert not np.array_equal(real, values)
