"""Sound kernels, in the idioms of production code, are right and clean."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from companion.emulator import load

SOURCE = r"""
#include <cooperative_groups.h>
#include <cstdint>
#include <cstdio>
#include <cuda_fp16.h>
#include <mma.h>
#define KERNEL(name) extern "C" __global__ void name(const float* x, float* y, int* flag, int n)
#define T threadIdx.x
#define I (blockIdx.x * blockDim.x + threadIdx.x)

__device__ float warp_sum(float v) {
  for (int d = 16; d > 0; d /= 2) v += __shfl_xor_sync(0xffffffff, v, d);
  return v;
}
KERNEL(sum_by_shuffles) {
  __shared__ float slots[32];
  float v = 0;
  for (int i = I; i < n; i += gridDim.x * blockDim.x) v += x[i];
  v = warp_sum(v);
  if (T % 32 == 0) slots[T / 32] = v;
  __syncthreads();
  float slot = slots[T % 32];  // unwritten ones are loaded, and thrown away
  v = warp_sum(T % 32 < blockDim.x / 32 ? slot : 0);
  if (T == 0) atomicAdd(y, v);
}
KERNEL(sum_in_the_last_block) {
  __shared__ bool is_last;
  y[1 + I] = I < n ? x[I] : 0;
  __threadfence();
  __syncthreads();
  if (T == 0) is_last = atomicAdd(flag, 1) == gridDim.x - 1;
  __syncthreads();
  if (!is_last) return;
  for (int i = T; i < n; i += blockDim.x) atomicAdd(y, y[1 + i]);
  if (T == 0) *flag = 0;
}
KERNEL(sum_under_a_lock) {
  if (I >= n) return;
  while (atomicCAS(flag, 0, 1) != 0) {}
  __threadfence();
  *(volatile int*)(flag + 1) = I;
  *y += x[I];
  __threadfence();
  atomicExch(flag, 0);
}
KERNEL(sum_by_compare_and_swap) {
  if (I >= n) return;
  int old = *(int*)y, assumed;
  do {
    assumed = old;
    old = atomicCAS((int*)y, assumed, __float_as_int(__int_as_float(assumed) + x[I]));
  } while (old != assumed);
}
KERNEL(sum_down_a_chain) {
  if (T > 0) return;
  int turn = gridDim.x - 1 - blockIdx.x;
  while (*(volatile int*)flag != turn) {}
  __threadfence();
  for (int i = blockIdx.x; i < n; i += gridDim.x) *y += x[i];
  __threadfence();
  *(volatile int*)flag = turn + 1;
}
KERNEL(sum_after_a_grid_barrier) {
  y[1 + I] = I < n ? x[I] : 0;
  cooperative_groups::this_grid().sync();
  if (I == 7) for (int i = 0; i < n; i++) *y += y[1 + i];
}
KERNEL(sum_by_half_warps) {
  __shared__ float tile[64];
  unsigned mask = 0xffffu << (T & 16);
  tile[T] = I < n ? x[I] : 0;
  for (int d = 8; d > 0; d /= 2) {
    __syncwarp(mask);
    if (T % 16 < d) tile[T] += tile[T + d];
  }
  if (T % 16 == 0) atomicAdd(y, tile[T]);
}
KERNEL(sum_between_two_branches) {
  __shared__ float tile[64];
  if (T % 2) {
    tile[T] = I < n ? x[I] : 0;
    asm volatile("bar.warp.sync -1; // one" ::: "memory");
  } else {
    asm volatile("bar.warp.sync -1; // another" ::: "memory");
    atomicAdd(y, tile[T + 1] + (I < n ? x[I] : 0));
  }
}
KERNEL(sum_by_a_consumer) {
  __shared__ float tile[32];
  for (int i = 32 * blockIdx.x + T % 32; i - T % 32 < n; i += 32 * gridDim.x) {
    if (T < 32) {
      tile[T] = i < n ? x[i] : 0;
      asm volatile("bar.arrive 1, 64; bar.sync 2, 64;" ::: "memory");
    } else {
      asm volatile("bar.sync 1, 64;" ::: "memory");
      atomicAdd(y, tile[63 - T]);
      asm volatile("bar.arrive 2, 64;" ::: "memory");
    }
  }
}
KERNEL(sum_after_an_early_return) {
  __shared__ float tile[64];
  if (I >= n) return;
  tile[T] = x[I];
  __syncthreads();
  int count = min(blockDim.x, n - blockIdx.x * blockDim.x);
  atomicAdd(y, __shfl_sync(__activemask(), tile[count - 1 - T], T % 32));
  flag[2] = 1;  // all store the same value
}
KERNEL(sum_in_stages) {
  extern __shared__ __align__(16) float stages[];
  for (int i = 0; i < 2; i++) {
    unsigned to = __cvta_generic_to_shared(stages + 64 * i + T);
    asm volatile("cp.async.ca.shared.global [%0], [%1], 4, %2; cp.async.commit_group;"
                 :: "r"(to), "l"(x + 2 * I + i), "r"(2 * I + i < n ? 4 : 0) : "memory");
  }
  asm volatile("cp.async.wait_group 1;" ::: "memory");
  __syncthreads();
  atomicAdd(y, stages[63 - T]);
  asm volatile("cp.async.wait_group 0;" ::: "memory");
  atomicAdd(y, stages[64 + T]);
}

