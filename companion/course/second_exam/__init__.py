"""Lesson 13, the second exam: what its notebook calls."""

from companion.course.review_exam.patch import Case
from companion.course.second_exam.pages import marks, score, show, try_input

__all__ = ["Case", "marks", "score", "show", "try_input"]
