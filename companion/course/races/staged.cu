// %%cuda staged<1>
constexpr int kThreads = 128, kTile = 6144;  // 24 KB of floats

template <int kBuffers>  // with one, each turn needs a second barrier
__global__ void staged(const float* x, float* y, int turns) {
  __shared__ float tiles[kBuffers][kTile];
  for (int turn = 0; turn < turns; ++turn) {
    const long long start = (static_cast<long long>(blockIdx.x) * turns + turn) * kTile;
    float* tile = tiles[turn % kBuffers];
#pragma unroll 4
    for (int i = threadIdx.x; i < kTile; i += kThreads) tile[i] = x[start + i];
    __syncthreads();
#pragma unroll 4
    for (int i = threadIdx.x; i < kTile; i += kThreads) y[start + i] = tile[kTile - 1 - i];
    if (kBuffers == 1) __syncthreads();
  }
}
