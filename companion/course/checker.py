"""`check`: finding a task by its id."""

import difflib
import importlib
import inspect
import sys
from typing import Any

from companion.course.feedback import Feedback, not_attempted
from companion.course.guard import interruptible
from companion.course.submissions import LATEST, Submission
from companion.course.tasks import Task

# A task's id is "<lesson>.<name>". Learners' notebooks hold these ids, so none may ever change.
LESSONS = {
    "start": "start_here",
    "gemm": "strided_gemm",
    "counts": "hit_counts",
    "launch": "launch_shapes",
    "fusion": "fusion_dispatch",
    "super": "super_kernels",
    "model": "real_model",
    "exam": "review_exam",
    "races": "races",
    "traffic": "memory_traffic",
    "offsets": "triton_offsets",
    "quant": "quantised_weights",
    "attention": "attention",
    "patches": "second_exam",
}


def tasks() -> dict[str, Task]:
    return {
        f"{lesson}.{name}": task
        for lesson, folder in LESSONS.items()
        for name, task in importlib.import_module(f"{__package__}.{folder}.exercises").TASKS.items()
    }


def check(task_id: str, *answers: Any) -> Feedback:
    """Grade an exercise. In a notebook, it shows the feedback. No answer makes it raise."""
    known = tasks()
    if task_id not in known:
        nearest = difflib.get_close_matches(str(task_id), known, n=1, cutoff=0)[0]
        raise ValueError(f"there is no task {task_id!r}; did you mean {nearest!r}?")
    wanted = len(inspect.signature(known[task_id]).parameters)
    if len(answers) != wanted:
        raise TypeError(f"{task_id} takes {wanted} answer(s) after its id, not {len(answers)}")
    LATEST[task_id] = Submission(answers, sys._getframe(1).f_globals)
    feedback = not_attempted("Replace each `...` with your answer, and run the cell again.")
    if all(answer is not ... for answer in answers):
        with interruptible():
            feedback = known[task_id](*answers)
    return feedback.shown_for(task_id)
