"""Lesson 02's tasks, by the second half of their ids."""

from companion.course.hit_counts import grading
from companion.course.tasks import Choice, Code, Number, Task
from companion.course.verdicts import FIRST_VERDICT, Review

TASKS: dict[str, Task] = {
    "table": Code("reduce, include_self", grading.grade_table),
    "first-verdict": FIRST_VERDICT,
    "counter-bytes": Number(
        right=408_000,
        working="400,000 to zero them, and 1,000 × 8 for the hits. The sum itself moves 20 bytes "
        "for each update (an index, a value, and the cell read and written): just 20,000.",
        slips={
            400_000: "That is the zeroing. Each hit also reads its counter and writes it back.",
            8_000: "That is the hits. What must happen to every counter before the first one?",
            404_000: "Adding one to a counter is a read and a write.",
            808_000: "Zeroing only writes, and a sum never reads the counters afterwards.",
            102_000: "That counts accesses. Each is 4 bytes.",
        },
        nudge="One term grows with the cells, and one with the updates.",
    ),
    "where": Choice(
        {
            "wide, in place": "There the counters were the only cost that grew with the width.",
            "wide, out of place": "The counters go, but the row is still copied, cell by cell. "
            "Is there a case with nothing left that grows with the width?",
            "crowded": "With several updates for each cell, how much of the work is zeroing?",
        },
        right="wide, in place",
    ),
    "elide": Code("row, index, src, reduce, include_self, counts", grading.grade_elision),
    "test": Code("scatter", grading.grade_test),
    "risky-line": Number(
        right=3,
        working="For every input, line 3 gives what it gave before. It had to be rewritten in "
        "order not to change, which is why it is easy to leave out, and easy to wave through.",
        slips={
            2: "Line 2 is the optimisation, and your table shows that it is right. Which other "
            "line used its result?",
            1: "Line 1 only gives the old test a name. Which line needs that name?",
            4: "Line 4 only passes the two answers on. Where are they worked out?",
        },
        nudge="Give one line number from the diff's left margin.",
    ),
    "review": Review(
        if_approved="defensible: the code is right, and the author saw the trap. A good approval "
        "still asks for the test that would stop the next person falling in.",
        if_changes_requested="defensible: no test would fail if line 3 were undone. "
        "A good request asks for that one test, and grants that the code itself is right.",
    ),
    "wide-mean": Code("row, index, src, counts", grading.grade_wide_mean),
}
