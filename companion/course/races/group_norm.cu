// %%cuda group_norm<128>
constexpr int kWarpSize = 32;

__device__ float warp_sum(float value) {  // every lane gets the warp's total
  for (int distance = kWarpSize / 2; distance > 0; distance /= 2)
    value += __shfl_xor_sync(0xffffffff, value, distance);
  return value;
}

template <int kThreads>
__device__ float block_sum(float value, float* slots) {  // every thread gets the block's total
  const int warp = threadIdx.x / kWarpSize, lane = threadIdx.x % kWarpSize;
  value = warp_sum(value);
  if (kThreads == kWarpSize) return value;
  if (lane == 0) slots[warp] = value;
  __syncthreads();
  value = lane < kThreads / kWarpSize ? slots[lane] : 0.0f;
  return warp_sum(value);
}

template <int kThreads>
__global__ void group_norm(const float* x, float* y, int length) {
  __shared__ float slots[kWarpSize];
  x += blockIdx.x * length;
  y += blockIdx.x * length;

  float total = 0.0f;
  for (int i = threadIdx.x; i < length; i += kThreads) total += x[i];
  const float mean = block_sum<kThreads>(total, slots) / length;

  float squares = 0.0f;
  for (int i = threadIdx.x; i < length; i += kThreads) squares += (x[i] - mean) * (x[i] - mean);
  const float variance = block_sum<kThreads>(squares, slots) / length;

  for (int i = threadIdx.x; i < length; i += kThreads) y[i] = (x[i] - mean) * rsqrtf(variance + 1e-5f);
}
