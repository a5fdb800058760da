"""What the exam shows: a patch, a trial of one input, and the score."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from companion.course.feedback import Feedback, not_yet
from companion.course.guard import interruptible
from companion.course.review_exam import layout
from companion.course.review_exam.grading import REQUEST, Entry, sheet
from companion.course.review_exam.layout import Page, paragraph
from companion.course.review_exam.patch import InvalidCase
from companion.course.review_exam.scoring import hand_in_page, marks_of
from companion.course.second_exam.exercises import PATCHES, RULES
from companion.course.second_exam.trial import KernelSide, Trial
from companion.course.submissions import LATEST

SHOWN_VALUES = 4


def show(name: str) -> Page:
    """A patch as its author sent it. Its tests and its benchmark are run now."""
    patch = RULES.find(PATCHES, name)
    claim, diff = patch.claim, patch.old.diff(patch.new, patch.old.name)
    tests = ((case, KernelSide(patch, patch.new, case).misbehaves) for case in patch.tests)
    trial = Trial(patch, claim.before)
    counted = ((claim.before, side.counts[claim.count]) for side in (trial.old, trial.new))
    return Page(
        [
            paragraph(f"{patch.title}.", f"The author writes: “{patch.description}”"),
            f'<div style="margin-top:.8em">{diff._repr_html_()}</div>',
            paragraph(
                "The author's tests,",
                "run just now on the emulator. A test fails on a finding, or on a value that "
                "differs from NumPy's.",
            ),
            layout.results_of_tests(tests),
            paragraph("The author's benchmark:", f"{claim.count}, counted by the emulator."),
            layout.benchmark(*counted),
            paragraph("The author's claim.", str(claim)),
            paragraph("The kernel's contract.", patch.rig.about),
            layout.fields_table(patch.rig.fields),
        ]
    )


def _first_values(values: np.ndarray) -> str:
    shown = ", ".join(f"{value:.6g}" for value in values.flat[:SHOWN_VALUES])
    return shown + ", …" * (values.size > SHOWN_VALUES)


def _findings(side: KernelSide) -> str:
    return ", ".join(dict.fromkeys(f"`{x.kind}`" for x in side.run.findings)) or "none"


def _rows(old: KernelSide, new: KernelSide) -> Iterator[list[str]]:
    yield ["findings", _findings(old), _findings(new)]
    yield ["values, against float64", old.summary, new.summary]
    yield ["the first values", _first_values(old.got), _first_values(new.got)]
    for count, before in old.counts.items():
        if before or new.counts[count]:
            yield [count, f"{before:,}", f"{new.counts[count]:,}"]


def _in_detail(label: str, side: KernelSide) -> Iterator[str]:
    for finding in side.run.findings[:1]:
        yield paragraph(f"{label}:", finding.story)
    yield f"<details><summary>{label}, line by line</summary>{side.run._repr_html_()}</details>"


def _about_the_claim(trial: Trial) -> str:
    if not trial.is_claimed:
        return "The author's claim does not cover this input."
    count = trial.claim.count
    # It is rounded down, so that a near miss does not look as if it met the claim.
    ratio = math.floor(100 * trial.old.counts[count] / trial.new.counts[count]) / 100
    return (
        f"The author's claim covers this input. It is that the {count} {trial.claim.effect}, and "
        f"here the old count is {ratio:g}× the new."
    )


@interruptible()
def try_input(name: str, case: Any) -> Page | Feedback:
    """Run a `Case` on the kernel before and after a patch. It costs no marks."""
    patch = RULES.find(PATCHES, name)
    try:
        trial = Trial(patch, case)
    except InvalidCase as error:
        return not_yet(str(error))
    note = (
        f"In float64, the first values are {_first_values(trial.old.want)}\n"
        f"The counts are the emulator's. {_about_the_claim(trial)}"
    )
    return Page(
        [
            layout.comparison(_rows(trial.old, trial.new)),
            paragraph("", note),
            *_in_detail("Before", trial.old),
            *_in_detail("With the patch", trial.new),
        ]
    )


def _inputs_that_proved_nothing() -> Iterator[str]:
    entries = sheet(PATCHES.values(), RULES)
    for number, (name, patch) in enumerate(PATCHES.items(), 1):
        if entries.get(name) == Entry(REQUEST):
            _, case = LATEST[f"{RULES.prefix}.{name}"].now(f"verdict_{number}", f"input_{number}")
            if case is not None:
                why = Trial(patch, case).why_no_proof
                yield paragraph(f"Your input for patch {number}", f"proved nothing, because {why}.")


def score(hand_in: Any = False) -> Page | Feedback:
    """The marks and the reasons, for the patches that have been answered."""
    page = hand_in_page(PATCHES, RULES, hand_in)
    return Page([*page.parts, *_inputs_that_proved_nothing()]) if isinstance(page, Page) else page


def marks() -> dict[str, int]:
    """The marks that `score` would give now, by task id."""
    return marks_of(PATCHES, RULES)
