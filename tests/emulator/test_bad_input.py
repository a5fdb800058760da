import os
import re
import signal
import threading
import time
import traceback

import numpy as np
import psutil
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from companion.emulator import CompileError, PtxError, limits, load

PTX = """
.version 7.0
.target sm_80
.address_size 64
.global .align 4 .b8 table[8] = {1, 0, 0, 0, 2, 0, 0, 0};
.func (.param .b32 out) twice(.param .b32 in)
{
  .reg .f32 %f<2>;
  ld.param.f32 %f0, [in];
  add.f32 %f1, %f0, %f0;
  st.param.f32 [out], %f1;
  ret;
}
.visible .entry scale(.param .u64 x, .param .u32 n, .param .f32 factor)
.maxntid 64, 1, 1
{
  .reg .b32 %r<4>; .reg .b64 %rd<3>; .reg .f32 %f<3>; .reg .pred %p;
  .shared .align 4 .b8 tile[256];
  .loc 1 7 0
  ld.param.u64 %rd0, [x];
  ld.param.u32 %r0, [n];
  ld.param.f32 %f0, [factor];
  mov.u32 %r1, %tid.x;
  setp.ge.u32 %p, %r1, %r0;
  @%p bra DONE;
  mad.wide.u32 %rd1, %r1, 4, %rd0;
  ld.global.f32 %f1, [%rd1+0];
  ld.global.u32 %r3, [table+4];
  st.shared.u32 [tile], %r3;
  { .param .b32 a; .param .b32 b; st.param.f32 [a], %f1; call (b), twice, (a);
    ld.param.f32 %f1, [b]; }
  shfl.sync.idx.b32 %f2|%p, %f1, %r1, 31, -1;
  bar.sync 0;
  .loc 1 9 0
  mul.f32 %f2, %f2, %f0;
  st.global.f32 [%rd1], %f2;
DONE:
  ret;
}
.file 1 "<b>.cu"
"""
X = np.ones(4, np.float32)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
def test_ptx_runs_from_a_file_however_it_was_saved(tmp_path, encoding):
    (path := tmp_path / "k.PTX").write_text(PTX, encoding, newline="\r\n")
    for source in path, str(path):
        assert load(source)[1, 32](x := X.copy(), 3, 0.25).findings == []
        assert x.tolist() == [0.5, 0.5, 0.5, 1]


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        (
            "mul.f32",
            "wgmma.fence.sync.aligned; mul.f32",
            r"lacks the instruction wgmma.fence.sync.aligned, at line 9 of <b>.cu \(line 35 ",
        ),
        (
            "mul.f32",
            "barrier.cluster.arrive; mul.f32",
            "lacks the instruction barrier.cluster.arrive",
        ),
        (
            "mul.f32",
            "cp.async.bulk.tensor.1d.shared::cluster.global [tile], [%rd0, {%r0}]; mul.f32",
            "cp.async.bulk",
        ),
        (".maxntid 64, 1, 1", ".reqnctapercluster 2", "lacks .reqnctapercluster"),
        ("mul.f32", "mul.odd.f32", "lacks the instruction mul.odd.f32"),
        ("%tid.x", "%clock", "%clock is not declared, or is a register that the emulator lacks"),
        ("%f2, %f2, %f0", "%f2, %f2", "takes 3 operand"),
        ("%f2, %f2, %f0", "%f9, %f2, %f0", "%f9 is not a declared register"),
        ("%rd1, %r1, 4", "%r2, %r1, 4", "32 bit.* cannot hold a .u64"),
        ("bra DONE", "bra GONE", "no label GONE"),
        ("[factor]", "[factor+4]", "reads outside factor"),
        ("%f2, %f2, %f0", "%f2 %f2 %f0", "malformed at line 35: 'mul.f32 %f2 %f2 %f0;'"),
        ("DONE:\n  ret;\n}", "", "stops short: the { at line 16"),
        ("DONE:", "/*", "unclosed comment"),
        ("address_size 64", "address_size 32", "takes only 64"),
        ("tile[256]", "tile[49153]", "declares 49,153 bytes of shared memory, and a GPU allows"),
        (".visible .entry", ".visible .func", "has no kernel"),
    ],
)
def test_what_cannot_run_is_refused_when_it_is_loaded(old, new, cause):
    with pytest.raises(PtxError, match=cause):
        load(PTX.replace(old, new))


