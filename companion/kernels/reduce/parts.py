"""Solving a long reduction in two passes: first its parts, and then their results."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from companion.kernels.reduce.plan import ceil_div
from companion.kernels.reduce.problem import Axis, Empty, Problem


@dataclass(frozen=True)
class InParts:
    """Each method divides the reduced axis at `place`. Reduced axes outside it are parts too."""

    empty: Empty
    run: Callable[[Problem], None]

    def cut(self, problem: Problem, place: int, most: int) -> None:
        """Into even parts of at most `most` consecutive values."""
        length, stride, _ = problem.reduced[place]
        size = ceil_div(length, ceil_div(length, most))
        whole, rest = divmod(length, size)
        self._solve(problem, place, stride * size, stride, [(whole, size), (int(rest > 0), rest)])

    def interleave(self, problem: Problem, place: int, copies: int) -> None:
        """View a narrow [R, W] as [R / copies, copies * W]. A row left over is a part by itself."""
        length, stride, _ = problem.reduced[place]
        whole, rest = divmod(length, copies)
        self._solve(problem, place, stride, stride * copies, [(copies, whole), (rest, 1)])

    def _solve(
        self, problem: Problem, place: int, part_stride: int, stride: int, pieces: list[tuple]
    ) -> None:
        """Each piece is a number of parts and their length. The pieces lie one after another."""
        outside, (axis, *inside) = problem.reduced[:place], problem.reduced[place:]
        parts = Axis(sum(count for count, _ in pieces), part_stride)
        first, second = problem.in_two_passes([*outside, parts], self.empty)
        *kept, parts = first.kept
        for count, length in pieces:
            if count:
                reduced = [Axis(length, stride), *inside]
                self.run(
                    replace(first, kept=[*kept, parts._replace(length=count)], reduced=reduced)
                )
            start = first.start + count * length * axis.stride
            first = replace(
                first, start=start, out_start=first.out_start + count * parts.out_stride
            )
        self.run(second)
