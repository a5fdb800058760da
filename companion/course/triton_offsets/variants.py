"""A launch of every kernel that the notebook, its widgets or its checks can need."""

import numpy as np

from companion.course.triton_offsets import addresses, assembly, grading, inputs, kernels


def _launch_the_notebooks() -> None:
    """Their sizes differ from the notebook's, but Triton specialises them alike."""
    for width, block in (10, 4), (1024, 1024), (1001, 1024):
        x = np.zeros(width, np.float32)
        kernels.DOUBLE.load()[(1,)](x, x.copy(), width, width, width, BLOCK=block)
    for cell in *kernels.VERSIONS.values(), *kernels.SUSPECTS.values():
        assembly.batch_multiplications(cell)
    for stride in 2560 * 3072, 2**31:
        kernels.PROBE.load()[(1,)](np.zeros(1, np.int64), 319, stride)


def ship() -> None:
    _launch_the_notebooks()
    for store in kernels.STORES:
        for block in kernels.DRAWN_BLOCKS:
            addresses.stores_of_double.__wrapped__(store, 5, 0, block)
    for cell in *kernels.PLOTTED.values(), *kernels.SUSPECTS.values():
        addresses.footprint.__wrapped__(cell, inputs.FRIENDLY, 0)
    for cell in kernels.WRONG_PROBES.values():
        for stride in 2, 2**31:
            inputs.probed(cell, 2, stride)
    inputs.run_rms_norm(5)
    for cell in kernels.TAKE_ROWS.solved, kernels.TAKE_ROWS.unsolved:
        grading.grade(cell.load())
