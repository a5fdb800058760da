"""SmolLM2, against what `record.py` saved from `transformers` in float32.

It is a download of 269 MB. If the hub does not serve it, these tests skip and say why.
"""

import json
import sys
import warnings
from pathlib import Path

import pytest
from numpy.testing import assert_allclose

from companion import llama
from companion.cli import main
from tests.devices import needs_gpu

pytestmark = pytest.mark.slow
RECORDED = json.loads(Path(__file__).with_name("smollm2.json").read_bytes())


@pytest.fixture(scope="module")
def model():
    try:
        return llama.load(RECORDED["model"])
    except (OSError, RuntimeError) as error:
        reason = f"the trained-model tests were skipped: {error}"
        warnings.warn(reason, stacklevel=1)  # the summary shows warnings, and not reasons to skip
        pytest.skip(reason)


@pytest.mark.parametrize("device", ["cpu", pytest.param("gpu", marks=needs_gpu)])
@pytest.mark.parametrize("text", RECORDED["texts"], ids=["short", "long"])
def test_logits_and_32_greedy_tokens(model, device, text):
    assert model.encode(text["prompt"]) == text["prompt_tokens"]
    decoder = llama.Decoder(model, device)
    decoder.feed(text["prompt_tokens"])
    for i in range(32):
        logits = decoder.logits()
        assert_allclose(logits[text["best_tokens"][i]], text["best_logits"][i], rtol=0, atol=1e-3)
        assert_allclose(logits[:: RECORDED["every"]], text["sampled_logits"][i], rtol=0, atol=1e-3)
        assert list(decoder.continuation(1)) == [text["tokens"][i]]


@pytest.mark.skipif(sys.platform != "linux", reason="it reads Linux's record of peak memory")
def test_the_command_gives_the_same_text_in_under_1_gb(model, python):
    text = RECORDED["texts"][0]
    printed = python(f"""
        from companion.cli import main
        main(["generate", {text["prompt"]!r}, "--model", {RECORDED["model"]!r}, "--max-tokens=32"])
        print(open("/proc/self/status").read().split("VmHWM:")[1].split()[0])
    """)
    continuation, peak_kib = printed.rsplit("\n", 1)
    assert continuation.strip() == text["text"].strip()
    assert int(peak_kib) * 1024 < 1e9


def test_a_question_is_answered_through_the_chat_template(model):
    question = "What is the capital of France?"
    asked = model.decode(model.encode_question(question))
    assert asked.startswith("system\n") and asked.endswith(f"user\n{question}\nassistant\n")
    assert "Paris" in llama.chat(model, question, 16)


def test_four_bit_weights_still_know_it(model, capsys):
    prompt = "The capital of France is Paris, and the capital of Italy is"
    main(["generate", prompt, "--model", RECORDED["model"], "--quantize", "Q4_0", "--max-tokens=8"])
    assert "Rome" in capsys.readouterr().out