__noinline__ __device__ float sum_of(const float* x, int n) {
  return n < 2 ? (n ? *x : 0) : sum_of(x, n / 2) + sum_of(x + n / 2, n - n / 2);
}
KERNEL(sum_by_recursion) {
  if (8 * I < n) atomicAdd(y, sum_of(x + 8 * I, min(8, n - 8 * I)));
}
struct Two { float a, b; };
__noinline__ __device__ Two halve(float v) { return {v / 2, v / 2}; }
__noinline__ __device__ Two keep(float v) { return {v, 0}; }
__device__ Two (*splitters[])(float) = {halve, keep};
__constant__ float weights[] = {1, 2, 4};
KERNEL(sum_through_pointers) {
  float own[3];
  for (int j = 0; j < 3; j++) own[(j + T) % 3] = I < n ? x[I] * weights[(j + T) % 3] : 0;
  Two two = splitters[T % 2](own[n % 3] / weights[n % 3]);
  atomicAdd(y, two.a + two.b);
}

KERNEL(functions) {
  float v = x[I];
  double wide = v;
  float results[] = {expf(v), logf(fabsf(v)), sinf(1e6f * v), powf(fabsf(v), v), erff(v), tanhf(v),
                     float(exp(wide) / sqrt(fabs(wide))), __half2float(hexp(__float2half(v)))};
  for (int j = 0; j < 8; j++) y[8 * I + j] = results[j];
}
KERNEL(talks) {
  if (T < 2) printf("%s %d: %5.2f %lld%%\n", "thread", T, x[T], -5LL << 32);
}
KERNEL(asserts) { assert(T < n); }

