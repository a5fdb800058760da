"""Lesson 09's tasks, by the second half of their ids."""

from companion.course.memory_traffic import grading
from companion.course.memory_traffic.grading import Claims, Padding, Predictions
from companion.course.memory_traffic.kernels import DRAIN, FILL, SWIZZLED, TILED
from companion.course.rubric import SPOILT, Point, Rubric
from companion.course.tasks import Code, Edit, Task
from companion.course.verdicts import FIRST_VERDICT

TASKS: dict[str, Task] = {
    "first-verdict": FIRST_VERDICT,
    "sectors": Predictions(
        unit="sectors",
        array="x",
        question="Floats 0 to 7 are in sector 0, and 8 to 15 in sector 1. How many different "
        "sectors do the 32 lanes touch?",
        working="Starting one float late spills into a fifth sector. Strides of 2 and 3 spread the "
        "warp over two and three times as many. `lane / 8` wants only 4 floats. From a stride of 8 "
        "upwards, each lane has a sector to itself, so `direct` uses 4 bytes of every 32.",
    ),
    "wavefronts": Predictions(
        unit="wavefronts",
        array="s",
        question="A float's bank is its index modulo 32. How many different floats does the "
        "busiest bank have to serve?",
        working="Banks do not care where a warp starts. A stride of 2 uses only the even banks, "
        "twice each, while a stride of 3 visits all 32 before it repeats. Lanes that want the same "
        "float share it. A stride of 64, like one of 32, puts every lane on bank 0.",
    ),
    "padding": Padding(
        index=lambda lane, stride: lane % 16 * stride + lane // 16,
        is_wide=False,
        fewest=1,
        question="Write down the banks of lanes 0, 1, 2 and 16. Where must column 0 fall, to leave "
        "room for column 1?",
        working="Column 0 takes the 16 even banks, and column 1 the odd ones. The usual padding of "
        "1 would put lanes 1 and 16 on the same bank, so check a padding against its loads.",
    ),
    "swizzle": Edit(SWIZZLED, Code("x, y", grading.grade_swizzle), grading.grade_swizzle),
    "race": grading.grade_race,
    "break": grading.grade_shapes,
    "occupancy": grading.Percentage(
        right=62.5,
        working="A block needs 48 × 256 = 12,288 registers, so 5 blocks fit in 65,536. Those hold "
        "40 warps, of a possible 64. Shared memory has room for more, so registers are the limit.",
        slips={
            0.625: "That is the right share. Give it as a percentage.",
            5: "That is the number of blocks. How many warps do they hold, out of 64?",
            40: "That is the number of warps. What percentage of 64 is it?",
            66.7: "Part of a block is of no use. Round the number of blocks down first.",
            65.6: "Warps come in whole blocks of 8. Round the number of blocks down first.",
            75: "Six blocks would need 73,728 registers. Round down.",
            100: "That needs 8 blocks. How many registers would they take?",
        },
        nudge="Find how many whole blocks the registers allow, then their warps as a share of 64.",
        tolerance=0.01,
    ),
    "claims": Claims(
        supported="AEF",
        questions={
            "A": "Compare the load sectors of `before` and `merged` on one 64×64 matrix.",
            "B": "Sectors are counted before any cache. In `direct`, who wants the other seven "
            "floats of each sector, and must they come from memory again?",
            "C": "One count falls 32-fold. What happens to the others, and which of them sets the "
            "time?",
            "D": "Compare the wavefronts of `swizzled` and `merged`, and then their registers.",
            "E": "Compare the occupancy of `second tile` and `merged`. Which resource limits it?",
            "F": "Run `lesson.counts(64, 4, 4)`. Is any count lower for `merged`?",
        },
        working="A and E only repeat counts, and F predicts a direction in which every count "
        "agrees. B mistakes requests for bytes from memory. C turns one count's ratio into the "
        "whole kernel's. D names a cause that is not there, because the wavefronts are equal.",
    ),
    "review": Rubric(
        replies={
            "approve": "The gain is real. But you have a shape on which the kernel races, and on a "
            "GPU a change of padding was enough to spoil every run. Should that be merged?",
            "request changes": "The gain is real, but the race is new and must block the merge.",
        },
        right="request changes",
        lines=[
            *map(TILED.line_of, ["__shared__", "int turn", "__syncthreads"]),
            FILL,
            *range(DRAIN, DRAIN + 3),
        ],
        input=Point(
            r"(\b(two|three|four|five|six|seven|eight|nine|ten|several|multiple|many|few|pair of)"
            r"|(?<![×x\d])\b([2-9]|\d\d+))\+?\s+(or more\s+)?(\S+\s+){0,2}(matrices|turns)"
            r"|(than|over|>)\s*(one|1|a single)\s+(matrix|turn)|second (matrix|turn)|\bbatch"
            r"|matrices`?\s*(==?|of|is|>=|≥)\s*([2-9]|\d\d)|matrices`?\s*>\s*\d"
            r"|\b([2-9]|\d\d+)\s*[,x×]\s*\d+\s*[,x×]\s*\d+",
            "say which shape shows it. How many matrices does it take?",
        ),
        consequence=Point(
            rf"{SPOILT}|\bleak|(next|another|other|later|different) matrix",
            "say what goes wrong for the user. What ends up in y?",
        ),
        model="The counts bear out the gain: on large matrices the load sectors fall to an eighth, "
        "with no bank conflict. But with two or more matrices, say (2, 32, 32), nothing orders the "
        f"read at line {DRAIN} before the next turn's write at line {FILL}. A slow warp may then "
        "copy values of the next matrix into this one. racecheck reports it, and it blocks the "
        "merge. A second tile would mend it at the same occupancy. Not blocking: a batch of 4×4 "
        "matrices takes ten times as long as before, so please keep the old kernel for those.",
    ),
    "wide-padding": Padding(
        index=lambda lane, stride: lane * stride,
        is_wide=True,
        fewest=4,
        question="Each lane takes 4 neighbouring banks. How far along should each row start, so "
        "that 8 lanes cover all 32?",
        working="Each row stays aligned, and 8 lanes cover the 32 banks exactly. But single floats "
        "down a column now have a 4-way conflict. No padding suits both loads.",
    ),
}
