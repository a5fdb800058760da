"""Lesson 00's tasks, by the second half of their ids."""

from companion.course.start_here import grading
from companion.course.tasks import Choice, Code, Number, Task

TASKS: dict[str, Task] = {
    "bytes": Number(
        right=12_000,
        working="Read x, read y, write y: 3 × 1,000 values × 4 bytes, for just 1,000 additions.",
        slips={
            8_000: "That is two arrays' worth. `y` is read, and then it is written back.",
            4_000: "That is one array, once. Which arrays are read, and which is written?",
            3_000: "That counts values. Each float32 is 4 bytes.",
            24_000: "That would be float64. A float32 is 4 bytes.",
            16_000: "That is four passes. `x` is only read.",
        },
        nudge="List each array that is read and each that is written, at 4 bytes a value.",
    ),
    "floor": Code("flops, bytes_moved, flops_per_s, bytes_per_s", grading.grade_floor),
    "claim": Choice(
        {
            "faster": "The interval includes 1, and even 0.96, which would be a slowdown. "
            "Could noise alone have given 1.03?",
            "no gain": "The interval also includes 1.09. Failing to see a gain does not show "
            "that there is none.",
            "cannot tell": "The interval holds both a 4% loss and a 9% gain. Ask for more "
            "rounds, or for a count of bytes that says what to expect.",
        },
        right="cannot tell",
    ),
    "idle-threads": Number(
        right=24,
        working="1,000 ÷ 256 rounds up to 4 blocks, which is 1,024 threads.",
        slips={
            232: "That is how many threads of the last block have a value. How many do not?",
            4: "That is the number of blocks. How many threads do they hold?",
            0: "Every block has the same size, so the last one cannot be cut short.",
            1024: "That is all the threads. How many of them have no value?",
        },
        nudge="Round the number of blocks up, multiply by 256, and subtract the values.",
    ),
    "first-kernel": Code("a, x, y", grading.grade_scale_and_add),
    "shared-memory": Code("x, out", grading.grade_differences),
    "read-cuda": Number(
        right=23,
        working="The row is the block, 2, and the column is the thread, 3: 2 × 10 + 3.",
        slips={
            15: "That uses `width`. Which argument does the code multiply the row by?",
            27: "That is the thread's place in the launch, 2 × 12 + 3. Follow the pointer instead.",
            32: "The other way round: `blockIdx.x` picks the row.",
            92: "Adding to a pointer counts in values, not bytes.",
            3: "That is its index in `row`, which does not start at the start of `data`.",
        },
        nudge="Match the launch's arguments to the parameters, then find where `row` points.",
    ),
}
