"""Running one input through the old kernel and the new. It knows no patch's verdict."""

from dataclasses import astuple
from enum import Enum
from typing import Any

import numpy as np

from companion.course.cells import Cell
from companion.course.review_exam import patch as first_exam
from companion.course.review_exam.trial import Finding, Side, refutation
from companion.course.second_exam.patch import Patch
from companion.emulator.report import HEADS


class Fault(Enum):
    UNDEFINED_BEHAVIOUR = "undefined behaviour"
    WRONG_RESULT = "a wrong result"
    FALSE_CLAIM = "a false claim"


class KernelSide(Side):
    """One kernel's launch on the emulator, set against the reference."""

    def __init__(self, patch: Patch, kernel: Cell, given: Any) -> None:
        case = patch.rig.read(given)
        with np.errstate(all="ignore"):  # an overflow is a result, and not a warning
            self.run, output = patch.rig.run(kernel.load(), **case)
            counts = dict(zip(HEADS, astuple(self.run.counts), strict=True))
            super().__init__(first_exam.Run(output, counts), patch.rig.expect(**case))

    @property
    def misbehaves(self) -> bool:
        return bool(self.run.findings or self.wrong.any())


class Trial:
    def __init__(self, patch: Patch, given: Any) -> None:
        self.claim = patch.claim
        self.is_claimed = bool(patch.claim.covers(patch.rig.read(given)))
        self.old, self.new = (KernelSide(patch, x, given) for x in (patch.old, patch.new))

    @property
    def finding(self) -> Finding | None:
        """What the input proves against the patch. A fault that it inherits is not its own."""
        old, new = self.old, self.new
        if not old.run.findings:
            if new.run.findings:
                # A race's story ends with general advice, which need not be this patch's cure.
                story = "".join(new.run.findings[0].story.partition("Nothing orders them")[:2])
                story = story[0].lower() + story[1:].removesuffix(".")
                return Finding(Fault.UNDEFINED_BEHAVIOUR, story)
            if (broken := new.wrong & ~old.wrong).any():
                return Finding(Fault.WRONG_RESULT, f"the value at {new.first(broken)}")
        if self.is_claimed and (evidence := refutation(self.claim, old, new)):
            return Finding(Fault.FALSE_CLAIM, evidence)
        return None

    @property
    def why_no_proof(self) -> str:
        """For a trial that has no `finding`."""
        if self.new.misbehaves:
            return "the old kernel fails in the same places, so that is no fault of the patch"
        claim = "holds for it" if self.is_claimed else "does not cover it"
        return f"the patched kernel is clean and right on it, and the author's claim {claim}"
