// One warp adds up each row of x.
__global__ void row_sums(const float* x, float* sums, int width) {
  const float* row = x + (size_t)blockIdx.x * width;
  float total = 0;
  for (int i = threadIdx.x; i < width / 4; i += 32) {
    float4 four = ((const float4*)row)[i];
    total += (four.x + four.y) + (four.z + four.w);
  }
  int rest = width / 4 * 4 + threadIdx.x;  // so that any width works
  if (rest < width) total += row[rest];
  for (int step = 16; step > 0; step /= 2)
    total += __shfl_down_sync(0xffffffff, total, step);
  if (threadIdx.x == 0) sums[blockIdx.x] = total;
}
