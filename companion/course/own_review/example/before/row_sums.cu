// One warp adds up each row of x.
__global__ void row_sums(const float* x, float* sums, int width) {
  const float* row = x + (size_t)blockIdx.x * width;
  float total = 0;
  for (int i = threadIdx.x; i < width; i += 32)
    total += row[i];
  for (int step = 16; step > 0; step /= 2)
    total += __shfl_down_sync(0xffffffff, total, step);
  if (threadIdx.x == 0) sums[blockIdx.x] = total;
}
