// %%cuda short_filter
__global__ void short_filter(const float* x, const float* weights, float* y,
                             int channels, int steps, int taps) {
  __shared__ float tile[32 * 64];  // a row for each of the block's 32 channels
  const int pitch = 64;
  const int lane = threadIdx.x, first = blockIdx.x * 32, start = blockIdx.y * 32;
  const int outputs = min(32, steps - start), length = steps + taps - 1;
  for (int row = 0; row < 32 && first + row < channels; ++row)
    for (int i = lane; i < outputs + taps - 1; i += 32)
      tile[row * pitch + i] = x[(first + row) * length + start + i];
  __syncthreads();
  if (first + lane >= channels) return;
  for (int step = 0; step < outputs; ++step) {  // each lane filters one channel
    float sum = 0.0f;
    for (int tap = 0; tap < taps; ++tap)
      sum += weights[tap * channels + first + lane] * tile[lane * pitch + step + tap];
    y[(start + step) * channels + first + lane] = sum;
  }
}
