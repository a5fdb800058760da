"""Launches whose counts are compared with Nsight Compute's."""

import hashlib
import itertools

import numpy as np

SOURCE = r"""
// Each thread touches the element that `at` gives it, or none.
template <typename T> __global__ void in_global(const int* at, const T* x, T* y) {
  int i = at[threadIdx.x];
  if (i >= 0) y[i] = x[i];
}

template <typename T> __global__ void in_shared(const int* at, const T* x, T* y) {
  __shared__ T tile[2048];
  int t = threadIdx.x, i = at[t];
  for (int j = t; j < 2048; j += blockDim.x) tile[j] = x[j];
  __syncthreads();
  if (i >= 0) y[t] = tile[i];
  __syncthreads();
  if (i >= 0) tile[i] = x[i + 1];
  __syncthreads();
  y[64 + t] = tile[t];
}

template <int PAD, bool SWIZZLE> __global__ void transpose(const float* x, float* y, int n) {
  __shared__ float tile[32][32 + PAD];
  int tx = threadIdx.x, left = 32 * blockIdx.x, top = 32 * blockIdx.y;
  for (int r = threadIdx.y; r < 32; r += blockDim.y)
    if (top + r < n && left + tx < n) tile[r][SWIZZLE ? tx ^ r : tx] = x[(top + r) * n + left + tx];
  __syncthreads();
  for (int r = threadIdx.y; r < 32; r += blockDim.y)
    if (left + r < n && top + tx < n) y[(left + r) * n + top + tx] = tile[tx][SWIZZLE ? r ^ tx : r];
}

template <typename T> __global__ void ragged_rows(const T* x, T* y, int rows, int width) {
  int row = blockIdx.x * blockDim.y + threadIdx.y;
  if (row >= rows) return;
  T total = 0;
  for (int j = threadIdx.x; j < width - row % 5; j += blockDim.x) total += x[row * width + j];
  y[row * blockDim.x + threadIdx.x] = total;
}

template <int STRIDE> __global__ void fragments(const int4* x, int* y) {
  __shared__ int4 tile[256];
  int t = threadIdx.x, a, b, c, d;
  for (int j = t; j < 256; j += 32)
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16;"
                 :: "r"((unsigned)__cvta_generic_to_shared(tile + j)), "l"(x + j));
  asm volatile("cp.async.wait_all;");
  __syncthreads();
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
               : "=r"(a), "=r"(b), "=r"(c), "=r"(d)
               : "r"((unsigned)__cvta_generic_to_shared(tile + t * STRIDE)));
  y[t] = a + b + c + d;
}
"""
WIDTHS = {"char": 1, "short": 2, "float": 4, "float2": 8, "float4": 16}
T = np.arange(64)
NOISE = np.frombuffer(hashlib.shake_256(b"lanes").digest(128), "<u2").astype(int)
PATTERNS = {
    **{f"stride {step}": T * step for step in (1, 2, 3, 4, 8, 16, 17, 32)},
    **{f"offset {offset}": T + offset for offset in (1, 3, 8)},
    "broadcast": T * 0,
    "reversed": 63 - T,
    "pairs": T // 2,
    "pairs, 16 apart": T // 2 * 16,
    "fours": T // 4,
    "eights, 8 apart": T // 8 * 8,
    "alternating": T % 2,
    "alternating in fours": T % 2 + T // 4 * 2,
    "four, repeated": T % 4,
    "eight, repeated": T % 8,
    "halves": T % 16,
    "pairs in one half": np.where(T % 32 < 16, T // 2, T),
    "pairs of two kinds": np.where(T % 32 < 16, T // 2, 8 + T % 2 + T // 4 * 2),
    "first half": np.where(T % 32 < 16, T, -1),
    "first quarter": np.where(T % 32 < 8, T, -1),
    "outer quarters": np.where((T + 8) % 32 < 16, T, -1),
    "even lanes": np.where(T % 2 == 0, T // 2, -1),
    "every eighth lane": np.where(T % 8 == 0, T // 8, -1),
    "one lane": np.where(T == 37, 5, -1),
    "random": NOISE % 2047,
    "random, near": NOISE % 24,
    "random lanes": np.where(NOISE & 256, NOISE % 200, -1),
}


def launches():
    """Each one's name, and its kernel, grid, block and arguments."""
    found = {}
    for (kind, width), (pattern, at) in itertools.product(WIDTHS.items(), PATTERNS.items()):
        for space in "global", "shared":
            x, y = np.zeros(2048 * width, np.uint8), np.zeros(2048 * width, np.uint8)
            arguments = at.astype(np.int32), x, y
            found[f"{space} {kind}, {pattern}"] = f"in_{space}<{kind}>", 1, 64, arguments
    for variant, n in itertools.product(["0, false", "1, false", "0, true"], [64, 77]):
        kernel, tiles = f"transpose<{variant}>", -(-n // 32)
        arguments = np.zeros((n, n), np.float32), np.zeros((n, n), np.float32), np.int32(n)
        found[f"{kernel}, {n}"] = kernel, (tiles, tiles), (32, 8), arguments
    for block, width in ((8, 16), 12), ((32, 4), 33), ((1, 128), 9), ((12, 5), 30):
        x, y = np.zeros(100 * width + 1, np.float32)[1:], np.zeros(100 * block[0], np.float32)
        grid, arguments = -(-100 // block[1]), (x, y, np.int32(100), np.int32(width))
        found[f"rows of {width} by {block}"] = "ragged_rows<float>", grid, block, arguments
    for stride in 1, 2, 8:
        arguments = np.zeros(1024, np.int32), np.zeros(32, np.int32)
        found[f"ldmatrix, stride {stride}"] = f"fragments<{stride}>", 1, 32, arguments
    return found
