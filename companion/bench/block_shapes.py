"""Timing upstream's merged kernel on a GPU with every block shape, for lesson 03.

python -m companion.bench.block_shapes > data/recorded/block-shapes-gpu.json
"""

from functools import partial

from companion import Plan
from companion.bench.reduce import Problem
from companion.bench.rig import Case, Rig, Suite
from companion.hardware.limits import H100_SMS, H100_THREADS_PER_SM, MOST_THREADS_A_BLOCK
from companion.kernels.reduce.history import split
from companion.kernels.reduce.plan import ceil_div

TOPIC = "block-shapes"
VALUES = 1 << 25  # 128 MiB, well over an H100's L2 cache
LENGTHS = [2, 3, 5, 8, 12, 16, 24, 33, 49, 64, 100, 128, 256, 500, 1024, 4096, 65_536, 1 << 20]
SIDES = [1 << power for power in range(11)]
BLOCKS = [(x, y) for x in SIDES for y in SIDES if x * y <= MOST_THREADS_A_BLOCK]
ROUNDS = 3  # a GPU's times repeat to about 1%


def plan_for(length: int, block: tuple[int, int]) -> Plan:
    """The grid covers the rows, and splits them by upstream's rule for an H100."""
    grid_x, chip_threads = ceil_div(VALUES // length, block[1]), H100_SMS * H100_THREADS_PER_SM
    grid_y = split(ceil_div(length, block[0]), grid_x, block[0] * block[1], chip_threads)
    return Plan("last_dim", block, (grid_x, grid_y, 1))


def case_name(length: int) -> str:
    return f"rows of {length:,}"


def block_name(block: tuple[int, int]) -> str:
    return f"{block[0]}×{block[1]}"


def blocks_for(length: int) -> list[tuple[int, int]]:
    """Leaves out blocks that are over twice as wide as a row, or higher than all the rows."""
    return [(x, y) for x, y in BLOCKS if x <= 2 * length and y <= VALUES // length]


def case(length: int, rig: Rig) -> Case:
    problem = Problem(rig, (VALUES // length, length), (1,), "sum")
    contenders = {name: problem.ours(strategy=name) for name in ("tuned", "before", "merged")}
    for block in blocks_for(length):
        contenders[block_name(block)] = problem.ours(plan=plan_for(length, block))
    return problem.case(contenders)


def suite(device: str) -> Suite:
    return {case_name(length): partial(case, length) for length in LENGTHS}


if __name__ == "__main__":
    from companion.bench.gpu import GpuRig
    from companion.bench.runner import run_on

    with GpuRig() as gpu:
        print(run_on(gpu, {TOPIC: suite("gpu")}, ROUNDS).to_json(), end="")
