import json

import numpy as np
import pytest

from companion import llama
from companion.bench import perplexity
from tests.llama import reference

TOKENS = list(b"The ferry leaves twice a day.")


@pytest.mark.parametrize(("quantize", "tolerance"), [(None, 1e-4), ("q4_0", 1e-2)])
def test_plain_and_quantised_perplexity_equal_the_references(quantize, tolerance):
    """A quantised product rounds its activations, and the reference does not."""
    model = llama.seeded(quantize=quantize)
    odds = np.exp(reference.logits(model, TOKENS))[:-1]
    chances = odds[np.arange(len(odds)), TOKENS[1:]] / odds.sum(1)
    want = chances.prod() ** (-1 / len(chances))
    assert perplexity.perplexity(model, TOKENS) == pytest.approx(want, rel=tolerance)


def test_one_token_has_no_perplexity():
    with pytest.raises(ValueError, match="at least two"):
        perplexity.perplexity(llama.seeded(), [1])


def test_the_recording_has_each_quantised_format():
    recording = json.loads(perplexity.RECORDING.read_text("utf-8"))
    assert recording["model"] == llama.SMOLLM2
    assert list(recording["formats"]) == list(perplexity.FORMATS)
