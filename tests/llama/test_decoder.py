import itertools
from dataclasses import replace
from functools import partial

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from companion import llama
from companion.llama import Changes, Config, Decoder
from tests.devices import EMULATED, needs_gpu
from tests.graph.interrupts import interrupt
from tests.llama import reference

RAGGED = Config(2, 40, 52, 6, 2, 10, vocabulary=301, context=600, rope_base=500.0)
MODEL = llama.seeded(RAGGED)
TOKENS = np.random.default_rng(0).integers(301, size=600).tolist()
each_device = pytest.mark.parametrize("device", ["cpu", pytest.param("gpu", marks=needs_gpu)])


@each_device
@settings(max_examples=12)
@given(st.lists(st.sampled_from([1, 1, 2, 7, 40]), min_size=1, max_size=5))
def test_any_batching_gives_the_float64_logits(device, batches):
    decoder, want = Decoder(MODEL, device), reference.logits(MODEL, TOKENS[: sum(batches)])
    for count in batches:
        decoder.feed(TOKENS[decoder.length :][:count])
        assert_allclose(decoder.logits(), want[decoder.length - 1], atol=1e-4)
        assert decoder.best_token() == want[decoder.length - 1].argmax()


@pytest.mark.parametrize(
    "device",
    [pytest.param("gpu", id="emulated")]
    if EMULATED
    else ["cpu", pytest.param("gpu", marks=needs_gpu)],
)
def test_bfloat16_rounds_a_little_in_prefill_and_in_decode(device):
    """With four layers, the third is run by the plan of the first."""
    model = llama.seeded(Config(4, 64, 72, 4, 2, 16, vocabulary=301, context=64))
    decoder = Decoder(model, device, precision="bfloat16")
    want = reference.logits(model, TOKENS[:22])
    for count in 20, 1, 1:
        decoder.feed(TOKENS[decoder.length :][:count])
        assert 1e-4 < np.abs(decoder.logits() - want[decoder.length - 1]).max() < 0.08
    with pytest.raises(ValueError, match="precision is 'float16'"):
        Decoder(model, device, precision="float16")


@each_device
@pytest.mark.parametrize("model", [llama.load(), llama.seeded(replace(RAGGED, is_tied=True))])
def test_a_long_prompt_up_to_the_last_place(device, model):
    decoder, tokens = Decoder(model, device, context=514), [x % 256 for x in TOKENS[:514]]
    decoder.feed(tokens[:513])
    decoder.feed(tokens[513:])
    assert_allclose(decoder.logits(), reference.logits(model, tokens)[-1], atol=1e-4)


@each_device
@pytest.mark.parametrize(
    "switch",
    [
        {}, {"strided_writes": False}, {"elided_counts": False}, {"launch_rule": False},
        {"fusion": False}, {"launches": "separate"}, {"launches": "super kernel"},
    ],
    ids=str,
)  # fmt: skip
def test_no_change_alters_the_text_and_the_penalty_counts_every_token(device, switch):
    text = [5, 9, 5]
    decoder = Decoder(MODEL, device, repetition_penalty=0.75, changes=Changes(**switch))
    decoder.feed(text)
    for token in decoder.continuation(6):
        scores = reference.logits(MODEL, text)[-1] - 0.75 * np.bincount(text, minlength=301)
        assert token == scores.argmax()
        text.append(token)
    want = reference.logits(MODEL, text)[-1] - 0.75 * np.bincount(text, minlength=301)
    assert len(text) == 9
    assert_allclose(decoder.logits(), want, atol=1e-4)


@pytest.mark.parametrize(
    ("switch", "a_layer", "others"),
    [({}, 12, 3), ({"strided_writes": False}, 13, 3), ({"fusion": False}, 18, 4)],
)
def test_each_switch_changes_the_launches(switch, a_layer, others):
    program = Decoder(MODEL, changes=Changes(launches="separate", **switch)).program
    assert len(program.dispatches) == 2 * a_layer + others
    assert len(Decoder(MODEL, changes=Changes(**switch)).program.dispatches) == 1


@each_device
@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")
@pytest.mark.parametrize(
    ("earlier", "tokens", "step"), [([5], [9], 3), ([], [5, 9], 307), ([5, 9], [5, 7, 7], 307)]
)
def test_an_interrupted_feed_adds_all_or_nothing(device, monkeypatch, earlier, tokens, step):
    """At every `step`th point. A prefill has thousands, nearly all in planning its graph."""
    monkeypatch.setattr(llama.decoder, "PREFILL_TOKENS", 2)
    model, text = llama.seeded(Config(1, 4, 4, 1, 1, 4)), earlier + tokens
    want = reference.logits(model, text)[-1] - np.bincount(text, minlength=256)
    for point in itertools.count(0, step):
        decoder = Decoder(model, device, context=5, repetition_penalty=1)
        decoder.feed(earlier)
        before = decoder.logits() if earlier else None
        if not interrupt(partial(decoder.feed, tokens), point):
            break
        assert decoder.length in (len(earlier), len(text))
        if decoder.length == len(earlier) > 0 and point % 2:
            interrupt(decoder.logits, point)  # a second one, while it recovers
            assert_array_equal(decoder.logits(), before)
        decoder.feed(text[decoder.length :])
        assert_allclose(decoder.logits(), want, atol=1e-4)
    assert point > 10 * step


