"""llama.cpp as a baseline: our model as a GGUF file, and `llama-bench` to time it."""

import json
import shutil
import struct
import subprocess
import tempfile
import weakref
from pathlib import Path
from typing import Any

from companion.kernels.formats import name_of
from companion.llama.model import EMBEDDING, FINAL_NORM, HEAD, Model, weight_name

PROGRAM = "llama-bench"
ALIGNMENT = 32
_TYPES = {"float32": 0, "q4_0": 2, "q8_0": 8, "iq4_nl": 20, "bfloat16": 30}  # ggml's numbers
_PARTS = {
    "input_layernorm": "attn_norm", "self_attn.q_proj": "attn_q", "self_attn.k_proj": "attn_k",
    "self_attn.v_proj": "attn_v", "self_attn.o_proj": "attn_output",
    "post_attention_layernorm": "ffn_norm", "mlp.gate_proj": "ffn_gate", "mlp.up_proj": "ffn_up",
    "mlp.down_proj": "ffn_down",
}  # fmt: skip


def is_installed() -> bool:
    return shutil.which(PROGRAM) is not None


def _text(text: str) -> bytes:
    return struct.pack("<Q", len(text)) + text.encode()


def _value(value: Any) -> bytes:
    if isinstance(value, str):
        return struct.pack("<I", 8) + _text(value)
    return struct.pack("<II", 4, value) if isinstance(value, int) else struct.pack("<If", 6, value)


def write_gguf(model: Model, path: Path) -> None:
    """The same bytes as we multiply by, and no tokenizer. The `gguf` package is only for tests."""
    config = model.config
    facts = {
        "block_count": config.layers, "embedding_length": config.width,
        "feed_forward_length": config.hidden, "attention.head_count": config.heads,
        "attention.head_count_kv": config.shared_heads, "context_length": config.context,
        "attention.layer_norm_rms_epsilon": config.eps, "vocab_size": config.vocabulary,
    }  # fmt: skip
    settings: dict[str, Any] = {"general.architecture": "llama", "tokenizer.ggml.model": "none"}
    settings |= {f"llama.{name}": value for name, value in facts.items()}
    names = {EMBEDDING: "token_embd", FINAL_NORM: "output_norm", HEAD: "output"} | {
        weight_name(i, ours): f"blk.{i}.{theirs}"
        for i in range(config.layers)
        for ours, theirs in _PARTS.items()
    }
    head, offset = struct.pack("<4sIQQ", b"GGUF", 3, len(model.weights), len(settings)), 0
    head += b"".join(_text(name) + _value(value) for name, value in settings.items())
    for name, x in model.weights.items():
        kind = _TYPES[name_of(x.dtype)]
        head += _text(f"{names[name]}.weight")
        head += struct.pack(f"<I{x.ndim}QIQ", x.ndim, *x.shape[::-1], kind, offset)
        offset += x.nbytes + -x.nbytes % ALIGNMENT
    with path.open("wb") as file:
        file.write(head + bytes(-len(head) % ALIGNMENT))
        for x in model.weights.values():
            file.write(getattr(x, "blocks", x).tobytes() + bytes(-x.nbytes % ALIGNMENT))


class LlamaBench:
    def __init__(self, model: Model, threads: int) -> None:
        folder = tempfile.mkdtemp()
        weakref.finalize(self, shutil.rmtree, folder)
        self._path, self._threads = Path(folder, "model.gguf"), threads
        write_gguf(model, self._path)
        self.name = f"llama.cpp, build {self._run(prompt=1, tokens=0, depth=0)['build_commit']}"

    def time_us(self, prompt: int, tokens: int, depth: int) -> float:
        """Of reading a prompt, or of decoding tokens after `depth`. It has warmed itself up."""
        return self._run(prompt, tokens, depth)["avg_ns"] / 1e3

    def _run(self, prompt: int, tokens: int, depth: int) -> dict[str, Any]:
        options = {"m": self._path, "t": self._threads, "p": prompt, "n": tokens, "d": depth}
        words = [str(word) for name, value in options.items() for word in (f"-{name}", value)]
        command = [PROGRAM, *words, "-ngl", "0", "-r", "1", "-o", "json"]
        done = subprocess.run(command, capture_output=True, text=True, errors="replace")
        if done.returncode:
            raise RuntimeError(
                f"{PROGRAM} failed, with status {done.returncode}: {done.stderr.strip()[-300:]}"
            )
        return json.loads(done.stdout)[0]
