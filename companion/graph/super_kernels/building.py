"""The whole pass: from the launches of a dispatch loop to the launches that really run."""

from companion.graph.super_kernels.events import events_for, launch_order
from companion.graph.super_kernels.rule import Rules
from companion.graph.super_kernels.scopes import Scopes, Step
from companion.graph.table import Launch
from companion.graph.walk import Dispatch, Walk
from companion.kernels.nn.calls import Call, can_walk


def _step(walk: Walk, dispatch: Dispatch, call: Call) -> Step:
    marks = walk.nodes[dispatch.nodes[0]].marks
    if marks.scope is not None and not can_walk(call):
        marks = marks._replace(supported=False)
    return Step(dispatch.nodes[0], dispatch.name, marks)


def _check_buildable(name: str, step: Step, call: Call) -> None:
    """The rule's job is to keep these ops out. Nothing else stands between them and this error."""
    if step.marks.needs_host_tiling:
        raise ValueError(
            f"super kernel {name!r} cannot be built: the host must choose the tiling of {step} "
            "just before it runs, and the host cannot run between two ops of one launch. Sink its "
            "tiling, or leave it out of the scope"
        )
    if not can_walk(call):
        raise ValueError(f"super kernel {name!r} cannot be built: it has no code for {step}")


class Built:
    def __init__(self, walk: Walk, rules: Rules) -> None:
        inner = {each.nodes[0]: each for each in walk.dispatches}
        calls = dict(zip(inner, walk.calls, strict=True))
        steps = {place: _step(walk, inner[place], calls[place]) for place in inner}
        scopes = Scopes([*steps.values()], rules)
        self.super_kernels, self.notes = scopes.super_kernels, scopes.notes
        names = {place: kernel.name for kernel in self.super_kernels for place in kernel.members}
        for place, name in names.items():
            _check_buildable(name, steps[place], calls[place])
        self.events, waits = events_for([*steps.values()], calls, self.super_kernels)
        self.launches: list[Launch] = []
        self.dispatches: list[Dispatch] = []
        for places in launch_order(waits, self.super_kernels):
            self.launches.append(Launch([calls[place] for place in places], places[0] in names))
            parts = [inner[place] for place in places]
            self.dispatches.append(
                Dispatch.of_all(names[places[0]], parts) if places[0] in names else parts[0]
            )
