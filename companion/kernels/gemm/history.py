"""The four versions of PaddlePaddle's EigenBlasGemm in pull request 5976, in our own code.

https://github.com/PaddlePaddle/Paddle/pull/5976

Lesson 01 computes its diff from `before` and `merged`, and learners answer with its line numbers.
"""

from companion.kernels.arguments import Array
from companion.kernels.gemm.backend import Backend
from companion.kernels.gemm.eigen import Dense, Slice, leading_dimension


def before(device: Backend, a: Array, b: Array, c: Array, alpha: float, beta: float) -> None:
    n, ldc = c.shape[1], leading_dimension(c)
    if ldc != n:
        raise ValueError(f"out has ldc = {ldc} and N = {n}; 'before' needs ldc = N")
    whole = Dense(device, c)
    if alpha == 1 and beta == 0:
        whole.assign(a, b)  # C = A·B
    elif alpha == 1 and beta == 1:
        whole.add(a, b)  # C += A·B
    else:
        whole.blend(alpha, a, b, beta)  # C = alpha·A·B + beta·C


def scratch_copy(device: Backend, a: Array, b: Array, c: Array, alpha: float, beta: float) -> None:
    if leading_dimension(c) == c.shape[1]:
        before(device, a, b, c, alpha, beta)
    else:
        scratch = device.empty(c.shape, c.dtype)
        device.copy(c, scratch)  # whatever beta is
        before(device, a, b, scratch, alpha, beta)
        device.copy(scratch, c)


def always_slice(device: Backend, a: Array, b: Array, c: Array, alpha: float, beta: float) -> None:
    band = Slice(device, c)
    if alpha == 1 and beta == 0:
        band.assign(a, b)
    elif alpha == 1 and beta == 1:
        band.add(a, b)
    else:
        band.blend(alpha, a, b, beta)


def merged(device: Backend, a: Array, b: Array, c: Array, alpha: float, beta: float) -> None:
    n, ldc = c.shape[1], leading_dimension(c)
    if ldc == n:
        whole = Dense(device, c)
        if alpha == 1 and beta == 0:
            whole.assign(a, b)  # C = A·B
        elif alpha == 1 and beta == 1:
            whole.add(a, b)  # C += A·B
        else:
            whole.blend(alpha, a, b, beta)  # C = alpha·A·B + beta·C
    else:
        band = Slice(device, c)  # N columns out of every ldc
        if alpha == 1 and beta == 0:
            band.assign(a, b)  # C = A·B
        elif alpha == 1 and beta == 1:
            band.add(a, b)  # C += A·B
        else:
            band.blend(alpha, a, b, beta)  # C = alpha·A·B + beta·C
