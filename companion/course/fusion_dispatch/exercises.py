"""Lesson 04's tasks, by the second half of their ids."""

from companion.course.fusion_dispatch import grading, patches, refactors
from companion.course.tasks import Code, Number, Task
from companion.course.verdicts import FIRST_VERDICT, Review

TASKS: dict[str, Task] = {
    "first-verdict": FIRST_VERDICT,
    "bytes": Number(
        right=5,
        working="Unfused, silu reads a and writes a temporary; the mul reads that and b, and "
        "writes the result. Fused, there are two reads and a write. So expect 5 ÷ 3, about 1.67×.",
        slips={
            3: "That is the fused kernel. Unfused, where does silu's result go?",
            4: "The value between the two ops is written by one launch, and read by the other.",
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
        "nothing was launched. So it would run twice. No pattern is that short, so this is a "
        "contract to write down, not a bug.",
        slips={
            7: "Line 7 would be right, with 0 + 1. Is it reached?",
            9: "Line 9 would do the damage. Which line lets the loop get there?",
        },
        nudge="Work out what `try_fuse` returns for a group of one, and see who reads that.",
    ),
    "review": Review(
        if_approved="defensible: the dispatches are the same, and the flag is better for numbers. "
        "A good approval says how you know the first, and names the value whose meaning changed.",
        if_changes_requested="defensible, if it is about the flag: a change of behaviour is easier "
        "to find and to undo in a commit of its own. A good request grants that the move is right.",
    ),
    "formula": Code("values, scalars", grading.grade_formula),
}
