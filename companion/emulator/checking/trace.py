"""What a launch did, step by step, for pictures."""

from typing import NamedTuple

import numpy as np

from companion.emulator.checking.findings import Line


class Event(NamedTuple):
    """One instruction, and the threads that ran it together."""

    line: Line
    action: str  # "read", "write", "atomic" or "barrier"
    blocks: np.ndarray  # for each thread, its block's number in the grid
    threads: np.ndarray  # and its own in the block
    array: str = ""
    is_shared: bool = False
    offsets: np.ndarray = np.zeros(0, int)  # in bytes, from the start of the array's allocation
    size: int = 0  # of each thread's access, in bytes
