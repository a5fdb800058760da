"""The launches and bytes of a model of SmolLM2's sizes, counted without making its weights."""

from dataclasses import replace
from functools import cache

import numpy as np

from companion.bench.model import PROMPT_TOKENS
from companion.course.figures import MODELLED
from companion.course.reading import Markdown
from companion.graph import Graph, Program
from companion.graph.walk import Dispatch
from companion.hardware.floats import BFLOAT16
from companion.llama import SMOLLM2_SIZES, Changes, Config
from companion.llama.decoder import ALL_ON
from companion.llama.network import Places, cache_name, cache_shape, logits_after


@cache
def program(
    changes: Changes = ALL_ON, tokens: int = 1, earlier: int = PROMPT_TOKENS,
    config: Config = SMOLLM2_SIZES,
) -> Program:  # fmt: skip
    """What a `Decoder` runs to add `tokens` to a sequence of `earlier`, with no super kernel."""
    g = Graph()
    stored = {
        name: g.input(name, shape, BFLOAT16 if len(shape) == 2 else np.float32)
        for name, shape in config.shapes().items()
    }
    for name in map(cache_name, range(config.layers)):
        stored[name] = g.input(name, cache_shape(config, earlier + tokens))
    if tokens == 1:
        at = Places(*(g.input(name, (1,), np.int64) for name in Places._fields))
    else:
        at = Places(*map(g.constant, Places.of(np.zeros(tokens, np.int64), earlier)))
    return g.compile([logits_after(g, config, stored, at)], patterns=changes.patterns)


def one_layer() -> Program:
    return program(config=replace(SMOLLM2_SIZES, layers=1))


def dispatches(**switches: bool) -> list[Dispatch]:
    """The launches of one token. The keywords are those of `llama.Changes`."""
    return list(program(Changes(**switches)).dispatches)  # type: ignore[arg-type]


def total_bytes(launches: list[Dispatch]) -> int:
    return sum(each.bytes_moved for each in launches)


def count_switches() -> Markdown:
    cases = {
        "Every change on": dispatches(),
        "No strided writes": dispatches(strided_writes=False),
        "No fusion": dispatches(fusion=False),
    }
    rows = [f"| {name} | {len(x)} | {total_bytes(x) / 1e6:.2f} |" for name, x in cases.items()]
    header = f"| One token, *{MODELLED}* | Launches | MB moved |\n|:-|-:|-:|"
    return Markdown("\n".join([header, *rows]))
