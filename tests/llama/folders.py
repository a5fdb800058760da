"""Small models saved as Hugging Face saves them."""

import json

import numpy as np
import pytest

from companion import llama
from companion.llama.model import EMBEDDING, FINAL_NORM, HEAD

safetensors = pytest.importorskip("safetensors.numpy")
pytest.importorskip("tokenizers", "1")

SPECIAL = ["<unk>", "<s>", "</s>", "<turn>"]
PIECES = [*SPECIAL, *(f"<0x{byte:02X}>" for byte in range(256)), "▁", "▁z", *"abcxy"]
ID = {piece: token for token, piece in enumerate(PIECES)}
MODEL = llama.seeded(llama.Config(1, 16, 12, 2, 1, 8, len(PIECES), context=99, rope_base=77.0))
CONFIG = {
    "model_type": "llama", "num_hidden_layers": 1, "hidden_size": 16, "intermediate_size": 12,
    "num_attention_heads": 2, "num_key_value_heads": 1, "vocab_size": len(PIECES),
    "rms_norm_eps": 1e-5, "max_position_embeddings": 99, "eos_token_id": ID["</s>"],
    "rope_parameters": {"rope_theta": 77, "rope_type": "default"},
}  # fmt: skip
FLAGS = dict.fromkeys(["normalized", "single_word", "lstrip", "rstrip"], False) | {"special": True}
# Of Llama 2's kind: it starts each text with <s>, and has bytes for whatever has no piece.
TOKENIZER = {
    "version": "1.0",
    "added_tokens": [{"id": ID[piece], "content": piece} | FLAGS for piece in SPECIAL],
    "normalizer": {"type": "Replace", "pattern": {"String": " "}, "content": "▁"},
    "model": {"type": "BPE", "vocab": ID, "merges": [], "byte_fallback": True},
    "post_processor": {
        "type": "TemplateProcessing",
        "single": [
            {"SpecialToken": {"id": "<s>", "type_id": 0}}, {"Sequence": {"id": "A", "type_id": 0}},
        ],
        "pair": [{"Sequence": {"id": side, "type_id": 0}} for side in "AB"],
        "special_tokens": {"<s>": {"id": "<s>", "ids": [ID["<s>"]], "tokens": ["<s>"]}},
    },
    "decoder": {
        "type": "Sequence",
        "decoders": [
            {"type": "Replace", "pattern": {"String": "▁"}, "content": " "},
            {"type": "ByteFallback"}, {"type": "Fuse"},
            {"type": "Strip", "content": " ", "start": 1, "stop": 0},
        ],
    },
}  # fmt: skip
INDEX = "model.safetensors.index.json"


def write(folder, files):
    """Each file is weights, text or JSON, by its name. None leaves it out."""
    usual = {"config.json": CONFIG, "tokenizer.json": TOKENIZER, "model.safetensors": MODEL.weights}
    for name, content in (usual | files).items():
        if name.endswith(".safetensors") and content:
            safetensors.save_file(dict(content), folder / name)
        elif content is not None:
            (folder / name).write_text(content if isinstance(content, str) else json.dumps(content))
    return folder


def sharded(weights):
    shards = {f"part-{i}.safetensors": dict([*weights.items()][i::2]) for i in range(2)}
    places = {name: file for file, shard in shards.items() for name in shard}
    return shards | {INDEX: {"weight_map": places}, "model.safetensors": None}


def scripted(*pieces):
    """Weights whose layer adds nothing, and whose best token after each piece is the next one."""
    weights = {name: np.zeros(x.shape, np.float32) for name, x in MODEL.weights.items()}
    weights[FINAL_NORM][:] = 1
    for axis in range(len(pieces) - 1):
        weights[EMBEDDING][ID[pieces[axis]], axis] = weights[HEAD][ID[pieces[axis + 1]], axis] = 1
    return {"model.safetensors": weights}


def same_weights(got, want):
    return got.keys() == want.keys() and all(
        got[name].dtype == x.dtype and np.array_equal(got[name], x) for name, x in want.items()
    )
