"""The two verdicts that every lesson asks for: one on sight, and one with evidence."""

import re
from dataclasses import dataclass
from typing import Any

from companion.course.feedback import Feedback, Status, not_attempted, not_yet
from companion.course.tasks import Choice

FIRST_VERDICT = Choice(
    {
        "approve": "Keep it in mind. You will judge again once you have evidence.",
        "request changes": "Keep your reason in mind, and see whether the evidence bears it out.",
    }
)


@dataclass(frozen=True)
class Review:
    """A verdict and a comment. Either verdict can be defended, so each has a reply."""

    if_approved: str  # both follow the words "Your verdict is"
    if_changes_requested: str
    evidence: str = r"\d"  # a pattern that a comment with an input or a timing is sure to match
    missing: str = "Your comment has no digits in it. Give an input to try, or a timing."

    def __call__(self, verdict: Any, comment: Any) -> Feedback:
        replies = {"approve": self.if_approved, "request changes": self.if_changes_requested}
        reply = Choice(replies)(verdict)
        if reply.status is not Status.NOTED:
            return reply
        if not isinstance(comment, str) or not comment.strip():
            return not_attempted("Write your comment to the author, as a string.")
        if not re.search(self.evidence, comment, re.IGNORECASE):
            return not_yet(self.missing)
        return Feedback(
            Status.NOTED,
            f"Your verdict is {reply.message}\nYour comment has not been graded, because it is "
            "prose. Ask three things of it yourself. Could the author reproduce it? Does it say "
            "what happens and what should? Is it clear whether it blocks the merge?",
        )
