"""Faulty kernels, each with its fix. The lines that a finding must name end in `// !`."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Pair:
    kind: str
    name: str
    body: str
    fix: tuple[str, str]  # a piece of the body, and what replaces it
    grid: int = 1
    block: int = 64
    n: int = 64
    length: int = 128  # of `x` and `y`
    blocks: tuple[int, ...] | None = None  # for the emulator, if not all

    def source(self, is_fixed):
        assert self.body.count(self.fix[0]) == 1
        body = self.body.replace(*self.fix) if is_fixed else self.body
        start = "  int t = threadIdx.x, i = blockIdx.x * blockDim.x + t;"
        head = 'extern "C" __global__ void k(float* x, float* y, int* flag, int n)'
        return f"{head} {{\n{start}{body}\n}}\n"

    @property
    def lines(self):
        return {
            n for n, line in enumerate(self.source(False).splitlines(), 1) if line.endswith("// !")
        }

    def arguments(self):
        x, y = np.zeros(self.length, np.float32), np.zeros(self.length, np.float32)
        x[:1024] = np.arange(min(self.length, 1024)) % 37 + 1
        return x, y, np.zeros(4, np.int32), np.int32(self.n)


PAIRS = [
    Pair("race", "No barrier between a store and a neighbour's load", """
  __shared__ float tile[64];
  tile[t] = x[t];  // !
  y[t] = tile[63 - t];  // !""", ("  y[t]", "  __syncthreads(); y[t]")),
    Pair("race", "A shared buffer used twice", """
  __shared__ float tile[64];
  tile[t] = x[t];
  __syncthreads();
  float other = tile[63 - t];  // !
  tile[t] = 2 * other;  // !
  __syncthreads();
  y[t] = tile[t ^ 1];""", ("  tile[t] = 2", "  __syncthreads(); tile[t] = 2")),
    Pair("race", "A tree with no barrier between its levels", """
  __shared__ float tile[128];
  tile[t] = x[t];
  __syncthreads();
  for (int s = n; s > 0; s /= 2) {
    if (t < s) tile[t] += tile[t + s];  // !
  }
  if (t == 0) y[0] = tile[0];""", ("  }\n", "    __syncthreads();\n  }\n"), block=128),
    Pair("race", "A warp that is taken to run in step", """
  __shared__ volatile float tile[32];
  tile[t] = x[t];  // !
  y[t] = tile[t ^ 1];  // !""", ("  y[t]", "  __syncwarp(); y[t]"), block=32),
    Pair("race", "`__syncwarp` between different warps", """
  __shared__ float tile[64];
  tile[t] = x[t];  // !
  __syncwarp();
  y[t] = tile[t ^ 32];  // !""", ("__syncwarp", "__syncthreads")),
    Pair("race", "A histogram with no atomics", """
  y[t % 4] += x[t];  // !""", ("y[t % 4] += x[t]", "atomicAdd(y + t % 4, x[t])")),
    Pair("race", "A shared histogram that is cleared while it is filled", """
  __shared__ float bins[4];
  if (t < 4) bins[t] = 0;  // !
  atomicAdd(bins + t % 4, x[t]);  // !
  __syncthreads();
  if (t < 4) y[t] = bins[t];""", ("  atomicAdd", "  __syncthreads(); atomicAdd")),
    Pair("race", "In place, across blocks", """
  float next = x[(i + 64) % 128];  // !
  __syncthreads();
  x[i] = next;  // !""", ("  x[i] =", "  y[i] ="), grid=2),
    Pair("race", "The last block sums, with no fence", """
  if (t > 0) return;
  y[blockIdx.x] = x[blockIdx.x];  // !
  if (atomicAdd(flag, 1) < gridDim.x - 1) return;
  x[127] = ((volatile float*)y)[0] + ((volatile float*)y)[3];  // !""",
        ("  if (atomicAdd", "  __threadfence(); if (atomicAdd"), grid=4),
    Pair("race", "An asynchronous copy that is not waited for", """
  __shared__ float tile[64];
  unsigned to = __cvta_generic_to_shared(tile + t);
  asm volatile("cp.async.ca.shared.global [%0], [%1], 4;" :: "r"(to), "l"(x + t) : "memory");  // !
  __syncthreads();
  y[t] = tile[63 - t];  // !""",
        ("  __sync", '  asm volatile("cp.async.wait_all;" ::: "memory"); __sync')),
    Pair("out_of_bounds", "No bounds guard", """
  y[i] = 1;  // !""", ("  y[i]", "  if (i < n) y[i]"), grid=2, n=100, length=100),
    Pair("out_of_bounds", "A halo one before the array", """
  float left = x[t - 1];  // !
  y[t] = left;""", ("x[t - 1]", "x[max(t - 1, 0)]")),
    Pair("out_of_bounds", "One shared array runs into the next", """
  __shared__ float first[64], second[64];
  first[t] = x[t], second[t] = x[64 + t];
  __syncthreads();
  y[t] = first[t + 1] + second[63 - t];  // !""", ("t + 1]", "(t + 1) % 64]")),
    Pair("out_of_bounds", "A vector load over a ragged end", """
  if (4 * t >= n) return;
  float4 four = ((float4*)x)[t];  // !
  y[t] = four.x + four.y + four.z + four.w;""", ("4 * t >= n", "4 * t + 4 > n"), n=102, length=102),
    Pair("out_of_bounds", "A 32-bit offset that wraps", """
  int row = blockIdx.x * n;
  y[row + t] = 1;  // !""", ("int row = ", "long long row = (long long)"),
        grid=3, n=2**30, length=2**31 + 64, blocks=(2,)),
    Pair("out_of_bounds", "A local array that is too short", """
  float recent[4] = {};
  for (int j = 0; j <= n; j++) recent[j] = x[t + j];  // !
  y[t] = recent[t % 4];""", ("j <= n", "j < n"), n=4),
    Pair("misaligned", "A vector load from a row of odd length", """
  float4 four = *(float4*)(x + t * n);  // !
  y[t] = four.x + four.y + four.z + four.w;""",
        ("*(float4*)(x + t * n)", "{x[t * n], x[t * n + 1], x[t * n + 2], x[t * n + 3]}"),
        block=8, n=5),
    Pair("misaligned", "Padding that breaks a vector store", """
  __shared__ __align__(16) float tile[8][9];
  *(float4*)tile[t] = ((float4*)x)[t];  // !
  __syncthreads();
  y[t] = tile[7 - t][t % 4];""", ("[8][9]", "[8][12]"), block=8),
    Pair("uninitialized", "A ragged tile that is summed whole", """
  __shared__ float tile[64];
  if (t < n) tile[t] = x[t];
  __syncthreads();
  float other = tile[63 - t];  // !
  y[t] = other;  // !""", ("if (t < n) tile[t] = x[t]", "tile[t] = t < n ? x[t] : 0"), n=50),
    Pair("uninitialized", "A shared counter that is never cleared", """
  __shared__ int count;
  atomicAdd(&count, x[t] > 9);
  __syncthreads();
  if (t == 0) flag[0] = count;  // !""",
        ("  atomicAdd", "  if (t == 0) count = 0; __syncthreads(); atomicAdd")),
    Pair("uninitialized", "A local array that is only partly set", """
  float sums[8];
  for (int j = 0; j < n; j++) sums[j] = x[t + j];
  y[t] = sums[t % 8];  // !""", ("sums[8]", "sums[8] = {}"), n=6),
    Pair("divergent_barrier", "A barrier in each branch", """
  __shared__ float tile[64];
  if (t < n) {
    tile[t] = x[t];
    __syncthreads();  // !
    y[t] = tile[63 - t];
  } else {
    tile[t] = 0;
    __syncthreads();  // !
    flag[1] = 1;
  }""", ("t < n", "blockIdx.x < n"), n=32),
    Pair("divergent_barrier", "A barrier in a loop of ragged length", """
  float total = 0;
  for (int j = t; j < n; j += blockDim.x) {
    total += x[j];
    __syncthreads();  // !
  }
  y[t] = total;""",
        ("j < n; j += blockDim.x) {\n    total",
         "j - t < n; j += blockDim.x) {\n    if (j < n) total"), n=80),
    Pair("divergent_barrier", "A mask that leaves out its caller", """
  float other = __shfl_xor_sync(0xffff, x[t], 1);  // !
  y[t] = other;""", ("0xffff", "0xffffffff")),
    Pair("divergent_barrier", "A full mask inside a branch", """
  float value = x[t];
  if (t < n) value += __shfl_xor_sync(0xffffffff, value, 1);  // !
  y[t] = value;""", ("0xffffffff", "0xffff"), n=16),
    Pair("endless", "A tree whose step never reaches zero", """
  float total = 0;
  for (int s = n; s > 0; s = (s + 1) / 2) total += x[s], y[t] = total;  // !""",
        ("(s + 1) / 2", "s / 2"), block=32),
    Pair("endless", "A wait for a flag that nobody sets", """
  if (i == 0) atomicExch(flag + 1, 1);
  if (i == 64) while (atomicAdd(flag, 0) == 0) {}  // !""", ("flag + 1", "flag"), grid=2),
]  # fmt: skip