def test_every_truncation_is_refused():
    for end in range(20, PTX.rindex("}"), 7):
        with pytest.raises(PtxError):
            load(PTX[:end])


TOKENS = re.findall(r"[\w%]+|\S|\s+", PTX)
JUNK = [
    *{*TOKENS}, "", "-1", "0f7FC00000", "9" * 30, "1e999", "0x", "v4", "pred", "b8", "local",
    "const", "_", "!", "é",
]  # fmt: skip


@settings(max_examples=600)
@given(
    st.lists(
        st.tuples(st.integers(8, len(TOKENS) - 1), st.sampled_from(sorted(JUNK))),
        min_size=1,
        max_size=2,
    )
)
def test_mangled_ptx_is_refused_or_runs(edits):
    tokens = list(TOKENS)
    for place, junk in edits:
        tokens[place] = junk
    try:
        kernel = load("".join(tokens))
    except ValueError as error:
        assert isinstance(error, PtxError) or "several kernels" in str(error)
        return
    guarded = np.ones(12, np.float32)
    try:
        repr(kernel[2, 32](guarded[4:8], 4, 2.0, budget=20_000))
    except (TypeError, ValueError, RuntimeError) as error:
        assert "emulator" in str(traceback.extract_tb(error.__traceback__)[-1])
        assert traceback.extract_tb(error.__traceback__)[-1].line.startswith("raise "), (
            "by accident"
        )
    assert (guarded[:4] == 1).all() and (guarded[8:] == 1).all()


@pytest.mark.parametrize(
    ("launch", "options", "cause"),
    [
        ((0, 32), {}, "grid is 0"),
        ((2.5, 32), {}, "grid is 2.5"),
        (((1, 70_000), 32), {}, "at most 65,535 along y"),
        ((1, (32, 33)), {}, "at most 1024 threads"),
        ((1, (1, 1, 65)), {}, "at most 64 along z"),
        ((1, 128), {}, "compiled for at most 64"),
        ((2**31 - 1, 64), {}, "over 67,108,864 threads"),
        ((4, 32), {"blocks": [4]}, "blocks holds 4, which is not in a grid"),
        ((4, 32), {"blocks": []}, "blocks is empty"),
        ((1, 32), {"shared_bytes": 1 << 20}, "shared_bytes is 1048576"),
        ((1, 32), {"budget": 0}, "budget is 0"),
        ((1, 64), {"order": [0, 0]}, "each of the warps"),
    ],
)
def test_a_launch_that_no_gpu_accepts(launch, options, cause):
    with pytest.raises(ValueError, match=cause):
        load(PTX)[launch](X.copy(), 4, 1.0, **options)


@pytest.mark.parametrize(
    ("launch", "options", "cause"),
    [
        (1, {}, r"must be \[grid, block\]"),
        ((1, 32, 0, 128), {}, "the keyword shared_bytes"),
        ((1, 32), {"shared": 128}, "no keyword shared. .* by keyword: shared_bytes, blocks"),
        ((1, 32), {"blocks": np.array(0)}, "blocks is 0; it must be a list"),
    ],
)
def test_a_launch_that_is_written_wrongly(launch, options, cause):
    with pytest.raises(TypeError, match=cause):
        load(PTX)[launch](X.copy(), 4, 1.0, **options)


def test_occupancy_checks_its_launch():
    with pytest.raises(ValueError, match="shared_bytes is -5000"):
        load(PTX).occupancy(32, -5000)


