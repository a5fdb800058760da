"""Checking a review comment for the three things that let an author act on it."""

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from companion.course.feedback import Feedback, Status, not_attempted, not_yet, passed
from companion.course.tasks import Choice

FEWEST_WORDS, MOST_CHARACTERS, MOST_LINES_NAMED = 15, 4000, 6
_NUMBER = r"\d+\b(?! *(?:threads|warps|blocks|rows|values|elements|[×x*] *\d))"
_LINES = re.compile(
    rf"(?:\blines?|\bl|\.(?:cu|py):)[ #]*({_NUMBER}(?: *(?:,? and|[-–/,&]|to) *l?{_NUMBER})*)",
    re.IGNORECASE,
)


class Point(NamedTuple):
    pattern: str  # that a comment which makes the point is sure to match
    missing: str  # what to add, if it does not


def lines_named(comment: str) -> set[int]:
    return {int(x) for listed in _LINES.findall(comment) for x in re.findall(r"\d+", listed)}


@dataclass(frozen=True)
class Rubric:
    """A verdict, and a comment that names a line, an input and a consequence."""

    replies: Mapping[str, str]  # to "approve" and to "request changes"
    right: str | None  # None if either can be defended
    lines: Collection[int]  # any one of which will do
    input: Point
    consequence: Point
    model: str

    def missing(self, comment: str) -> list[str]:
        named, points = lines_named(comment), {"input": self.input, "consequence": self.consequence}
        lacks = [
            f"The {name}: {point.missing}"
            for name, point in points.items()
            if not re.search(point.pattern, comment, re.IGNORECASE | re.DOTALL)
        ]
        if not named:
            return ['The line: say where, by its number, as in "line 12".', *lacks]
        if len(named) > MOST_LINES_NAMED:
            return [f"The line: you name {len(named)}. Keep the few that matter.", *lacks]
        if not named & set(self.lines):
            return ["The line: the fault is at none of those that you name.", *lacks]
        return lacks

    def __call__(self, verdict: Any, comment: Any) -> Feedback:
        reply = Choice(self.replies, self.right)(verdict)
        if reply.status is Status.NOT_YET:
            return reply
        if not isinstance(comment, str) or not comment.strip():
            return not_attempted("Write your comment to the author, as a string.")
        if len(comment) > MOST_CHARACTERS:
            return not_yet(
                f"Keep it under {MOST_CHARACTERS:,} characters. A few sentences will do."
            )
        if lacks := self.missing(comment):
            return not_yet("\n".join(["The check could not find these in your comment.", *lacks]))
        if len(comment.split()) < FEWEST_WORDS:
            return not_yet(
                "The parts are there. Now join them in sentences that an author can follow."
            )
        return passed(
            f"{reply.message}\nYour comment names a line, an input and a consequence. The check "
            "only looks for those words: it cannot tell whether your reasoning is right, or your "
            f"tone fair. Compare it with ours.\n\n{self.model}"
        )
