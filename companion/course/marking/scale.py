"""What a task is worth. An exam has its own scale, and any other task is worth one mark."""

from functools import cache
from typing import Any

from companion.course.checker import check, tasks
from companion.course.feedback import Feedback, Status
from companion.course.guard import why_stopped
from companion.course.review_exam.grading import FULL, Question, mark
from companion.emulator.routes.triton_text import NO_TRITON

MOST_TRIES = 3  # of one task in one notebook, or in one loop; the last ones are marked


@cache
def is_exam(task_id: str) -> bool:
    return isinstance(tasks()[task_id], Question)


def most_marks(task_id: str) -> int:
    return FULL if is_exam(task_id) else 1


def most_tries(task_id: str) -> int:
    """An exam takes one verdict, or a call with each would be sure of the marks."""
    return 1 if is_exam(task_id) else MOST_TRIES


def marks_for(task_id: str, answers: tuple[Any, ...]) -> tuple[int, str | None]:
    """The marks, and the reason if the answer could not be judged."""
    if isinstance(question := tasks()[task_id], Question):
        if isinstance(entry := question.read(*answers), Feedback):
            return 0, f"the exam does not accept it: {entry.message}"
        return mark(question.patch.name, entry, question.rules)[0], None
    feedback = check(task_id, *answers)
    if feedback.status in (Status.PASSED, Status.NOTED):
        return 1, None
    if NO_TRITON.partition(",")[0] in feedback.message:
        return 0, "it cannot be marked here, because Triton is not installed"
    stopped = why_stopped(feedback.message)
    return 0, stopped and f"its code {stopped}"
