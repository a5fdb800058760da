"""The benchmark cases of `scatter_reduce`. They are float32 and out of place, unless named."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from companion import scatter_reduce
from companion.bench.rig import CHECKED, Case, Rig, Suite


class Shape(NamedTuple):
    rows: int
    width: int
    updates: int  # for each row
    along_first_axis: bool = False  # and then all rows share one index, as in a graph


WIDE = {"cpu": Shape(256, 131072, 1024), "gpu": Shape(1024, 131072, 1024)}
CROWDED = {"cpu": Shape(4096, 1024, 4096), "gpu": Shape(8192, 4096, 4096)}
GRAPH = Shape(64, 50_000, 500_000, along_first_axis=True)
LONG_ROW = Shape(1, 1_000_000, 16_000_000)
HISTORY = ("before", "merged")


class Problem:
    def __init__(self, rig: Rig, shape: Shape, reduce: str, dtype: Any, in_place: bool) -> None:
        rng = np.random.default_rng(0)
        rows, width, updates, is_graph = shape
        self.rig, self.reduce, self.in_place, self.dim = rig, reduce, in_place, int(not is_graph)
        shapes = [(n, rows) if is_graph else (rows, n) for n in (width, updates)]
        self.old, self.values = (rng.standard_normal(x, np.float32).astype(dtype) for x in shapes)
        self.places = rng.integers(width, size=(updates, 1) if is_graph else (rows, updates))
        self.input, self.src, self.distinct = map(rig.put, (self.old, self.values, self.places))
        self.index = rig.broadcast(self.distinct, self.values.shape)
        self.spare = self.input if in_place else rig.put(self.old)
        # On the CPU, a given `out` costs us a pass to check the index. A new one costs page faults.
        prefers_new = rig.device == "cpu" and self.places.nbytes > self.old.nbytes
        self.out = None if prefers_new and not in_place else self.spare
        self.sample = np.unique(np.linspace(0, rows - 1, 8).astype(int))

    def ours(self, strategy: str, check_index: bool) -> Callable[[], Any]:
        args = self.input, self.dim, self.index, self.src, self.reduce
        return partial(
            scatter_reduce, *args, out=self.out, check_index=check_index, strategy=strategy
        )

    def pytorch_forms(self) -> dict[str, Callable[[], Any]]:
        arrays = self.input, self.spare, self.distinct, self.src
        input, spare, distinct, src = (self.rig.share("PyTorch", array) for array in arrays)
        args = self.dim, distinct.expand(src.shape), src
        start = (lambda: input) if self.in_place else (lambda: spare.copy_(input))
        forms = {"PyTorch": lambda: start().scatter_reduce_(*args, self.reduce)}
        if self.reduce == "sum":
            forms["PyTorch, scatter_add_"] = lambda: start().scatter_add_(*args)
        if self.reduce == "sum" and self.dim == 0:
            forms["PyTorch, index_add_"] = lambda: start().index_add_(0, distinct[:, 0], src)
        return forms

    def numpy_sum(self) -> Callable[[], Any]:
        """`add.at` is fast only on flat arrays, so it is given a flat index for nothing."""
        flat_index = (self.places + self.old.shape[1] * np.arange(len(self.old))[:, None]).ravel()

        def call() -> None:
            if not self.in_place:
                np.copyto(self.spare, self.input)
            np.add.at(self.spare.ravel(), flat_index, self.src.ravel())

        return call

    def is_right(self, call: Callable[[], Any]) -> bool:
        """Eight rows, from the first to the last, against NumPy's `ufunc.at` in float64."""
        self.rig.overwrite(self.spare, self.old if self.in_place else self.old * np.nan)
        result = call()
        got = result if isinstance(result, np.ndarray) else self.rig.get(self.spare)
        places = np.broadcast_to(self.places, self.values.shape)
        for row in self.sample:
            have, want, at, values = (
                np.moveaxis(array, self.dim, 1)[row]
                for array in (got, self.old, places, self.values)
            )
            want = want.astype(np.float64)
            (np.maximum if self.reduce == "amax" else np.add).at(
                want, at, values.astype(np.float64)
            )
            if self.reduce == "mean":
                want /= 1 + np.bincount(at, minlength=len(want))
            if not np.allclose(have, want, rtol=0, atol=1e-4 if have.itemsize == 4 else 2e-2):
                return False
        return True


def case(
    shape: Shape, reduce: str, target: float | None, rig: Rig, *,
    in_place: bool = False, dtype: Any = np.float32, history: bool = False,
) -> Case:  # fmt: skip
    problem = Problem(rig, shape, reduce, dtype, in_place)
    checks = rig.device == "cpu"
    contenders = {name: problem.ours(name, checks) for name in ("tuned", *HISTORY[: 2 * history])}
    if not checks:
        contenders[CHECKED] = problem.ours("tuned", check_index=True)
    if "NumPy" in rig.peers and (reduce, dtype, problem.dim) == ("sum", np.float32, 1):
        contenders["NumPy"] = problem.numpy_sum()
    if "PyTorch" in rig.peers:
        contenders |= problem.pytorch_forms()
    cell_bytes = 2 * (
        min(problem.values.nbytes, problem.old.nbytes) if in_place else problem.old.nbytes
    )
    return Case(
        contenders,
        is_right=lambda name: problem.is_right(contenders[name]),
        flops=problem.values.size,
        bytes_moved=cell_bytes + problem.values.nbytes + problem.places.nbytes,
        target=target,
    )


def elision(device: str) -> Suite:
    """Where skipping the counts helps, and where it does not."""
    wide, crowded = WIDE[device], CROWDED[device]
    targets = (1.1, None, 0.95, 10) if device == "cpu" else (None, 1.1, 2.5, None)
    compared = partial(case, history=True)
    return {
        "wide sum, in place": partial(compared, wide, "sum", targets[0], in_place=True),
        "wide sum": partial(compared, wide, "sum", targets[1]),
        "crowded sum": partial(compared, crowded, "sum", targets[2]),
        "wide mean, in place": partial(compared, wide, "mean", targets[3], in_place=True),
    }


def suite(device: str) -> Suite:
    wide, crowded, on_cpu = WIDE[device], CROWDED[device], device == "cpu"
    return elision(device) | {
        "wide amax, in place": partial(case, wide, "amax", 1.1 if on_cpu else None, in_place=True),
        "wide float16 sum, in place": partial(
            case, wide, "sum", 10 if on_cpu else None, in_place=True, dtype=np.float16
        ),
        "crowded mean": partial(case, crowded, "mean", 3 if on_cpu else None),
        "crowded amax": partial(case, crowded, "amax", None if on_cpu else 3),
        "graph sum": partial(case, GRAPH, "sum", 1.0),
        "graph mean": partial(case, GRAPH, "mean", None),
        "one long row, sum": partial(case, LONG_ROW, "sum", None),
    }