extern "C" __global__ void tile_product(const half* a, const half* b, float* c) {
  using namespace nvcuda::wmma;
  fragment<matrix_a, 16, 16, 16, half, row_major> left;
  fragment<matrix_b, 16, 16, 16, half, row_major> right;
  fragment<accumulator, 16, 16, 16, float> total;
  fill_fragment(total, 1.f);
  load_matrix_sync(left, a, 16);
  load_matrix_sync(right, b, 16);
  mma_sync(total, left, right, total);
  store_matrix_sync(c, total, 16, mem_row_major);
}
struct Job { const float* from; float* to; char shift; double scale; };
extern "C" __global__ void by_value(Job job, half bias, float** rows) {
  if (job.from) job.to[T] = job.from[T + job.shift] * job.scale + __half2float(bias);
  if (rows) rows[T][0] = T;
}
extern "C" __global__ void places(int* out) {
  int block = (blockIdx.z * gridDim.y + blockIdx.y) * gridDim.x + blockIdx.x;
  int thread = (threadIdx.z * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x;
  out[block * blockDim.x * blockDim.y * blockDim.z + thread] += 1000 * block + thread;
}
extern "C" __global__ void last_bytes(uint8_t* x, long long n) {
  x[blockIdx.x * 256LL + T] = n >> 30;
}
extern "C" __global__ void shifted(const float* x, float* y) { y[T] = x[T]; }
"""
SUMS = [
    line[7:].partition(")")[0] for line in SOURCE.splitlines() if line.startswith("KERNEL(sum_")
]


@pytest.fixture(scope="module")
def kernel(cpp):
    ptx, loaded = cpp(SOURCE, "talks").ptx, {}
    return lambda name: loaded.get(name) or loaded.setdefault(name, load(ptx, name))


def run_on(kernel, x, y, grid=3, block=64, **options):
    return kernel[grid, block](x, y, np.zeros(4, np.int32), len(x), **options)


@pytest.mark.parametrize("name", SUMS)
@settings(max_examples=4)
@given(n=st.integers(8, 192), order=st.sampled_from([None, [0, 1], [1, 0]]))
def test_sums(kernel, name, n, order):
    x, y = (
        np.random.default_rng(n).integers(-99, 99, n).astype(np.float32),
        np.zeros(200, np.float32),
    )
    assert run_on(kernel(name), x, y, shared_bytes=512, order=order).findings == []
    assert y[0] == x.sum(dtype=float)


def test_the_maths_library(kernel, rng):
    from math import erf

    x, y = rng.uniform(-3, 3, 192).astype(np.float32), np.zeros((192, 8), np.float32)
    assert run_on(kernel("functions"), x, y).findings == []
    v, angle = x.astype(float), (np.float32(1e6) * x).astype(float)
    want = [
        np.exp(v),
        np.log(abs(v)),
        np.sin(angle),
        abs(v) ** v,
        [*map(erf, v)],
        np.tanh(v),
        np.exp(v) / abs(v) ** 0.5,
    ]
    assert_allclose(y.T[:7], want, rtol=1e-6)
    assert_allclose(y.T[7], np.exp(v), rtol=3e-3)


def test_printf_and_assert(kernel):
    x = np.float32([1.5, -2])
    assert (
        run_on(kernel("talks"), x, None, grid=1).printed
        == "thread 0:  1.50 -21474836480%\nthread 1: -2.00 -21474836480%\n"
    )
    with pytest.raises(RuntimeError, match=r"`assert\(.* < n\)` failed in thread 2 of block 0"):
        run_on(kernel("asserts"), x, None)


def test_wmma(kernel, rng):
    a, b = rng.standard_normal((2, 16, 16)).astype(np.float16)
    c = np.zeros((16, 16), np.float32)
    assert kernel("tile_product")[1, 32](a, b, c).findings == []
    assert_allclose(c, a.astype(float) @ b.astype(float) + 1, atol=1e-5)


def test_a_struct_by_value_with_pointers_in_it(kernel):
    job = np.zeros(
        (), np.dtype([("from", "O"), ("to", "O"), ("shift", "i1"), ("scale", "f8")], align=True)
    )
    x, y = np.arange(6, dtype=np.float32), np.zeros(4, np.float32)
    job[()] = x, y, 2, 0.5
    assert kernel("by_value")[1, 4](job[()], np.float16(10), None).findings == []
    assert y.tolist() == [11, 11.5, 12, 12.5]
    (finding,) = kernel("by_value")[1, 5](job, np.float16(0), None).findings
    assert ".from[6]`" in finding.story


def test_pointers_in_an_array(kernel):
    rows = np.zeros((3, 2), np.float32)
    table, job = np.uint64([row.ctypes.data for row in rows[::-1]]), np.zeros(1, "u8,u8,u8,u8")[0]
    assert (
        "into no argument" in kernel("by_value")[1, 3](job, np.float16(0), table).findings[0].story
    )
    assert kernel("by_value")[1, 3](job, np.float16(0), table, reachable=[rows]).findings == []
    assert rows[:, 0].tolist() == [2, 1, 0]


def test_three_axes_and_chosen_blocks(kernel):
    out = np.zeros((24, 30), np.int32)
    want = 1000 * np.arange(24)[:, None] + np.arange(30)
    kernel("places")[(2, 3, 4), (5, 3, 2)](out)
    assert_array_equal(out, want)
    kernel("places")[(2, 3, 4), (5, 3, 2)](out, blocks=[(1, 2, 0), -1, 23])
    assert np.flatnonzero((out != want).any(axis=1)).tolist() == [5, 23]


def test_memory_follows_the_bytes_that_are_touched(kernel):
    import psutil

    x, before = np.zeros(3 << 30, np.uint8), psutil.Process().memory_info().rss
    assert kernel("last_bytes")[len(x) // 256, 256](x, len(x), blocks=[-1]).findings == []
    assert x[-257:].tolist() == [0] + [3] * 256
    assert psutil.Process().memory_info().rss - before < 100 << 20


def test_arguments_that_overlap_share_their_memory_and_can_race(kernel):
    x = np.arange(65, dtype=np.float32)
    assert kernel("shifted")[1, 64](x, x).findings == []
    assert kernel("shifted")[1, 32](x[:32], x[32:]).findings == []
    assert [each.kind for each in kernel("shifted")[1, 64](x[1:], x[:-1]).findings] == ["race"]


def test_races_are_found_between_blocks_that_never_run_together(cpp):
    y = np.zeros(1024, np.float32)
    source = (
        "__global__ void k(float* y) { if (blockIdx.x % 39 == 0 && threadIdx.x == 0) *y += 1; }"
    )
    (finding,) = cpp(source)[40, 1024](y).findings
    assert "of block 0" in finding.story and "of block 39" in finding.story


def test_the_trace_and_the_order_of_the_warps(cpp):
    kernel = cpp("__global__ void k(int* x) { x[0] = threadIdx.x / 32;\n __syncthreads(); }")
    for order in [2, 0, 1], [0, 1, 2]:
        run = kernel[1, 96](x := np.zeros(1, np.int32), order=order, trace=True)
        assert x[0] == order[-1]
        steps = [(event.action, event.line.number, event.threads[0] // 32) for event in run.trace]
        assert steps == [*(("write", 1, warp) for warp in order), ("barrier", 2, 0)]


def test_a_tuple_is_one_of_cudas_vectors(cpp):
    kernel = cpp("""__global__ void add(double* y, const uint3 a, float2 b, short2 c) {
        y[0] = a.x; y[1] = a.z; y[2] = b.y; y[3] = c.y; }""")[1, 1]
    kernel(y := np.zeros(4), (2**32 - 1, 0, np.int64(7)), (0, 0.5), (1, -2))
    assert y.tolist() == [2**32 - 1, 7, 0.5, -2]
    with pytest.raises(TypeError, match=r"a.y .* cannot hold -1"):
        kernel(y, (1, -1, 1), (0, 0), (0, 0))
    with pytest.raises(TypeError, match="takes 3 numbers"):
        kernel(y, (1, 1), (0, 0), (0, 0))
