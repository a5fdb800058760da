"""Taking answers down, and marking them. Taking one down never looks at the key."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol, TypeVar

from companion.course.feedback import Feedback, Status, not_yet
from companion.course.review_exam.key import KEY, LESSONS, Answer
from companion.course.review_exam.patch import InvalidCase, Rig, quoted
from companion.course.review_exam.trial import Finding, Trial
from companion.course.submissions import LATEST
from companion.course.tasks import Choice

FULL, UNPROVEN, MISSED, FALSE_ALARM = 2, 1, 0, -1
APPROVE, REQUEST = "approve", "request changes"
_VERDICTS = Choice({APPROVE: APPROVE, REQUEST: REQUEST})


class Proposal(Protocol):
    """What marking needs of a patch, in either exam."""

    @property
    def name(self) -> str: ...
    @property
    def title(self) -> str: ...
    @property
    def rig(self) -> Rig[Any]: ...


_Patch = TypeVar("_Patch")


@dataclass(frozen=True)
class Rules:
    """All that differs between the marking of one exam and another's."""

    prefix: str  # of its task ids
    prove: Callable[[Any, Any], Finding | None]  # given a patch and a learner's input
    key: Mapping[str, Answer]
    lessons: Mapping[str, str]  # the notebook that teaches each topic
    unproven: int  # the marks for objecting to a faulty patch with no proof
    missed: int  # and for approving it

    def find(self, patches: Mapping[str, _Patch], name: Any) -> _Patch:
        """By its name, or by its task id."""
        if isinstance(name, str) and (short := name.removeprefix(f"{self.prefix}.")) in patches:
            return patches[short]
        raise ValueError(f"there is no patch {quoted(name)}; there are {', '.join(patches)}")


RULES = Rules("exam", lambda patch, x: Trial(patch, x).finding, KEY, LESSONS, UNPROVEN, MISSED)


class Entry(NamedTuple):
    verdict: str
    finding: Finding | None = None


@dataclass(frozen=True)
class Question:
    patch: Proposal
    rules: Rules = RULES

    def read(self, verdict: Any, case: Any) -> Entry | Feedback:
        """The answer, or why it is none."""
        reply = _VERDICTS(verdict)
        if reply.status is not Status.NOTED:
            return reply
        if reply.message == APPROVE or case is None:
            return Entry(reply.message)
        try:
            return Entry(REQUEST, self.rules.prove(self.patch, case))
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


def sheet(patches: Iterable[Proposal], rules: Rules = RULES) -> dict[str, Entry | Feedback]:
    """What the notebook's variables say now, for each patch whose verdict's cell has been run."""
    return {
        patch.name: Question(patch, rules).read(*given.now(f"verdict_{number}", f"input_{number}"))
        for number, patch in enumerate(patches, 1)
        if (given := LATEST.get(f"{rules.prefix}.{patch.name}"))
    }


def mark(name: str, entry: Entry, rules: Rules = RULES) -> tuple[int, str]:
    """The marks for one answer, and the reason."""
    is_correct = rules.key[name].fault is None
    if entry.verdict == APPROVE:
        return (
            (FULL, "You approved, rightly.") if is_correct else (rules.missed, "You approved it.")
        )
    if entry.finding:  # a run outranks the key
        return FULL, f"Your input proved {entry.finding.fault.value}: {entry.finding.evidence}."
    if is_correct:
        return FALSE_ALARM, "Your request was a false alarm."
    return rules.unproven, "You were right to object, but gave no input that shows it."
