"""Lesson 01's tasks, by the second half of their ids."""

from companion.course.strided_gemm import grading, patches, verdict
from companion.course.tasks import Choice, Code, Number, Task
from companion.course.verdicts import FIRST_VERDICT, Review

TASKS: dict[str, Task] = {
    "first-verdict": FIRST_VERDICT,
    "offset": Number(
        right=33,
        working="The band starts at offset 8. Two rows down adds 2 × 12, and one across adds 1.",
        slips={
            9: "That is the offset in a dense 3×4 matrix. Rows here are ldc apart, not N.",
            17: "The start is right, but you stepped down by N = 4. Rows are ldc apart.",
            25: "That is its distance from the band's first value. Where does the band start?",
            132: "That is in bytes. The question counts values.",
            22: "That is C[1, 2]. The first index is the row.",
        },
        nudge="Add three things: where the band starts, the rows you go down, the columns across.",
    ),
    "scratch-bytes": Number(
        right=16_000_000,
        working="Two copies, each of which reads and writes 1,000,000 values of 4 bytes. "
        "The product writes C only once, so the copies move four times as much as that.",
        slips={
            8_000_000: "That is half. There are two copies, and each both reads and writes.",
            4_000_000: "That is the size of C. Each copy reads that much, and writes it.",
            20_000_000: "That includes the product's own write. Count only the two copies.",
            16: "Give it in bytes, not megabytes.",
        },
        nudge="Count the copies, then the reads and writes in each, then the bytes in a float32.",
    ),
    "which-k": Choice(
        {
            "small": "The copies cost the same at any K, while the product costs 2·M·N·K. "
            "As K shrinks, the copies are all that is left.",
            "large": "The product does grow with K. Does C, which is all that is copied?",
            "the same": "The copies take the same time at any K. The question is about their "
            "share of the total: what happens to the product's time?",
        },
        right="small",
    ),
    "strided-store": Code("a, b, c, ldc, alpha, beta", grading.grade_strided_gemm),
    "break": patches.grade_cases,
    "risky-lines": verdict.grade_lines,
    "review": Review(
        if_approved="defensible: it turns an abort into a right answer for the GRU, and the NaN "
        "fault is older than the patch. A good approval names what should follow.",
        if_changes_requested="defensible: the patch has no test and no timing. A good request is "
        "small and specific, since the GRU cannot run until this is merged.",
    ),
    "register-tile": Code("a, b, c", grading.grade_register_tile),
}
