"""The exam's patches, in the order in which they are set."""

from companion.course.review_exam.fusion_patches import GATE, SCALES
from companion.course.review_exam.gemm_patches import QUICK_RETURN, ROW_BY_ROW
from companion.course.review_exam.grading import Question
from companion.course.review_exam.launch_patches import BLOCK_HEIGHT, BLOCK_WIDTH
from companion.course.review_exam.scatter_patches import ONE_UPDATE, REACH
from companion.course.review_exam.super_patches import FUSE_IN_SCOPE, SIMT
from companion.course.tasks import Task

PATCHES = {
    patch.name: patch
    for patch in (
        QUICK_RETURN, BLOCK_HEIGHT, REACH, FUSE_IN_SCOPE, SCALES,
        ONE_UPDATE, GATE, BLOCK_WIDTH, SIMT, ROW_BY_ROW,
    )
}  # fmt: skip
TASKS: dict[str, Task] = {name: Question(patch) for name, patch in PATCHES.items()}
