"""What the exam shows: a patch, a trial of one input, and the score."""

import html
import inspect
import json
import re
from collections.abc import Container, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from companion.course.feedback import Feedback, as_html, not_attempted, not_yet
from companion.course.reading import Diff, text_of
from companion.course.review_exam.exercises import PATCHES
from companion.course.review_exam.grading import FULL, Entry, mark, sheet
from companion.course.review_exam.key import KEY, LESSONS
from companion.course.review_exam.patch import REQUIRED, Case, InvalidCase, Patch, quoted
from companion.course.review_exam.trial import Trial, run_side
from companion.resources import NOTEBOOKS, PACKAGE


@dataclass(frozen=True, repr=False)
class Page:
    """It sets no colour for text, so it reads in any theme."""

    parts: Sequence[str]

    def _repr_html_(self) -> str:
        return (
            '<div class="tex2jax_ignore mathjax_ignore" style="max-width:62em;line-height:1.5">'
            f"{''.join(self.parts)}</div>"
        )

    def __repr__(self) -> str:
        lines = re.sub(r"</(p|pre|tr|span)>|<br>|<pre[^>]*>", "\n", "".join(self.parts))
        return html.unescape(re.sub(r"<[^>]+>", "", re.sub(r"</t[dh]>", " | ", lines))).strip()


def _paragraph(heading: str, text: str) -> str:
    return f'<p style="margin:.8em 0 .3em"><b>{as_html(heading)}</b> {as_html(text)}</p>'


def _code(text: str) -> str:
    return (
        '<pre style="margin:.4em 0;padding:.3em .6em;border:1px solid #8886;white-space:pre-wrap;'
        f'word-break:normal">{html.escape(text.rstrip())}</pre>'
    )


def _table(heads: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """The cells are HTML already."""

    def row(tag: str, cells: Sequence[str]) -> str:
        style = "text-align:left;vertical-align:top"
        return "<tr>" + "".join(f'<{tag} style="{style}">{x}</{tag}>' for x in cells) + "</tr>"

    body = "".join(row("td", cells) for cells in rows)
    return (
        '<table style="margin:.4em 0;table-layout:auto;font-size:inherit">'
        f"<thead>{row('th', heads)}</thead><tbody>{body}</tbody></table>"
    )


def written(case: Case) -> str:
    """As a learner would type it."""
    fields = ", ".join(f"{name}={value!r}" for name, value in case.items())
    return f"Case({fields})".replace("=nan", "=float('nan')").replace("'", '"')


def _named(name: Any) -> Patch:
    if isinstance(name, str) and name.removeprefix("exam.") in PATCHES:
        return PATCHES[name.removeprefix("exam.")]
    raise ValueError(f"there is no patch {quoted(name)}; there are {', '.join(PATCHES)}")


def diff_of(patch: Patch) -> Diff:
    file = Path(inspect.getfile(patch.old)).resolve().relative_to(PACKAGE).as_posix()
    header = text_of(patch.old).splitlines()[0].removeprefix("def ").removesuffix(":")
    return Diff(patch.old, patch.new, f"{file}: {header}")


def _tests(patch: Patch) -> str:
    failures = (run_side(patch, case, patched=True).wrong.any() for case in patch.tests)
    return "\n".join(
        f"{'FAILED' if failed else 'passed'}  {written(case)}"
        for case, failed in zip(patch.tests, failures, strict=True)
    )


def _benchmark(patch: Patch) -> str:
    claim = patch.claim
    sides = ("before", claim.before, False), ("after", claim.after or claim.before, True)
    return "\n".join(
        f"{label:6} {run_side(patch, case, patched=patched).counts[claim.count]:>9,}  "
        + written(case)
        for label, case, patched in sides
    )


def show(name: str) -> Page:
    """A patch as its author sent it. Its tests and its benchmark are run now."""
    patch = _named(name)
    context = (x if isinstance(x, str) else text_of(x) for x in patch.context)
    fields = [
        [
            f"<code>{name}</code>",
            as_html(field.meaning),
            as_html(field.allowed),
            "" if field.default is REQUIRED else as_html(f"`{field.default}`"),
        ]
        for name, field in patch.rig.fields.items()
    ]
    return Page(
        [
            _paragraph(f"{patch.title}.", f"The author writes: “{patch.description}”"),
            f'<div style="margin-top:.8em">{diff_of(patch)._repr_html_()}</div>',
            _paragraph("Around it.", patch.background),
            _code("\n\n".join(text.rstrip() for text in context)),
            _paragraph("The author's tests,", "run just now. Each checks values against NumPy."),
            _code(_tests(patch)),
            _paragraph("The author's benchmark:", f"{patch.claim.count}, modelled by counting."),
            _code(_benchmark(patch)),
            _paragraph("The author's claim.", str(patch.claim)),
            _paragraph("Your input.", patch.rig.about),
            _table(["Field", "Meaning", "Must be", "If left out"], fields),
        ]
    )


def try_input(name: str, case: Any) -> Page | Feedback:
    """Run a `Case` on the code before and after a patch. It costs no marks."""
    patch = _named(name)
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
            _table(["", "Before", "With the patch"], ([*map(as_html, row)] for row in rows)),
            _paragraph("", f"The counts are modelled. The author's claim {covers} this input."),
        ]
    )


