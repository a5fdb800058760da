"""Lesson 03's tasks, by the second half of their ids."""

from companion.course.launch_shapes import grading, patches, rules
from companion.course.tasks import Choice, Code, Number, Task
from companion.course.verdicts import FIRST_VERDICT, Review

TASKS: dict[str, Task] = {
    "first-verdict": FIRST_VERDICT,
    "blocks": Number(
        right=100_000,
        working="The block is (8, 16), so it holds 16 rows, and 1,600,000 ÷ 16 is 100,000. The old "
        "rule launched 1,600,000 blocks, each of 8 threads in a warp of 32 lanes. Now there are a "
        "sixteenth as many blocks, and a quarter as many warps.",
        slips={
            1_600_000: "That is the old rule, with a block for each row. What is `block_y` now?",
            160_000: "`block_side(12)` is not 12. It rounds down to a power of two.",
            200_000: "`block_side` rounds down, so `block_x` is 8. Then what is `block_y`?",
            12_500: "That gives each row one thread. How many of the 128 share a row?",
            400_000: "That is the number of warps. A block has four.",
        },
        nudge="Work out `block_x`, then `block_y`, then divide the rows among the blocks.",
    ),
    "unchanged": Choice(
        {
            "many short rows": "Each of these had its own block. Now they share, as in exercise 2.",
            "many rows of 1000": "Both rules give each row one block of 128 threads. Any change "
            "in speed there must come from the kernel, not from its launch.",
            "a few huge rows": "The old rule gave 8 rows only 8 blocks, on a GPU with room for "
            "two thousand. Which new line of the rule gives them more?",
        },
        right="many rows of 1000",
    ),
    "block-sum": Code("value, slots", grading.grade_block_sum),
    "rule": Code("rows, length", rules.grade_rule),
    "break": patches.grade_shapes,
    "highest-slot": Number(
        right=33,
        working="Each row has 2 warps, so row 1 starts at slot 2, and its lane 31 reads slot "
        "2 + 31. So 34 slots would be enough. 64 is a round number that also covers a block of "
        "1,024 threads.",
        slips={
            3: "That is the highest slot that is written. But which lanes read a slot?",
            31: "That is row 0's last read. Where does row 1 start?",
            34: "That is how many slots it needs. They are numbered from 0.",
            63: "That is the end of the array. Does any thread read so far?",
        },
        nudge="Put the largest `threadIdx.y` and the largest `lane` into the index that is read.",
    ),
    "risky-line": Number(
        right=9,
        working="Every lane reads a slot, but only the first `warps` lanes need to. With "
        "`if lane < warps` on line 9, four slots would be enough.",
        slips={
            1: "Line 1 only makes the room. Which line needs that much room?",
            7: "That line is already under an `if`. One lane of each warp writes, so four slots "
            "are enough for it.",
            8: "The barrier orders the accesses, but touches no slot.",
        },
        nudge="That line does not index `slots`. Give the number, from the left margin, of one "
        "that does.",
    ),
    "review": Review(
        if_approved="defensible: the code is right, and the gain is large and explained. A good "
        "approval still asks for the reason behind the array's size to be written beside it.",
        if_changes_requested="defensible, if what you ask for is small: a bounds guard or a "
        "comment, and a test with two rows of 64. A good request also says that you found no "
        "wrong result.",
    ),
    "share": Code("total, slots", grading.grade_share),
}
