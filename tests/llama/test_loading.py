import json
import sys

import numpy as np
import pytest

from companion import llama
from companion.cli import main
from companion.llama import Config

safetensors = pytest.importorskip("safetensors.numpy")
pytest.importorskip("tokenizers", "1")

MODEL = llama.seeded(Config(1, 8, 12, 2, 1, 4, vocabulary=256, context=99, rope_base=77.0))
CONFIG = {
    "model_type": "llama", "num_hidden_layers": 1, "hidden_size": 8, "intermediate_size": 12,
    "num_attention_heads": 2, "num_key_value_heads": 1, "vocab_size": 256, "rms_norm_eps": 1e-5,
    "max_position_embeddings": 99, "rope_parameters": {"rope_theta": 77, "rope_type": "default"},
}  # fmt: skip
TOKENIZER = {
    "version": "1.0",
    "added_tokens": [],
    "pre_tokenizer": {"type": "Whitespace"},
    "model": {"type": "WordLevel", "vocab": {f"w{i}": i for i in range(256)}, "unk_token": "w0"},
}


@pytest.fixture
def folder(tmp_path):
    """In two shards."""
    (tmp_path / "config.json").write_text(json.dumps(CONFIG))
    (tmp_path / "tokenizer.json").write_text(json.dumps(TOKENIZER))
    weights = list(MODEL.weights.items())
    for shard in 0, 1:
        safetensors.save_file(dict(weights[shard::2]), tmp_path / f"part-{shard}.safetensors")
    return tmp_path


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_folder_loads_however_its_config_was_saved(folder, encoding):
    (folder / "config.json").write_text(json.dumps(CONFIG, indent=1), encoding, newline="\r\n")
    model = llama.load(folder)
    assert model.config == MODEL.config and model.encode("w3 w9") == [3, 9]
    for name, values in MODEL.weights.items():
        assert model.weights[name].dtype == values.dtype
        assert np.array_equal(model.weights[name], values)


def test_the_command_prints_only_the_continuation(folder, capsys):
    assert main(["generate", "w3 w9", "--model", str(folder), "--max-tokens", "4"]) == 0
    assert len(capsys.readouterr().out.split()) == 4
    assert main(["generate", "Hello", "--max-tokens", "5"]) == 0
    printed = capsys.readouterr()
    assert len(printed.out) == 6 and "random weights" in printed.err


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"model_type": "gpt2"}, "model_type is 'gpt2'"),
        ({"rope_scaling": {"rope_type": "llama3"}}, "rope_type is 'llama3'"),
        ({"rope_scaling": {"type": "linear"}}, "rope_type is 'linear'"),
        ({"attention_bias": True}, "attention_bias is True"),
        ({"hidden_size": 16}, r"it must be floats, \("),
        ({"num_hidden_layers": 2}, "no .safetensors file .* holds model.layers.1"),
        ({"num_hidden_layers": 10**9}, "the limit is 1,000"),
        ({"vocab_size": "many"}, "vocabulary is 'many'"),
    ],
)
def test_an_unsupported_model_is_named(folder, change, cause):
    (folder / "config.json").write_text(json.dumps(CONFIG | change))
    with pytest.raises(ValueError, match=cause):
        llama.load(folder)


@pytest.mark.parametrize("name", ["config.json", "tokenizer.json", "part-1.safetensors"])
def test_a_cut_or_missing_file_is_named(folder, name, capsys):
    (folder / name).write_bytes((folder / name).read_bytes()[:60])
    assert main(["generate", "w1", "--model", str(folder)]) == 1
    assert f"{name} cannot be used" in capsys.readouterr().err
    (folder / name).unlink()
    assert main(["generate", "w1", "--model", str(folder)]) == 1
    assert name.removeprefix("part-1") in capsys.readouterr().err


def test_a_failed_download_is_explained(python, tmp_path):
    code = """
        from companion import llama
        try:
            llama.load("someone/something")
        except OSError as error:
            print(error)
    """
    assert "could not be downloaded" in python(code, HF_HUB_OFFLINE="1", HF_HOME=str(tmp_path))


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "tokenizers", None)
    with pytest.raises(RuntimeError, match="--extra model"):
        llama.load(llama.SMOLLM2)
