"""What each weight format costs SmolLM2 in perplexity, on a text of our own.

python -m companion.bench.perplexity

It downloads the model, and writes the recording that lesson 11 shows.
"""

import datetime
import json
import math
from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from companion import llama
from companion.resources import DATA

TEXT, RECORDING = DATA / "perplexity.txt", DATA / "recorded" / "lessons" / "perplexity.json"
FORMATS = {"bfloat16": None, "q8_0": "q8_0", "q4_0": "q4_0", "iq4_nl": "iq4_nl"}


def perplexity(model: llama.Model, tokens: Sequence[int]) -> float:
    """e to the mean of -log p, over every token but the first. Each is fed alone, as in decode."""
    if len(tokens) < 2:
        raise ValueError("tokens must hold at least two, because the first is not predicted")
    decoder, total = llama.Decoder(model, context=len(tokens)), 0.0
    for token, following in pairwise(tokens):
        decoder.feed([token])
        logits = decoder.logits().astype(np.float64)
        total += np.logaddexp.reduce(logits) - logits[following]
    return math.exp(total / (len(tokens) - 1))


def main() -> None:
    text, formats = TEXT.read_text("utf-8"), {}
    for name, quantize in FORMATS.items():
        model = llama.load(llama.SMOLLM2, quantize=quantize)
        tokens = model.encode(text)
        score = round(perplexity(model, tokens), 3)
        formats[name] = {"weight_bytes": model.weight_bytes, "perplexity": score}
        print(f"{name:>8}  {model.weight_bytes / 1e6:5.1f} MB  perplexity {score:.2f}")
    date = datetime.date.today().isoformat()
    content = {"model": llama.SMOLLM2, "tokens": len(tokens), "date": date, "formats": formats}
    RECORDING.write_text(json.dumps(content, indent=2) + "\n", "utf-8")


if __name__ == "__main__":
    main()
