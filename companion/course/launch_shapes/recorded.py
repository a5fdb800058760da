"""The recorded sweep: upstream's merged kernel, timed with each block on rows of each length."""

from functools import cache

from companion.bench import block_shapes, results
from companion.bench.results import Measurement

Block = tuple[int, int]


@cache
def _run() -> results.Run:
    return results.recorded(block_shapes.TOPIC)


def label() -> str:
    return f"recorded on {_run().device_name}"


def rows_of(length: int) -> int:
    return block_shapes.VALUES // length


def case(length: int) -> Measurement:
    return next(x for x in _run().measurements if x.case == block_shapes.case_name(length))


@cache
def times_us(length: int) -> dict[Block, float]:
    blocks, found = block_shapes.blocks_for(length), case(length)
    return {block: found.median_us(block_shapes.block_name(block)) for block in blocks}
