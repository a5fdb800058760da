"""Lesson 11's tasks, by the second half of their ids."""

from companion.course.quantised_weights import grading, packing
from companion.course.quantised_weights.kernels import CAST, LOAD
from companion.course.rubric import Point, Rubric
from companion.course.tasks import Choice, Code, Number, Task
from companion.course.verdicts import FIRST_VERDICT

TASKS: dict[str, Task] = {
    "byte": Number(
        right=0x4B,
        working="The scale is 0.5. Weight 0 is 2.6 steps, so its level is 3 and its code is 11, or "
        "B. Weight 16 is −4.4 steps, so its level is −4 and its code is 4. The byte is `0x4B`, "
        "and the two weights decode to 1.5 and −2.",
        slips={
            0xB4: "Those codes are in the wrong order. The low nibble is the last digit.",
            0x4A: "That gives weight 0 the level 2. Which level is nearest to 2.6?",
            0x3B: "That gives weight 16 the level −5. Which level is nearest to −4.4?",
            0x3A: "That is what rounding down gives. Take the nearest level.",
            0xC3: "Those are the levels, as signed nibbles. A code is its level plus 8.",
            0xC5: "That is what a scale of −0.5 gives. What is −4 divided by −8?",
        },
        nudge="Find the scale, and then each weight's code. The byte is 16 times the code of "
        "weight 16, plus that of weight 0.",
    ),
    "outlier": Number(
        right=16,
        working="The levels are an eighth of the outlier apart, and a weight rounds to zero when "
        "it is within half a step. So past 16, every weight from −1 to 1 is lost.",
        slips={
            8: "Then the levels are 1 apart. To which of them does 0.9 round?",
            -16: "That outlier would do it too. Give its size, without the sign.",
        },
        nudge="How far apart must the levels be for a weight of 1 to round to 0? And what is the "
        "extreme of a block with that scale?",
        tolerance=0.01,
    ),
    "pack": Code("values", packing.grade_pack),
    "dp4a": Number(
        right=42,
        working="From the lowest byte, 3 × 7 + 2 × 6 + (−1) × 5 + 1 × 4 = 32, and then it adds 10.",
        slips={
            32: "That is the sum of the four products. What is the third argument for?",
            1322: "That reads `FF` as 255. The bytes are signed.",
            1312: "That reads `FF` as 255, but the bytes are signed. Add the third argument too.",
        },
        nudge="Two hexadecimal digits make a byte. Multiply the four pairs, and add them to 10.",
    ),
    "first-verdict": FIRST_VERDICT,
    "break": grading.grade_tests,
    "proof": grading.grade_proof,
    "tokens": Number(
        right=263.4,
        working="At 18 bytes for 32, the weights take 75.9 MB, and 20 GB/s reads that 263 times a "
        "second. In bfloat16 they take 270 MB, which allows 74. So bytes predict a gain of "
        "64 / 18 = 3.56 for q4_0, and of 64 / 34 = 1.88 for q8_0.",
        slips={
            296.3: "That counts half a byte for each weight. A block also has a scale.",
            74.1: "That is for bfloat16. How many bytes does a q4_0 block of 32 weights take?",
            3.8: "That is the milliseconds for one token. How many tokens fit in a second?",
        },
        nudge="Find the bytes of 135 million weights, at 18 bytes for 32. How many times a second "
        "can 20 billion bytes a second read them?",
        tolerance=0.02,
    ),
    "format": Choice(
        {
            "bfloat16": "It has the least error, but look at its size.",
            "q8_0": "It loses almost nothing, and is the one to take if it fits. Does it?",
            "q4_0": "It fits. But does another format of the same size lose less?",
            "iq4_nl": "It has q4_0's size, and loses less. Its price is a table lookup for every "
            "weight, which is the very code that this patch makes cheaper.",
        },
        right="iq4_nl",
    ),
    "review": Rubric(
        replies={
            "approve": "We would approve too: the lookup is proved right, and it is faster.",
            "request changes": "That can be defended, as the fix is small. But no caller is known "
            "to fail, so we would approve, and ask for it without blocking.",
        },
        right=None,
        lines=[5, CAST - 1, CAST, LOAD, LOAD + 1],
        input=Point(
            r"\b(odd|offset|unaligned|misaligned)\b.{0,40}\b(table|pointer|address)"
            r"|\b(table|pointer|address|klevels)(\b|_).{0,80}"
            r"(\bodd\b|offset|align|multiple of|divisible|\+ *[1-3]\b|(one|[1-3]) bytes?)",
            "say which table shows it. Where must it start?",
        ),
        consequence=Point(
            r"crash|\bfault|\bstop|abort|\btrap|\bkill|\bfail|error|undefined|invalid|\bdies?\b",
            "say what happens to the kernel then.",
        ),
        model="Approved. I ran the new lookup with each half of the word taking all 65,536 values, "
        "and it equals the table. The halves do not interact, so that covers every word. Our "
        f"large product is 1.39 times as fast. Not blocking: the cast at line {CAST} needs a table "
        "whose address is a multiple of 4, which `signed char` does not promise. With a table at "
        f"an odd address the old code works, and line {LOAD} stops the kernel. Please declare the "
        "table `alignas(4)`, and say so above the helper.",
    ),
    "minus-eight": grading.grade_constant,
}