@pytest.fixture(scope="module")
def typed(cpp):
    return cpp(
        "__global__ void k(const float* x, float* y, int n, unsigned char u, float a) "
        "{ y[0] = x[0] + n + u + a; }"
    )


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ((X, X, 1, 1), r"takes 5 argument\(s\), not 4: \(x, y, n, u, a\)"),
        ((X, X, 2**31, 1, 1), r"n \(int\) cannot hold 2147483648"),
        ((X, X, 10**5000, 1, 1), "cannot hold so large a number"),
        ((X, X, 2.5, 1, 1), "cannot hold 2.5"),
        ((X, X, np.nan, 1, 1), "cannot hold nan"),
        ((X, X, 1, -1, 1), r"u \(unsigned char\) cannot hold -1"),
        ((X, X, 1, 1, 1e39), r"a \(float\) cannot hold 1e\+39"),
        ((X, X, X, 1, 1), "n .* is not a pointer"),
        ((X, X, "1", 1, 1), "is given a str"),
        (([1.0], X, 1, 1, 1), "x .* is given a list; it takes a NumPy array or None"),
        ((3, X, 1, 1, 1), "x .* is given a int"),
        ((X.astype(float), X, 1, 1, 1), "array of float64; it must be float32"),
        ((X.astype(">f4"), X, 1, 1, 1), "byte order"),
        ((X.astype(object), X, 1, 1, 1), "must hold numbers"),
    ],
)
def test_a_wrong_argument(typed, arguments, cause):
    with pytest.raises(TypeError, match=cause):
        typed[1, 1](*arguments)


def test_numbers_are_converted_and_none_is_a_null_pointer(typed):
    assert typed[1, 1](X, y := X.copy(), np.int64(-7), True, 2).findings == []
    assert y[0] == 1 - 7 + 1 + 2
    assert "null pointer" in typed[1, 1](None, y, 0, 0, 0).findings[0].story


def test_a_read_only_array_that_the_kernel_writes(typed):
    with pytest.raises(
        ValueError, match="y is read-only, but thread 0 of block 0 writes to it at line 1"
    ):
        typed[1, 1](X, np.broadcast_to(np.float32(1), 4), 1, 1, 1)


def test_a_read_only_array_is_safe_from_atomics(cpp):
    with pytest.raises(ValueError, match="x is read-only"):
        cpp("__global__ void k(int* x) { atomicAdd(x, 1); }")[1, 1](
            x := np.frombuffer(bytes(4), np.int32)
        )
    assert x[0] == 0


TEMPLATES = """
template <int N, typename T = float> __global__ void norm(T* x) { x[0] = N; }
template __global__ void norm<32>(float*);
namespace ops { __global__ void copy(float* x) { x[0] = -1; } }
"""


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("norm<1024>", 1024),
        ("norm", 32),
        (" norm<32, float> ", 32),
        ("copy", -1),
        ("ops::copy", -1),
    ],
)
def test_a_kernel_is_named_as_cpp_spells_it(cpp, name, value):
    cpp(TEMPLATES, name)[1, 1](x := X.copy())
    assert x[0] == value


@pytest.mark.parametrize("name", [None, "nrom", "nrom<32>"])
def test_a_missing_or_unclear_name_lists_the_kernels(cpp, name):
    with pytest.raises(ValueError, match=r"Name one of: (?=.*norm<32, float>)(?=.*ops::copy)"):
        cpp(TEMPLATES, name)


def test_a_name_of_one_letter_is_not_taken_for_a_type(cpp):
    kernel = cpp(
        'extern __shared__ float s[]; extern "C" __global__ void f(float* x) { x[0] = s[1]; }', "f"
    )
    assert repr(kernel) == "<kernel f(x)>"
    assert "reads `s[1]`" in kernel[1, 1](X.copy(), shared_bytes=4).findings[0].story


