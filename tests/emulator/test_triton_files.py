"""A Triton kernel in a package that cannot be imported, as real ones cannot without a GPU."""

import sys
import textwrap

import numpy as np
import pytest
from numpy.testing import assert_allclose

from companion.emulator import CompileError, load
from companion.emulator.routes import triton_text

needs_triton = pytest.mark.skipif(not triton_text.has_triton(), reason="it needs the triton extra")
PACKAGE = {
    "__init__.py": "raise SystemExit('no GPU was found')",
    "device.py": """
        import a_driver
        LANES = a_driver.lanes()
        def configurations(): return a_driver.configurations()
        def cached(kernel): return a_driver.wrap(kernel)
    """,
    "compat.py": """
        from .device import LANES
        HAS_TRITON = LANES > 0
        if HAS_TRITON:
            import triton, triton.language as tl
        else:
            triton = tl = None
    """,
    "tools/__init__.py": "from .maths import *\nfrom ..device import cached, LANES",
    "tools/maths.py": """
        from gems.compat import tl, triton
        factor = 1
        FIRST = tl.constexpr(factor)
        factor = factor + 1
        factor = factor * FACTOR
        LAST = tl.constexpr(factor)

        @triton.jit
        def scaled(x):
            return x * LAST + FIRST
    """,
    "ops/kernels.py": """
        import torch
        from gems import device, tools
        from gems.compat import HAS_TRITON, tl, triton
        from gems.platforms import current_platform
        from gems.shims import tl_extra_shim
        from ..tools import LANES, cached, scaled

        open(__file__ + ".ran", "w")
        tanh = tl_extra_shim.tanh
        LEAST = tl.constexpr(torch.finfo(torch.float16).min)
        sizes = []
        for size in (8, 16):
            sizes.append(triton.Config({"BLOCK": size}))

        @cached
        @triton.autotune(configs=device.configurations(), key=["n"])
        @triton.jit
        def scale(x, n, BLOCK: tl.constexpr):
            i = tl.arange(0, BLOCK)
            tl.store(x + i, tools.maths.scaled(tl.load(x + i)), mask=i < n)

        @triton.autotune(configs=sizes, key=[])
        @triton.heuristics({"N": lambda named: named["x"].numel()})
        @triton.jit
        def tuned(x, N: tl.constexpr, BLOCK: tl.constexpr):
            tl.store(x, scaled(N) + BLOCK)

        if HAS_TRITON and current_platform.is_cuda() and current_platform.has_device_capability(80):
            @triton.jit
            def squash(x, least=LEAST):
                tl.store(x, tanh(tl.load(x)) + LEAST)

        if current_platform.is_rocm() or current_platform.has_device_capability((9, 0)):
            @triton.jit
            def elsewhere(x):
                pass

        @triton.jit
        def lanes(x, ASKS: tl.constexpr):
            if ASKS:
                tl.store(x, LANES)
            else:
                tl.store(x, 32)

        @triton.autotune(configs=sizes, key=[], no_such_setting=1)
        @triton.jit
        def dated(x, BLOCK: tl.constexpr):
            tl.store(x, BLOCK)

        if LANES:
            @triton.jit
            def guarded(x):
                pass
    """,
}


def package(folder, factor=5):
    for name, text in PACKAGE.items():
        (path := folder / "src/gems" / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(textwrap.dedent(text).replace("FACTOR", str(factor)), "utf-8-sig")
    return path


def stored(kernel, **keywords):
    kernel[(1,)](x := np.ones(1, np.float32), **keywords)
    return x[0]


@needs_triton
def test_two_versions_of_a_package_stay_apart_and_nothing_else_runs(tmp_path):
    files = {factor: package(tmp_path / str(factor), factor) for factor in (5, 7)}
    there = set(tmp_path.rglob("*"))
    for factor, kernel in {x: load(file, "scale") for x, file in files.items()}.items():
        x = np.arange(8, dtype=np.float32)
        assert not kernel[(1,)](x, 8, BLOCK=8).findings
        assert_allclose(x, np.arange(8) * 2 * factor + 1)
    assert set(tmp_path.rglob("*")) == there and "gems" not in sys.modules
    (finding,) = kernel[(1,)](x[:5].copy(), 5, BLOCK=8).findings
    ((file, line),) = finding.lines
    assert file == str(files[7]) and "maths.scaled" in files[7].read_text().split("\n")[line - 1]


@needs_triton
def test_decorators_that_are_left_out_are_named(tmp_path):
    kernel = load(file := package(tmp_path), "scale")
    assert "`@cached` on scale" in repr(kernel) and "settings need `device`" in repr(kernel)
    with pytest.raises(TypeError, match=r"(?s)missing BLOCK. Pass by keyword.*triton.autotune"):
        kernel[(1,)](np.ones(8, np.float32), 8)
    kernel = load(file, "dated")
    assert "no_such_setting" in repr(kernel) and stored(kernel, BLOCK=3) == 3


@needs_triton
def test_the_files_own_tuners_run_and_a_keyword_overrides_them(tmp_path):
    kernel = load(package(tmp_path), "tuned")
    with pytest.raises(TypeError, match=r"heuristic for N.*numel.*pass N by keyword"):
        stored(kernel)
    assert not kernel.left_out
    assert [stored(kernel, N=2), stored(kernel, N=2, BLOCK=100)] == [21 + 8, 21 + 100]


@needs_triton
def test_the_usual_stand_ins(tmp_path):
    assert_allclose(stored(load(file := package(tmp_path), "squash")), np.tanh(1) - 65504, 1e-7)
    with pytest.raises(CompileError, match="branch that was not taken"):
        load(file, "elsewhere")


@needs_triton
def test_a_name_that_cannot_be_defined_matters_only_where_it_is_used(tmp_path):
    import triton.language as tl

    kernel = load(file := package(tmp_path), "lanes")
    assert stored(kernel, ASKS=False) == 32
    with pytest.raises(CompileError, match=r"(?s)`LANES`.*'a_driver'.*stand_ins"):
        stored(kernel, ASKS=True)
    with pytest.raises(CompileError, match=r"`guarded`, which needs `LANES`.*line 2 of device.py"):
        load(file, "guarded")
    assert stored(load(file, "lanes", stand_ins={"LANES": tl.constexpr(64)}), ASKS=True) == 64


def test_a_wrong_name_a_wrong_file_and_no_triton(tmp_path, monkeypatch):
    monkeypatch.setattr(triton_text, "has_triton", lambda: False)
    file = package(tmp_path)
    (broken := tmp_path / "broken.py").write_text("\n<<<<<<< HEAD")
    for source, name, cause in (
        (file, "scael", "matches no kernel. Name one of: scale, tuned"),
        (file, None, "several kernels"),
        (file.parents[1] / "device.py", None, "no @triton.jit function"),
        (broken, None, "line 2"),
        (str(file), "scale", "--extra triton"),
    ):
        with pytest.raises(CompileError, match=cause):
            load(source, name)


@needs_triton
def test_an_instruction_of_a_newer_gpu_is_named_and_no_ptx_is_printed(tmp_path, capsys):
    (file := tmp_path / "newer.py").write_text(
        "import triton, triton.language as tl\n@triton.jit\ndef wait(x):\n    tl.store(x, "
        "tl.inline_asm_elementwise('griddepcontrol.wait;', '=r', [], tl.int32, False, 1))"
    )
    with pytest.raises(CompileError, match=r"griddepcontrol.*sm_90"):
        stored(load(file))
    assert not capsys.readouterr().out
