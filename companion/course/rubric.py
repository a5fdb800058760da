"""Checking a review comment for the three things that let an author act on it."""

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from companion.course.feedback import Feedback, Status, not_attempted, not_yet, passed
from companion.course.tasks import Choice

FEWEST_WORDS, MOST_CHARACTERS, MOST_LINES_NAMED = 15, 4000, 6
LONGEST_RANGE = 20  # of lines; a longer one points nowhere
# Ways to say that a result is not the right one.
SPOILT = (
    r"wrong|incorrect|corrupt|overwr|clobber|garbage|stale|determinis|\bbad\b|spoil|invalid"
    r"|inaccurate|mismatch|\bnans?\b|\bruin|\bskew|\bmix|\b(is|are|be|comes? out) off\b"
    r"|(not|n't) (\w+ ){0,2}(right|correct|properly|match)|unreliable|unpredictable"
)
_NUMBER = r"\d{1,4}\b"
_NO_UNIT = r"(?! *(?:threads|warps|blocks|rows|values|elements|matrices|[×x*] *\d))"
_THROUGH = r"(?:[-–—]|\.\.+|to|through)"
_LINES = re.compile(
    r"(\bbetween +)?(?:\blines?(?: +(?:no\.?|numbers?))?:?|\bln?|\.(?:cu|py|triton):)[ #]*"
    rf"({_NUMBER}(?: *(?:,? and|,? or|[/,&]|{_THROUGH}) *(?:l|line )?{_NUMBER}{_NO_UNIT})*)",
    re.IGNORECASE,
)
_PLACE = re.compile(rf"(\d+)(?: *{_THROUGH} *(?:l|line )?(\d+))?", re.IGNORECASE)


class Point(NamedTuple):
    pattern: str  # that a comment which makes the point is sure to match
    missing: str  # what to add, if it does not


def places_named(comment: str) -> set[range]:
    """Each is one line, or a range of them."""
    places = set()
    for between, listed in _LINES.findall(comment):
        for ends in _PLACE.findall(listed.replace("and", "to", 1) if between else listed):
            numbers = [int(end) for end in ends if end]
            places.add(range(min(numbers), max(numbers) + 1))
    return places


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
        named, points = (
            places_named(comment),
            {"input": self.input, "consequence": self.consequence},
        )
        lacks = [
            f"The {name}: {point.missing}"
            for name, point in points.items()
            if not re.search(point.pattern, comment, re.IGNORECASE | re.DOTALL)
        ]
        if not named:
            return ['The line: say where, by its number, as in "line 12".', *lacks]
        if len(named) > MOST_LINES_NAMED:
            return [f"The line: you name {len(named)}. Keep the few that matter.", *lacks]
        holding = [place for place in named if any(line in place for line in self.lines)]
        if not holding:
            return ["The line: the fault is at none of those that you name.", *lacks]
        if min(map(len, holding)) > LONGEST_RANGE:
            return ["The line: that range is too wide. Name the few that matter.", *lacks]
        return lacks

    def __call__(self, verdict: Any, comment: Any) -> Feedback:
        reply = Choice(self.replies, self.right)(verdict)
        if reply.status is Status.NOT_YET:
            return reply
        if comment is None or (isinstance(comment, str) and not comment.strip()):
            return not_attempted("Write your comment to the author, as a string.")
        if not isinstance(comment, str):
            return not_yet("Give your comment as one string, between triple quotes.")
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
