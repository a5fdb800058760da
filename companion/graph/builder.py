"""Building a graph. Each op checks its operands' shapes and types as it is added."""

import inspect
import math
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from companion.graph import operands as check
from companion.graph.marks import Marking
from companion.graph.operands import FLOAT32, INDEX
from companion.graph.patterns import Pattern
from companion.graph.program import Program
from companion.graph.tensor import Tensor
from companion.hardware.floats import BFLOAT16, FLOAT16
from companion.hardware.strides import dense_strides
from companion.kernels import arguments
from companion.kernels.formats import is_quantised, name_of
from companion.kernels.formats.matrix import Quantized
from companion.kernels.nn import formulas
from companion.kernels.nn.ops import OPS


def _take_copy(x: Tensor) -> None:
    """Of a constant's values, if that is still to do."""
    if copy := x.owner.settings.pop("copy", None):
        x.owner.settings["data"] = copy()


class Graph(Marking):
    """Ops run in the order in which they are added. A number or an array becomes a constant."""

    def __init__(self) -> None:
        super().__init__()
        self._count = 0
        self._inputs: dict[str, Tensor] = {}
        self._writes: dict[Tensor, int] = {}
        self._packed: dict[Tensor, Tensor] = {}
        self._frequencies: dict[tuple[float, int], list[Tensor]] = {}

    def input(self, name: str, shape: Any, dtype: Any = np.float32) -> Tensor:
        if not isinstance(name, str):
            raise TypeError(f"name is {name!r}; it must be a string")
        if name in self._inputs:
            raise ValueError(f"name is {name!r}, which another input of this graph has")
        dtype = np.dtype(dtype) if is_quantised(np.dtype(dtype)) else check.as_type(dtype)
        self._inputs[name] = self._add("input", (), check.as_shape(shape), dtype, name=name)
        return self._inputs[name]

    def constant(self, values: Any, dtype: Any = None) -> Tensor:
        """Takes a copy. A list or a number is float32, unless `dtype` is given."""
        constant = self._uncopied(values, dtype)
        _take_copy(constant)
        return constant

    def add(self, a: Any, b: Any) -> Tensor:
        return self._elementwise("add", a, b)

    def sub(self, a: Any, b: Any) -> Tensor:
        return self._elementwise("sub", a, b)

    def mul(self, a: Any, b: Any) -> Tensor:
        return self._elementwise("mul", a, b)

    def scale(self, x: Any, factor: float, bias: float = 0) -> Tensor:
        """x * factor + bias."""
        factor, bias = arguments.as_real("factor", factor), arguments.as_real("bias", bias)
        return self._elementwise("scale", x, factor=factor, bias=bias)

    def copy(self, x: Any, dtype: Any = None) -> Tensor:
        """A dense copy, as float32 or float16."""
        copy = self._elementwise("copy", x)
        if dtype is None or check.as_type(dtype, (FLOAT32, FLOAT16)) == copy.dtype:
            return copy
        return self._add("copy", copy.operands, copy.shape, np.dtype(dtype))

    def relu(self, x: Any) -> Tensor:
        return self._elementwise("relu", x)

    def square(self, x: Any) -> Tensor:
        return self._elementwise("square", x)

    def sigmoid(self, x: Any) -> Tensor:
        return self._elementwise("sigmoid", x)

    def silu(self, x: Any) -> Tensor:
        """x * sigmoid(x)."""
        return self._elementwise("silu", x)

    def softplus(self, x: Any) -> Tensor:
        return self._elementwise("softplus", x)

    def tanh(self, x: Any) -> Tensor:
        return self._elementwise("tanh", x)

    def glu(self, gate: Any, up: Any, kind: str = "swiglu") -> Tensor:
        """A gated linear unit: for "swiglu", silu(gate) * up. Or "geglu", or "swiglu_oai"."""
        arguments.choose("kind", kind, formulas.GLUS)
        return self._elementwise("glu", gate, up, kind=kind)

    def rms_norm(self, x: Any, eps: float = 1e-6) -> Tensor:
        """Each row, divided by sqrt(the mean of its squares + eps)."""
        x, eps = self._operand("x", x, FLOAT32), arguments.as_real("eps", eps)
        check.require(len(x.shape) > 0, "x", x, "have at least one axis")
        if not eps >= 0:
            raise ValueError(f"eps is {eps}; it must be at least 0")
        return self._add("rms_norm", (self._with_dense_rows(x),), x.shape, FLOAT32, eps=eps)

    def matmul(self, x: Any, weights: Any) -> Tensor:
        """x @ weights, where `weights` is a matrix."""
        x, weights = self._operand("x", x, FLOAT32), self._tensor("weights", weights, FLOAT32)
        if check.is_packed(weights, axis=1):
            raise ValueError(
                "weights is quantised along its rows; it must be w.T, so that its blocks lie along "
                "the sums"
            )
        if not check.is_packed(weights, axis=0):
            weights = self._operand("weights", weights, FLOAT32, BFLOAT16)
        check.require(len(weights.shape) == 2, "weights", weights, "have two axes")
        check.require(
            x.shape[-1:] == weights.shape[:1],
            "x",
            x,
            f"end in {weights.shape[0]}, to multiply {weights.shape}",
        )
        shape = check.as_shape((*x.shape[:-1], weights.shape[1]))
        if math.prod(x.shape[:-1]) == 1:
            x, weights = self._with_dense_rows(x), self._with_dense_columns(weights)
        elif len(x.shape) > 2 and not x.is_dense:
            x = self.copy(x)
        return self._add("matmul", (x, weights), shape, FLOAT32)

    def ssm_conv(self, x: Any, taps: Any) -> Tensor:
        """Each channel's own short filter: result[t, c] is the sum of x[t + k, c] * taps[k, c]."""
        x, taps = (
            self._operand("x", x, FLOAT32, FLOAT16),
            self._operand("taps", taps, *check.FLOATS),
        )
        check.convolution(x, taps)
        shape = (*x.shape[:-2], x.shape[-2] - taps.shape[0] + 1, x.shape[-1])
        return self._add("ssm_conv", (x, taps), shape, check.result_type(x, taps))

    def rope(self, x: Any, positions: Any, *, base: float = 10_000, mode: str = "neox") -> Tensor:
        """Rotate pairs of x[token, head] by angles that grow with the token's position.

        "neox" pairs the two halves of a head, and "normal" pairs neighbours.
        """
        x, positions = self._operand("x", x, FLOAT32), self._operand("positions", positions, INDEX)
        arguments.choose("mode", mode, dict.fromkeys(["neox", "normal"]))
        check.rotation(x, positions, base := arguments.as_real("base", base))
        if (key := (base, x.shape[-1])) not in self._frequencies:
            rates = base ** -np.linspace(0, 1, x.shape[-1] // 2, endpoint=False)
            pieces = rates, rates - rates.astype(FLOAT32)
            self._frequencies[key] = [self.constant(piece, FLOAT32) for piece in pieces]
        return self._add(
            "rope", (x, positions, *self._frequencies[key]), x.shape, FLOAT32, mode=mode
        )

    def set_rows(self, cache: Tensor, rows: Any, values: Any) -> Tensor:
        """cache[rows] = values, in the caller's own array. From here on, use the result instead."""
        cache, rows = (
            self._operand("cache", cache, *check.FLOATS),
            self._operand("rows", rows, INDEX),
        )
        values = self._operand("values", values, *check.FLOATS)
        check.row_update(cache, rows, values)
        values = self.copy(values) if values.owner is cache.owner else values
        result = self._add("set_rows", (values, rows, cache), cache.shape, cache.dtype)
        result.strides, result.offset, result.base = cache.strides, cache.offset, cache.owner
        result.version = self._writes[cache.owner] = cache.version + 1
        return result

    def get_rows(self, table: Any, rows: Any) -> Tensor:
        """table[rows], as float32."""
        table, rows = self._tensor("table", table, FLOAT32), self._operand("rows", rows, INDEX)
        if not check.is_packed(table, axis=1):
            table = self._operand("table", table, *check.FLOATS)
        check.require(len(table.shape) >= 2, "table", table, "have at least two axes")
        check.require(len(rows.shape) == 1, "rows", rows, "have one axis")
        return self._add(
            "get_rows", (table, rows), check.as_shape(rows.shape + table.shape[1:]), FLOAT32
        )

    def attention(self, queries: Any, keys: Any, values: Any, positions: Any) -> Tensor:
        """Each token attends to the keys up to its position. Neighbouring heads may share keys.

        `queries` is [token, head, size]; `keys` and `values` are [position, shared head, size].
        """
        return self._attention("attention", queries, keys, values, "positions", positions)

    def decode_attention(
        self, queries: Any, keys: Any, values: Any, lengths: Any, *,
        sink: bool = True, reuses_binary: bool = True,
    ) -> Tensor:  # fmt: skip
        """One token of each sequence attends to the first `lengths[sequence]` keys of its own.

        `keys` and `values` are [sequence, position, shared head, size]. The best tiling depends on
        the longest length. If `sink`, the device chooses it. Otherwise the host reads the lengths
        before each launch; or, with `reuses_binary=False`, it is fixed now, for a full cache.
        """
        sunk, reuses = (
            arguments.as_flag("sink", sink),
            arguments.as_flag("reuses_binary", reuses_binary),
        )
        result = self._attention("decode_attention", queries, keys, values, "lengths", lengths)
        result.settings |= {"sink": sunk, "reuses_binary": reuses}
        result.marks = result.marks._replace(
            supports_device_tiling=True, tiling_sunk=sunk, reuses_binary=reuses
        )
        return result

    def apply(self, op: str, *operands: Any, **settings: Any) -> Tensor:
        """An op from `kernels/nn/ops` that has no method here. Its operands get dense float32 rows,
        and they and its result have the shape to which they broadcast.
        """
        arguments.choose(
            "op", op, {name: each for name, each in OPS.items() if name not in dir(Graph)}
        )
        tensors = [self._operand(f"an operand of {op}", x, FLOAT32) for x in operands]
        inspect.signature(OPS[op].reference).bind(*tensors, **settings)
        for x in tensors:
            check.require(
                x.shape[-1:] == tensors[0].shape[-1:] != (), op, x, "have rows of one width"
            )
        shape = check.as_shape(np.broadcast_shapes(*(x.shape for x in tensors)))
        return self._add(op, tuple(map(self._with_dense_rows, tensors)), shape, FLOAT32, **settings)

    def compile(
        self, outputs: Sequence[Tensor], fuse: bool | None = None, device: str = "cpu", *,
        strategy: str = "tuned", patterns: Sequence[Pattern] | None = None,
        precision: str = "float32",
    ) -> Program:  # fmt: skip
        """Plan the ops that `outputs` need. With `fuse=None`, COMPANION_DISABLE_FUSION decides.

        With `precision="bfloat16"`, a GPU multiplies several tokens by bfloat16 weights on its
        tensor cores, and rounds the tokens to that type first.
        """
        if not isinstance(outputs, list | tuple) or not all(isinstance(y, Tensor) for y in outputs):
            raise TypeError(f"outputs is {outputs!r:.80}; it must be a list of tensors, as in [y]")
        if not outputs:
            raise ValueError("outputs is empty; it must hold at least one tensor")
        outputs = [self._operand("an output", y, FLOAT32, FLOAT16) for y in outputs]
        return Program(outputs, set(self._inputs), fuse, device, strategy, patterns, precision)

    def _add(
        self, op: str, operands: tuple, shape: tuple, dtype: np.dtype, **settings: Any
    ) -> Tensor:
        for x in operands if op != "view" else ():  # only now, when the op has passed its checks
            _take_copy(x)
        self._count += 1
        strides = dense_strides(shape, dtype.itemsize)
        if is_quantised(dtype) and not operands:
            strides = check.in_blocks(shape, dtype)
        return Tensor(
            self, self._count, op, operands, settings, shape, dtype, strides, marks=self._marks
        )

    def _view(self, x: Tensor, shape: tuple, strides: tuple, offset: int) -> Tensor:
        view = self._add("view", (self._tensor("x", x, x.dtype),), check.as_shape(shape), x.dtype)
        view.strides, view.offset, view.base, view.version = (
            strides,
            x.offset + offset,
            x.owner,
            x.version,
        )
        return view

    def _uncopied(self, values: Any, dtype: Any) -> Tensor:
        """A constant whose values have not yet been read. A matrix by columns stays by columns."""
        if isinstance(values, Quantized):
            if dtype is not None:
                raise ValueError(f"dtype is {dtype}; a quantised constant must keep its own")
            shape = values.T.shape if values.is_transposed else values.shape
            copy = partial(check.constant_data, values.blocks, values.stored, np.dtype(np.uint8))
            rows = self._add("constant", (), shape, values.dtype, copy=lambda: copy("C"))
            return rows.T if values.is_transposed else rows
        array = arguments.preview("a constant", values)
        shape, dtype = check.as_shape(array.shape), check.constant_type(values, array, dtype)
        copy = partial(check.constant_data, values, array, dtype)
        if check.is_by_columns(array):
            return self._add("constant", (), shape[::-1], dtype, copy=lambda: copy("F").T).T
        return self._add("constant", (), shape, dtype, copy=lambda: copy("C"))

    def _tensor(self, name: str, value: Any, untyped_as: np.dtype) -> Tensor:
        if not isinstance(value, Tensor):
            is_untyped = not isinstance(value, np.ndarray | Quantized)
            value = self._uncopied(value, untyped_as if is_untyped else None)
            value.owner.settings["is_untyped"] = is_untyped
        if value.graph is not self:
            raise ValueError(f"{name} belongs to another graph")
        if value.version != self._writes.get(value.owner, 0):
            raise ValueError(f"{name} has been overwritten by set_rows; use what that returned")
        return value

    def _operand(self, name: str, value: Any, *types: np.dtype) -> Tensor:
        """Where bfloat16 will do, so will a quantised matrix, which is decoded for the purpose."""
        x = self._tensor(name, value, types[0])
        if is_quantised(x.dtype) and BFLOAT16 in types:
            rows = x if check.is_packed(x, axis=1) else x.T
            decoded = self.get_rows(rows, range(rows.shape[0]))
            return decoded if rows is x else decoded.T
        if x.dtype not in types:
            wanted = " or ".join(map(str, types))
            raise TypeError(f"{name} is {name_of(x.dtype)}; it must be {wanted}")
        return x

    def _elementwise(self, op: str, *values: Any, **settings: Any) -> Tensor:
        """A number or a list is float32, so it loses no digits; but it widens no result."""
        operands = tuple(self._operand(f"an operand of {op}", x, *check.FLOATS) for x in values)
        typed = [x for x in operands if not x.owner.settings.get("is_untyped")]
        has_tensor = any(isinstance(x, Tensor) for x in values)
        dtype = check.result_type(*typed if has_tensor else operands)
        return self._add(op, operands, check.broadcast(op, *operands), dtype, **settings)

    def _attention(
        self, op: str, queries: Any, keys: Any, values: Any, name: str, counts: Any
    ) -> Tensor:
        queries, counts = (
            self._operand("queries", queries, FLOAT32),
            self._operand(name, counts, INDEX),
        )
        keys = self._operand("keys", keys, *check.FLOATS)
        values = self._operand("values", values, keys.dtype)
        check.attention(queries, keys, values, counts, name)
        keys, values = self._with_dense_rows(keys), self._with_dense_rows(values)
        if keys.strides[-3] != values.strides[-3]:  # the kernel steps through both as one
            keys, values = (each if each.is_dense else self._dense(each) for each in (keys, values))
        operands = self._with_dense_rows(queries), keys, values, counts
        return self._add(op, operands, queries.shape, FLOAT32)

    def _with_dense_rows(self, x: Tensor) -> Tensor:
        return x if x.shape[-1] == 1 or x.strides[-1] == x.dtype.itemsize else self._dense(x)

    def _dense(self, x: Tensor) -> Tensor:
        """A copy of the same type, where `copy` would widen bfloat16."""
        return self._add("copy", (x,), x.shape, x.dtype)

    def _with_dense_columns(self, weights: Tensor) -> Tensor:
        """A constant's layout is ours to choose, and one token's product reads it by columns."""
        if (
            weights.owner.op != "constant"
            or weights.strides[0] == weights.dtype.itemsize
            or 0 in weights.shape
            or is_quantised(weights.dtype)
        ):
            return weights
        if weights not in self._packed:
            _take_copy(weights)
            data = weights.owner.settings["data"].reshape(-1).view(np.uint8)
            matrix = np.ndarray(weights.shape, weights.dtype, data, weights.offset, weights.strides)
            self._packed[weights] = self.constant(np.ascontiguousarray(matrix.T)).T
        return self._packed[weights]
