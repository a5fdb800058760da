"""The table of fusions: llama.cpp's patterns 2 to 12, in its order. The first that fits wins.

A pattern saves the bytes of its intermediates. So it can only tie with `torch.compile`, which saves
the same ones, and it gains little round a large matrix, which is read once either way.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from companion.graph import eligibility as rule
from companion.graph import ops
from companion.graph.eligibility import Check, Group, other_operand
from companion.kernels.nn import formulas
from companion.kernels.nn.calls import Call
from companion.kernels.nn.ops import OPS, rope, ssm_conv


@dataclass(frozen=True)
class Pattern:
    """Consecutive ops that one kernel can compute. An op may be several, as in "silu|sigmoid".

    Beside its own checks, a group must be self-contained, and must not overwrite what it reads.
    """

    name: str
    ops: Sequence[str]
    kernel: Callable[[Group], Call]
    checks: Sequence[Check] = (rule.chain,)
    shortest: int | None = None  # if a run of at least this many of the first ops will do
    checks_overlap: bool = True
    choices: list[set[str]] = field(init=False, repr=False, compare=False)

    def __post_init__(self) -> None:
        if isinstance(self.ops, str) or not 2 <= (self.shortest or len(self.ops)) <= len(self.ops):
            raise ValueError(f"ops is {self.ops!r}; it must be a list of at least two ops")
        object.__setattr__(self, "choices", [set(str(each).split("|")) for each in self.ops])
        names = {*OPS, "view"}
        if unknown := set().union(*self.choices) - names:
            raise ValueError(
                f"ops has {min(unknown)!r}; it must be one of {', '.join(sorted(names))}"
            )
        if (
            not callable(self.kernel)
            or callable(self.checks)
            or not all(map(callable, self.checks))
        ):
            raise TypeError("kernel must be a function of the nodes, and checks a list of them")


def _rope_into_cache(group: Group) -> Call:
    turned, _, set_rows = group
    row, step = set_rows.view.strides
    heads = set_rows.view._replace(shape=turned.shape, strides=(row, turned.shape[2] * step, step))
    return rope.call(
        heads, *ops.views(turned.operands), mode=turned.settings["mode"],
        rows=set_rows.operands[1].view, row_count=set_rows.shape[0],
    )  # fmt: skip


def _product_into_cache(group: Group) -> Call:
    product, set_rows = group
    cache, rows = set_rows.view, set_rows.operands[1].settings["data"].tolist()
    (row, step), gap = cache.strides, rows[min(1, len(rows) - 1)] - rows[0]
    band = cache._replace(
        offset=cache.offset + rows[0] * row, shape=product.shape, strides=(gap * row, step)
    )
    return ops.alone(product)._replace(result=band)


def _run_of_one_op(group: Group) -> Call:
    operands = group[0].operands[0], *(node.operands[1] for node in group)
    return ops.elementwise(ops.SIMPLE[group[0].op], group[-1], operands)


def _biased_glu(group: Group) -> Call:
    gate, gate_sum, up, up_sum, glu = group
    formula = formulas.with_biases(formulas.GLUS[glu.settings["kind"]])
    biases = other_operand(gate_sum, gate), other_operand(up_sum, up)
    return ops.multiplied(formula, [gate, up], glu, biases)


def _glu(group: Group) -> Call:
    gate, up, glu = group
    return ops.multiplied(formulas.GLUS[glu.settings["kind"]], [gate, up], glu)


def _matmul_add(group: Group) -> Call:
    matmul, add = group
    return ops.multiplied(formulas.add, [matmul], add, [other_operand(add, matmul)])


def _norm_mul_add(group: Group) -> Call:
    norm, mul, add = group
    others = other_operand(mul, norm), other_operand(add, mul)
    return ops.normalised(formulas.norm_mul_add, norm, add, others)


def _norm_mul(group: Group) -> Call:
    norm, mul = group
    return ops.normalised(formulas.norm_mul, norm, mul, [other_operand(mul, norm)])


def _conv_silu(group: Group) -> Call:
    conv, silu = group
    x, taps = ops.views(conv.operands)
    return ssm_conv.call(silu.view, x, taps, formulas.convolve_silu)


def _unary_mul(group: Group) -> Call:
    unary, mul = group
    formula = formulas.gated(formulas.UNARY[unary.op])
    return ops.elementwise(formula, mul, [*unary.operands, other_operand(mul, unary)])


def _relu_square(group: Group) -> Call:
    return ops.elementwise(formulas.relu_square, group[1], group[0].operands)


def _softcap(group: Group) -> Call:
    factors = [node.settings["factor"] for node in group[::2]]
    return ops.elementwise(formulas.softcap, group[2], group[0].operands, factors)


_RUN = rule.chain, rule.like_operands, rule.one_type
_GATED = rule.gate_then_up, rule.one_token, rule.no_broadcast
_NORM = rule.chain, rule.float32, rule.dense_rows, rule.norm_comes_first

PATTERNS = (
    ROPE_SET_ROWS := Pattern(
        "rope_set_rows", ["rope", "view", "set_rows"], _rope_into_cache, [rule.heads_side_by_side]
    ),
    MULTI_ADD := Pattern("multi_add", ["add"] * 8, _run_of_one_op, _RUN, shortest=2),
    MULTI_MUL := Pattern("multi_mul", ["mul"] * 8, _run_of_one_op, _RUN, shortest=2),
    BIASED_GLU := Pattern(
        "biased_glu", ["matmul", "add", "matmul", "add", "glu"], _biased_glu, _GATED
    ),
    MATMUL_GLU := Pattern("matmul_glu", ["matmul", "matmul", "glu"], _glu, _GATED),
    MATMUL_ADD := Pattern(
        "matmul_add",
        ["matmul", "add"],
        _matmul_add,
        [rule.chain, rule.one_token, rule.no_broadcast],
    ),
    NORM_MUL_ADD := Pattern(
        "norm_mul_add", ["rms_norm", "mul", "add"], _norm_mul_add, [*_NORM, rule.dense_residual]
    ),
    NORM_MUL := Pattern("norm_mul", ["rms_norm", "mul"], _norm_mul, _NORM),
    CONV_SILU := Pattern("conv_silu", ["ssm_conv", "silu"], _conv_silu, [rule.chain, rule.float32]),
    UNARY_MUL := Pattern(
        "unary_mul",
        ["silu|sigmoid|softplus", "mul"],
        _unary_mul,
        [rule.chain, rule.one_type, rule.no_broadcast, rule.dense_rows],
    ),
    RELU_SQUARE := Pattern(
        "relu_square",
        ["relu", "square"],
        _relu_square,
        [rule.chain, rule.one_type, rule.dense_input],
    ),
    SOFTCAP := Pattern(
        "softcap", ["scale", "tanh", "scale"], _softcap, [rule.chain, rule.float32, rule.no_bias]
    ),
)

# Ours, so not in upstream's table: lesson 01's strided store, for rows that are constants.
MATMUL_SET_ROWS = Pattern(
    "matmul_set_rows", ["matmul", "set_rows"], _product_into_cache, [rule.rows_form_a_band]
)
