"""Lesson 00, start here: what its notebook calls."""

import platform

import numba
import numpy as np

from companion import gemm
from companion.course.feedback import Feedback, not_yet, passed
from companion.course.measure import with_progress
from companion.course.start_here.roofline import explore_roofline, plot_kernels
from companion.course.start_here.threads import explore_threads, try_a_slider
from companion.hardware.cuda import gpu_name, why_no_gpu

__all__ = ["check_set_up", "explore_roofline", "explore_threads", "plot_kernels", "try_a_slider"]


def check_set_up() -> Feedback:
    a = np.arange(35, dtype=np.float32).reshape(5, 7)
    for _, left in with_progress({"Compiling a kernel": a, "Compiling another": a[:1]}):
        if not np.array_equal(gemm(left, a.T), left @ a.T):
            return not_yet(
                "A kernel gave a wrong result. Run `kernel-review doctor` in a terminal."
            )
    gpu = "No GPU is in use, so GPU timings are recordings. No exercise needs one."
    if why_no_gpu() is None:
        gpu = f"GPU timings will be measured on your {gpu_name()}."
    versions = f"Python {platform.python_version()}, numba {numba.__version__}"
    return passed(f"Kernels compile and give right answers ({versions}).\n{gpu}")
