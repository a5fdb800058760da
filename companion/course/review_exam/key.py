"""The answers. If you are sitting the exam, stop reading here."""

from enum import Enum
from typing import NamedTuple

from companion.course.feedback import as_html
from companion.course.review_exam.trial import Fault


class Origin(NamedTuple):
    """The real change on which a patch is modelled."""

    repository: str  # as owner/name
    number: int
    story: str  # it follows the word "which"

    @property
    def html(self) -> str:
        address = f"https://github.com/{self.repository}/pull/{self.number}"
        label = f"{self.repository.partition('/')[2]} {self.number}"
        link = f'<a href="{address}" target="_blank">{label}</a>'
        return f"The patch is modelled on {link}, which {as_html(self.story)}"


class Answer(NamedTuple):
    fault: Enum | None  # None, if the patch is correct
    why: str
    section: str | None  # the heading to reread in its topic's lesson, or None for all of it
    origin: Origin | None = None


LESSONS = {
    "Strided GEMM": "01-strided-gemm",
    "Hit counts": "02-hit-counts",
    "Launch shapes": "03-launch-shapes",
    "Fusion dispatch": "04-fusion-dispatch",
    "Super kernels": "05-super-kernels",
}
KEY = {
    "quick-return": Answer(
        Fault.WRONG_RESULT,
        "With alpha = 0 and beta = 0, C must become zero, and the patch leaves it as it was. The "
        "author's test of that case starts from a C that is zero already.",
        "The change",
    ),
    "block-height": Answer(
        None,
        "The other argument of `min` still limits the block to 128 threads. The kernel already "
        "guards against spare rows, because the last block of a ragged array always had them.",
        "Break",
    ),
    "reach": Answer(
        Fault.MISLEADING_MEASUREMENT,
        "The saving depends on the highest index, not on the number of updates. The benchmark "
        "hits only the start of the row. With one update near its end, almost nothing is saved.",
        "Measure",
    ),
    "fuse-in-scope": Answer(
        Fault.HIDDEN_COST,
        "The super kernel has no code for the fused op, so that op is excluded and cuts its scope. "
        "With another op on each side of it, one launch becomes three.",
        "Break",
    ),
    "scales": Answer(
        Fault.WRONG_RESULT,
        "A later factor multiplies an earlier bias too, so biases do not simply add. In each of "
        "the author's tests, any factor that follows a bias is 1.",
        "Break",
    ),
    "one-update": Answer(
        None,
        "Any reduction of one value is that value. Nothing depends on a count, and there is no "
        "arithmetic to round, so the kernel needs neither hit counts nor widening.",
        "Build",
    ),
    "gate": Answer(
        None,
        "Of the patterns with this check, only `unary_mul` has a mul. Its kernel broadcasts `b` "
        "properly, and `chain` still refuses when it is the activation that is broadcast.",
        "Build",
    ),
    "block-width": Answer(
        Fault.HIDDEN_COST,
        "An odd length gets a block one thread wide, so the lanes of a warp read different "
        "rows, and their loads are not coalesced. The author tried only multiples of 8.",
        "Explore",
    ),
    "simt": Answer(
        Fault.MISLEADING_MEASUREMENT,
        "The benchmark runs the old code with no scope, so it credits the patch with all that "
        "super kernels save. With a scope on both sides, the patch saves just two launches.",
        "Measure",
    ),
    "row-by-row": Answer(
        Fault.HIDDEN_COST,
        "Each row's product reads all of B, so B is read M times where it was read once. The "
        "benchmark counts only temporaries, and it uses K = 2, where B is tiny.",
        "Go further",
    ),
}
