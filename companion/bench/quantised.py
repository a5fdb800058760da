"""The benchmark cases of quantised products, named M×N×K. The baseline is our own bfloat16."""

from functools import lru_cache, partial
from typing import Any

import numpy as np

from companion import Graph, Quantized, gemm, quantize
from companion.bench.rig import Case, Rig, Suite
from companion.hardware.floats import BFLOAT16
from companion.kernels.formats import quantised_formats

BY_GEMM, BY_GRAPH = "bfloat16, by gemm", "bfloat16, in a graph"
DISTINCT_ROWS = 256  # which repeat, so that a large matrix is quick to make and to check


@lru_cache(1)
def _rows(k: int) -> np.ndarray:
    return np.random.default_rng(0).standard_normal((DISTINCT_ROWS, k)).astype(BFLOAT16)


def product(form: str, m: int, side: int, target: float | None, rig: Rig) -> Case:
    rows, repeats = _rows(side), (side // DISTINCT_ROWS, 1)
    packed, values = quantize(rows, form), np.random.default_rng(1).standard_normal((m, side), "f4")
    a, out = rig.put(values), rig.put(np.zeros((m, side), np.float32))
    w = Quantized(rig.put(np.tile(packed.blocks, repeats)), form)
    halves = rig.put(np.tile(rows, repeats))
    columns = rig.put(np.tile(rows, repeats).T)
    g = Graph()
    y = g.input("a", (m, side)) @ g.input("w", (side, side), BFLOAT16).T
    contenders: dict[str, Any] = {
        "tuned": partial(gemm, a, w.T, out),
        BY_GEMM: partial(gemm, a, columns, out),
        BY_GRAPH: g.compile([y], device=rig.device).bind({"a": a, "w": halves}, [out]),
    }

    def is_right(name: str) -> bool:
        """Rounding the activations costs about half a percent."""
        rig.overwrite(out, np.zeros((m, side), np.float32))
        contenders[name]()
        weights = packed.dequantize() if name == "tuned" else rows
        want = np.tile(values @ weights.astype(np.float64).T, repeats[::-1])
        return bool((rig.get(out) - want).std() < 0.01 * want.std())

    return Case(contenders, is_right, 0, w.nbytes + 8 * m * side, target, against=BY_GRAPH)


def suite(device: str) -> Suite:
    shapes = (1, 8192), (256, 2048)
    targets = {("gpu", "q4_0", 1): 2.5}
    return {
        f"{form}, {m}×{side}×{side}": partial(
            product, form, m, side, targets.get((device, form, m))
        )
        for m, side in shapes
        for form in quantised_formats()
    }
