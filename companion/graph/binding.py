"""Checking the arrays that a program is called with, before anything is written."""

import itertools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import byte_bounds

from companion.graph.nodes import Node, Schedule
from companion.kernels import arguments
from companion.kernels.arguments import Array
from companion.kernels.formats import is_quantised, name_of
from companion.kernels.formats.matrix import Quantized

FEW_ARRAYS = 4  # up to here, trying every pair is quicker than comparing extents first


def _check_place(name: str, array: Array, device: str) -> None:
    place = "cpu" if isinstance(array, np.ndarray) else "gpu"
    if place != device:
        raise ValueError(f"{name} is on the {place.upper()}; the program has device={device!r}")


def _check_shape(name: str, array: Array, node: Node, device: str) -> Array:
    _check_place(name, array, device)
    if array.shape != node.shape:
        raise ValueError(f"{name} has shape {array.shape}; it must have shape {node.shape}")
    return array


def _check_type(name: str, array: Array, node: Node) -> Array:
    if array.dtype != node.dtype:
        arguments.refuse_type(name, array.dtype, node.dtype)
    return array


def _extent(array: Array) -> tuple[int, int]:
    return byte_bounds(array if isinstance(array, np.ndarray) else array.footprint())


def overlapping(some: dict[Any, Array], others: dict[Any, Array]) -> Iterator[tuple[Any, Any]]:
    """Each pair of different keys whose arrays share a byte. A model has hundreds of arrays."""
    pairs: Iterable[tuple[Any, Any]] = itertools.product(some, others)
    if len(some) > FEW_ARRAYS:
        names = [name for name, array in others.items() if array.size]
        starts, ends = np.array([_extent(others[name]) for name in names]).reshape(-1, 2).T
        extents = {name: _extent(array) for name, array in some.items() if array.size}
        pairs = (
            (name, names[place])
            for name, (start, end) in extents.items()
            for place in np.flatnonzero((starts < end) & (start < ends))
        )
    return ((a, b) for a, b in pairs if a != b and arguments.overlap(some[a], others[b]))


def _indices(node: Node) -> list[tuple[Node, range]]:
    """Its tensor of rows, positions or lengths, if it has one, and the values that are valid."""
    match node.op:
        case "set_rows":
            return [(node.operands[1], range(node.shape[0]))]
        case "get_rows":
            return [(node.operands[1], range(node.operands[0].shape[0]))]
        case "attention":
            return [(node.operands[3], range(node.operands[1].shape[0]))]
        case "decode_attention":
            return [(node.operands[3], range(1, node.operands[1].shape[1] + 1))]
    return []


class Binding:
    def __init__(self, planned: Schedule, names: set[str], device: str) -> None:
        self.names, self.device, self.outputs = names, device, planned.outputs
        self.inputs = {x.settings["name"]: x for x in planned.leaves if x.op == "input"}
        self.written = {x.view.buffer for x in planned.nodes if x.op == "set_rows"}
        self.indices = dict.fromkeys(each for node in planned.nodes for each in _indices(node))

    def arrays(self, inputs: Any, out: Any) -> tuple[dict[Node, Array], list[Array] | None]:
        if not isinstance(inputs, Mapping):
            raise TypeError(f"inputs is a {type(inputs).__name__}; it must be a dict, by name")
        for name in inputs.keys() - self.names:
            raise ValueError(f"inputs has {name!r}; the graph's inputs are {sorted(self.names)}")
        given = {node: self._input(name, inputs) for name, node in self.inputs.items()}
        targets = None if out is None else self._targets(out)
        changed = {repr(x): array for x, array in given.items() if x.view.buffer in self.written}
        for name, other in overlapping(changed, {x.settings["name"]: given[x] for x in given}):
            raise ValueError(f"{name} overlaps {other}; set_rows needs memory of its own")
        changed |= {f"out[{place}]": array for place, array in enumerate(targets or ())}
        for name, other in overlapping(changed, changed):
            raise ValueError(f"{name} overlaps {other}; each must have memory of its own")
        return given, targets

    def _input(self, name: str, inputs: Mapping[str, Any]) -> Array:
        if name not in inputs:
            raise ValueError(f"inputs lacks {name!r}, which the program needs")
        node, value = self.inputs[name], inputs[name]
        if is_quantised(node.dtype) or isinstance(value, Quantized):
            return self._blocks(name, value, node)
        if node.view.buffer in self.written:
            return self._writable(name, value, node)
        array = _check_shape(name, arguments.preview(name, value), node, self.device)
        array = arguments.in_full(name, value, array)
        if isinstance(value, list | tuple | int | float) and (
            not array.size or array.dtype.kind in ("iu" if node.dtype.kind == "i" else "biuf")
        ):
            array = array.astype(node.dtype)
        return _check_type(name, array, node)

    def _blocks(self, name: str, value: Any, node: Node) -> Array:
        if not isinstance(value, Quantized) or value.dtype != node.dtype:
            given = getattr(value, "format", "not quantised")
            raise TypeError(f"{name} is {given}; it must be {name_of(node.dtype)}")
        if value.is_transposed:
            raise ValueError(f"{name} is transposed; pass w itself, and use .T in the graph")
        _check_place(name, value.stored, self.device)
        if value.shape != node.shape:
            raise ValueError(f"{name} has shape {value.shape}; it must have shape {node.shape}")
        return value.stored

    def _writable(self, name: str, value: Any, node: Node) -> Array:
        array = _check_shape(name, arguments.as_output(value, name), node, self.device)
        return _check_type(name, array, node)

    def _targets(self, out: Sequence[Any]) -> list[Array]:
        if not isinstance(out, list | tuple) or len(out) != len(self.outputs):
            raise ValueError(
                f"out must be a list of {len(self.outputs)} array(s), one for each output"
            )
        return [
            self._writable(f"out[{place}]", array, node)
            for place, (array, node) in enumerate(zip(out, self.outputs, strict=True))
        ]
