"""The benchmark cases of `reduce`, in float32 and into an existing output."""

import math
from functools import partial
from typing import Any

import numpy as np

from companion import plan_reduction, reduce
from companion.bench.rig import Case, Rig, Suite
from companion.hardware.timing import Call

VALUES = {"cpu": 1 << 24, "gpu": 1 << 26}
LENGTHS = 2, 3, 8, 12, 33, 1024, 1 << 20
FIRST_AXIS = {"cpu": (4096, 4096), "gpu": (8192, 8192)}
MIDDLE_AXIS = {"cpu": (256, 256, 256), "gpu": (256, 512, 512)}
PUBLISHED = [((4, 2048, 64, 128), (2, 3)), ((16, 2048, 7, 7), (2, 3)), ((512, 896, 4, 12), (3,))]
TUNED_PLAN = "merged kernel, tuned plan"


class Problem:
    def __init__(self, rig: Rig, shape: tuple[int, ...], axes: tuple[int, ...], op: str) -> None:
        values = np.random.default_rng(0).random(shape, np.float32)
        self.want = values.sum(axes, np.float64) if op == "sum" else values.max(axes)
        self.poison = np.full(self.want.shape, np.nan, np.float32)
        self.rig, self.axes, self.op = rig, axes, op
        self.x, self.out = rig.put(values), rig.put(self.poison)

    def ours(self, **how: Any) -> Call:
        return partial(reduce, self.x, self.op, self.axes, out=self.out, **how)

    def peer(self, name: str) -> Call:
        function = getattr(self.rig.peers[name], "sum" if self.op == "sum" else "amax")
        x, out = (self.rig.share(name, array) for array in (self.x, self.out))
        return partial(function, x, self.axes, out=out)

    def case(self, contenders: dict[str, Call], target: float | None = None) -> Case:
        def is_right(name: str) -> bool:
            self.rig.overwrite(self.out, self.poison)
            contenders[name]()
            return bool((np.abs(self.rig.get(self.out) - self.want) <= 1e-4 * self.want).all())

        size = math.prod(self.x.shape)
        return Case(contenders, is_right, size, 4 * (size + self.want.size), target)


def case(
    shape: tuple[int, ...], axes: tuple[int, ...], op: str, target: float | None, rig: Rig, *,
    history: bool = False,
) -> Case:  # fmt: skip
    problem = Problem(rig, shape, axes, op)
    contenders = {"tuned": problem.ours()}
    if history and rig.device == "gpu":  # on the CPU these are a model, whose time means nothing
        contenders |= {name: problem.ours(strategy=name) for name in ("before", "merged")}
        contenders[TUNED_PLAN] = problem.ours(plan=plan_reduction(shape, axes))
    return problem.case(contenders | {name: problem.peer(name) for name in rig.peers}, target)


def published(device: str) -> Suite:
    """The three shapes that upstream's author timed."""
    return {
        f"sum, {'×'.join(map(str, shape))}": partial(case, shape, axes, "sum", None, history=True)
        for shape, axes in PUBLISHED
    }


def rows(device: str, op: str = "sum") -> Suite:
    usual, higher = (1.2, {2: 3, 3: 3}) if device == "cpu" else (1.0, {33: 2})
    return {
        f"{op}, rows of {length:,}": partial(
            case, (VALUES[device] // length, length), (1,), op, higher.get(length, usual),
            history=op == "sum",
        )
        for length in LENGTHS
    }  # fmt: skip


def suite(device: str) -> Suite:
    cases: Suite = {}
    target = 1.2 if device == "cpu" else 1.0
    for op in "sum", "max":
        cases |= rows(device, op)
        cases[f"{op}, first axis"] = partial(case, FIRST_AXIS[device], (0,), op, target)
        cases[f"{op}, middle axis"] = partial(case, MIDDLE_AXIS[device], (1,), op, target)
    return cases | published(device)
