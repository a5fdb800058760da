"""`kernel-review generate`."""

import sys

from companion import llama


def generate(prompt: str, model: str | None, max_tokens: int, device: str) -> int:
    text = llama.generate(llama.load(model), prompt, max_tokens, device)
    print(text)
    if model is None:
        print(
            f"That model has random weights. For a trained one, add --model {llama.SMOLLM2}",
            file=sys.stderr,
        )
    return 0
