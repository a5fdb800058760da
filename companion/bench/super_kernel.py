"""The benchmark cases of super kernels. Launches are the subject, so the host's time counts."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from companion import Graph
from companion.bench.rig import Case, Rig, Suite
from companion.graph import Program, Tensor, examples
from companion.graph.random_graphs import random_inputs
from companion.hardware.timing import Call

OPS, SIZES = 32, (4096, 65_536, 1_048_576)
SEPARATE, REPLAYED, UNSUNK = f"{OPS} launches", "CUDA graph", "unsunk"
ALONE, IN_A_SCOPE = "decode attention alone", "decode attention among 4 ops"


def _graph(scope: str | None, build: Callable[..., Tensor], *args: Any, **options: Any) -> Tensor:
    with (g := Graph()).scope(scope):
        return build(g, *args, **options)


class Problem:
    """Each result is checked against separate launches; tests hold those to float64."""

    def __init__(self, rig: Rig, y: Tensor, **values: np.ndarray) -> None:
        self.rig, self.poison = rig, np.full(y.shape, np.nan, y.dtype)
        self.inputs = {name: rig.put(x) for name, x in (random_inputs([y]) | values).items()}
        self.out, plain = rig.put(self.poison), self.program(y)
        self.want = rig.get(plain(self.inputs)[0])
        self.bytes_moved = sum(each.bytes_moved for each in plain.dispatches)

    def program(self, y: Tensor) -> Program:
        return y.graph.compile([y], fuse=False, device=self.rig.device)

    def bound(self, y: Tensor, replay: bool = False) -> Call:
        return self.program(y).bind(self.inputs, [self.out], replay=replay)

    def case(self, contenders: dict[str, Call], target: float | None, against: str) -> Case:
        def is_right(name: str) -> bool:
            contenders[name]()  # a CUDA graph is replayed from the second call on
            self.rig.overwrite(self.out, self.poison)
            contenders[name]()
            return np.allclose(self.rig.get(self.out), self.want, rtol=1e-3, atol=1e-3)

        return Case(contenders, is_right, 0, self.bytes_moved, target, against, by_wall_clock=True)


def _eager_chain(torch: Any, out: Any, x: Any, w: Any) -> None:
    """One call for each op, in place wherever PyTorch has that form."""
    functional, bias = torch.nn.functional, x.new_full((), 0.25)
    for _ in range(OPS // 8):
        torch.mul(x, w, out=out).add_(w).relu_()
        torch.add(bias, out, alpha=0.5, out=out).square_().sub_(w)
        x = torch.ops.aten.silu.out(functional.rms_norm(out, out.shape[-1:], eps=1e-6), out=out)


def chain(size: int, target: float | None, rig: Rig) -> Case:
    plain, scoped = (_graph(scope, examples.chain, size, OPS) for scope in (None, "chain"))
    problem = Problem(rig, plain)
    contenders = {"tuned": problem.bound(scoped), SEPARATE: problem.bound(plain)}
    if rig.device == "gpu":
        contenders[REPLAYED] = problem.bound(plain, replay=True)
    if torch := rig.peers.get("PyTorch"):
        arrays = (rig.share("PyTorch", x) for x in (problem.out, *problem.inputs.values()))
        contenders["PyTorch"] = partial(_eager_chain, torch, *arrays)
    for name, y in (("tuned", scoped), (SEPARATE, plain)) if target else ():
        contenders[f"{name}, not bound"] = partial(
            problem.program(y), problem.inputs, [problem.out]
        )
    return problem.case(contenders, target, SEPARATE)


def sinking(scope: str | None, rig: Rig) -> Case:
    """Alone, the host reads the lengths and packs the launch anew. A scope is also cut in three."""
    build = examples.decode_step if scope else examples.decode_attention
    sunk, unsunk = (_graph(scope, build, sink=sink) for sink in (True, False))
    problem = Problem(rig, sunk, lengths=np.array([17, 60, 3, 41]))
    return problem.case({"tuned": problem.bound(sunk), UNSUNK: problem.bound(unsunk)}, None, UNSUNK)


def chains(device: str) -> Suite:
    targets = {SIZES[0]: 3 if device == "cpu" else 6}
    return {f"{OPS} ops on {n:,} values": partial(chain, n, targets.get(n)) for n in SIZES}


def read_backs(device: str) -> Suite:
    return {ALONE: partial(sinking, None), IN_A_SCOPE: partial(sinking, "step")}


def suite(device: str) -> Suite:
    return chains(device) | read_backs(device)
