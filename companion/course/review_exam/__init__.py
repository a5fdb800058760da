"""Lesson 07, the review exam: what its notebook calls."""

from companion.course.reading import Markdown
from companion.course.review_exam.pages import score, show, try_input
from companion.course.review_exam.patch import Case
from companion.resources import DATA

__all__ = ["Case", "checklist", "score", "show", "try_input"]


def checklist() -> Markdown:
    return Markdown((DATA / "review-checklist.md").read_text(encoding="utf-8"))
