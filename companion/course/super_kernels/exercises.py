"""Lesson 05's tasks, by the second half of their ids."""

from companion.course.super_kernels import grading
from companion.course.tasks import Choice, Code, Number, Task
from companion.course.verdicts import FIRST_VERDICT, Review

TASKS: dict[str, Task] = {
    "first-verdict": FIRST_VERDICT,
    "bytes": Number(
        right=8,
        working="Each of the four ops still reads 1 MB and writes 1 MB. Fused, they would move "
        "2 MB in all. A super kernel saves three launches, and not one byte.",
        slips={
            2: "That would be fusion. Here each op is unchanged: where does it put its result?",
            4: "That is the reads. Each op also writes.",
            5: "An intermediate is written by one op, and then read by the next.",
        },
        nudge="Count what each op reads and writes when it runs alone. What has changed?",
    ),
    "rule": Code(
        "collective, supported, simt, supports_device_tiling, tiling_sunk", grading.grade_rule
    ),
    "changed-rows": grading.grade_changed_rows,
    "old-failures": Number(
        right=0,
        working="Every op in them has `tiling_sunk` true and `supports_device_tiling` false. The "
        "changed row has both the other way round.",
        slips={
            3: "That is what a reviewer hopes. Does any of their ops have the row that you found?",
            2: "Those two exclude an op. Which line of the rule excludes it, and is that line new?",
            1: "Look for the row that you found among their ops. Unnamed flags are defaults.",
        },
        nudge="Give a number from 0 to 3.",
    ),
    "test": Code("group", grading.grade_missing_test),
    "split": grading.grade_split,
    "stale-copy": Choice(
        {
            "aborts": "That is what the user asked for. But which check decides to abort, and does "
            "it know about tiling?",
            "splits": "With the option set, the rule excludes nothing. So who would cut?",
            "admits it": "The rule defers to the later check, which is a copy of the old rule. "
            "The bug that the patch fixed is back, for the users who asked for strictness.",
        },
        right="admits it",
    ),
    "review": Review(
        if_approved="defensible, for a fix that users are waiting for. A good approval still gives "
        "the test that fails without it, and names the second copy of the rule.",
        if_changes_requested="defensible: the patch could be reverted and no test would notice. "
        "A good request gives the op that shows it, so that it costs the author five minutes.",
        evidence="sunk|sink|tiling",
        missing="Describe the op that the author should try. Which flags does it have?",
    ),
    "walker": Code("table, memory", grading.grade_walker),
}
