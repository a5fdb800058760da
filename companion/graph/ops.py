"""The call that computes each op alone, and the pieces from which fused calls are made."""

import math
from collections.abc import Sequence

from companion.graph.nodes import Node
from companion.hardware.floats import FLOAT16
from companion.hardware.portable import portable
from companion.kernels.nn import calls, formulas
from companion.kernels.nn.calls import Call, View
from companion.kernels.nn.formulas import Formula
from companion.kernels.nn.tiling import ON_DEVICE, parts_for

SIMPLE = {"add": formulas.add, "sub": formulas.sub, "mul": formulas.mul, "copy": formulas.copy}
SIMPLE |= formulas.UNARY
NAMES = {
    *SIMPLE,
    "scale",
    "glu",
    "rms_norm",
    "matmul",
    "ssm_conv",
    "rope",
    "set_rows",
    "get_rows",
    "attention",
    "decode_attention",
    "view",
}


def elementwise(
    formula: Formula, result: Node, operands: Sequence[Node], scalars: Sequence[float] = ()
) -> Call:
    """The kernel that stores `formula(values, scalars)` in each element of `result`.

    `values` has one float32 from each operand. Up to two `scalars` may be given; a third is 1 if
    the result is float16.
    """
    if not 0 < len(operands) < calls.MOST_OPERANDS or len(scalars) > 2:
        raise ValueError(
            f"a kernel takes 1 to {calls.MOST_OPERANDS - 1} operands, and up to 2 scalars"
        )
    for x in operands:
        sides = zip(reversed(x.shape), reversed((1,) * len(x.shape) + result.shape), strict=False)
        if x.shape != result.shape and any(own not in (1, side) for own, side in sides):
            raise ValueError(f"{x} has shape {x.shape}; it must broadcast to {result.shape}")
    first, second = (*scalars, 0, 0)[:2]
    views = tuple(x.view for x in operands)
    return Call(
        calls.ELEMENTWISE,
        portable(formula),
        result.view,
        views,
        (first, second, result.dtype == FLOAT16),
    )


def normalised(formula: Formula, norm: Node, result: Node, others: Sequence[Node]) -> Call:
    call = elementwise(formula, result, [*norm.operands, *others], [norm.settings["eps"]])
    return call._replace(family=calls.NORM)


def is_one_token(matmul: Node) -> bool:
    return math.prod(matmul.shape[:-1]) == 1


def has_dense_columns(matrix: Node) -> bool:
    return matrix.shape[0] < 2 or matrix.view.strides[0] == matrix.dtype.itemsize


def multiplied(
    formula: Formula, matmuls: Sequence[Node], result: Node, others: Sequence[Node] = ()
) -> Call:
    """The formula's first values are the products, of one vector with each matrix."""
    x, matrices = matmuls[0].operands[0].view, (node.operands[1].view for node in matmuls)
    columns = (view._replace(shape=view.shape[1:], strides=view.strides[1:]) for view in matrices)
    operands = *columns, *(node.view for node in others), x._replace(shape=(), strides=())
    return Call(
        calls.MATVEC, formula, result.view, operands, products=len(matmuls), depth=x.shape[-1]
    )


def convolved(formula: Formula, conv: Node, result: Node) -> Call:
    """Element by element, on a shifted view of x for each tap."""
    x, taps = (node.view for node in conv.operands)
    operands: list[View] = []
    for k in range(taps.shape[0]):
        operands.append(x._replace(offset=x.offset + k * x.strides[-2], shape=conv.shape))
        start = taps.offset + k * taps.strides[0]
        operands.append(View(taps.buffer, start, taps.shape[1:], taps.strides[1:], taps.dtype))
    return Call(calls.ELEMENTWISE, formula, result.view, tuple(operands))


def _down_first_axis(view: View, rank: int) -> View:
    return view._replace(
        shape=view.shape + (1,) * (rank - 1), strides=view.strides + (0,) * (rank - 1)
    )


