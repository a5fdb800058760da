"""From text to text: continuing a prompt, and answering a question."""

from collections.abc import Iterable, Iterator
from typing import Any

from companion.kernels import arguments
from companion.llama.decoder import Decoder
from companion.llama.model import Model, as_model

MOST_CHARACTERS_A_TOKEN = 100  # far above any real text's average
PART_OF_A_CHARACTER = "\ufffd"


def generate(
    model: Model, prompt: str, max_tokens: int = 64, device: str = "cpu", **options: Any
) -> str:
    """The text that follows `prompt`. The options are those of a `Decoder`."""
    _check(model, "prompt", prompt, max_tokens)
    tokens = model.encode(prompt)
    return "".join(_pieces(model, tokens, _continue(model, tokens, max_tokens, device, options)))


def chat(
    model: Model, question: str, max_tokens: int = 64, device: str = "cpu", **options: Any
) -> str:
    """An instruct model's answer, through its chat template. The rest is as for `generate`."""
    _check(model, "question", question, max_tokens)
    if not question.strip():
        raise ValueError("the question is empty; it must hold some text")
    if (tokens := model.encode_question(question)) is None:
        raise ValueError(
            "this model has no chat template, so it can only continue a text. To ask a question, "
            "load an instruct model"
        )
    return "".join(_pieces(model, [], _continue(model, tokens, max_tokens, device, options)))


def _check(model: Model, name: str, text: str, max_tokens: int) -> None:
    context = as_model(model).config.context
    if not isinstance(text, str):
        raise TypeError(f"{name} is a {type(text).__name__}; it must be a string")
    arguments.as_count("max_tokens", max_tokens, least=0)
    if len(text) > MOST_CHARACTERS_A_TOKEN * context:
        raise ValueError(
            f"the {name} has {len(text):,} characters; the model holds {context:,} tokens"
        )
    text.encode()  # which names any character that is not Unicode


def _continue(
    model: Model, tokens: list[int], max_tokens: int, device: str, options: dict[str, Any]
) -> Iterator[int]:
    if not tokens:
        raise ValueError("the prompt is empty; the model needs at least one token to follow")
    if (total := len(tokens) + int(max_tokens)) > model.config.context:
        raise ValueError(
            f"the prompt has {len(tokens):,} tokens, and {max_tokens:,} more are asked for; "
            f"the model holds {model.config.context:,} in all"
        )
    options.setdefault("context", total)
    decoder = Decoder(model, device, **options)
    decoder.feed(tokens)
    return decoder.continuation(max_tokens)


def _pieces(model: Model, earlier: list[int], tokens: Iterable[int]) -> Iterator[str]:
    """The tokens' text, in whole characters. Only the last piece may end inside one."""
    waiting: list[int] = []
    piece = ""
    for token in tokens:
        waiting.append(token)
        # Decoded alone, a token may lose the space before it. Decoded after others, a stray byte
        # may spoil their characters too.
        before, after = model.decode(earlier), model.decode(earlier + waiting)
        piece = after[len(before) :] if after.startswith(before) else model.decode(waiting)
        if piece and not piece.endswith(PART_OF_A_CHARACTER):
            yield piece
            earlier, waiting, piece = waiting, [], ""
    yield piece
