"""What a task is worth. An exam has its own scale, and any other task is worth one mark."""

from functools import cache
from typing import Any

from companion.course.checker import check, tasks
from companion.course.feedback import Feedback, Status
from companion.course.guard import why_stopped
from companion.course.review_exam.grading import FULL, Question, mark


@cache
def is_exam(task_id: str) -> bool:
    return isinstance(tasks()[task_id], Question)


def most_marks(task_id: str) -> int:
    return FULL if is_exam(task_id) else 1


def marks_for(task_id: str, answers: tuple[Any, ...]) -> tuple[int, str | None]:
    """The marks, and the reason if the check had to stop the learner's code."""
    if isinstance(question := tasks()[task_id], Question):
        if isinstance(entry := question.read(*answers), Feedback):
            return 0, None
        rules = [question.rules] if hasattr(question, "rules") else []
        return mark(question.patch.name, entry, *rules)[0], None
    feedback = check(task_id, *answers)
    if feedback.status in (Status.PASSED, Status.NOTED):
        return 1, None
    return 0, why_stopped(feedback.message)
