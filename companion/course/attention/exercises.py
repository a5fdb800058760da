"""Lesson 12's tasks, by the second half of their ids."""

from companion.course.attention import building, grading, wording
from companion.course.attention.inputs import LARGEST
from companion.course.attention.kernels import CONSTANT, RAISE, ROW_MAXIMA
from companion.course.rubric import Point
from companion.course.tasks import Code, Edit, Number, Task
from companion.course.verdicts import FIRST_VERDICT

TASKS: dict[str, Task] = {
    "rescale": Number(
        right=1.406,
        working="Each old weight was exp(s − 2), and must become exp(s − 4), which is exp(s − 2) "
        "times exp(2 − 4). One factor mends them all, so the old scores are not needed. The new "
        "key's weight is 1, and 3 × 0.135 + 1 = 1.41.",
        slips={
            4: "That adds weights that used different maxima. What must happen to the old ones?",
            0.406: "That is the old sum, rescaled. Add the new key's weight.",
            23.17: "That makes the old weights grow. The maximum rose, so should they?",
            10.39: "That keeps the old maximum. Subtract the new one, so that no weight is over 1.",
        },
        nudge="Write exp(s − 4) as exp(s − 2) times something. Then add the new key's weight.",
        tolerance=0.01,
    ),
    "update": Code("maximum, total, acc, scores, values", building.grade_update),
    "lane": Number(
        right=14,
        working="Row 11 is held with row 3, by lanes 12 to 15. Columns 4 and 5 are the third "
        "pair, so the lane is 4 × 3 + 2 = 14.",
        slips={
            46: "A warp has 32 lanes. Rows 8 to 15 use the same lanes as rows 0 to 7.",
            17: "Each lane holds two columns. Which pair is column 5 in?",
            15: "Lane 15 has columns 6 and 7. Count the columns from 0.",
        },
        nudge="Which of rows 0 to 7 shares its lanes with row 11? Which pair is column 5 in?",
    ),
    "row-max": Edit(
        ROW_MAXIMA, Code("scores, out", building.grade_row_max), building.grade_row_max
    ),
    "first-verdict": FIRST_VERDICT,
    "overflow": grading.Overflow(
        "before",
        "merged",
        if_too_small="Every weight is 1. What does the accumulator hold after the last tile?",
        if_too_large="But `merged` overflows too, so this does not show the patch at work. Try a "
        "smaller sum.",
        lesson="The result fits in float16, but the sum on the way to it does not. This is the "
        "patch's regression test.",
    ),
    "factor": Number(
        right=2,
        working="Every weight is multiplied by exp(−0.6931), which is a half, because 0.6931 is "
        "ln 2. The comment promises 8, which takes ln 8 = 3 × 0.6931.",
        slips={
            8: "That is what the comment says. What does the constant say?",
            0.5: "That is what each weight is multiplied by. How many times the room does it give?",
            1.617: "That is 2 to the power 0.6931. The kernel uses `expf`.",
        },
        nudge="Write exp(s − m − 0.6931) as exp(s − m) divided by something.",
        tolerance=0.01,
    ),
    "promise": grading.Overflow(
        "merged",
        "corrected",
        if_too_small="How large a sum does the constant really allow?",
        if_too_large="But that is past 8 times the room, so the comment never promised it. Try a "
        "smaller sum.",
        lesson="The comment promises every sum up to 8 × 65,504, and the code stops at 2 × 65,504.",
        promised=8 * LARGEST,
    ),
    "underflow": grading.grade_underflow,
    "break": grading.grade_tests,
    "tolerance": grading.grade_tolerance,
    "review": wording.OverflowRubric(
        replies={
            "approve": "The patch does help. But the code and its comment disagree, and you have "
            "an input that falls between them. Should that be settled before the merge, or after?",
            "request changes": "We agree. The idea is sound, and the fix is one constant.",
        },
        right="request changes",
        lines=[CONSTANT - 1, CONSTANT, RAISE],
        input=wording.INPUT,
        consequence=Point(
            r"overflow|\binfs?\b|infinit|\bnans?\b", "say what the kernel gives for that input."
        ),
        model="Requesting changes. The comment promises 8 times the room, but the constant at "
        f"line {CONSTANT} is ln 2, which gives 2. With 256 keys of equal score and values of 1000, "
        "the accumulator still overflows and the result is inf. With 3 × ln 2 it is 996. Please "
        "use that, and add this input as a test. Not blocking: any offset only moves the limit, "
        "and the larger one loses keys that trail by over 15.25, so try a long context too.",
    ),
    "registers": Number(
        right=32,
        working="Each lane holds 16 × 128 / 32 = 64 elements. That is 64 registers in float32, and "
        "32 in float16. A thread can have at most 255, and lesson 09 showed how they limit "
        "occupancy well before that.",
        slips={
            64: "That is all the float32 registers. How many did float16 take already?",
            1024: "That is for the whole warp. How many for each lane?",
        },
        nudge="Share the elements among 32 lanes. A register holds one float32, or two float16.",
    ),
}
