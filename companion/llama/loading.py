"""Reading a trained model, from a folder or Hugging Face. Only this needs the `model` extra."""

import importlib.util
import json
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from companion.hardware.floats import BFLOAT16, FLOAT16
from companion.llama.model import Config, Model, seeded

SMOLLM2 = "HuggingFaceTB/SmolLM2-135M-Instruct"
MOST_LAYERS = 1000
T = TypeVar("T")
# What config.json must say, if it says anything, for the model to be the one that we build.
SUPPORTED = {
    "hidden_act": "silu",
    "attention_bias": False,
    "mlp_bias": False,
    "rope_interleaved": False,
    "rope_type": "default",
    "quantization_config": None,
}


def _download(name: str, *files: str) -> Path:
    """A copy that is already here is used as it is, so only the first load needs a network."""
    from huggingface_hub import snapshot_download, try_to_load_from_cache

    try:
        found = [try_to_load_from_cache(name, file.replace("*", "model")) for file in files]
        if all(isinstance(path, str) for path in found):
            return Path(found[0]).parent
        return Path(snapshot_download(name, allow_patterns=list(files)))
    except Exception as error:  # the hub's errors have no common base
        raise OSError(
            f"{name!r} is not a folder here, and could not be downloaded from Hugging Face. Check "
            f"the name and the network. ({type(error).__name__}: {error})"
        ) from None


def _read(path: Path, reader: Callable[[Path], T]) -> T:
    if not path.is_file():
        raise FileNotFoundError(f"{path.parent} has no {path.name}, which a model needs")
    try:
        return reader(path)
    except Exception as error:  # tokenizers and safetensors raise plain exceptions
        raise ValueError(f"{path} cannot be used: {error}") from None


def _config(path: Path) -> tuple[Config, frozenset[int]]:
    """Also the tokens that end a text."""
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
    stops: Any = given.get("eos_token_id")
    return config, frozenset([stops] if isinstance(stops, int) else stops or ())


def _tensors(path: Path, shapes: dict[str, tuple[int, ...]]) -> dict[str, np.ndarray]:
    from safetensors import safe_open

    with safe_open(path, "numpy") as file:
        names = shapes.keys() & file.keys()
    found = {}
    for name in names:
        with safe_open(path, "numpy") as file:  # closing it frees the mapped pages of the file
            values = file.get_tensor(name)
        if values.shape != shapes[name] or values.dtype not in (BFLOAT16, FLOAT16, np.float32):
            raise ValueError(
                f"{name} is {values.dtype} {values.shape}; it must be floats, {shapes[name]}"
            )
        is_kept = values.dtype == BFLOAT16 and values.ndim == 2  # others would lose digits
        found[name] = values if is_kept else values.astype(np.float32, copy=False)
    return found


def _tokenizer(path: Path) -> Any:
    from tokenizers import Tokenizer

    return Tokenizer.from_file(str(path)).compile()


def load(name: str | os.PathLike | None = None) -> Model:
    """A model by its folder or its name on Hugging Face. With no name, the small seeded one."""
    if name is None:
        return seeded()
    if not all(map(importlib.util.find_spec, ("huggingface_hub", "safetensors", "tokenizers"))):
        raise RuntimeError(
            "a trained model needs the model extra. Add `--extra model` after `uv run`, or run "
            "`pip install '.[model]'` in the checkout."
        )
    name = os.fspath(name).strip()
    folder = Path(name).expanduser()
    if not name or folder.is_file():
        raise ValueError(f"name is {name!r}; it must be a model's folder, or its name on the hub")
    is_local = folder.is_dir()
    folder = folder if is_local else _download(name, "config.json")  # so that a refusal is quick
    config, stops = _read(folder / "config.json", _config)
    folder = (
        folder if is_local else _download(name, "config.json", "tokenizer.json", "*.safetensors")
    )
    tokenizer, shapes = _read(folder / "tokenizer.json", _tokenizer), config.shapes()
    weights: dict[str, np.ndarray] = {}
    for path in sorted(folder.glob("[!.]*.safetensors")):
        weights |= _read(path, lambda path: _tensors(path, shapes))
    if missing := shapes.keys() - weights.keys():
        raise ValueError(f"no .safetensors file in {folder} holds {min(missing)}")

    def encode(text: str) -> list[int]:
        return tokenizer.encode(text, padding=None, truncation=None).ids

    return Model(config, weights, encode, tokenizer.decode, stops)
