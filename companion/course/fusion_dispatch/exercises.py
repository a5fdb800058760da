"""Lesson 04's tasks, by the second half of their ids."""

from companion.course.fusion_dispatch import grading, patches, refactors
from companion.course.tasks import Code, Number, Task
from companion.course.verdicts import FIRST_VERDICT, Review

TASKS: dict[str, Task] = {
    "first-verdict": FIRST_VERDICT,
    "bytes": Number(
        right=5,
        working="Unfused, silu reads `a` and writes an intermediate. The mul reads that and `b`, "
        "and writes the result. The fused kernel makes only two reads and a write, so expect a "
        "speed-up of 5 ÷ 3, or about 1.67×.",
        slips={
            3: "That is the fused kernel. Unfused, where does silu's result go?",
            4: "The intermediate counts twice: one launch writes it, and the other reads it.",
            2: "That counts launches. Count each array that each launch reads or writes.",
            320: "That is in MB. Count whole arrays.",
        },
        nudge="For each of the two launches, add up the arrays that it reads and writes.",
    ),
    "matcher": Code("first, second", grading.grade_matcher),
    "refactor": Code("old, new", refactors.grade_refactor_test),
    "break": patches.grade_graphs,
    "flag": grading.grade_flag,
    "risky-line": Number(
        right=6,
        working="`try_fuse` would launch the node and return 0, which line 6 takes to mean that "
        "nothing was launched. Line 9 would then launch the node again. No pattern is that short "
        "today, so this is not a bug, but it is an assumption that deserves a comment.",
        slips={
            7: "Line 7 would rightly advance by 0 + 1 nodes. But would the loop reach it?",
            9: "Line 9 would do the damage. Which line lets the loop get there?",
        },
        nudge="Work out what `try_fuse` returns when `count` is 1. Which line tests that value?",
    ),
    "review": Review(
        if_approved="defensible: the dispatches are the same, and setting the variable to 0 now "
        "does what a user expects. A good approval says how you compared the dispatches, and names "
        "the value that no longer disables fusion.",
        if_changes_requested="defensible, if it is about the environment variable: a change of "
        "behaviour is easier to find and to revert in a commit of its own. A good request also "
        "says that the refactor itself is correct.",
    ),
    "formula": Code("values, scalars", grading.grade_formula),
}
