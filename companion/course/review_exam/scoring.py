"""Handing in either exam: the marks, and the page that explains them."""

import contextlib
import json
from collections.abc import Container, Mapping
from pathlib import Path
from typing import Any
from urllib.parse import quote

from companion.course.feedback import Feedback, not_attempted
from companion.course.review_exam.grading import FULL, Entry, Proposal, Rules, mark, sheet
from companion.course.review_exam.layout import Page, paragraph, table
from companion.resources import NOTEBOOKS

Patches = Mapping[str, Proposal]


def marks_of(patches: Patches, rules: Rules) -> dict[str, int]:
    """By task id, for each patch that has been answered, whether or not it was handed in."""
    return {
        f"{rules.prefix}.{name}": mark(name, entry, rules)[0]
        for name, entry in sheet(patches.values(), rules).items()
        if isinstance(entry, Entry)
    }


def _link(lesson: str, section: str | None) -> str:
    """To a cell, because JupyterLab cannot follow a link to a heading that has a "·" in it."""
    file = f"{lesson}.ipynb"
    if section is None:
        return f'<a href="{file}">Lesson {lesson[:2]}</a>'
    # The link opens the learner's copy, whose cells have the ids of the release that it came from.
    copy, cell_id = Path(file) if Path(file).exists() else NOTEBOOKS / file, ""
    with contextlib.suppress(OSError, ValueError, LookupError, TypeError):  # if it is damaged
        cells = json.loads(copy.read_bytes())["cells"]
        found = (x["id"] for x in cells if f"## {section} ·" in "".join(x["source"]))
        cell_id = quote(next(found, ""))
    return f'<a href="{file}#cell-id={cell_id}">Lesson {lesson[:2]}: {section}</a>'


def _topic_row(topic: str, patches: Patches, rules: Rules, marks: dict[str, int]) -> list[str]:
    names = [name for name, patch in patches.items() if patch.rig.topic == topic]
    lost = [name for name in names if marks.get(name, FULL) < FULL]
    advice = [*dict.fromkeys(_link(rules.lessons[topic], rules.key[x].section) for x in lost)]
    if unanswered := sum(name not in marks for name in names):
        advice.append(f"{unanswered} not answered")
    total = sum(marks.get(name, 0) for name in names)
    return [topic, f"{total} of {FULL * len(names)}", "; ".join(advice) or "Nothing"]


def _numbers_outside(patches: Patches, names: Container[str]) -> str:
    return ", ".join(str(number) for number, name in enumerate(patches, 1) if name not in names)


def hand_in_page(patches: Patches, rules: Rules, hand_in: Any) -> Page | Feedback:
    run = sheet(patches.values(), rules)
    answered = {name: entry for name, entry in run.items() if isinstance(entry, Entry)}
    request = ""
    if not_run := _numbers_outside(patches, run):
        request = (
            f"No verdict's cell has run for patch {not_run} since this notebook was started, so "
            "any answer there is left out. Choose Run → Run All Cells to bring it in."
        )
    if hand_in is not True or not answered:
        is_under_way = 0 < len(answered) < len(patches)
        left = f" Still open: {_numbers_outside(patches, answered)}." * is_under_way
        return not_attempted(
            request
            or f"You have answered {len(answered)} of {len(patches)} patches.{left} When you have "
            "finished, set `hand_in = True`, with no quotes, and run this cell again."
        )
    marks, reasons = {}, []
    for number, (name, patch) in enumerate(patches.items(), 1):
        if name in answered:
            (marks[name], reason), answer = mark(name, answered[name], rules), rules.key[name]
            truth = f"It has {answer.fault.value}." if answer.fault else "It is correct."
            heading = f"{number}. {patch.title} ({marks[name]} of {FULL})."
            origin = f"<br>{answer.origin.html}" if answer.origin else ""
            reasons.append(paragraph(heading, f"{truth} {answer.why}\n{reason}", origin))
    total = f"Your score is {sum(marks.values())} of {FULL * len(patches)}"
    topics = (_topic_row(topic, patches, rules, marks) for topic in rules.lessons)
    return Page(
        [
            paragraph(f"{total}, so far." if request else f"{total}.", request),
            table(["Topic", "Marks", "To reread"], topics),
            *reasons,
        ]
    )
