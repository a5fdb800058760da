"""A short filter for each channel. It is element-wise on shifted views of x, so has no kernel."""

import numpy as np

from companion.kernels.nn import formulas
from companion.kernels.nn.calls import Call, Op, View
from companion.kernels.nn.formulas import Formula
from companion.kernels.nn.ops import elementwise


def reference(x: np.ndarray, taps: np.ndarray) -> np.ndarray:
    steps = x.shape[-2] - len(taps) + 1
    return np.sum([x[..., k : k + steps, :] * tap for k, tap in enumerate(taps)], axis=0)


def call(result: View, x: View, taps: View, formula: Formula = formulas.convolve) -> Call:
    values: list[View] = []
    for k in range(taps.shape[0]):
        values.append(x._replace(offset=x.offset + k * x.strides[-2], shape=result.shape))
        values.append(taps.first_row()._replace(offset=taps.offset + k * taps.strides[0]))
    return elementwise.call(formula, result, *values)


OPS = [Op("ssm_conv", reference, call)]
