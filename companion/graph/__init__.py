"""A graph of tensor ops, and the loop that decides which of them share a launch."""

from companion.graph.builder import Graph
from companion.graph.ops import elementwise
from companion.graph.patterns import PATTERNS, Pattern
from companion.graph.program import Program
from companion.graph.tensor import Tensor

__all__ = ["PATTERNS", "Graph", "Pattern", "Program", "Tensor", "elementwise"]
