"""Lesson 11's recording. `companion.course.recording` runs it."""

from functools import cache, partial
from typing import Any

import numpy as np

from companion.course.cells import Cell
from companion.course.memory_traffic.on_a_gpu import without_chatter
from companion.course.quantised_weights import kernels
from companion.course.quantised_weights.kernels import BLOCK, CELLS, LEVELS, VERSIONS, Shape
from companion.course.recording import compiled, times_us, under
from companion.hardware.timing import Call

_COUNT_WRONG = """\
__global__ void count_wrong(const signed char* table, unsigned long long* wrong) {
  unsigned count = 0;
  for (unsigned low = 0; low < 65536; ++low) {
    const unsigned word = (blockIdx.x * blockDim.x + threadIdx.x) << 16 | low;
    const int2 v = look_up(word, table);
    bool differs = false;
    for (int i = 0; i < 8; ++i)
      differs |= (signed char)((i % 2 ? v.y : v.x) >> i / 2 * 8) != table[word >> 4 * i & 15];
    count += differs;
  }
  atomicAdd(wrong, (unsigned long long)count);
}"""
# 65,536 threads of each try 65,536 words.
SWEEPS = {
    name: Cell("\n".join(["%%cuda count_wrong", *cell.lines[1:], _COUNT_WRONG]))
    for name, cell in CELLS.items()
}
SOURCES = list(SWEEPS.values())
LARGE, LAYER, TINY = Shape(16_384, 8192), Shape(1536, 576), Shape(64, 32)
TIMED = [LARGE, LAYER, TINY]
METRICS = [
    "dram__bytes_read.sum",
    "l1tex__t_requests_pipe_lsu_mem_global_op_ld.sum",
    "l1tex__t_sectors_pipe_lsu_mem_global_op_ld.sum",
    "smsp__inst_executed.sum",
]


@cache
def _kernel(version: str) -> Any:
    return compiled(VERSIONS[version])


class Problem:
    def __init__(self, shape: Shape) -> None:
        """It launches nothing, so that a profile holds only the kernels under test."""
        import cupy

        w, x, self.want = kernels.operands(shape)
        self.shape, self.w, self.x = shape, cupy.array(w.blocks), cupy.array(x)
        self.y = cupy.empty(shape.rows, np.float32)

    def launch(self, version: str) -> Call:
        arguments = self.w, self.x, self.y, *self.shape.sizes
        return partial(_kernel(version), self.shape.grid, BLOCK, arguments)

    def is_right(self, version: str) -> bool:
        self.y.fill(np.nan)
        self.launch(version)()
        return kernels.is_close(self.y.get(), self.want)


def wrong_words(version: str) -> int:
    """Of all 2³²."""
    import cupy

    table, wrong = cupy.array(LEVELS), cupy.zeros(1, np.uint64)
    compiled(SWEEPS[version])((256,), (256,), (table, wrong))
    return int(wrong.get()[0])


def launch_both() -> None:
    problem = Problem(LARGE)
    for version in VERSIONS:
        problem.launch(version)()
    problem.y.get()


def look_up_once(version: str, table_offset: int) -> None:
    import cupy

    table = cupy.array(np.concatenate([np.zeros(table_offset, np.int8), LEVELS]))[table_offset:]
    words, out = cupy.array(np.array([0x76543210], np.uint32)), cupy.empty(8, np.int8)
    kernel = compiled(kernels.lookup_alone(VERSIONS[version]))
    try:
        kernel((1,), (1,), (words, table, out, np.int32(1)))
        is_right = np.array_equal(out.get().reshape(2, 4).T.ravel(), LEVELS[:8])
        print("test", "passed" if is_right else "FAILED")
    except RuntimeError as error:
        print(error)


def plain_runs() -> dict[str, Any]:
    is_right, times = {}, {}
    for shape in TIMED:
        problem = Problem(shape)
        is_right[str(shape)] = {version: problem.is_right(version) for version in VERSIONS}
        times[str(shape)] = times_us({version: problem.launch(version) for version in VERSIONS})
    return {"is right": is_right, "times_us": times}


def record() -> dict[str, Any]:
    ncu = f"ncu --clock-control=none --metrics {','.join(METRICS)}"
    memcheck = "compute-sanitizer --show-backtrace no --report-api-errors no"
    return plain_runs() | {
        "wrong words": {version: wrong_words(version) for version in CELLS},
        "ncu": without_chatter(under(ncu, launch_both)),
        "memcheck, before": under(memcheck, look_up_once, "before", 1),
        "memcheck, merged": under(memcheck, look_up_once, "merged", 1),
    }
