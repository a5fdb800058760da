"""The benchmark cases of `gemm`. All are float32, and are named M×N×K."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from companion import gemm
from companion.bench.rig import Case, Rig, Suite

GAP = 64  # values between the rows of a strided output
DEPTHS = (4, 16, 64, 256, 1024)
HISTORY = ("scratch_copy", "slice", "merged")


class Product(NamedTuple):
    """A·B, for a band of columns in the output buffer."""

    n: int
    k: int
    first_column: int = 0


class Bands:
    """An output buffer, and the products that are written into it."""

    def __init__(self, rig: Rig, m: int, ldc: int, products: Sequence[Product], beta: int) -> None:
        rng = np.random.default_rng(0)
        self.rig, self.beta = rig, beta
        self.columns = [slice(first, first + n) for n, _, first in products]
        self.operands = [
            (rng.standard_normal((m, k), np.float32), rng.standard_normal((k, n), np.float32))
            for n, k, _ in products
        ]
        self.old = rng.random((m, ldc), np.float32)
        self.buffer = rig.put(self.old)
        self.arrays = [
            (rig.put(a), rig.put(b), self.buffer[:, columns])
            for (a, b), columns in zip(self.operands, self.columns, strict=True)
        ]

    def calling(self, multiply: Callable[..., Any], arrays: Any = None) -> Callable[[], None]:
        def call() -> None:
            for a, b, c in arrays or self.arrays:
                multiply(a, b, c)

        return call

    def ours(self, strategy: str) -> Callable[[], None]:
        beta = self.beta
        return self.calling(lambda a, b, c: gemm(a, b, c, beta=beta, strategy=strategy))

    def peer(self, name: str) -> Callable[[], None]:
        """The library's fastest form, which allocates nothing that it can be given."""
        library, share = self.rig.peers[name], partial(self.rig.share, name)
        arrays = [tuple(map(share, triple)) for triple in self.arrays]
        if name == "PyTorch":  # TF32 is off unless someone asks for it, and `is_right` would notice
            if self.beta:
                return self.calling(lambda a, b, c: c.addmm_(a, b), arrays)
            return self.calling(lambda a, b, c: library.mm(a, b, out=c), arrays)
        if not self.beta:
            return self.calling(lambda a, b, c: library.matmul(a, b, out=c), arrays)
        spare = {c.shape: library.empty(c.shape, c.dtype) for _, _, c in arrays}
        return self.calling(
            lambda a, b, c: library.add(c, library.matmul(a, b, out=spare[c.shape]), out=c), arrays
        )

    def is_right(self, call: Callable[[], object]) -> bool:
        """Compare C·x with A·(B·x) in float64: every value counts, at a cost of only M·N."""
        self.rig.overwrite(self.buffer, self.old)
        call()
        x: Any = np.random.default_rng(1).standard_normal(self.old.shape[1])
        want = np.einsum("ij,j->i", self.old, x)
        for (a, b), columns in zip(self.operands, self.columns, strict=True):
            want += np.einsum("ik,k->i", a, np.einsum("kj,j->k", b, x[columns]))
            want += (self.beta - 1) * np.einsum("ij,j->i", self.old[:, columns], x[columns])
        error = np.einsum("ij,j->i", self.rig.get(self.buffer), x) - want
        return bool(np.linalg.norm(error) <= 2e-5 * np.linalg.norm(want))


def _case(
    main: Bands, others: dict[str, tuple[Bands, Callable[[], None]]], target: float | None = None
) -> Case:
    entries = {"tuned": (main, main.ours("tuned")), **others}
    entries |= {name: (main, main.peer(name)) for name in main.rig.peers}
    return Case(
        contenders={name: call for name, (_, call) in entries.items()},
        is_right=lambda name: entries[name][0].is_right(entries[name][1]),
        flops=sum(2 * a.size * b.shape[1] for a, b in main.operands),
        bytes_moved=sum(
            a.nbytes + b.nbytes + (1 + main.beta) * 4 * len(a) * b.shape[1]
            for a, b in main.operands
        ),
        target=target,
    )


def _bands(rig: Rig, m: int, n: int, k: int, gap: int = 0) -> Bands:
    return Bands(rig, m, n + gap, [Product(n, k)], beta=0)


def dense(m: int, n: int, k: int, target: float | None, rig: Rig) -> Case:
    return _case(_bands(rig, m, n, k), {}, target)


def strided_square(side: int, target: float, rig: Rig) -> Case:
    layouts = {"tuned, dense": 0, "tuned, ldc = N + 1": 1}
    others = {name: _bands(rig, side, side, side, gap) for name, gap in layouts.items()}
    main = _bands(rig, side, side, side, GAP)
    return _case(
        main, {name: (bands, bands.ours("tuned")) for name, bands in others.items()}, target
    )


def gru_step(target: float | None, rig: Rig) -> Case:
    batch, hidden = 64, 512
    products = [Product(2 * hidden, hidden), Product(hidden, hidden, first_column=2 * hidden)]
    gates = Bands(rig, batch, 3 * hidden, products, beta=1)
    return _case(gates, {name: (gates, gates.ours(name)) for name in HISTORY}, target)


def every_version(side: int, k: int, rig: Rig) -> Case:
    band, whole = _bands(rig, side, side, k, GAP), _bands(rig, side, side, k)
    others = {name: (band, band.ours(name)) for name in HISTORY}
    return _case(band, {"before, dense": (whole, whole.ours("before")), **others})


def every_step(side: int, rig: Rig) -> Case:
    if rig.device == "cpu":
        from companion.kernels.gemm.cpu_steps import STEPS
    else:
        from companion.kernels.gemm.gpu_steps import STEPS
    whole = _bands(rig, side, side, side)
    return _case(whole, {name: (whole, whole.calling(step)) for name, step in STEPS.items()})


def depth_sweep(device: str) -> Suite:
    side = 1024 if device == "cpu" else 4096
    return {f"versions, {side}×{side}×{k}": partial(every_version, side, k) for k in DEPTHS}


def tuning_steps(device: str) -> Suite:
    side = 512 if device == "cpu" else 4096
    return {f"tuning steps, {side}³": partial(every_step, side)}


def suite(device: str) -> Suite:
    headline: Suite
    if device == "cpu":
        headline = {
            "512³, strided": partial(strided_square, 512, 0.95),
            "1024³, strided": partial(strided_square, 1024, 0.95),
            "64×3136×27": partial(dense, 64, 3136, 27, 1.1),
            "1×1536×576": partial(dense, 1, 1536, 576, 0.9),
            "GRU step": partial(gru_step, 0.95),
            "4×4×4": partial(dense, 4, 4, 4, None),
        }
    else:
        headline = {
            "4096³, strided": partial(strided_square, 4096, 0.83),
            "4096³": partial(dense, 4096, 4096, 4096, 0.83),
            "4095×4097×4093": partial(dense, 4095, 4097, 4093, 0.7),
            "8192×8192×32": partial(dense, 8192, 8192, 32, 1.1),
            "GRU step": partial(gru_step, None),
        }
    return headline | depth_sweep(device) | tuning_steps(device)
