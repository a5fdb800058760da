"""Every kernel that the exam can need. No input asks for another: Triton's are all `general`."""

from companion.course.second_exam.exercises import PATCHES
from companion.course.second_exam.trial import Trial


def ship() -> None:
    for patch in PATCHES.values():
        Trial(patch, patch.tests[0])
