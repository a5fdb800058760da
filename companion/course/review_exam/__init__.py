"""Lesson 07, the review exam: what its notebook calls."""

from companion.course.reading import checklist
from companion.course.review_exam.pages import marks, score, show, try_input
from companion.course.review_exam.patch import Case

__all__ = ["Case", "checklist", "marks", "score", "show", "try_input"]
