"""`docs/emulator.md` says only what is so: its examples run, and its figures are the recorded ones.

A block marked `python` or `cpp` is a notebook's cell, and a `text` block after it is its output.
"""

import ast
import json
import re
from dataclasses import fields
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from companion.emulator import limits
from companion.emulator.magic import run_kernel_cell
from companion.emulator.options import Options
from tests.emulator.faults import PAIRS
from tests.emulator.operands import LANES

ROOT, RECORDED = Path(__file__).parents[2], Path(__file__).with_name("recorded")
MANUAL = (ROOT / "docs" / "emulator.md").read_text(encoding="utf-8")
README = (ROOT / "README.md").read_text(encoding="utf-8")
PROSE = " ".join(MANUAL.split())
FAULTS = json.loads((RECORDED / "faults.json").read_bytes())
CELL = re.compile(r"```(?:python|cpp)\n(.*?)```(?:\n\n```text\n(.*?)```)?", re.DOTALL)


def section(title):
    return re.search(rf"^#+ {re.escape(title)}\n(.*?)(?=^#+ |\Z)", MANUAL, re.M | re.S)[1]


def run_cell(code, names):
    """Gives the value of its last line, as a notebook would."""
    if code.startswith("%%cuda"):
        line, _, cell = code.removeprefix("%%cuda").partition("\n")
        return run_kernel_cell(SimpleNamespace(user_ns=names), "cuda", line, cell)
    statements = ast.parse(code).body
    last = statements.pop().value if isinstance(statements[-1], ast.Expr) else None
    exec(compile(ast.Module(statements, []), "<cell>", "exec"), names)
    return last and eval(ast.unparse(last), names)


@pytest.fixture(scope="module")
def first_run(cpp):
    """The names that the later examples may use."""
    names = {}
    for code, _ in CELL.findall(section("A first run")):
        run_cell(code, names)
    return names


@pytest.mark.parametrize("page", [MANUAL, README.partition("\n## ")[0]], ids=["manual", "README"])
def test_each_example_gives_the_output_that_is_shown(cpp, page):
    names = {}
    assert CELL.search(page)
    for code, shown in CELL.findall(page):
        value = run_cell(code, names)
        assert ("" if value is None else repr(value)).split() == shown.split()


@pytest.mark.parametrize("kind", sorted({pair.kind for pair in PAIRS}))
def test_each_finding_has_an_example_and_a_fix(first_run, kind):
    text = section(f"`{kind}`")
    code = CELL.search(text)[1]
    old, new = re.search(r"To fix it, replace `(.+?)` with `(.+?)`", text).groups()
    assert [finding.kind for finding in run_cell(code, first_run)] == [kind]
    assert run_cell(code.replace(old, new), first_run) == []


def on_the_plain_gpu(pair):
    faulty, fixed = (FAULTS[pair.name][version]["plain"] for version in ("faulty", "fixed"))
    if faulty.startswith("result"):
        return "Same result" if faulty == fixed else "Wrong result"
    return "Hangs" if faulty == "hangs" else "CUDA error"


def row_for(pair):
    ending, tools = on_the_plain_gpu(pair), ", ".join(FAULTS[pair.name]["faulty"]["tools"])
    sanitizer = "Not run" if ending == "Hangs" else tools or "Nothing"
    return f"| {pair.name} | `{pair.kind}` | {sanitizer} | {ending} |"


def test_the_table_of_faults_is_the_recorded_one():
    rows = re.findall(r"^\| .*", section("Faults, beside compute-sanitizer"), re.MULTILINE)
    assert rows[1:] == [row_for(pair) for pair in PAIRS]
    assert not any(FAULTS[pair.name]["fixed"]["tools"] for pair in PAIRS)


def test_the_figures_are_the_recorded_ones():
    forms, counts = np.load(RECORDED / "forms.npz"), (RECORDED / "counts.json").read_bytes()
    launches, endings = json.loads(counts), [on_the_plain_gpu(pair) for pair in PAIRS]
    (device,) = {str(forms["device"]), launches.pop("device"), FAULTS["device"]}
    reported = sum(bool(FAULTS[pair.name]["faulty"]["tools"]) for pair in PAIRS)
    for claim in (
        f"recordings from an {device}",
        f"on {LANES:,} sets",
        f"{len(forms['digests']):,} forms agree",
        f"other {len(forms['approximate'])} are approximate",
        f"On {len(launches)} launches",
        f"has {len(PAIRS)} faulty kernels",
        f"names all {len(PAIRS)} faults",
        f"compute-sanitizer {FAULTS['sanitizer']} reports {reported} of them",
        f"the {endings.count('Hangs')} kernels that hang",
        f"{endings.count('Same result')} of the faulty kernels gave the same result",
    ):
        assert claim in PROSE


def test_every_limit_is_stated():
    text = section("Limits")
    for name, value in vars(limits).items():
        if name.endswith("_BYTES"):
            power = (value.bit_length() - 1) // 10
            assert f" {value >> 10 * power} {' KMG'[power]}iB" in text, name
        elif name.isupper():
            for each in value.values() if isinstance(value, dict) else [value]:
                assert re.search(rf"\s{each:,}[\s.]", text), name


def test_every_keyword_is_stated():
    keywords = re.findall(r"^\| `(\w+)` \|", section("Launching"), re.MULTILINE)
    assert keywords == [field.name for field in fields(Options)]


def test_the_map_and_the_sample_entry_are_the_codes():
    package = ROOT / "companion" / "emulator"
    parts = re.findall(r"`(\w+(?:/|\.py))`", section("Inside"))
    assert parts and all((package / part).exists() for part in parts)
    entry = re.search(r"```py\n(.*?)```", section("Adding an instruction"), re.DOTALL)[1]
    assert entry in (package / "instructions" / "integer.py").read_text(encoding="utf-8")
