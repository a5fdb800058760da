"""The list of nodes that a program walks, and the buffers that hold their values.

Buffers are planned first, for the unfused nodes, as upstream plans them. So a fused group may find
that its result has been given the memory of an operand which its first node had finished with.
"""

import math
from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from companion.graph.marks import UNMARKED, Marks
from companion.graph.tensor import Tensor
from companion.hardware.strides import dense_strides
from companion.kernels.nn import formulas
from companion.kernels.nn.calls import View

IN_PLACE = {"add", "sub", "mul", "scale", "rms_norm", *formulas.UNARY}


@dataclass(eq=False, repr=False, slots=True)
class Node:
    """What a pattern's checks see."""

    op: str
    operands: tuple["Node", ...]
    shape: tuple[int, ...]
    dtype: np.dtype
    settings: dict[str, Any] = field(default_factory=dict)
    uses: int = 0  # operand slots that name it, so x * x counts twice
    is_output: bool = False
    place: int | None = None  # in the list; None for an input, a constant, or a view of one
    view: Any = None
    marks: Marks = UNMARKED

    def __repr__(self) -> str:
        name = self.settings.get("name", self.op)
        return name if self.place is None else f"{name} (node {self.place})"

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def is_free(self) -> bool:
        """Whether there is nothing to compute."""
        return self.op == "view" or 0 in self.shape


@dataclass(frozen=True)
class Schedule:
    nodes: list[Node]
    outputs: list[Node]
    leaves: list[Node]  # the inputs and constants
    scratch: dict[int, int]  # the bytes of each other buffer, by its number
    buffer_count: int


def _needed(outputs: list[Tensor]) -> list[Tensor]:
    found, waiting = set(outputs), list(outputs)
    while waiting:
        for operand in waiting.pop().operands:
            if operand not in found:
                found.add(operand)
                waiting.append(operand)
    return sorted(found, key=lambda tensor: tensor.number)


def _with_memory_of_their_own(outputs: list[Tensor]) -> list[Tensor]:
    """An output that is a leaf, a view or a repeat is copied at the end."""
    owned: dict[Tensor, None] = {}
    for y in outputs:
        if y.base or not y.operands or y in owned:
            number, strides = (
                y.graph._count + 1 + len(owned),
                dense_strides(y.shape, y.dtype.itemsize),
            )
            y = Tensor(y.graph, number, "copy", (y,), {}, y.shape, y.dtype, strides)
            y.marks = Marks(stream=y.operands[0].marks.stream)
        owned[y] = None
    return list(owned)


def _buffer_to_overwrite(tensor: Tensor, spent: list[Tensor]) -> Tensor | None:
    """An operand that ends here, and whose every value is read only where it would be replaced."""
    for owner in spent if tensor.op in IN_PLACE else ():
        is_whole = all(x is owner for x in tensor.operands if x.owner is owner)
        if is_whole and (owner.shape, owner.dtype) == (tensor.shape, tensor.dtype):
            return owner
    return None


def schedule(outputs: list[Tensor]) -> Schedule:
    outputs = _with_memory_of_their_own(outputs)
    tensors, kept = _needed(outputs), set(outputs)
    last_reader = {x.owner: tensor for tensor in tensors for x in tensor.operands}
    made: dict[Tensor, Node] = {}
    nodes: list[Node] = []
    scratch: dict[int, int] = {}
    # By size and stream; the latest is likeliest to be cached. To reuse a buffer that another
    # stream reads would make the two wait for each other.
    free: dict[tuple[int, int], list[int]] = defaultdict(list)
    readers = (tensor for tensor in tensors if tensor.op != "view")
    shared = {
        x.owner for y in readers for x in y.operands if x.owner.marks.stream != y.marks.stream
    }
    count = 0
    for tensor in tensors:
        operands = tuple(made[x] for x in tensor.operands)
        node = made[tensor] = Node(tensor.op, operands, tensor.shape, tensor.dtype, tensor.settings)
        node.is_output, node.marks = tensor in kept, tensor.marks
        for operand in operands:
            operand.uses += 1
        if operands and (tensor.op != "view" or operands[0].place is not None):
            node.place = len(nodes)
            nodes.append(node)

        owners = dict.fromkeys(x.owner for x in tensor.operands if x.owner not in shared)
        spent = [x for x in owners if last_reader[x] is tensor and made[x].view.buffer in scratch]
        size, is_scratch = node.size * node.dtype.itemsize, operands and not node.is_output
        if tensor.base:
            buffer = made[tensor.base].view.buffer
        elif is_scratch and (overwritten := _buffer_to_overwrite(tensor, spent)):
            buffer = made[overwritten].view.buffer
            spent.remove(overwritten)
        elif is_scratch and free[size, tensor.marks.stream]:
            buffer = free[size, tensor.marks.stream].pop()
        else:
            buffer, count = count, count + 1
            if is_scratch:
                scratch[buffer] = size
        node.view = View(buffer, tensor.offset, tensor.shape, tensor.strides, tensor.dtype)
        for owner in spent:
            buffer = made[owner].view.buffer
            free[scratch[buffer], owner.marks.stream].append(buffer)
    leaves = [node for node in made.values() if not node.operands]
    return Schedule(nodes, [made[y] for y in outputs], leaves, scratch, count)
