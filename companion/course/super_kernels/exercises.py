"""Lesson 05's tasks, by the second half of their ids."""

from companion.course.super_kernels import grading
from companion.course.tasks import Choice, Code, Number, Task
from companion.course.verdicts import FIRST_VERDICT, Review

TASKS: dict[str, Task] = {
    "first-verdict": FIRST_VERDICT,
    "bytes": Number(
        right=8,
        working="Each of the four ops still reads 1 MB and writes 1 MB. Fused, they would move "
        "2 MB in all. The super kernel saves three launches, but no bytes.",
        slips={
            2: "That would be fusion. Here each op is unchanged: where does it put its result?",
            4: "That counts only the reads. Each op also writes.",
            5: "Each intermediate counts twice: one op writes it, and the next reads it.",
        },
        nudge="Count what each op reads and writes when it runs alone. What has changed?",
    ),
    "rule": Code(
        "collective, supported, simt, supports_device_tiling, tiling_sunk", grading.grade_rule
    ),
    "changed-rows": grading.grade_changed_rows,
    "old-failures": Number(
        right=0,
        working="Every op in those tests has `tiling_sunk` true and `supports_device_tiling` "
        "false. The row that changed has both the other way round, so no test reaches it.",
        slips={
            3: "That is what a reviewer would hope. Does any op in those tests have the flags that "
            "you found in exercise 4?",
            2: "Two of the tests exclude an op. Which line of the rule does that, and is it new?",
            1: "Look among the tests' ops for the row that you found in exercise 4. A flag that is "
            "not named has its default.",
        },
        nudge="Give a number from 0 to 3.",
    ),
    "test": Code("group", grading.grade_missing_test),
    "split": grading.grade_split,
    "stale-copy": Choice(
        {
            "aborts": "That is what the user asked for. But which check decides to abort, and does "
            "it know about tiling?",
            "splits": "With the option set, the rule excludes nothing. So what would cut it?",
            "admits it": "The decision is left to the later check, which is a copy of the old "
            "rule that the patch did not update. So users who set this option still have the bug.",
        },
        right="admits it",
    ),
    "review": Review(
        if_approved="defensible, for a fix that users are waiting for. A good approval still gives "
        "the test that fails without it, and names the second copy of the rule.",
        if_changes_requested="defensible: the patch could be reverted and no test would notice. "
        "A good request describes the op to test, so that the author needs only five minutes.",
        evidence="sunk|sink|tiling",
        missing="Describe the op that the author should try. Which flags does it have?",
    ),
    "walker": Code("table, memory", grading.grade_walker),
}
