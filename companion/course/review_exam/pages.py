"""What the exam shows: a patch, a trial of one input, and the score."""

import inspect
from pathlib import Path
from typing import Any

from companion.course.feedback import Feedback, not_yet
from companion.course.reading import Diff, text_of
from companion.course.review_exam import layout
from companion.course.review_exam.exercises import PATCHES
from companion.course.review_exam.grading import RULES
from companion.course.review_exam.layout import Page, paragraph
from companion.course.review_exam.patch import Fields, InvalidCase, Patch
from companion.course.review_exam.scoring import hand_in_page, marks_of
from companion.course.review_exam.trial import Trial, run_side
from companion.resources import PACKAGE

written = layout.written  # it was released under this module's name


def diff_of(patch: Patch) -> Diff:
    file = Path(inspect.getfile(patch.old)).resolve().relative_to(PACKAGE).as_posix()
    header = text_of(patch.old).splitlines()[0].removeprefix("def ").removesuffix(":")
    return Diff(patch.old, patch.new, f"{file}: {header}")


def _benchmark(patch: Patch) -> str:
    claim = patch.claim

    def counted(case: Fields, *, patched: bool) -> tuple[Fields, int]:
        return case, run_side(patch, case, patched=patched).counts[claim.count]

    return layout.benchmark(
        counted(claim.before, patched=False), counted(claim.after or claim.before, patched=True)
    )


def show(name: str) -> Page:
    """A patch as its author sent it. Its tests and its benchmark are run now."""
    patch = RULES.find(PATCHES, name)
    context = (x if isinstance(x, str) else text_of(x) for x in patch.context)
    tests = ((x, run_side(patch, x, patched=True).wrong.any()) for x in patch.tests)
    return Page(
        [
            paragraph(f"{patch.title}.", f"The author writes: “{patch.description}”"),
            f'<div style="margin-top:.8em">{diff_of(patch)._repr_html_()}</div>',
            paragraph("The surrounding code.", patch.background),
            layout.code("\n\n".join(text.rstrip() for text in context)),
            paragraph("The author's tests,", "run just now. Each checks values against NumPy."),
            layout.results_of_tests(tests),
            paragraph("The author's benchmark:", f"{patch.claim.count}, modelled by counting."),
            _benchmark(patch),
            paragraph("The author's claim.", str(patch.claim)),
            paragraph("Your input.", patch.rig.about),
            layout.fields_table(patch.rig.fields),
        ]
    )


def try_input(name: str, case: Any) -> Page | Feedback:
    """Run a `Case` on the code before and after a patch. It costs no marks."""
    patch = RULES.find(PATCHES, name)
    try:
        trial = Trial(patch, case)
    except InvalidCase as error:
        return not_yet(str(error))
    old, new = trial.old, trial.new
    rows = [["values, against float64", old.summary, new.summary]]
    rows += [[count, f"{old.counts[count]:,}", f"{new.counts[count]:,}"] for count in old.counts]
    rows += [["what was launched", old.detail, new.detail]] if old.detail else []
    covers = "covers" if trial.is_claimed else "does not cover"
    return Page(
        [
            layout.comparison(rows),
            paragraph("", f"The counts are modelled. The author's claim {covers} this input."),
        ]
    )


def score(hand_in: Any = False) -> Page | Feedback:
    """The marks and the reasons, for the patches that have been answered."""
    return hand_in_page(PATCHES, RULES, hand_in)


def marks() -> dict[str, int]:
    """The marks that `score` would give now, by task id."""
    return marks_of(PATCHES, RULES)