def _link(topic: str, section: str) -> str:
    """To a cell, because JupyterLab cannot follow a link to a heading that has a "·" in it."""
    file = f"{LESSONS[topic]}.ipynb"
    cells = json.loads((NOTEBOOKS / file).read_text(encoding="utf-8"))["cells"]
    found = (x["id"] for x in cells if f"## {section} ·" in "".join(x["source"]))
    address = f"{file}#cell-id={next(found, '')}"
    return f'<a href="{address}">Lesson {LESSONS[topic][:2]}: {section}</a>'


def _topic_row(topic: str, marks: dict[str, int]) -> list[str]:
    names = [name for name, patch in PATCHES.items() if patch.rig.topic == topic]
    lost = [name for name in names if marks.get(name, FULL) < FULL]
    advice = [*dict.fromkeys(_link(topic, KEY[name].section) for name in lost)]
    if unanswered := sum(name not in marks for name in names):
        advice.append(f"{unanswered} not answered")
    total = sum(marks.get(name, 0) for name in names)
    return [topic, f"{total} of {FULL * len(names)}", "; ".join(advice) or "Nothing"]


def _numbers_outside(names: Container[str]) -> str:
    return ", ".join(str(number) for number, name in enumerate(PATCHES, 1) if name not in names)


def score(hand_in: Any = False) -> Page | Feedback:
    """The marks and the reasons, for the patches that have been answered."""
    run = sheet(PATCHES.values())
    answered = {name: entry for name, entry in run.items() if isinstance(entry, Entry)}
    request = ""
    if not_run := _numbers_outside(run):
        request = (
            f"No verdict's cell has run for patch {not_run} since this notebook was started, so "
            "any answer there is left out. Choose Run → Run All Cells to bring it in."
        )
    if hand_in is not True or not answered:
        left = f" Still open: {_numbers_outside(answered)}." * (0 < len(answered) < len(PATCHES))
        return not_attempted(
            request
            or f"You have answered {len(answered)} of {len(PATCHES)} patches.{left} When you have "
            "finished, set `hand_in = True`, with no quotes, and run this cell again."
        )
    marks, reasons = {}, []
    for number, (name, patch) in enumerate(PATCHES.items(), 1):
        if name in answered:
            (marks[name], reason), (fault, why, _) = mark(name, answered[name]), KEY[name]
            truth = f"It has {fault.value}." if fault else "It is correct."
            heading = f"{number}. {patch.title} ({marks[name]} of {FULL})."
            reasons.append(_paragraph(heading, f"{truth} {why}\n{reason}"))
    total = f"Your score is {sum(marks.values())} of {FULL * len(PATCHES)}"
    return Page(
        [
            _paragraph(f"{total}, so far." if request else f"{total}.", request),
            _table(["Topic", "Marks", "To reread"], (_topic_row(x, marks) for x in LESSONS)),
            *reasons,
        ]
    )