def test_a_compile_error_is_shown_at_its_line(cpp):
    with pytest.raises(
        CompileError, match=r'kernel.cu\(3\): error: identifier "z" is undefined\n +x\[0\] = z;'
    ):
        cpp("\n__global__ void k(float* x) {\n  x[0] = z;\n}")


DOUBLING = "".join(f"#define A{i + 1} A{i} A{i}\n" for i in range(40))
SLOW_TO_COMPILE = f"#define A0 x[0]++;\n{DOUBLING}__global__ void k(float* x) {{ A40 }}"


def test_a_compiler_that_takes_too_long_is_stopped(cpp, monkeypatch):
    monkeypatch.setitem(limits.COMPILE_SECONDS, "NVRTC", 1)
    with pytest.raises(CompileError, match="stopped after 1 s"):
        cpp(SLOW_TO_COMPILE)


@pytest.mark.parametrize(
    ("source", "error", "cause"),
    [
        ("x" * (limits.MOST_SOURCE_BYTES + 1), ValueError, "the limit is 4,194,304"),
        (b"bytes", TypeError, "source is a bytes"),
        ("missing.cu", FileNotFoundError, "there is no file"),
    ],
    ids=["long", "bytes", "missing"],
)
def test_a_wrong_source(source, error, cause):
    with pytest.raises(error, match=cause):
        load(source)


@pytest.mark.parametrize(
    ("head", "body", "cause"),
    [
        ("", "float big[200000];", "local memory takes 800,000 bytes"),
        ("__device__ float big[1 << 28];", "", "big takes 1,073,741,824 bytes"),
    ],
)
def test_too_large_a_variable_is_refused(cpp, head, body, cause):
    source = f"{head} __global__ void k(float* x, int n) {{ {body} big[n] = 1; *x = big[n / 2]; }}"
    with pytest.raises(ValueError, match=cause):
        cpp(source)[1, 1](X.copy(), 0)


def test_endless_recursion_is_stopped(cpp):
    kernel = cpp("""
        __device__ __noinline__ int down(int n, int* x) { return n ? *x = down(n + 1, x) * n : 0; }
        __global__ void k(int* x) { down(1, x); }""")
    with pytest.raises(RuntimeError, match="nested over 64 deep"):
        kernel[1, 1](np.zeros(1, np.int32))


def test_too_much_memory_to_check_is_refused(cpp, monkeypatch):
    monkeypatch.setattr(limits, "MOST_SHADOW_BYTES", 8 << 20)
    kernel = cpp("__global__ void k(float* x) { x[blockIdx.x * 1024 + threadIdx.x] = 1; }")
    with pytest.raises(ValueError, match="Run some of its blocks"):
        kernel[1024, 1024](np.zeros(1 << 20, np.float32))


def seconds_to_stop(work, after):
    """From Ctrl-C, which comes that many seconds into the work."""
    sent = []
    timer = threading.Timer(
        after, lambda: (sent.append(time.monotonic()), os.kill(os.getpid(), signal.SIGINT))
    )
    timer.start()
    try:
        with pytest.raises(KeyboardInterrupt):
            work()
    finally:
        timer.cancel()
    return time.monotonic() - sent[0]


sends_a_signal = pytest.mark.skipif(os.name != "posix", reason="it sends itself a signal")


@sends_a_signal
def test_ctrl_c_stops_a_run_within_a_second():
    kernel = load(PTX.replace("DONE:\n  ret;", "DONE:\n  bra DONE;"))
    kernel[1, 32](X.copy(), 4, 1.0, budget=1000)  # so that nothing is left to compile
    assert seconds_to_stop(lambda: kernel[1000, 64](X.copy(), 0, 1.0, budget=2**36), 0.2) < 1


@sends_a_signal
def test_ctrl_c_stops_the_compiler_within_a_second(cpp):
    earlier = {*psutil.Process().children()}
    assert seconds_to_stop(lambda: cpp(SLOW_TO_COMPILE), 0.5) < 1
    assert not psutil.wait_procs({*psutil.Process().children()} - earlier, timeout=5)[1]
