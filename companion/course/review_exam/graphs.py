"""Small graphs that a learner can type, with NumPy's answer for each. Nothing is `eval`ed."""

import ast
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from companion import Graph
from companion.course.review_exam.patch import Expected, InvalidCase, Run, is_number, quoted
from companion.graph import Program, Tensor
from companion.graph.walk import Dispatch

LONGEST_FORMULA, LARGEST_NUMBER = 200, 100
UNARY: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "relu": lambda x: np.maximum(x, 0),
    "square": np.square,
    "tanh": np.tanh,
    "sigmoid": lambda x: (1 + np.tanh(x / 2)) / 2,
    "silu": lambda x: x * (1 + np.tanh(x / 2)) / 2,
    "rms_norm": lambda x: x / np.sqrt((x * x).mean(-1, keepdims=True) + 1e-6),
}
IN_NUMPY: dict[str, Callable[..., np.ndarray]] = UNARY | {
    "add": np.add,
    "mul": np.multiply,
    "scale": lambda x, factor, bias=0: x * factor + bias,
}


def values_of(shapes: Mapping[str, Any]) -> dict[str, np.ndarray]:
    rng = np.random.default_rng(0)
    return {name: rng.uniform(-1, 1, shape).astype(np.float32) for name, shape in shapes.items()}


def _describe(program: Program, launch: Dispatch) -> str:
    nodes = [program.nodes[place] for place in launch.nodes]
    ops = " ".join(
        x.op + " (simt)" * x.marks.simt + " (unsupported)" * (not x.marks.supported) for x in nodes
    )
    if any(launch.nodes[0] in kernel.members for kernel in program.super_kernels):
        return f"[super kernel: {ops}]"
    return f"[fused: {ops}]" if len(nodes) > 1 else f"[{ops}]"


def run_graph(y: Tensor, inputs: Mapping[str, np.ndarray]) -> Run:
    program = y.graph.compile([y], fuse=True)
    launches = program.dispatches
    counts = {"launches": len(launches), "bytes moved": sum(x.bytes_moved for x in launches)}
    detail = " ".join(_describe(program, each) for each in launches)
    return Run(program(inputs)[0], counts, detail)


def expected(values: np.ndarray) -> Expected:
    return Expected(values, 1e-4 * (1 + abs(values)))


def parse(formula: str) -> ast.expr:
    try:
        return ast.parse(formula.strip(), mode="eval").body
    except (SyntaxError, ValueError):
        raise InvalidCase(f"{quoted(formula)} is not an expression. Check its brackets.") from None


def _number(node: ast.expr) -> float:
    match node:
        case ast.UnaryOp(ast.USub(), operand):
            return -_number(operand)
        case ast.Constant(int() | float() as value) if is_number(value, LARGEST_NUMBER):
            return float(value)
    raise InvalidCase(
        f"`scale` was given {quoted(ast.unparse(node))}; its factor and bias must be numbers from "
        f"-{LARGEST_NUMBER} to {LARGEST_NUMBER}."
    )


def evaluate(node: ast.expr, inputs: Mapping[str, Any], op: Callable[[str], Any]) -> Any:
    """`op` gives the function for a name, so one formula yields both a graph and its reference."""
    match node:
        case ast.Name(name) if name in inputs:
            return inputs[name]
        case ast.BinOp(left, ast.Add() | ast.Mult() as sign, right):
            operands = evaluate(left, inputs, op), evaluate(right, inputs, op)
            return op("add" if isinstance(sign, ast.Add) else "mul")(*operands)
        case ast.Call(ast.Name(name), [x], []) if name in UNARY:
            return op(name)(evaluate(x, inputs, op))
        case ast.Call(ast.Name("scale"), [x, *numbers], []) if len(numbers) in (1, 2):
            return op("scale")(evaluate(x, inputs, op), *map(_number, numbers))
    raise InvalidCase(
        f"A formula cannot hold {quoted(ast.unparse(node))}. It may use `+`, `*`, "
        f"`scale(x, factor)`, `scale(x, factor, bias)` and {', '.join(f'`{x}(x)`' for x in UNARY)}"
        ", on the inputs to which you have given a shape."
    )


def _shapes(formula: str, shapes: Mapping[str, Any]) -> dict[str, tuple[int, ...]]:
    """Of the inputs that the formula uses."""
    names = [x.id for x in ast.walk(parse(formula)) if isinstance(x, ast.Name)]
    if repeated := [name for name in shapes if names.count(name) > 1]:
        raise InvalidCase(f"The formula uses `{repeated[0]}` twice; use each input at most once.")
    return {x: tuple(map(int, shape)) for x, shape in shapes.items() if shape and x in names}


def formula_objection(formula: str, **shapes: Any) -> str | None:
    used = _shapes(formula, shapes)
    try:
        np.broadcast_shapes(*used.values())
    except ValueError:
        return f"The shapes {', '.join(map(str, used.values()))} do not broadcast together."
    evaluate(parse(formula), used, lambda name: lambda *operands: None)
    return None


def run_formula(formula: str, **shapes: Any) -> Run:
    g, used = Graph(), _shapes(formula, shapes)
    inputs = {name: g.input(name, shape) for name, shape in used.items()}
    return run_graph(evaluate(parse(formula), inputs, lambda x: getattr(g, x)), values_of(used))


def expect_formula(formula: str, **shapes: Any) -> Expected:
    inputs = {name: x.astype(np.float64) for name, x in values_of(_shapes(formula, shapes)).items()}
    return expected(evaluate(parse(formula), inputs, IN_NUMPY.__getitem__))
