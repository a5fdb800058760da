"""The ops that a super kernel can run. On a GPU it holds the code of them all, compiled once.

The list is short because every entry lengthens that compile, and the hungriest sets the registers
of all. The CPU keeps to the same list, so that a graph is cut alike on both devices.
"""

from typing import NamedTuple

from companion.kernels.nn import formulas
from companion.kernels.nn.calls import ATTENTION, ELEMENTWISE, GATHERED, INDEXED, MATVEC, NORM, Call
from companion.kernels.nn.formulas import Formula


class Op(NamedTuple):
    """What a kernel's code depends on."""

    family: int
    formula: Formula
    arity: int
    products: int = 0

    @classmethod
    def of(cls, call: Call) -> "Op":
        return cls(call.family, call.formula, call.arity, call.products)


_OF_ONE = formulas.copy, formulas.scale, *formulas.UNARY.values()
_OF_TWO = formulas.add, formulas.sub, formulas.mul, formulas.swiglu, formulas.gated(formulas.silu)
REPERTOIRE = (
    *(Op(ELEMENTWISE, formula, 1) for formula in _OF_ONE),
    *(Op(ELEMENTWISE, formula, 2) for formula in _OF_TWO),
    Op(ELEMENTWISE, formulas.rotate, 5),
    Op(INDEXED, formulas.rotate, 5),
    Op(INDEXED, formulas.copy, 1),
    Op(GATHERED, formulas.copy, 1),
    Op(NORM, formulas.norm, 1),
    Op(NORM, formulas.norm_mul, 2),
    Op(NORM, formulas.norm_mul_add, 3),
    Op(MATVEC, formulas.copy, 1, products=1),
    Op(MATVEC, formulas.add, 2, products=1),
    Op(MATVEC, formulas.swiglu, 2, products=2),
    Op(ATTENTION, formulas.copy, 4),
)


def can_walk(call: Call) -> bool:
    return Op.of(call) in REPERTOIRE
