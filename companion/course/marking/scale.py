"""What a task is worth. An exam has its own scale, and any other task is worth one mark."""

import sys
from functools import cache
from typing import Any

from companion.course.checker import check, tasks
from companion.course.feedback import Feedback, Status
from companion.course.guard import why_stopped


@cache
def _exam(task_id: str) -> Any:
    """For an exam's question, the module that defines it, with its `mark` and its `FULL`."""
    task = tasks()[task_id]
    return sys.modules[type(task).__module__] if hasattr(task, "patch") else None


def is_exam(task_id: str) -> bool:
    return _exam(task_id) is not None


def most_marks(task_id: str) -> int:
    return _exam(task_id).FULL if is_exam(task_id) else 1


def marks_for(task_id: str, answers: tuple[Any, ...]) -> tuple[int, str | None]:
    """The marks, and the reason if the check had to stop the learner's code."""
    if exam := _exam(task_id):
        question: Any = tasks()[task_id]
        entry = question.read(*answers)
        return 0 if isinstance(entry, Feedback) else exam.mark(question.patch.name, entry)[0], None
    feedback = check(task_id, *answers)
    if feedback.status in (Status.PASSED, Status.NOTED):
        return 1, None
    return 0, why_stopped(feedback.message)