def rotated(rope: Node, result: View) -> Call:
    """Element by element, on [token, head, 2, pair]. Reversing the 2 gives each its partner."""
    x, positions, *frequencies = (node.view for node in rope.operands)

    def in_pairs(view: View) -> View:
        (*outer, size), (*strides, step) = view.shape, view.strides
        steps = (size // 2 * step, step) if rope.settings["mode"] == "neox" else (step, 2 * step)
        return view._replace(shape=(*outer, 2, size // 2), strides=(*strides, *steps))

    x = in_pairs(x)
    token, head, within, pair = x.strides
    partner = x._replace(offset=x.offset + within, strides=(token, head, -within, pair))
    operands = x, partner, _down_first_axis(positions, 4), *frequencies
    return Call(calls.ELEMENTWISE, formulas.rotate, in_pairs(result), operands)


def into_rows(call: Call, set_rows: Node) -> Call:
    """`call`, whose result lies in row 0 of the cache, sent to the row that each token names."""
    result, rows = call.result, set_rows.operands[1].view
    return call._replace(
        family=calls.INDEXED,
        result=result._replace(strides=(0, *result.strides[1:])),
        operands=(*call.operands, _down_first_axis(rows, len(result.shape))),
        depth=set_rows.shape[0],
        depth_stride=set_rows.view.strides[0],
    )


def _gathered(node: Node) -> Call:
    table, rows = (x.view for x in node.operands)
    first_row = table._replace(shape=table.shape[1:], strides=table.strides[1:])
    operands = first_row, _down_first_axis(rows, len(node.shape))
    return Call(
        calls.GATHERED, formulas.copy, node.view, operands,
        depth=table.shape[0], depth_stride=table.strides[0],
    )  # fmt: skip


def _attention(node: Node) -> Call:
    """On [token, shared head, which of its heads, size]. A decoded token has its own keys."""
    queries, keys, values, counts = (x.view for x in node.operands)
    (tokens, heads, size), (depth, shared, _) = node.shape, keys.shape[-3:]

    def in_groups(view: View) -> View:
        token, head, step = view.strides
        return view._replace(
            shape=(tokens, shared, heads // shared, size),
            strides=(token, head * (heads // shared), head, step),
        )

    def first_position(view: View) -> View:
        *token, _, head, _ = view.strides
        strides = *token, head, 0, view.dtype.itemsize
        return view._replace(shape=(*view.shape[:-3], shared, 1, size), strides=strides)

    is_decoding = node.op == "decode_attention"
    tiling: int | None = ON_DEVICE
    if is_decoding and not node.marks.tiling_sunk:  # compiled afresh, it tiles for a full cache
        tiling = None if node.marks.reuses_binary else parts_for(depth)
    operands = in_groups(queries), *map(first_position, (keys, values)), _down_first_axis(counts, 4)
    return Call(
        calls.ATTENTION, formulas.copy, in_groups(node.view), operands,
        (size**-0.5, not is_decoding, 0), depth=depth, depth_stride=keys.strides[-3], tiling=tiling,
    )  # fmt: skip


def alone(node: Node) -> Call:
    match node.op:
        case "scale":
            scalars = node.settings["factor"], node.settings["bias"]
            return elementwise(formulas.scale, node, node.operands, scalars)
        case "glu":
            return elementwise(formulas.GLUS[node.settings["kind"]], node, node.operands)
        case "rms_norm":
            return normalised(formulas.norm, node, node, [])
        case "matmul" if is_one_token(node) and has_dense_columns(node.operands[1]):
            return multiplied(formulas.copy, [node], node)
        case "matmul":
            return Call(calls.GEMM, formulas.copy, node.view, tuple(x.view for x in node.operands))
        case "ssm_conv":
            return convolved(formulas.convolve, node, node)
        case "rope":
            return rotated(node, node.view)
        case "set_rows":
            values = node.operands[0].view
            rows = node.view._replace(shape=values.shape)
            return into_rows(Call(calls.ELEMENTWISE, formulas.copy, rows, (values,)), node)
        case "get_rows":
            return _gathered(node)
        case "attention" | "decode_attention":
            return _attention(node)
    return elementwise(SIMPLE[node.op], node, node.operands)
