"""The benchmark cases of the graph engine: every pattern against unfused, two against PyTorch."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from companion import Graph
from companion.bench.rig import Case, Rig, Suite
from companion.graph import PATTERNS, Tensor, examples
from companion.graph.random_graphs import random_inputs
from companion.hardware.timing import Call

ROWS, WIDTH = {"cpu": 4096, "gpu": 16384}, 4096
HEADLINES = {"rms_norm·w + residual": "norm_mul_add", "silu(a)·b": "unary_mul"}
UNFUSED, EPS = "unfused", 1e-6


class Problem:
    """A fused result is checked against the unfused one; tests hold both to float64."""

    def __init__(self, rig: Rig, y: Tensor) -> None:
        self.rig, self.values = rig, random_inputs([y])
        self.inputs = {name: rig.put(values) for name, values in self.values.items()}
        self.poison = np.full(y.shape, np.nan, y.dtype)
        self.out = rig.put(self.poison)
        self.fused, self.unfused = (
            y.graph.compile([y], fuse, rig.device) for fuse in (True, False)
        )
        self.want = rig.get(self.unfused(self.inputs)[0])

    def ours(self) -> dict[str, Call]:
        programs = {"tuned": self.fused, UNFUSED: self.unfused}
        return {name: partial(each, self.inputs, [self.out]) for name, each in programs.items()}

    def case(self, contenders: dict[str, Call], target: float | None, against: str | None) -> Case:
        def is_right(name: str) -> bool:
            self.rig.overwrite(self.out, self.poison)
            result = contenders[name]()
            result = result[0] if isinstance(result, tuple) else result
            got = result.cpu().numpy() if hasattr(result, "cpu") else self.rig.get(result)
            return bool(np.abs(got - self.want).max() <= 1e-3 * np.abs(self.want).max())

        moved = sum(each.bytes_moved for each in self.fused.dispatches)
        return Case(contenders, is_right, self.want.size, moved, target, against)


def _pattern(rig: Rig, name: str, rows: int | None = None) -> Problem:
    return Problem(rig, examples.one_pattern(Graph(), name, rows or ROWS[rig.device], WIDTH))


def against_unfused(name: str, target: float | None, rig: Rig, rows: int | None = None) -> Case:
    problem = _pattern(rig, name, rows)
    return problem.case(problem.ours(), target, UNFUSED)


def _eager_forms(torch: Any, name: str, out: Any, *inputs: Any) -> dict[str, Call]:
    """PyTorch's norm and silu take no `out`, so each is also written with ops that do."""
    functional = torch.nn.functional
    if name == "unary_mul":
        a, b = inputs
        return {
            "PyTorch": lambda: torch.ops.aten.silu.out(a, out=out).mul_(b),
            "PyTorch, with a temporary": lambda: torch.mul(functional.silu(a), b, out=out),
        }
    x, w, residual = inputs

    def by_parts() -> Any:
        factor = torch.linalg.vector_norm(x, dim=-1, keepdim=True).square_().div_(WIDTH).add_(EPS)
        return torch.addcmul(residual, torch.mul(x, factor.rsqrt_(), out=out), w, out=out)

    return {
        "PyTorch": by_parts,
        "PyTorch, with a temporary": lambda: torch.add(
            functional.rms_norm(x, [WIDTH], w, EPS), residual, out=out
        ),
    }


def against_eager(name: str, target: float, rig: Rig) -> Case:
    problem = _pattern(rig, name)
    contenders = {"tuned": problem.ours()["tuned"]}
    if torch := rig.peers.get("PyTorch"):
        arrays = (rig.share("PyTorch", x) for x in (problem.out, *problem.inputs.values()))
        contenders |= _eager_forms(torch, name, *arrays)
    return problem.case(contenders, target, None)


def against_compiled(name: str, target: float, rig: Rig) -> Case:
    problem, torch = _pattern(rig, name), rig.peers.get("PyTorch")
    inputs, contenders = problem.inputs, {}
    if torch:
        functional = torch.nn.functional
        formulas: dict[str, Callable[..., Any]] = {
            "unary_mul": lambda a, b: functional.silu(a) * b,
            "norm_mul_add": lambda x, w, residual: (
                functional.rms_norm(x, [WIDTH], w, EPS) + residual
            ),
        }
        inputs = {
            key: rig.share("PyTorch", x) for key, x in inputs.items()
        }  # so both allocate alike
        contenders["PyTorch, compiled"] = partial(torch.compile(formulas[name]), **inputs)
    ours: dict[str, Call] = {"tuned": partial(problem.fused, inputs)}
    return problem.case(ours | contenders, target, None)


def llama_layer(rig: Rig) -> Case:
    problem = Problem(rig, examples.llama_layer(Graph()))
    return problem.case(problem.ours(), None, UNFUSED)


def gains(device: str) -> Suite:
    """Where fusing helps, and where it does not."""
    return {
        "norm_mul_add": partial(against_unfused, "norm_mul_add", 1.5 if device == "cpu" else None),
        "unary_mul": partial(against_unfused, "unary_mul", 1.5 if device == "cpu" else None),
        "matmul_add": partial(against_unfused, "matmul_add", None),
        "norm_mul_add, one row": partial(against_unfused, "norm_mul_add", None, rows=1),
    }


def layer(device: str) -> Suite:
    return {"one Llama layer, one token": llama_layer}


def suite(device: str) -> Suite:
    eager, compiled = (1.3, 1.1) if device == "cpu" else (1.6, 0.97)
    cases: Suite = {}
    for title, name in HEADLINES.items():
        cases[title] = partial(against_eager, name, eager)
        cases[f"{title}, allocating"] = partial(against_compiled, name, compiled)
    others: Suite = {each.name: partial(against_unfused, each.name, None) for each in PATTERNS}
    return cases | others | gains(device) | layer(device)
