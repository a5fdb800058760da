"""Which files and tensors of a folder count."""

import json
import sys

import numpy as np
import pytest

from companion import llama
from companion.cli import main
from companion.llama.model import EMBEDDING, FINAL_NORM, HEAD
from tests.llama.folders import CONFIG, ID, INDEX, MODEL, same_weights, sharded, write

WEIGHTS, OTHERS = MODEL.weights, llama.seeded(MODEL.config, seed=1).weights
STRAYS = {"adapter.safetensors": OTHERS, "older.safetensors": OTHERS}


def without(name):
    return {key: values for key, values in WEIGHTS.items() if key != name}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_folder_loads_however_its_config_was_saved(tmp_path, encoding):
    config = write(tmp_path, {}) / "config.json"
    config.write_text(json.dumps(CONFIG, indent=1), encoding, newline="\r\n")
    model = llama.load(tmp_path)
    assert model.config == MODEL.config and model.encode("ab") == [ID["<s>"], ID["a"], ID["b"]]


LAYOUTS = {
    "one file among strays": STRAYS,
    "shards among strays": sharded(WEIGHTS) | STRAYS,
    "one file beside an index": sharded(OTHERS) | {"model.safetensors": WEIGHTS},
    "shards with no index": sharded(WEIGHTS) | {INDEX: None},
    "a file that the config names": {
        "config.json": CONFIG | {"transformers_weights": "mine.safetensors"},
        "mine.safetensors": WEIGHTS,
        "model.safetensors": OTHERS,
    },
    "no prefix": {"model.safetensors": {k.removeprefix("model."): x for k, x in WEIGHTS.items()}},
    "a tensor to ignore": {"model.safetensors": {**WEIGHTS, "rotary_emb.inv_freq": np.arange(4)}},
    "float64": {"model.safetensors": {**WEIGHTS, FINAL_NORM: WEIGHTS[FINAL_NORM].astype(float)}},
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_the_right_weights_are_found(tmp_path, layout):
    assert same_weights(llama.load(write(tmp_path, LAYOUTS[layout])).weights, WEIGHTS)


@pytest.mark.parametrize(
    ("saved", "loaded"),
    [
        (without(HEAD), without(HEAD)),
        (without(EMBEDDING) | {HEAD: WEIGHTS[EMBEDDING]}, without(HEAD)),
        (without(HEAD) | {HEAD: WEIGHTS[EMBEDDING].copy()}, without(HEAD)),
        (WEIGHTS, WEIGHTS),
    ],
    ids=["as the embedding", "as the head", "as both", "as two that differ"],
)
def test_a_tied_matrix_however_it_was_saved(tmp_path, saved, loaded):
    files = {"config.json": CONFIG | {"tie_word_embeddings": True}, "model.safetensors": saved}
    model = llama.load(write(tmp_path, files))
    assert same_weights(model.weights, loaded) and model.config.is_tied == (HEAD not in loaded)


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        ({"model.safetensors": without(HEAD)} | STRAYS, "holds lm_head.weight"),
        ({"model.safetensors": None, "a.safetensors": WEIGHTS} | STRAYS, "disagree on"),
        (sharded(WEIGHTS) | {INDEX: {"weight_map": {HEAD: "../x"}}}, "outside the model's folder"),
        ({"generation_config.json": {"eos_token_id": "</s>"}}, "eos_token_id is '</s>'"),
    ],
)
def test_files_that_do_not_make_a_model_are_named(tmp_path, files, cause):
    with pytest.raises(ValueError, match=cause):
        llama.load(write(tmp_path, files))


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"model_type": "gpt2"}, "model_type is 'gpt2'"),
        ({"rope_scaling": {"rope_type": "llama3"}}, "rope_type is 'llama3'"),
        ({"rope_scaling": {"type": "linear"}}, "rope_type is 'linear'"),
        ({"attention_bias": True}, "attention_bias is True"),
        ({"hidden_size": 32}, r"it must be floats, \("),
        ({"num_hidden_layers": 2}, "no .safetensors file .* holds model.layers.1"),
        ({"num_hidden_layers": 10**9}, "the limit is 1,000"),
        ({"vocab_size": "many"}, "vocabulary is 'many'"),
    ],
)
def test_an_unsupported_model_is_named(tmp_path, change, cause):
    with pytest.raises(ValueError, match=cause):
        llama.load(write(tmp_path, {"config.json": CONFIG | change}))


@pytest.mark.parametrize("name", ["config.json", "tokenizer.json", "part-1.safetensors"])
def test_a_cut_or_missing_file_is_named(tmp_path, name, capsys):
    path = write(tmp_path, sharded(WEIGHTS)) / name
    path.write_bytes(path.read_bytes()[:60])
    assert main(["generate", "a", "--model", str(tmp_path)]) == 1
    assert f"{name} cannot be used" in capsys.readouterr().err
    path.unlink()
    assert main(["generate", "a", "--model", str(tmp_path)]) == 1
    assert f"has no {name}" in capsys.readouterr().err


def test_a_missing_extra_gets_advice_for_those_who_may_not_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "tokenizers", None)
    with pytest.raises(RuntimeError, match=r"Leave out the name.*whoever runs it.*--extra model"):
        llama.load(llama.SMOLLM2)
