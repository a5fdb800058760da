"""Lesson 08's tasks, by the second half of their ids."""

from companion.course.races import grading, kernels
from companion.course.rubric import SPOILT, Point, Rubric
from companion.course.tasks import Choice, Code, Edit, Number, Task
from companion.course.verdicts import FIRST_VERDICT

TASKS: dict[str, Task] = {
    "first-verdict": FIRST_VERDICT,
    "pointer": Number(
        right=861,
        working="Line 24 moves `x` on by 2 × 300. On the three turns, `i` is 5, 133 and 261. So "
        "`x[i]` is the value at 600 + 261.",
        slips={
            261: "That is `i`. But line 24 has already moved `x` to this block's group.",
            733: "That is the second turn. `i` starts at 5, and grows by 128 twice.",
            989: "That would be a fourth turn, and `i < length` stops the loop before it.",
            607: "`i` does not grow by 1. What is `kThreads`?",
            517: "A block's group is `length` values long, however many threads it has.",
        },
        nudge="Work out where line 24 leaves `x`, and then add the third value that `i` takes.",
    ),
    "unordered": grading.Pair(
        {
            "W1 R1": "The first call's barrier, at line 16, stands between these two.",
            "W1 W2": "Each slot is written by the same thread both times, and a thread keeps its "
            "own order. There is a barrier between them, too.",
            "R1 W2": "Both come after the first barrier and before the second. So a fast warp may "
            "write its squares into a slot while a slow one has yet to read the total from it.",
            "W2 R2": "The second call's barrier, at line 16, stands between these two.",
            "R1 R2": "Two reads never race, because neither changes what the other sees.",
            "W1 R2": "Both barriers stand between these two.",
        },
        right="R1 W2",
    ),
    "schedule": grading.grade_order,
    "fix": Edit(kernels.SHARES, Code("x, y, rows", grading.grade_shares), grading.grade_shares),
    "break": grading.grade_launches,
    "sanitizer": Choice(
        {
            "no race": "This is the old kernel, which has one. Compare the two commands: which "
            "tool ran here?",
            "no stray access": "With no `--tool`, compute-sanitizer runs memcheck, which looks "
            "for accesses that are out of bounds or misaligned. Ask which tool was run, and with "
            "what launch.",
            "nothing": "It does show something, for this launch. Which tool runs when the command "
            "names none?",
        },
        right="no stray access",
    ),
    "blocks": Number(
        right=3,
        working="A block takes 2 × 24 + 1 = 49 KB, and 164 ÷ 49 rounds down to 3. With one buffer "
        "it takes 25 KB, and 6 fit. So the second buffer halves the warps that can hide a wait.",
        slips={
            6: "That is with one buffer. What does a block take with two?",
            4: "Four would need 196 KB. Part of a block is of no use, so round down.",
            16: "That many blocks of 128 threads would fit, if they had no shared memory.",
        },
        nudge="Divide 164 KB by what one block takes, and round down to a whole number.",
    ),
    "review": Rubric(
        replies={
            "approve": "The runs show only that one GPU chose harmless orders. You have seen the "
            "same GPU go wrong once a warp was late. Would you want that in your model?",
            "request changes": "A race should block the merge, even when no run has failed.",
        },
        right="request changes",
        lines=[
            kernels.BEFORE.line_of("__shared__"),
            *range(kernels.WRITE, kernels.READ + 1),
            *range(kernels.MEAN, kernels.VARIANCE + 1),
        ],
        input=Point(
            r"\b(64|96|128|256|512|1,?024)\b|(than|over|above|>)\s*(32|one|1|a single)\b"
            r"|\b(two|three|four|eight|[2-9]|[1-3]\d|several|multiple|many|multi|few)\+?[- ]"
            r"(or more )?warps?",
            "say which launch shows it, such as a number of threads or warps.",
        ),
        consequence=Point(
            f"{SPOILT}|differ",
            "say what goes wrong for the user. Which value is spoilt?",
        ),
        model="With more than one warp, say 128 threads, nothing orders the first sum's read at "
        "line 17 before the second sum's write at line 15 (called from line 33). A late warp then "
        "adds squares into its mean, and the whole group comes out wrong. Passing runs cannot rule "
        "that out, and `compute-sanitizer --tool racecheck` reports it. This blocks the merge. A "
        "second 32 slots would mend it, at no cost that I could measure.",
    ),
    "atomic": Edit(
        kernels.GRAND_TOTAL, Code("block_totals, total", grading.grade_total), grading.grade_total
    ),
}
