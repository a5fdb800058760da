"""Notebook 14: its example, and the same cells aimed at a repository."""

import shutil

import pytest

from companion.course import build, own_review, shipping
from companion.emulator import CheckoutError, Commit
from companion.emulator.compilers import nvidia, shipped
from companion.emulator.routes.triton_text import has_triton
from tests.emulator.test_commits import git

(SOURCE,) = (path for path in build.sources() if path.stem.startswith("14"))
TRITON = """
import torch, triton, triton.language as tl

@triton.jit
def row_sums(x, sums, width):
    i = tl.arange(0, 1024)
    tl.store(sums + tl.program_id(0), tl.sum(tl.load(x + tl.program_id(0) * width + i MASK)))
"""


def report_of(shell, *changes):
    """The text to paste, from Run All after each (old, new) replacement."""
    cells = [x.source for x in build.generate(SOURCE, solved=False).cells if x.cell_type == "code"]
    assert sum("# EDIT" in cell for cell in cells) == 3
    for old, new in changes:
        assert any(old in cell and "# EDIT" in cell for cell in cells)
        cells = [cell.replace(old, new) for cell in cells]
    outputs = [shell(cell) for cell in cells]
    assert [x for each in outputs for x in each if x.output_type == "error"] == []
    return outputs[-2][0].text


def test_the_shipped_ptx_is_of_todays_example():
    have = {path.stem for path in (shipped.FOLDER / "own_review").glob("*.ptx")}
    assert have == set(shipping.needed("own_review")), "python -m companion.course.shipping"


def test_the_example_shows_what_its_prose_says_with_no_git_or_compiler(shell, monkeypatch):
    monkeypatch.setenv("PATH", "")
    monkeypatch.setattr(nvidia, "has_compiler", lambda: False)
    sound, ragged = report_of(shell).split("✗ 4 rows of 1,023")
    assert "fails 1 of 3" in sound and "differ" not in sound + ragged
    assert "after: **misaligned**" in ragged and "before: no findings" in ragged
    instructions = [x for x in sound.splitlines() if x.startswith("| PTX instructions")]
    assert len(instructions) == 2 and all("| -" in row for row in instructions)


@pytest.mark.skipif(not (has_triton() and shutil.which("git")), reason="it needs Triton and git")
def test_the_marked_cells_aim_it_at_a_fix_in_triton(shell, tmp_path):
    git(tmp_path, "init")
    for mask in "", ", i < width, 0.0":
        (tmp_path / "sums.py").write_text(TRITON.replace("MASK", mask))
        git(tmp_path, "add", ".")
        git(tmp_path, "commit", "-m", "Sum rows")
    text = report_of(
        shell,
        ("lesson.EXAMPLE", repr(str(tmp_path))),
        ('"before", "after"', '"HEAD^", "HEAD"'),
        ("row_sums.cu", "sums.py"),
        ("kernel[rows, 32]", "kernel[(rows,)]"),
    )
    assert "passes all 3" in text and text.count("before: **out of bounds**") == 2


def test_a_diff_shows_a_change_of_indentation_and_says_if_there_is_no_change(tmp_path):
    for name, indent in ("old", "    "), ("new", ""):
        (tmp_path / name).mkdir()
        (tmp_path / name / "k.py").write_text(f"for i in rows:\n    add(i)\n{indent}store()\n")
    old, new = Commit(tmp_path, "old"), Commit(tmp_path, "new")
    assert own_review.diff(old, new, "k.py").lines[2:] == [
        ("-", None, "    store()"),
        ("+", 3, "store()"),
    ]
    assert "the same in both" in repr(own_review.diff(new, new, "k.py"))


def test_a_kernel_that_moves_to_a_new_file(tmp_path):
    files = {"old/a.cu": "k", "old/b.h": "1", "old/c.h": "", "new/k.cuh": "k2", "new/b.h": "2"}
    for name, text in (files | {"new/c.h": ""}).items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
    old, new = Commit(tmp_path, "old"), Commit(tmp_path, "new")
    assert own_review.changed_files(old, new) == "changed b.h\nadded   k.cuh\nremoved a.cu"
    assert own_review.diff(old, new, "a.cu", "k.cuh").lines == [("-", None, "k"), ("+", 1, "k2")]
    with pytest.raises(CheckoutError, match=r"k\.cuh is in new, but not in old"):
        own_review.diff(old, new, "k.cuh")
    with pytest.raises(CheckoutError, match="old has no file"):
        own_review.diff(old, new, "nowhere.cu")
