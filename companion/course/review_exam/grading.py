"""Taking answers down, and marking them. Taking one down never looks at the key."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple

from companion.course.feedback import Feedback, Status, not_yet
from companion.course.review_exam.key import KEY
from companion.course.review_exam.patch import InvalidCase, Patch
from companion.course.review_exam.trial import Finding, Trial
from companion.course.submissions import LATEST
from companion.course.tasks import Choice

FULL, UNPROVEN, MISSED, FALSE_ALARM = 2, 1, 0, -1
APPROVE, REQUEST = "approve", "request changes"
_VERDICTS = Choice({APPROVE: APPROVE, REQUEST: REQUEST})


class Entry(NamedTuple):
    verdict: str
    finding: Finding | None = None


@dataclass(frozen=True)
class Question:
    patch: Patch

    def read(self, verdict: Any, case: Any) -> Entry | Feedback:
        """The answer, or why it is none."""
        reply = _VERDICTS(verdict)
        if reply.status is not Status.NOTED:
            return reply
        if reply.message == APPROVE or case is None:
            return Entry(reply.message)
        try:
            return Entry(REQUEST, Trial(self.patch, case).finding)
        except InvalidCase as error:
            return not_yet(str(error))

    def __call__(self, verdict: Any, case: Any) -> Feedback:
        if isinstance(entry := self.read(verdict, case), Feedback):
            return entry
        note = "You request changes, and your input has been run on both versions."
        if entry.verdict == APPROVE:
            note = "You approve."
        elif case is None:
            note = "You request changes, with no input."
        return Feedback(Status.NOTED, f"{note} It is marked when you hand in.")


def sheet(patches: Iterable[Patch]) -> dict[str, Entry | Feedback]:
    """What the notebook's variables say now, for each patch whose verdict's cell has been run."""
    return {
        patch.name: Question(patch).read(*given.now(f"verdict_{number}", f"input_{number}"))
        for number, patch in enumerate(patches, 1)
        if (given := LATEST.get(f"exam.{patch.name}"))
    }


def mark(name: str, entry: Entry) -> tuple[int, str]:
    """The marks for one answer, and the reason."""
    is_correct = KEY[name].fault is None
    if entry.verdict == APPROVE:
        return (FULL, "You approved, rightly.") if is_correct else (MISSED, "You approved it.")
    if entry.finding:  # a run outranks the key
        return FULL, f"Your input proved {entry.finding.fault.value}: {entry.finding.evidence}."
    if is_correct:
        return FALSE_ALARM, "Your request was a false alarm."
    return UNPROVEN, "You were right to object, but gave no input that shows it."
