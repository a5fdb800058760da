"""Running one input through the old code and the new. It knows no patch's verdict."""

from contextlib import nullcontext
from enum import Enum
from typing import Any, NamedTuple

import numpy as np

from companion.course.review_exam.patch import Claim, Expected, Patch, Run


class Fault(Enum):
    WRONG_RESULT = "a wrong result"
    HIDDEN_COST = "a hidden cost"
    MISLEADING_MEASUREMENT = "a misleading measurement"


class Finding(NamedTuple):
    fault: Enum  # each exam has its own kinds
    evidence: str


class Side:
    """One version's run, set against the reference."""

    def __init__(self, run: Run, expected: Expected) -> None:
        self.counts, self.detail = run.counts, run.detail
        self.got, self.want = run.values.astype(np.float64), expected.values
        is_same = (self.got == self.want) | (np.isnan(self.got) & np.isnan(self.want))
        is_near = np.isfinite(self.want) & (abs(self.got - self.want) <= expected.tolerance)
        self.wrong = ~(is_same | is_near)

    def first(self, among: np.ndarray) -> str:
        at = tuple(np.argwhere(among)[0].tolist())
        return f"{list(at)} is {self.got[at]:.6g}, and should be {self.want[at]:.6g}"

    @property
    def summary(self) -> str:
        if not self.wrong.any():
            return f"all {self.wrong.size:,} agree"
        return f"{self.wrong.sum():,} of {self.wrong.size:,} differ: {self.first(self.wrong)}"


def run_side(patch: Patch, given: Any, *, patched: bool) -> Side:
    case = patch.rig.read(given)
    with np.errstate(all="ignore"):  # a learner's NaN or overflow is data, not a warning
        with patch.applied() if patched else nullcontext():
            run = patch.rig.run(**case)
        return Side(run, patch.rig.expect(**case))


def refutation(claim: Claim, old: Side, new: Side) -> str | None:
    """How the counts fall short of a claim that covers their input, if they do."""
    before, after = old.counts[claim.count], new.counts[claim.count]
    if claim.holds(before, after):
        return None
    return (
        f"the {claim.count} are {before:,} before and {after:,} after, which is short of the claim "
        f"that they {claim.effect}"
    )


class Trial:
    def __init__(self, patch: Patch, given: Any) -> None:
        self.claim = patch.claim
        self.is_claimed = bool(patch.claim.covers(patch.rig.read(given)))
        self.old, self.new = (run_side(patch, given, patched=x) for x in (False, True))

    @property
    def finding(self) -> Finding | None:
        """What the input proves against the patch. A fault that it inherits is not its own."""
        if (broken := self.new.wrong & ~self.old.wrong).any():
            return Finding(Fault.WRONG_RESULT, f"the value at {self.new.first(broken)}")
        old, new = self.old.counts, self.new.counts
        if risen := [name for name in old if new[name] > old[name]]:
            rises = (f"the {name} rise from {old[name]:,} to {new[name]:,}" for name in risen)
            return Finding(Fault.HIDDEN_COST, ", and ".join(rises))
        if self.is_claimed and (evidence := refutation(self.claim, self.old, self.new)):
            return Finding(Fault.MISLEADING_MEASUREMENT, evidence)
        return None
