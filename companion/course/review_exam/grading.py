"""Taking answers down, and marking them. Taking one down never looks at the key."""

from dataclasses import dataclass
from typing import Any, NamedTuple

from companion.course.feedback import Feedback, Status, not_yet
from companion.course.review_exam.key import KEY
from companion.course.review_exam.patch import InvalidCase, Patch
from companion.course.review_exam.trial import Finding, Trial
from companion.course.tasks import Choice

FULL, UNPROVEN, MISSED, FALSE_ALARM = 2, 1, 0, -1
APPROVE, REQUEST = "approve", "request changes"
_VERDICTS = Choice({APPROVE: APPROVE, REQUEST: REQUEST})


class Entry(NamedTuple):
    verdict: str
    finding: Finding | None = None


SHEET: dict[str, Entry] = {}  # the latest answer to each patch, since the notebook's kernel started


@dataclass(frozen=True)
class Question:
    patch: Patch

    def __call__(self, verdict: Any, case: Any) -> Feedback:
        SHEET.pop(self.patch.name, None)  # or a rejected answer would leave the last one standing
        reply = _VERDICTS(verdict)
        if reply.status is not Status.NOTED:
            return reply
        if reply.message == APPROVE:
            entry, note = Entry(APPROVE), "You approve."
        elif case is None:
            entry, note = Entry(REQUEST), "You request changes, with no input."
        else:
            try:
                entry = Entry(REQUEST, Trial(self.patch, case).finding)
            except InvalidCase as error:
                return not_yet(str(error))
            note = "You request changes, and your input has been run on both versions."
        SHEET[self.patch.name] = entry
        return Feedback(Status.NOTED, f"{note} It is marked when you hand in.")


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
