// %%cuda running_total
__global__ void running_total(const float* x, float* y, int length) {
  __shared__ float totals[32];  // of each warp's values in this turn
  __shared__ float carry;       // the total of all earlier turns
  const int t = threadIdx.x, lane = t % 32, warp = t / 32, row = blockIdx.x * length;
  if (t == 0) carry = 0.0f;
  for (int start = 0; start < length; start += blockDim.x) {
    float sum = start + t < length ? x[row + start + t] : 0.0f;
    for (int gap = 1; gap < 32; gap *= 2) {  // add the values of all lower lanes
      const float lower = __shfl_up_sync(~0u, sum, gap);
      if (lane >= gap) sum += lower;
    }
    if (lane == 31) totals[warp] = sum;
    __syncthreads();
    sum += carry;
    for (int w = 0; w < warp; ++w) sum += totals[w];
    if (start + t < length) y[row + start + t] = sum;
    __syncthreads();
    if (t == blockDim.x - 1) carry = sum;
  }
}
