import numpy as np
import pytest
from numpy.testing import assert_allclose

from companion.graph.random_graphs import random_inputs
from tests.devices import on_cpu
from tests.graph.reference import reference


@pytest.fixture(scope="session")
def device(run):
    return "cpu" if run is on_cpu else "gpu"


@pytest.fixture(scope="session")
def verify(run, device):
    """Runs a graph fused and unfused, against each other and float64. Gives the fused program."""

    def check(outputs, inputs=None, tolerance=1e-5):
        inputs = random_inputs(outputs) if inputs is None else inputs
        programs = [outputs[0].graph.compile(outputs, fuse, device) for fuse in (True, False)]
        results = [run(each, {name: x.copy() for name, x in inputs.items()}) for each in programs]
        for y, want, fused, unfused in zip(
            outputs, reference(outputs, inputs), *results, strict=True
        ):
            assert (fused.shape, fused.dtype) == (y.shape, y.dtype)
            size = np.abs(want).max(initial=1e-30)
            assert_allclose(
                fused, unfused, rtol=0, atol=0 if y.dtype == np.float16 else tolerance * size
            )
            assert_allclose(
                fused, want, rtol=0, atol=size * (2e-3 if y.dtype == np.float16 else tolerance)
            )
        return programs[0]

    return check
