"""A model's sizes, weights and tokenizer, and a seeded model that needs no download."""

import string
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any

import numpy as np

from companion.hardware.floats import BFLOAT16
from companion.kernels import arguments
from companion.kernels.formats import matrix

EMBEDDING, FINAL_NORM, HEAD = "model.embed_tokens.weight", "model.norm.weight", "lm_head.weight"
LETTERS = (string.ascii_lowercase + " ").encode()


@dataclass(frozen=True)
class Config:
    """The defaults are those of the small seeded model."""

    layers: int = 4
    width: int = 128
    hidden: int = 352  # of the feed-forward part
    heads: int = 4
    shared_heads: int = 2  # of keys and values
    head_size: int = 32
    vocabulary: int = 256
    context: int = 2048  # the most tokens, prompt included
    rope_base: float = 10_000.0
    eps: float = 1e-5
    is_tied: bool = False  # whether the embedding is the output's matrix too

    def __post_init__(self) -> None:
        for field in fields(self):
            if field.type is int:
                arguments.as_count(field.name, getattr(self, field.name))
        if self.heads % self.shared_heads:
            raise ValueError(f"shared_heads is {self.shared_heads}; it must divide {self.heads}")

    def layer_shapes(self) -> dict[str, tuple[int, ...]]:
        width, hidden = self.width, self.hidden
        queries, kept = self.heads * self.head_size, self.shared_heads * self.head_size
        return {
            "input_layernorm": (width,), "post_attention_layernorm": (width,),
            "self_attn.q_proj": (queries, width), "self_attn.o_proj": (width, queries),
            "self_attn.k_proj": (kept, width), "self_attn.v_proj": (kept, width),
            "mlp.gate_proj": (hidden, width), "mlp.up_proj": (hidden, width),
            "mlp.down_proj": (width, hidden),
        }  # fmt: skip

    def shapes(self) -> dict[str, tuple[int, ...]]:
        """Each weight, as Hugging Face names and stores it: a row for each result of a product."""
        layer, width = self.layer_shapes(), self.width
        shapes = {weight_name(i, part): layer[part] for i in range(self.layers) for part in layer}
        shapes |= {EMBEDDING: (self.vocabulary, width), FINAL_NORM: (width,)}
        return shapes if self.is_tied else shapes | {HEAD: shapes[EMBEDDING]}


SMALL = Config()
SMOLLM2_SIZES = Config(30, 576, 1536, 9, 3, 64, 49_152, 8192, 100_000.0, 1e-5, is_tied=True)


def weight_name(layer: int, part: str) -> str:
    return f"model.layers.{layer}.{part}.weight"


@dataclass(frozen=True, repr=False, eq=False)
class Model:
    config: Config
    weights: Mapping[str, Any]  # matrices are bfloat16 or `Quantized`; the norms' vectors float32
    encode: Callable[[str], list[int]]
    decode: Callable[[Sequence[int]], str]
    stops: frozenset[int] = frozenset()  # the tokens that end a text
    # A question's tokens inside the chat template, or None if the model has no template.
    encode_question: Callable[[str], list[int] | None] = lambda question: None

    @property
    def weight_bytes(self) -> int:
        return sum(each.nbytes for each in self.weights.values())

    def __repr__(self) -> str:
        count = sum(each.size for each in self.weights.values())
        return (
            f"<Model of {self.config.layers} layers: {count:,} weights, "
            f"in {self.weight_bytes / 1e6:,.1f} MB>"
        )


def as_model(model: object) -> Model:
    if not isinstance(model, Model):
        raise TypeError(f"model is {model!r:.80}; it must come from llama.load or llama.seeded")
    return model


def check_quantisable(config: Config, quantize: str | None) -> None:
    size = 1 if quantize is None else matrix.format_named(quantize, "quantize").block_size
    for name, shape in config.shapes().items():
        if len(shape) == 2 and shape[1] % size:
            raise ValueError(
                f"{name} has rows of {shape[1]}; to be quantised, they must be a multiple of {size}"
            )


def as_stored(name: str, values: np.ndarray, quantize: str | None) -> Any:
    """Every matrix is quantised, the embedding too."""
    if quantize is None or values.ndim != 2:
        return values
    try:
        return matrix.quantize(values, quantize)
    except ValueError as error:
        raise ValueError(f"{name} cannot be quantised: {error}") from None


def _random_weight(rng: np.random.Generator, shape: tuple[int, ...]) -> np.ndarray:
    """A product keeps its input's scale. One byte picks each value, which is quick."""
    if len(shape) == 1:
        return rng.uniform(0.5, 1.5, shape).astype(np.float32)
    levels = np.linspace(-1, 1, 256) * (3 / shape[1]) ** 0.5
    return levels.astype(BFLOAT16)[rng.integers(256, size=shape, dtype=np.uint8)]


def seeded(config: Config = SMALL, seed: int = 0, *, quantize: str | None = None) -> Model:
    """Random weights. It does a trained model's work, and writes nonsense. A token is a byte."""
    if config.vocabulary < 256:
        raise ValueError(f"vocabulary is {config.vocabulary}; it must hold the 256 bytes")
    check_quantisable(config, quantize)
    rng, shapes = np.random.default_rng(seed), config.shapes().items()
    return Model(
        config,
        {name: as_stored(name, _random_weight(rng, shape), quantize) for name, shape in shapes},
        encode=lambda text: list(text.encode()),
        decode=lambda tokens: bytes(LETTERS[token % len(LETTERS)] for token in tokens).decode(),
    )
