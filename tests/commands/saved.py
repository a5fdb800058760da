"""Learners' notebooks, made by editing the delivered ones."""

import csv
import json

from companion.resources import NOTEBOOKS

START, EXAM, RACES = "00-start-here.ipynb", "07-review-exam.ipynb", "08-races.ipynb"


def code_cell(text):
    return {"cell_type": "code", "metadata": {}, "source": text, "outputs": []}


def save(path, *changes, lesson=None, first=()):
    """The lesson after each (old, new) replacement, with the cells `first` added at its top."""
    notebook = json.loads((NOTEBOOKS / (lesson or path.name)).read_bytes())
    for old, new in changes:
        cells = (cell for cell in notebook["cells"] if cell["cell_type"] == "code")
        (cell,) = (cell for cell in cells if old in "".join(cell["source"]))
        cell["source"] = "".join(cell["source"]).replace(old, new)
    notebook["cells"][:0] = map(code_cell, first)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(notebook, indent=1), "utf-8")


def write(path, *cells):
    """A notebook of only those cells."""
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps({"cells": [*map(code_cell, cells)]}), "utf-8")


def rows(path):
    """By the folder's name, and then by the first two characters of a column's heading."""
    with path.open(encoding="utf-8-sig", newline="") as file:
        heads, *body = csv.reader(file)
    keys = [head[:2] if head[0].isdigit() else head.split()[0] for head in heads]
    return {row[0]: dict(zip(keys, row, strict=True)) for row in body}
