"""Conditions for fusing a group of consecutive nodes. Each gives why it fails, or None."""

import itertools
from collections.abc import Callable, Sequence

import numpy as np

from companion.graph import ops
from companion.graph.nodes import Node
from companion.hardware.strides import is_dense

Group = Sequence[Node]
Check = Callable[[Group], str | None]


def _sides(node: Node) -> tuple[int, ...]:
    """Leading ones make no difference, as upstream pads every shape with them."""
    return tuple(itertools.dropwhile(lambda side: side == 1, node.shape))


def _differ(a: Node, b: Node) -> bool:
    return a.shape != b.shape and _sides(a) != _sides(b)


def other_operand(node: Node, known: Node) -> Node:
    return node.operands[node.operands[0] is known]


def self_contained(group: Group) -> str | None:
    """Only the last node reaches memory, so nothing outside may want the others."""
    for place, node in enumerate(group[:-1]):
        inside = sum(later.operands.count(node) for later in group[place + 1 :])
        if not inside:
            return f"{node} does not feed the rest of the group"
        if node.is_output:
            return f"{node} is an output of the graph"
        if node.uses > inside:
            return f"{node} is also used outside the group"
    return None


def marked_alike(group: Group) -> str | None:
    for node in group[1:]:
        if node.marks != group[0].marks and not node.is_free:
            return f"{group[0]} and {node} differ in scope, stream or attributes"
    return None


def chain(group: Group) -> str | None:
    for node, following in itertools.pairwise(group):
        if node.uses > 1:
            return f"{node} is used {node.uses} times"
        if node not in following.operands:
            return f"{node} is not an operand of {following}"
        if _differ(node, following):
            return f"{node} is broadcast from {node.shape} to {following.shape}"
    return None


def float32(group: Group) -> str | None:
    for node in group:
        for x in node.operands:
            if x.dtype != np.float32:
                return f"{node} has a {x.dtype} operand, and the kernel takes float32"
    return None


def one_type(group: Group) -> str | None:
    tensors = (x for node in group for x in (node, *node.operands))
    types = {x.dtype for x in tensors if not x.settings.get("is_untyped")}  # as a number is
    return None if len(types) == 1 else f"it mixes {' and '.join(sorted(map(str, types)))}"


def no_broadcast(group: Group) -> str | None:
    for node in group:
        for x in node.operands if node.op != "matmul" else ():
            if _differ(x, node):
                return f"{node} broadcasts an operand from {x.shape} to {node.shape}"
    return None


def dense_rows(group: Group) -> str | None:
    for node in group:
        for x in node.operands:
            if not is_dense(x.shape[-1:], x.view.strides[-1:], x.dtype.itemsize):
                return f"an operand of {node} has rows that are not contiguous"
    return None


def _first_operand_is_dense(node: Node) -> str | None:
    x = node.operands[0]
    if is_dense(x.shape, x.view.strides, x.dtype.itemsize):
        return None
    return f"operand 0 of {node} is not contiguous"


def dense_input(group: Group) -> str | None:
    return _first_operand_is_dense(group[0])


def dense_residual(group: Group) -> str | None:
    return _first_operand_is_dense(group[-1])


def like_operands(group: Group) -> str | None:
    """For a run of adds or muls."""
    first = group[0].operands[1]
    for previous, node in itertools.pairwise(group):
        x = node.operands[1]
        if node.operands[0] is not previous:
            return f"the running value is operand 1 of {node}, and must be operand 0"
        if _differ(x, first) or x.view.strides_as(node.shape) != first.view.strides_as(node.shape):
            return f"the second operands of {group[0]} and {node} differ in shape or strides"
    return None


def norm_comes_first(group: Group) -> str | None:
    norm, mul = group[:2]
    if mul.operands[1] is norm and _differ(mul.operands[0], mul):
        return f"{mul} broadcasts, and the norm is its operand 1"
    return None


def one_token(group: Group) -> str | None:
    for node in group:
        if node.op == "matmul" and not ops.is_one_token(node):
            return f"{node} has {node.size // node.shape[-1]} tokens, and the kernel takes one"
        if node.op == "matmul" and not ops.has_dense_columns(node.operands[1]):
            return f"the weights of {node} do not have contiguous columns"
    return None


def gate_then_up(group: Group) -> str | None:
    """For two products, each with a bias or neither, and the GLU that joins them."""
    half = len(group) // 2
    gate, up, glu = group[:half], group[half:-1], group[-1]
    if glu.operands != (gate[-1], up[-1]):
        return f"{glu} must take the first product as its gate, and the second as its up"
    (x, weights), (other_x, others) = gate[0].operands, up[0].operands
    if x is not other_x:
        return f"{gate[0]} and {up[0]} multiply different activations"
    if weights.view[2:] != others.view[2:]:
        return f"the weights of {gate[0]} and {up[0]} differ in type, shape or strides"
    return chain(gate) or chain(up)


def no_bias(group: Group) -> str | None:
    return next((f"{node} has a bias" for node in group if node.settings.get("bias")), None)


def rows_form_a_band(group: Group) -> str | None:
    """For a product, and the rows that are set from it."""
    product, set_rows = group
    values, rows, _ = set_rows.operands
    if values is not product or set_rows.dtype != np.float32 or len(product.shape) != 2:
        return f"{set_rows} does not store the matrix {product} as float32"
    if any(x.view.buffer == set_rows.view.buffer for x in product.operands):
        return f"{product} reads the cache"
    if rows.op != "constant":
        return f"the rows of {set_rows} are not known until it runs"
    numbers = rows.settings["data"]
    is_inside = numbers.min() >= 0 and numbers.max() < set_rows.shape[0]
    is_even = len({*np.diff(numbers)}) <= 1 and len({*numbers}) == len(numbers)
    return None if is_inside and is_even else f"the rows of {set_rows} are not an even band"


def heads_side_by_side(group: Group) -> str | None:
    """For a rotation, a view of it, and the rows that are set from that view."""
    rope, view, set_rows = group
    tokens, heads, size = rope.shape
    merges = view.shape == (tokens, heads * size) and view.view.offset == 0
    if not merges or not is_dense(view.shape, view.view.strides, 4):
        return f"{view} does more than merge the heads"
    return None if set_rows.operands[0] is view else f"{view} is not what {set_rows} stores"
