import numpy as np
import pytest

from companion import llama
from companion.bench import results
from companion.course import check
from companion.course import real_model as lesson
from companion.course.checker import tasks
from companion.course.feedback import Status
from companion.course.real_model import counts
from companion.llama.changes import SEPARATE
from companion.llama.model import SMALL
from companion.llama.network import cache_shape


def moved(launches):
    return sum(each.bytes_moved for each in launches)


def tally_once(logits, tokens, penalty):
    tally = np.zeros(len(logits))
    tally[tokens] += 1
    return logits - penalty * tally


def in_place(logits, tokens, penalty):
    np.subtract.at(logits, tokens, penalty)
    return logits


@pytest.mark.parametrize(
    ("task", "answer"),
    [
        ("predict", lambda d, launch, rate: len(d) * launch + moved(d) / rate),
        ("overall", lambda share, gain: gain / (gain - share * gain + share)),
        ("penalty", lambda x, tokens, p: x - p * np.bincount(tokens, minlength=len(x))),
        ("penalty", lambda x, tokens, p: [v - p * list(tokens).count(i) for i, v in enumerate(x)]),
    ],
)
def test_a_different_right_answer_passes(task, answer):
    assert tasks()[f"model.{task}"].grade(answer).status is Status.PASSED


@pytest.mark.parametrize(
    ("task", "answer", "cause"),
    [
        ("predict", lambda d, launch, rate: moved(d) / rate, "only the bytes"),
        ("predict", lambda d, launch, rate: len(d) * launch, "only the launches"),
        ("predict", lambda d, launch, rate: launch + moved(d) / rate, "Every launch pays"),
        ("predict", lambda d, launch, rate: len(d) * launch + moved(d) * rate, "Divide"),
        ("predict", lambda d, launch, rate: len(d) * launch + moved(d) // rate, "fraction"),
        ("predict", lambda d, launch, rate: launch + moved(d[-1:]) / rate, "last launch"),
        ("predict", lambda d, launch, rate: max(len(d) * launch, moved(d) / rate), "overlap"),
        ("predict", lambda d, launch, rate: None, "one number"),
        ("overall", lambda share, gain: 1 - share + share / gain, "the new time"),
        ("overall", lambda share, gain: 1 - share + share * gain, "averages the speeds"),
        ("overall", lambda share, gain: share * gain, "rest of the program"),
        ("overall", lambda share, gain: 1 / (1 - share), "the limit"),
        ("overall", lambda share, gain: 1 / (share + (1 - share) / gain), "the part that changes"),
        ("penalty", tally_once, "only once"),
        ("penalty", in_place, "changed `logits`"),
        ("penalty", lambda x, tokens, p: x + p * np.bincount(tokens, None, len(x)), "raises"),
        ("penalty", lambda x, tokens, p: x[tokens] - p, "every logit"),
    ],
)
def test_each_wrong_answer_has_its_own_diagnosis(task, answer, cause):
    feedback = tasks()[f"model.{task}"].grade(answer)
    assert feedback.status is Status.NOT_YET
    assert cause in feedback.message


@pytest.mark.parametrize(("floor_ms", "passes"), [(15, True), (14.95, True), (14, False)])
def test_the_floor_may_have_more_digits(floor_ms, passes):
    assert (check("model.floor", floor_ms).status is Status.PASSED) == passes


@pytest.mark.parametrize("switch", [{}, {"fusion": False}, {"strided_writes": False}])
def test_the_counts_are_those_of_a_real_decoder(switch):
    changes = llama.Changes(launches=SEPARATE, **switch)
    decoder = llama.Decoder(llama.seeded(), context=65, changes=changes)
    real, counted = decoder.program.dispatches, counts.program(changes, 1, 64, SMALL).dispatches
    assert [(x.ops, x.bytes_moved) for x in real] == [(x.ops, x.bytes_moved) for x in counted]


def test_the_counts_that_the_prose_quotes():
    on, unfused = lesson.dispatches(), lesson.dispatches(fusion=False)
    copied = lesson.dispatches(strided_writes=False)
    assert (len(on), len(unfused) - len(on), len(copied) - len(on)) == (363, 181, 30)
    assert round(moved(on) / 1e6) == 274
    assert round((moved(unfused) - moved(on)) / 1e6, 1) == 1.4
    assert moved(copied) - moved(on) == 30 * 2 * 768
    cache_bytes = 30 * 4 * np.prod(cache_shape(llama.SMOLLM2_SIZES, 1))
    assert check("model.cache-bytes", cache_bytes).status is Status.PASSED
    assert round(llama.seeded().weight_bytes / 1e6, 1) == 1.6


def test_the_gpus_recordings_bear_out_the_prose():
    cases = {x.case: x for t in ("model", "wall-clock") for x in results.recorded(t).measurements}
    full, tiny = (cases[f"one token, switched{x}"] for x in ("", ", small model"))
    us = full.median_us
    assert us("separate launches") / 363 == pytest.approx(5, 0.15)
    saved_without_a_graph = us("no fusion, separate launches") - us("separate launches")
    assert saved_without_a_graph > 3 * (us("no fusion") - us("tuned")) > 0
    assert 0.8 < tiny.ratio("separate launches").value / full.ratio("separate launches").value < 1
    eager, compiled = cases["one token"], cases["135M, 32 tokens after 512"]
    assert eager.ratio(eager.baseline).value > 5 * compiled.ratio(compiled.baseline).value > 5
