"""The counts of the lock-step model, against ones worked out by hand."""

import numpy as np
import pytest

from companion import Plan, reduce, trace_reduction


def trace(rows, length, **how):
    return trace_reduction(np.ones((rows, length), np.float32), "sum", 1, **how)


def test_rows_of_twelve():
    before, merged = trace(32, 12, strategy="before"), trace(32, 12)
    assert (before.blocks, before.lanes, before.idle_lanes) == (32, 32 * 32, 32 * 24)
    assert (merged.blocks, merged.lanes, merged.idle_lanes) == (2, 2 * 128, 0)
    assert merged.result.tolist() == before.result.tolist() == [12] * 32
    # Two rows are 96 bytes. The first loads 0-31, then 32-47; the second 48-79, then 80-95.
    assert before.transactions == 16 * (1 + 1 + 2 + 1)
    # A warp has four rows: all six of their sectors, and then four of them again.
    assert merged.transactions == 8 * (6 + 4)


def test_threads_past_the_last_row_are_idle():
    assert trace(17, 12).idle_lanes == 15 * 8


def test_a_thread_for_each_row_touches_a_sector_for_each_value():
    assert trace(32, 64, plan=Plan("last_dim", (1, 32), (1, 1, 1))).transactions == 32 * 64
    assert trace(32, 64, plan=Plan("last_dim", (32, 1), (32, 1, 1))).transactions == 32 * 64 // 8


@pytest.mark.parametrize(
    ("block", "written", "highest_read"),
    [((32, 4), 0, -1), ((128, 1), 4, 31), ((64, 2), 4, 33), ((64, 16), 32, 61)],
)
def test_the_reads_need_more_slots_than_the_writes(block, written, highest_read):
    found = trace(16, 200, plan=Plan("last_dim", block, (16 // block[1], 1, 1)))
    assert found.slots_written == tuple(range(written))
    assert found.slots_read == tuple(range(highest_read + 1))
    assert (found.result == 200).all()


@pytest.mark.parametrize(
    ("shape", "plan"), [((2**16, 2**16), None), ((2, 2), Plan("last_dim", (2, 2), (2**30, 1, 1)))]
)
def test_too_much_work_is_refused(shape, plan):
    with pytest.raises(ValueError, match="too large"):
        reduce(np.broadcast_to(np.float32(1), shape), "sum", 1, strategy="before", plan=plan)
