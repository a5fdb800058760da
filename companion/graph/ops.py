"""The seam with `kernels/nn`: from a graph's nodes to calls, alone or fused."""

import math
from collections.abc import Sequence

from companion.graph.nodes import Node
from companion.hardware.portable import portable
from companion.kernels.nn import formulas
from companion.kernels.nn.calls import MOST_VALUES, Call, View
from companion.kernels.nn.formulas import Formula
from companion.kernels.nn.ops import OPS, matmul, rms_norm
from companion.kernels.nn.ops import elementwise as each_element

SIMPLE = {name: getattr(formulas, name) for name in each_element.REFERENCES}


def views(nodes: Sequence[Node]) -> list[View]:
    return [node.view for node in nodes]


def alone(node: Node) -> Call:
    return OPS[node.op].call(node.view, *views(node.operands), **node.settings)


def elementwise(
    formula: Formula, result: Node, operands: Sequence[Node], scalars: Sequence[float] = ()
) -> Call:
    """The kernel that stores `formula(values, scalars)` in each element of `result`.

    `values` has one float32 from each operand. Up to two `scalars` may be given; a third is 1 if
    the result is float16.
    """
    if not 0 < len(operands) <= MOST_VALUES or len(scalars) > 2:
        raise ValueError(f"a kernel takes 1 to {MOST_VALUES} operands, and up to 2 scalars")
    for x in operands:
        sides = zip(reversed(x.shape), reversed((1,) * len(x.shape) + result.shape), strict=False)
        if x.shape != result.shape and any(own not in (1, side) for own, side in sides):
            raise ValueError(f"{x} has shape {x.shape}; it must broadcast to {result.shape}")
    return each_element.call(portable(formula), result.view, *views(operands), scalars=scalars)


def normalised(formula: Formula, norm: Node, result: Node, others: Sequence[Node]) -> Call:
    operands = views([*norm.operands, *others])
    return rms_norm.call(result.view, *operands, eps=norm.settings["eps"], formula=formula)


def is_one_token(product: Node) -> bool:
    return math.prod(product.shape[:-1]) == 1


def has_dense_columns(matrix: Node) -> bool:
    return matmul.has_dense_columns(matrix.view)


def multiplied(
    formula: Formula, products: Sequence[Node], result: Node, others: Sequence[Node] = ()
) -> Call:
    """The formula's first values are the products, of one vector with each matrix."""
    x, matrices = products[0].operands[0], [node.operands[1] for node in products]
    return matmul.fused(formula, result.view, x.view, views(matrices), views(others))
