"""Reading a trained model, from a folder or Hugging Face. Only this needs the `model` extra."""

import importlib.util
import json
import math
import os
from pathlib import Path
from typing import Any

from companion.kernels import arguments
from companion.kernels.formats.matrix import format_named
from companion.llama.chat_template import ChatTemplate
from companion.llama.files import Download, Folder
from companion.llama.model import Config, Model, as_stored, check_quantisable, seeded
from companion.llama.weights import as_file_name, read_weights

SMOLLM2 = "HuggingFaceTB/SmolLM2-135M-Instruct"
MOST_LAYERS = 1000
EXTRA = "huggingface_hub", "jinja2", "safetensors", "tokenizers"
# What config.json must say, if it says anything, for the model to be the one that we build.
SUPPORTED = {
    "hidden_act": "silu",
    "attention_bias": False,
    "mlp_bias": False,
    "rope_interleaved": False,
    "rope_type": "default",
    "quantization_config": None,
}


def _config(path: Path) -> tuple[Config, str | None]:
    """Also the file that it names for the weights, if any."""
    given = json.loads(path.read_bytes())
    if not isinstance(given, dict) or given.get("model_type") != "llama":
        kind = given.get("model_type") if isinstance(given, dict) else None
        raise ValueError(f"its model_type is {kind!r}, and only 'llama' is supported")
    rope = given.get("rope_scaling") or given.get("rope_parameters") or {}
    given |= {"rope_type": rope.get("type", "default")} | rope
    for key, allowed in SUPPORTED.items():
        if given.get(key, allowed) != allowed:
            raise ValueError(f"its {key} is {given[key]!r}, and only {allowed!r} is supported")
    try:
        heads, width = given["num_attention_heads"], given["hidden_size"]
        config = Config(
            given["num_hidden_layers"], width, given["intermediate_size"], heads,
            given.get("num_key_value_heads") or heads, given.get("head_dim") or width // heads,
            given["vocab_size"], given.get("max_position_embeddings", 2048),
            float(given.get("rope_theta", 10_000)), float(given.get("rms_norm_eps", 1e-6)),
            bool(given.get("tie_word_embeddings")),
        )  # fmt: skip
    except KeyError as key:
        raise ValueError(f"it lacks {key}") from None
    if config.layers > MOST_LAYERS:
        raise ValueError(f"it has {config.layers:,} layers, and the limit is {MOST_LAYERS:,}")
    named = given.get("transformers_weights")
    return config, as_file_name(named) if named else None


def _stops(path: Path) -> frozenset[int]:
    given = json.loads(path.read_bytes()).get("eos_token_id")
    tokens = given if isinstance(given, list) else [] if given is None else [given]
    return frozenset(arguments.as_count("eos_token_id", token, least=-1) for token in tokens)


def _tokenizer(path: Path) -> Any:
    from tokenizers import Tokenizer

    return Tokenizer.from_file(str(path)).compile()


def _folder(name: str, timeout_s: float) -> Folder:
    path = Path(name).expanduser()
    if not name or path.is_file():
        raise ValueError(f"name is {name!r}; it must be a model's folder, or its name on the hub")
    return Folder(path) if path.is_dir() else Download(name, timeout_s)


def load(
    name: str | os.PathLike | None = None, *, timeout_s: float = 30, quantize: str | None = None
) -> Model:
    """A model by its folder or its name on Hugging Face. With no name, the small seeded one.

    A download ends with an error once it has received nothing for `timeout_s` seconds. `quantize`
    names a format for its matrices, such as "q4_0".
    """
    if not 0 < (timeout_s := arguments.as_real("timeout_s", timeout_s)) < math.inf:
        raise ValueError(f"timeout_s is {timeout_s}; it must be finite, and above 0")
    if name is None:
        return seeded(quantize=quantize)
    if quantize is not None:
        format_named(quantize, "quantize")
    if not all(map(importlib.util.find_spec, EXTRA)):
        raise RuntimeError(
            "a trained model needs the model extra, which is not installed. Leave out the name to "
            "go on with the small built-in model, which is enough for every lesson. On a class's "
            "server, ask whoever runs it to install the extra. On your own machine, add `--extra "
            "model` after `uv run`, or run `pip install '.[model]'` in the checkout."
        )
    folder = _folder(os.fspath(name).strip(), timeout_s)
    config, weights_file = folder.read("config.json", _config)  # first, so that a refusal is quick
    check_quantisable(config, quantize)
    tokenizer, template = folder.read("tokenizer.json", _tokenizer), ChatTemplate.of(folder)
    settings = filter(folder.find, ("generation_config.json", "config.json"))  # the first wins
    stops = next(filter(None, (folder.read(file, _stops) for file in settings)), frozenset[int]())
    config, weights = read_weights(folder, config, weights_file)
    folder.finish()
    for key, values in weights.items():  # one at a time, so that each original can be freed
        weights[key] = as_stored(key, values, quantize)

    def encode(text: str, add_special_tokens: bool = True) -> list[int]:
        return tokenizer.encode(
            text, add_special_tokens=add_special_tokens, padding=None, truncation=None
        ).ids

    def encode_question(question: str) -> list[int] | None:
        text = template.around(question)  # which writes its own special tokens
        return None if text is None else encode(text, add_special_tokens=False)

    return Model(config, weights, encode, tokenizer.decode, stops, encode_question)
