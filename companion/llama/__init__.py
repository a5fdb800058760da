"""A Llama-architecture language model, built from the graph engine and our kernels alone."""

from companion.llama.changes import Changes
from companion.llama.decoder import Decoder
from companion.llama.loading import SMOLLM2, load
from companion.llama.model import SMOLLM2_SIZES, Config, Model, seeded
from companion.llama.text import chat, generate

__all__ = [
    "SMOLLM2",
    "SMOLLM2_SIZES",
    "Changes",
    "Config",
    "Decoder",
    "Model",
    "chat",
    "generate",
    "load",
    "seeded",
]
