"""Checking the arrays that a program is called with, before anything is written."""

import itertools
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from companion.graph.nodes import Node, Schedule
from companion.kernels import arguments
from companion.kernels.arguments import Array


def _check(name: str, array: Array, node: Node, device: str) -> Array:
    place = "cpu" if isinstance(array, np.ndarray) else "gpu"
    if place != device:
        raise ValueError(f"{name} is on the {place.upper()}; the program has device={device!r}")
    if array.dtype != node.dtype:
        raise TypeError(f"{name} is {array.dtype}; it must be {node.dtype}")
    if array.shape != node.shape:
        raise ValueError(f"{name} has shape {array.shape}; it must have shape {node.shape}")
    return array


class Binding:
    def __init__(self, planned: Schedule, names: set[str], device: str) -> None:
        self.names, self.device, self.outputs = names, device, planned.outputs
        self.inputs = {x.settings["name"]: x for x in planned.leaves if x.op == "input"}
        self.written = {x.view.buffer for x in planned.nodes if x.op == "set_rows"}
        # Each tensor of rows or positions, and how many it may choose from.
        self.indices = [(x.operands[1], x.shape[0]) for x in planned.nodes if x.op == "set_rows"]
        self.indices += [
            (x.operands[3], x.operands[1].shape[0]) for x in planned.nodes if x.op == "attention"
        ]

    def arrays(self, inputs: Any, out: Any) -> tuple[dict[Node, Array], list[Array] | None]:
        if not isinstance(inputs, Mapping):
            raise TypeError(f"inputs is a {type(inputs).__name__}; it must be a dict, by name")
        for name in inputs.keys() - self.names:
            raise ValueError(f"inputs has {name!r}; the graph's inputs are {sorted(self.names)}")
        given = {node: self._input(name, inputs) for name, node in self.inputs.items()}
        targets = None if out is None else self._targets(out)
        changed = {repr(x): array for x, array in given.items() if x.view.buffer in self.written}
        for (name, array), (node, other) in itertools.product(changed.items(), given.items()):
            if name != repr(node) and arguments.overlap(array, other):
                raise ValueError(f"{name} overlaps {node}; set_rows needs memory of its own")
        changed |= {f"out[{place}]": array for place, array in enumerate(targets or ())}
        for (name, array), (other_name, other) in itertools.combinations(changed.items(), 2):
            if arguments.overlap(array, other):
                raise ValueError(f"{name} overlaps {other_name}; each must have memory of its own")
        return given, targets

    def _input(self, name: str, inputs: Mapping[str, Any]) -> Array:
        if name not in inputs:
            raise ValueError(f"inputs lacks {name!r}, which the program needs")
        node, value = self.inputs[name], inputs[name]
        if node.view.buffer in self.written:
            return _check(name, arguments.as_output(value, name), node, self.device)
        array = arguments.as_input(name, value)
        if isinstance(value, list | tuple | int | float) and (
            not array.size or array.dtype.kind in ("iu" if node.dtype.kind == "i" else "biuf")
        ):
            array = array.astype(node.dtype)
        return _check(name, array, node, self.device)

    def _targets(self, out: Sequence[Any]) -> list[Array]:
        if not isinstance(out, list | tuple) or len(out) != len(self.outputs):
            raise ValueError(
                f"out must be a list of {len(self.outputs)} array(s), one for each output"
            )
        return [
            _check(f"out[{place}]", arguments.as_output(array, f"out[{place}]"), node, self.device)
            for place, (array, node) in enumerate(zip(out, self.outputs, strict=True))
        ]
