"""`kernel-review generate`."""

import sys

from companion import llama


def generate(
    prompt: str,
    model: str | None,
    max_tokens: int,
    device: str,
    chat: bool = False,
    quantize: str | None = None,
) -> int:
    write = llama.chat if chat else llama.generate
    text = write(llama.load(model, quantize=quantize), prompt, max_tokens, device)
    print(text)
    if max_tokens and not text.strip():
        advice = "" if chat else " If it is an instruct model and that is a question, add --chat."
        print(f"The model added no text.{advice}", file=sys.stderr)
    if model is None:
        print(
            f"That model has random weights. For a trained one, add --model {llama.SMOLLM2}",
            file=sys.stderr,
        )
    return 0
