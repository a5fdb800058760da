"""A graph once its launches are decided."""

import os
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

from companion.graph import dispatch, drawing, flag, history
from companion.graph.cpu import Cpu
from companion.graph.nodes import schedule
from companion.graph.patterns import PATTERNS, Pattern
from companion.graph.running import Runner
from companion.graph.tensor import Tensor
from companion.graph.walk import Walk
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


class Program:
    """Made by `Graph.compile`. Its kernels are compiled when it is first called."""

    def __init__(
        self, outputs: list[Tensor], input_names: set[str], fuse: bool | None, device: str,
        strategy: str, patterns: Sequence[Pattern] | None,
    ) -> None:  # fmt: skip
        loop, is_disabled = arguments.choose("strategy", strategy, STRATEGIES)
        place = arguments.choose("device", device, {"cpu": Cpu, "gpu": _gpu})()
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
        self.nodes, self.dispatches, self.refusals = walk.nodes, walk.dispatches, walk.refusals
        self._runner = Runner(place, planned, walk.calls, input_names)

    def __call__(
        self, inputs: Mapping[str, Any] | None = None, out: Sequence[Any] | None = None
    ) -> tuple:
        """One result for each output: the arrays of `out`, or new ones."""
        return self._runner.run({} if inputs is None else inputs, out)

    def __repr__(self) -> str:
        return f"<Program of {len(self.nodes)} nodes in {len(self.dispatches)} launches>"

    def _repr_html_(self) -> str:
        return drawing.as_html(self.nodes, self.dispatches, self.refusals)

    def explain(self) -> str:
        """Each launch, and the first failed condition of each pattern that nearly fitted there."""
        refusals = defaultdict(list)
        for nodes, pattern, reason in self.refusals:
            refusals[nodes[0]].append(f"    not {pattern} on {drawing.span(nodes)}: {reason}")
        lines = [drawing.totals(self.dispatches)]
        lines += [f"Fusion is off, because {self._why_unfused}."] * bool(self._why_unfused)
        for name, nodes, ops, _ in self.dispatches:
            fused = f" (fused as {name})" * (len(nodes) > 1)
            lines += [f"{drawing.span(nodes)}: {', '.join(ops)}{fused}", *refusals[nodes[0]]]
        return "\n".join(lines)