def test_a_stop_token_ends_the_text():
    decoder = Decoder(MODEL)
    decoder.feed([1])
    tokens = list(decoder.continuation(3))
    stopping = replace(MODEL, stops=frozenset(tokens[2:]), encode=lambda text: [1])
    assert llama.generate(stopping, "x", 9) == MODEL.decode(tokens[: tokens.index(tokens[2])])


@pytest.mark.parametrize(
    ("call", "error", "cause"),
    [
        (lambda d: d.feed([301]), IndexError, "tokens holds 301"),
        (lambda d: d.feed([-1]), IndexError, "tokens holds -1"),
        (lambda d: d.feed("hi"), TypeError, "list of integers"),
        (lambda d: d.feed([1.5]), TypeError, "list of integers"),
        (lambda d: d.feed([1] * 601), ValueError, "601 tokens; the context holds 600"),
        (lambda d: d.best_token(), ValueError, "sequence is empty"),
        (lambda d: Decoder("name"), TypeError, "llama.load"),
        (lambda d: Decoder(MODEL, changes={}), TypeError, "llama.Changes"),
        (lambda d: llama.generate("name", "x"), TypeError, "llama.load"),
        (lambda d: llama.chat(MODEL, " "), ValueError, "question is empty"),
        (lambda d: llama.chat(MODEL, "Why?"), ValueError, "no chat template"),
        (lambda d: Decoder(MODEL, context=601), ValueError, "at most 600"),
        (lambda d: Decoder(MODEL, repetition_penalty=np.nan), ValueError, "finite"),
        (lambda d: Decoder(MODEL, changes=Changes(launches="CUDA graph")), ValueError, "gpu"),
        (lambda d: llama.generate(MODEL, ""), ValueError, "prompt is empty"),
        (lambda d: llama.generate(MODEL, "x" * 590), ValueError, "590 tokens, and 64 more"),
        (lambda d: llama.generate(MODEL, "x" * 10**7), ValueError, "10,000,000 characters"),
        (lambda d: llama.generate(MODEL, "x", -1), ValueError, "max_tokens is -1"),
    ],
)
def test_bad_input_is_named_and_changes_nothing(call, error, cause):
    decoder = Decoder(MODEL)
    with pytest.raises(error, match=cause):
        call(decoder)
    assert decoder.length == 0


@pytest.mark.skipif(not EMULATED, reason="kernels/test_emulated.py runs this")
def test_a_tiny_model_emulated():
    model = llama.seeded(Config(1, 4, 4, 1, 1, 4))
    decoder = Decoder(
        model, "gpu", context=3, repetition_penalty=1, changes=Changes(launches="super kernel")
    )
    decoder.feed([1, 2])
    decoder.feed([1])
    want = reference.logits(model, [1, 2, 1])[-1] - np.bincount([1, 2, 1], minlength=256)
    assert_allclose(decoder.logits(), want, atol=1e-4)
    assert decoder.best_token() == want.argmax()


@each_device
@pytest.mark.parametrize("form", ["q8_0", "q4_0", "iq4_nl"])
@pytest.mark.parametrize("launches", [None, "separate"])
def test_a_quantised_model_follows_its_own_weights(device, form, launches):
    """Only the rounding of activations parts them, and the logits' spread is about 1."""
    model = llama.seeded(Config(2, 128, 160, is_tied=True), quantize=form)
    decoder, tokens = Decoder(model, device, changes=Changes(launches=launches)), TOKENS[:14]
    tokens, want = [x % 256 for x in tokens], reference.logits(model, [x % 256 for x in tokens])
    for count in 9, 1, 3, 1:
        decoder.feed(tokens[decoder.length :][:count])
        assert_allclose(decoder.logits(), want[decoder.length - 1], atol=0.15)


def test_four_bits_take_under_30_percent_of_the_memory_and_a_bad_request_is_named():
    sizes = replace(llama.SMOLLM2_SIZES, layers=1, vocabulary=1638)
    small, large = (llama.seeded(sizes, quantize=form).weight_bytes for form in ("q4_0", None))
    assert 0.28 < small / large < 0.3
    with pytest.raises(ValueError, match="rows of 40; to be quantised"):
        llama.seeded(RAGGED, quantize="q8_0")
    with pytest.raises(ValueError, match="quantize is 'q3'"):
        llama.load("no/such-model", quantize="q3")
