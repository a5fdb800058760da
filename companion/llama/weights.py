"""Which files hold a model's weights, and which tensors count, by the rules of `transformers`."""

import json
from dataclasses import replace
from functools import partial
from pathlib import Path, PurePath

import numpy as np

from companion.hardware.floats import BFLOAT16
from companion.llama.files import Folder
from companion.llama.model import EMBEDDING, HEAD, Config

SINGLE_FILE, INDEX = "model.safetensors", "model.safetensors.index.json"
Weights = dict[str, np.ndarray]


def as_file_name(name: str) -> str:
    """A name that one of the model's files gives for another."""
    if PurePath(name).anchor or ".." in PurePath(name).parts:
        raise ValueError(f"it names {name!r}, which is outside the model's folder")
    return name


def _shards(index: Path) -> list[str]:
    return sorted(map(as_file_name, {*json.loads(index.read_bytes())["weight_map"].values()}))


def _file_names(folder: Folder, named: str | None) -> list[str]:
    """The single file wins over an index. Beside either, any other file is a stray."""
    name = named or next(filter(folder.find, (SINGLE_FILE, INDEX)), None)
    if name is None:
        return folder.loose_shards() or [SINGLE_FILE]
    return folder.read(name, _shards) if name.endswith(".json") else [name]


def _tensors(shapes: dict[str, tuple[int, ...]], path: Path) -> Weights:
    from safetensors import safe_open

    with safe_open(path, "numpy") as file:
        keys = file.keys()
    found = {}
    for key in keys:
        name = key if key in shapes else f"model.{key}"  # a model saved with no head has no prefix
        if name not in shapes:
            continue
        with safe_open(path, "numpy") as file:  # closing it frees the mapped pages of the file
            values = file.get_tensor(key)
        if values.shape != shapes[name] or (values.dtype != BFLOAT16 and values.dtype.kind != "f"):
            raise ValueError(
                f"{key} is {values.dtype} {values.shape}; it must be floats, {shapes[name]}"
            )
        is_kept = values.dtype == BFLOAT16 and values.ndim == 2  # others would lose digits
        found[name] = values if is_kept else values.astype(np.float32, copy=False)
    return found


def read_weights(folder: Folder, config: Config, named: str | None) -> tuple[Config, Weights]:
    """`named` is the file or index that config.json asks for, if any.

    A tied matrix may be saved under either of its names, or both. If the two differ, the weights
    are believed, and the config that is given back is not tied.
    """
    untied = replace(config, is_tied=False)
    weights: Weights = {}
    for file in _file_names(folder, named):
        for name, values in folder.read(file, partial(_tensors, untied.shapes())).items():
            if name in weights and not np.array_equal(weights[name], values):
                raise ValueError(f"{file} and another file in {folder.path} disagree on {name}")
            weights[name] = values
    if config.is_tied and HEAD in weights:
        if np.array_equal(weights.setdefault(EMBEDDING, weights[HEAD]), weights[HEAD]):
            del weights[HEAD]
        else:
            config = untied
    if missing := config.shapes().keys() - weights.keys():
        raise ValueError(f"no .safetensors file of the model in {folder.path} holds {min(missing)}")
    return config, weights
