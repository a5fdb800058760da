"""A graph once its launches are decided."""

import os
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from companion.graph import dispatch, drawing, flag, history
from companion.graph.bound import Bound
from companion.graph.cpu import Cpu
from companion.graph.nodes import schedule
from companion.graph.patterns import PATTERNS, Pattern
from companion.graph.running import Runner
from companion.graph.super_kernels import rule
from companion.graph.super_kernels.building import Built
from companion.graph.tensor import Tensor
from companion.graph.walk import Walk
from companion.hardware import plans
from companion.hardware.floats import BFLOAT16
from companion.kernels import arguments

# A dispatch loop, and a way to read the flag.
STRATEGIES = {
    "before": (history.before, flag.is_present),
    "merged": (dispatch.merged, flag.is_nonzero),
    "tuned": (dispatch.merged, flag.is_on),
}


def _gpu() -> Any:
    from companion.graph.gpu import Gpu

    return Gpu()


DEVICES = {"cpu": Cpu, "gpu": _gpu}
PRECISIONS = {"float32": np.dtype(np.float32), "bfloat16": BFLOAT16}


class Program:
    """Made by `Graph.compile`. Its kernels are compiled when it is first called."""

    def __init__(
        self, outputs: list[Tensor], input_names: set[str], fuse: bool | None, device: str,
        strategy: str, patterns: Sequence[Pattern] | None, precision: str = "float32",
    ) -> None:  # fmt: skip
        loop, is_disabled = arguments.choose("strategy", strategy, STRATEGIES)
        place = arguments.choose("device", device, DEVICES)()
        is_narrow = arguments.choose("precision", precision, PRECISIONS) == BFLOAT16
        if patterns is not None:
            if not isinstance(patterns, list | tuple) or not all(
                isinstance(x, Pattern) for x in patterns
            ):
                raise TypeError(f"patterns is {patterns!r:.80}; it must be a list of Pattern")
            if strategy == "before":
                raise ValueError("strategy 'before' has its patterns written into its loop")
        self._why_unfused = None
        if fuse is None and is_disabled(os.environ.get(flag.NAME)):
            self._why_unfused = f"{flag.NAME} is {os.environ[flag.NAME]!r}"
        elif fuse is not None and not arguments.as_flag("fuse", fuse):
            self._why_unfused = "fuse is False"
        planned = schedule(outputs)
        walk = Walk(
            planned.nodes, PATTERNS if patterns is None else patterns, not self._why_unfused
        )
        loop(walk)
        self._walk, self._built = walk, Built(walk, rule.STRATEGIES[strategy])
        self.nodes, self.refusals, self.dispatches = (
            walk.nodes,
            walk.refusals,
            self._built.dispatches,
        )
        self.super_kernels, self.events = self._built.super_kernels, self._built.events
        rounds = is_narrow and device == "gpu"
        self._runner = Runner(place, planned, self._built.launches, input_names, rounds)
        self._run = plans.planned(self._runner.run) if device == "gpu" else self._runner.run

    def __call__(
        self, inputs: Mapping[str, Any] | None = None, out: Sequence[Any] | None = None
    ) -> tuple:
        """One result for each output: the arrays of `out`, or new ones."""
        return self._run({} if inputs is None else inputs, out)

    def bind(
        self, inputs: Mapping[str, Any] | None = None, out: Sequence[Any] | None = None, *,
        replay: bool = False,
    ) -> Bound:  # fmt: skip
        """Check those arrays once, and give a function that runs the program on them.

        With `replay`, its first call also records a CUDA graph, which later calls replay.
        """
        inputs = {} if inputs is None else inputs
        return Bound(self._runner, inputs, out, arguments.as_flag("replay", replay))

    def __repr__(self) -> str:
        count = len(self.dispatches)
        return f"<Program of {len(self.nodes)} nodes in {count} launch{'es' * (count != 1)}>"

    def _repr_html_(self) -> str:
        return drawing.as_html(self._walk, self._built)

    def explain(self) -> str:
        """Each launch and event, and the reason for each near miss, exclusion and cut."""
        return drawing.as_text(self._walk, self._built, self._why_unfused)
