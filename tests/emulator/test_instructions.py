"""Every form of instruction, against the answers that `record.py` took from a real GPU."""

import re
from pathlib import Path

import numpy as np
import pytest

from companion.emulator import load
from companion.emulator.instructions.table import TABLE
from tests.devices import needs_gpu
from tests.emulator import forms, harness
from tests.emulator.operands import BLOCKS, FLOATS, THREADS, width_of

RECORDED = np.load(Path(__file__).with_name("recorded") / "forms.npz")
EXACT = [x for family in forms.families().values() for x in family if x not in forms.APPROXIMATE]
DIGESTS = dict(zip(EXACT, map(bytes, RECORDED["digests"]), strict=True))
each_exact_family = pytest.mark.parametrize("family", [*forms.families()][:-1])


def emulate(ptx, *arguments):
    assert load(ptx)[BLOCKS, THREADS](*arguments).findings == []


def disagreeing(results):
    return [form for form, rows in results.items() if harness.digest(form, rows) != DIGESTS[form]]


@each_exact_family
def test_results_are_a_gpus_bit_for_bit(family):
    assert disagreeing(harness.results_of(forms.families()[family], emulate)) == []


@needs_gpu
@each_exact_family
def test_this_gpu_agrees_with_the_recording(family):
    from tests.emulator.record import forms_on_gpu

    assert disagreeing(forms_on_gpu(forms.families()[family])) == []


def as_floats(bits, kind):
    with np.errstate(invalid="ignore"):
        held = bits.astype(f"u{width_of(kind) // 8}")
        return held.view(FLOATS[kind.removesuffix("x2")]).astype(float)


def test_approximations_are_within_the_manuals_bounds():
    results = harness.results_of([*forms.APPROXIMATE], emulate)
    for form, theirs in zip(forms.APPROXIMATE, RECORDED["approximate"], strict=True):
        (kind,), (relative, absolute) = harness.result_kinds(form), forms.APPROXIMATE[form]
        got, want = as_floats(results[form][0], kind), as_floats(theirs, kind)
        np.testing.assert_allclose(got, want, relative, absolute, err_msg=form)


def test_every_opcode_that_computes_has_a_form():
    """The others steer or order, and `test_programs.py` runs those."""
    text = " ".join(x for family in forms.families().values() for x in family)
    others = "bra brx call ret exit trap fence ldu index nanosleep prefetch prefetchu createpolicy"
    assert {*TABLE} - {*re.findall(r"(?:^|; ?)([a-z]\w*)\.", text)} == {*others.split()}
