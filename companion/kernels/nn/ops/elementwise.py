"""Ops that compute each element alone. They differ only in their formula, from `formulas.py`."""

from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import Any

import numpy as np

from companion.hardware.floats import FLOAT16
from companion.hardware.jobs import address_of, on_stack
from companion.kernels.nn import formulas
from companion.kernels.nn.calls import Call, Kernel, Layout, OnCpu, OnGpu, Op, View
from companion.kernels.nn.cpu_formula import CHUNK, ROOM, apply, loop_for
from companion.kernels.nn.formulas import Formula
from companion.kernels.nn.jobs import Address, Operand, Scalars, Values, row_start
from companion.kernels.nn.launches import runs_in_fours, with_threads


def sigmoid(x: np.ndarray) -> np.ndarray:
    return np.exp(-np.logaddexp(0, -x))


def glu(gate: np.ndarray, up: np.ndarray, kind: str) -> np.ndarray:
    if kind == "swiglu_oai":
        gate, up = np.minimum(gate, 7), np.clip(up, -7, 7) + 1
    slopes = {
        "swiglu": 1,
        "geglu": 2 * np.sqrt(2 / np.pi) * (1 + 0.044715 * gate**2),
        "swiglu_oai": 1.702,
    }
    return gate * sigmoid(slopes[kind] * gate) * up


REFERENCES: dict[str, Callable[..., np.ndarray]] = {
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "copy": np.copy,
    "relu": lambda x: np.maximum(x, 0),
    "square": np.square,
    "sigmoid": sigmoid,
    "silu": lambda x: x * sigmoid(x),
    "tanh": np.tanh,
    "softplus": lambda x: np.logaddexp(x, 0),
}


def on_cpu(
    first: int, last: int, result: Operand, formula: int, scalars: tuple, values: Values
) -> None:
    """A task is one chunk of a row."""
    room, chunks = address_of(on_stack(ROOM, np.float32)), -(-result.width // CHUNK)
    for task in range(first, last):
        row, chunk = (task, 0) if chunks == 1 else divmod(task, chunks)
        count, target = min(CHUNK, result.width - chunk * CHUNK), row_start(result, row)
        apply(formula, scalars, values, row, chunk * CHUNK, count, result, target, room, 0)


@cache
def on_gpu(formula: Formula, arity: int, in_fours: bool) -> Any:
    from companion.hardware.cuda import cuda, device_function
    from companion.kernels.nn.gpu_formula import applier, row_and_column

    apply_at, share = applier(formula, arity, in_fours), 4 if in_fours else 1

    @device_function
    def apply_everywhere(result: Operand, scalars: tuple, values: Values) -> None:
        at = share * np.int64(cuda.grid(1))
        while at < result.rows * result.width:
            apply_at(result, values, scalars, *row_and_column(at, result))
            at += share * cuda.gridsize(1)

    return apply_everywhere


def _cpu_passes(call: Call, layout: Layout) -> list[OnCpu]:
    tasks, loop = (
        layout.rows * -(-layout.width // CHUNK),
        loop_for(call.formula, len(call.operands)),
    )
    return [OnCpu(on_cpu, tasks, 4 * layout.rows * layout.width, {"formula": loop.address})]


def _gpu_launch(call: Call, layout: Layout) -> OnGpu:
    in_fours = runs_in_fours(call, layout)
    function = on_gpu(call.formula, len(call.operands), in_fours)
    return with_threads(function, layout.rows * layout.width // (4 if in_fours else 1))


_OF_ONE = formulas.copy, formulas.scale, *formulas.UNARY.values()
_OF_TWO = formulas.add, formulas.sub, formulas.mul, formulas.swiglu, formulas.gated(formulas.silu)
_WALKS = [*((formula, 1) for formula in _OF_ONE), *((formula, 2) for formula in _OF_TWO)]
KERNEL = Kernel(
    {"formula": Address, "scalars": Scalars, "values": Values},
    _cpu_passes,
    _gpu_launch,
    has_rows=False,
    walks=_WALKS,
    walked_on_gpu=lambda: [
        on_gpu(*each, in_fours) for each in _WALKS for in_fours in (False, True)
    ],
)


def call(formula: Formula, result: View, *values: View, scalars: Sequence[float] = ()) -> Call:
    """Up to two scalars may be given. The third is 1 if the result is float16."""
    three = *(*scalars, 0, 0)[:2], result.dtype == FLOAT16
    return Call(KERNEL, result, values, {"scalars": three}, formula)


OPS = [
    *(Op(name, each, partial(call, getattr(formulas, name))) for name, each in REFERENCES.items()),
    Op(
        "scale",
        lambda x, factor, bias: x * factor + bias,
        lambda result, x, factor, bias: call(formulas.scale, result, x, scalars=(factor, bias)),
    ),
    Op("glu", glu, lambda result, gate, up, kind: call(formulas.GLUS[kind], result, gate, up)),
]
