"""Building and calling a program: what is refused, and what a call leaves alone."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from companion import Graph
from companion.graph import Pattern
from companion.kernels.nn import cpu, jobs
from tests.devices import needs_gpu

F32 = np.float32


@pytest.mark.parametrize(
    ("build", "cause"),
    [
        (lambda g, x: x + g.input("y", 3), r"shapes \(2, 4\) and \(3,\)"),
        (lambda g, x: x @ x, "must end in 2"),
        (lambda g, x: x * np.ones(4), "float64"),
        (lambda g, x: x + Graph().input("x", 4), "another graph"),
        (lambda g, x: g.input("x", 1), "another input"),
        (lambda g, x: g.input("y", (2, -1)), "no negative side"),
        (lambda g, x: g.input("y", (1,) * 7), "at most 6 axes"),
        (lambda g, x: g.rms_norm(g.copy(x, np.float16)), "x is float16"),
        (lambda g, x: g.rms_norm(x, eps=-1), "eps is -1"),
        (lambda g, x: x.reshape(3, 3), "cannot reshape"),
        (lambda g, x: x[[0, 1]], "integer or a slice"),
        (lambda g, x: x[2], "out of bounds"),
        (lambda g, x: g.glu(x, x, "relu"), "kind is 'relu'"),
        (lambda g, x: g.ssm_conv(x, np.ones((3, 4), F32)), "at least 3 steps"),
        (lambda g, x: g.rope(x[:, None], [0]), "one for each token"),
        (lambda g, x: g.rope(x[:, None], [0.5, 1]), "cannot be taken as int64"),
        (lambda g, x: g.attention(x[:, None], x[None], x[None], [0, 0]), "a divisor of 1"),
        (lambda g, x: g.set_rows(g.tanh(x), [0], x[:1]), "must be an input"),
        (lambda g, x: [g.set_rows(x, [0], x[1:]), x + 1], "overwritten by set_rows"),
        (lambda g, x: g.compile(x), "a list of tensors"),
        (lambda g, x: g.compile([x], fuse="no"), "fuse is 'no'"),
        (lambda g, x: g.compile([x], device="tpu"), "device is 'tpu'"),
        (lambda g, x: g.compile([x], strategy="before", patterns=[]), "written into its loop"),
        (lambda g, x: Pattern("mine", ["tanh", "cosh"], print), "ops has 'cosh'"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_graph_is_refused_as_it_is_built(build, cause):
    g = Graph()
    with pytest.raises((ValueError, TypeError, IndexError), match=cause):
        build(g, g.input("x", (2, 4)))


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda given, out: given.pop("x"), "lacks 'x'"),
        (lambda given, out: given.update(y=1), "has 'y'"),
        (lambda given, out: given.update(x=np.ones((2, 4))), "x is float64"),
        (lambda given, out: given.update(x=np.ones(8, F32)), r"x has shape \(8,\)"),
        (lambda given, out: given.update(x=given["cache"][:2]), "cache overlaps x"),
        (lambda given, out: given.update(rows=[0, 3]), "rows holds 3"),
        (lambda given, out: given["cache"].setflags(write=False), "cache is read-only"),
        (lambda given, out: out.append(out[0]), "list of 1"),
        (lambda given, out: out.__setitem__(0, given["cache"]), r"cache overlaps out\[0\]"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_call_writes_nothing(change, cause):
    g = Graph()
    y = g.set_rows(g.input("cache", (3, 4)), g.input("rows", 2, np.int64), g.input("x", (2, 4)))
    cache, out = np.zeros((3, 4), F32), [np.zeros((3, 4), F32)]
    given = {"cache": cache, "rows": [0, 1], "x": np.ones((2, 4), F32)}
    change(given, out)
    with pytest.raises((ValueError, TypeError, IndexError), match=cause):
        g.compile([y])(given, out=out)
    assert not cache.any()
    assert not out[0].any()


def test_a_later_call_neither_plans_nor_compiles_nor_disturbs(monkeypatch):
    g, weights = Graph(), np.ones(4, F32)
    program = g.compile([g.scale(g.input("x", 4) * weights, 2)])
    weights[:] = 0
    (first,) = program({"x": [1, 2, 3, 4]})
    monkeypatch.delattr(jobs, "pack")
    monkeypatch.delattr(cpu, "Passes")
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda i: program({"x": [i] * 4})[0][0], range(200)))
    assert (first.tolist(), results) == ([2, 4, 6, 8], list(range(0, 400, 2)))


@needs_gpu
def test_a_gpu_program_answers_in_the_callers_library_and_refuses_numpy():
    torch = pytest.importorskip("torch")
    g, x = Graph(), torch.arange(4.0, device="cuda")
    program = g.compile([g.input("x", 4) * g.constant(x) + 1], device="gpu")
    with torch.cuda.stream(torch.cuda.Stream()):
        assert torch.equal(program({"x": x})[0], x * x + 1)
    with pytest.raises(ValueError, match="x is on the CPU"):
        program({"x": np.ones(4, F32)})
