"""The exam's patches, in the order in which they are set, and how they are marked."""

from companion.course.review_exam.grading import Question, Rules
from companion.course.second_exam.key import KEY, LESSONS
from companion.course.second_exam.patches import (
    apply_mask,
    column_sums,
    key_scores,
    log_sum_exp,
    route,
    running_total,
    short_filter,
    solve,
    store_keys,
    unpack,
)
from companion.course.second_exam.trial import Trial
from companion.course.tasks import Task

PATCHES = {
    module.PATCH.name: module.PATCH
    for module in (
        column_sums, solve, key_scores, store_keys, unpack,
        log_sum_exp, short_filter, route, apply_mask, running_total,
    )
}  # fmt: skip
# An objection earns nothing without a proof, but it still beats letting a fault in.
RULES = Rules(
    "patches", lambda patch, case: Trial(patch, case).finding, KEY, LESSONS, unproven=0, missed=-1
)
TASKS: dict[str, Task] = {name: Question(patch, RULES) for name, patch in PATCHES.items()}
