"""What a strategy needs from a device. Each strategy is written once, and runs on both."""

from typing import Protocol

import numpy as np

from companion.kernels.arguments import Array
from companion.kernels.formats.description import Blocks


class Backend(Protocol):
    def empty(self, shape: tuple[int, int], dtype: np.dtype) -> Array:
        """A dense temporary."""

    def copy(self, source: Array, target: Array) -> None:
        """target = source."""

    def blend(self, source: Array, target: Array, alpha: float, beta: float) -> None:
        """target = alpha·source + beta·target, from a dense source. It reads target at any beta."""

    def multiply(self, a: Array, b: Array, c: Array, alpha: float, beta: float) -> None:
        """The tuned product, with the rules of BLAS."""

    def multiply_quantised(
        self, a: Array, blocks: Array, form: Blocks, c: Array, alpha: float, beta: float
    ) -> None:
        """The same, where `blocks` has a row for each column of B. Nothing is empty."""
