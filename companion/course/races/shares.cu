// %%cuda shares
__device__ float warp_sum(float value) {
  for (int distance = 16; distance > 0; distance /= 2) value += __shfl_xor_sync(0xffffffff, value, distance);
  return value;
}

__device__ float block_sum(float value, float* slots) {
  const int warp = threadIdx.x / 32, lane = threadIdx.x % 32;
  value = warp_sum(value);
  if (lane == 0) slots[warp] = value;
  __syncthreads();
  return warp_sum(lane < blockDim.x / 32 ? slots[lane] : 0.0f);
}

__global__ void shares(const float* x, float* y, int rows) {  // edit this kernel
  // BEGIN SOLUTION: __shared__ float slots[4];
  __shared__ float slots[2 * 4];
  // END SOLUTION
  for (int row = 0; row < rows; ++row) {
    const int i = row * blockDim.x + threadIdx.x;
    // BEGIN SOLUTION: y[i] = x[i] / block_sum(x[i], slots);
    y[i] = x[i] / block_sum(x[i], slots + (row % 2) * 4);
    // END SOLUTION
  }
}
