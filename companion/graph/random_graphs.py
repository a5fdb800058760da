"""Seeded graphs and inputs, for checking that two ways of running a graph agree."""

from collections.abc import Callable
from typing import Any

import numpy as np

from companion.graph.builder import Graph
from companion.graph.nodes import schedule
from companion.graph.tensor import Tensor


def random_graph(seed: int, steps: int = 6) -> list[Tensor]:
    """The outputs of a graph made of patterns, with the accidents that should stop them fusing."""
    rng, g = np.random.default_rng(seed), Graph()
    rows, width = rng.choice([1, 1, 3]), rng.choice([4, 6, 40])
    at, made = g.input("positions", rows, np.int64), [g.input("x", (rows, width))]

    def fresh(*shape: int, dtype: Any = np.float32) -> Tensor:
        return g.input(f"input {g._count}", shape, dtype)

    def other() -> Tensor:
        choices = [(rows, width)] * 4 + [(width,), (rows, 1)]
        if rng.random() < 0.25:
            return made[rng.integers(len(made))]
        shape = choices[rng.integers(len(choices))]
        return fresh(*shape[::-1]).T if rng.random() < 0.1 else fresh(*shape)

    def keep(tensor: Tensor) -> Tensor:
        made.append(tensor)
        return tensor

    def join(op: Callable[..., Tensor], x: Tensor) -> Tensor:
        return keep(op(other(), x) if rng.random() < 0.2 else op(x, other()))

    def product(x: Tensor, is_biased: bool) -> Tensor:
        y = keep(x @ g.constant(rng.normal(0, width**-0.5, (width, width)), np.float32))
        return join(g.add, y) if is_biased else y

    def run_of(op: Callable[..., Tensor], x: Tensor) -> Tensor:
        for _ in range(rng.integers(1, 4)):
            x = join(op, x)
        return x

    def cached(x: Tensor) -> Tensor:
        turned = keep(g.rope(x.reshape(rows, -1, 2), at).reshape(rows, width))
        return g.set_rows(fresh(rows + 1, width), at, turned)[:rows]

    def unary(x: Tensor, *names: str) -> Tensor:
        return keep(getattr(g, rng.choice(names))(x))

    phrases: list[Callable[[Tensor], Tensor]] = [
        cached,
        lambda x: run_of(g.add, x),
        lambda x: run_of(g.mul, unary(x, "tanh")),
        lambda x: g.glu(product(x, True), product(x, True)),
        lambda x: g.glu(product(x, False), product(x, False)),
        lambda x: product(x, True),
        lambda x: join(g.add, join(g.mul, unary(x, "rms_norm"))),
        lambda x: join(g.mul, unary(x, "rms_norm")),
        lambda x: (
            x
            + unary(
                keep(g.ssm_conv(fresh(rows + 1, width), fresh(2, width))), "silu", "silu", "relu"
            )
        ),
        lambda x: join(g.mul, unary(x, "silu", "silu", "relu")),
        lambda x: g.square(unary(x, "relu")),
        lambda x: g.scale(unary(keep(g.scale(x, 0.5, rng.choice([0, 0, 1]))), "tanh"), 2),
    ]
    for _ in range(steps):
        keep(phrases[rng.integers(len(phrases))](made[-1]))
    return [made[-1], *(made[place] for place in rng.integers(len(made), size=rng.integers(3)))]


def random_inputs(outputs: list[Tensor], seed: int = 0) -> dict[str, np.ndarray]:
    """Seeded values for the inputs that they need. Positions count from 0, lengths from 1."""
    rng, inputs = np.random.default_rng(seed), {}
    for node in schedule(outputs).leaves:
        if node.op == "input":
            values = (
                np.arange(node.size).reshape(node.shape) + (node.settings["name"] == "lengths")
                if node.dtype.kind == "i"
                else rng.random(node.shape, np.float32) * 2 - 1
            )
            inputs[node.settings["name"]] = np.asarray(values, node.dtype)
    return inputs
