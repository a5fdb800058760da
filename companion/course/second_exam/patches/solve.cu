// %%cuda solve
__global__ void solve(const float* a, const float* b, float* x, int n, int systems) {
  __shared__ float matrix[32][33];
  __shared__ float known[8][32];
  const int lane = threadIdx.x, warp = threadIdx.y;
  const int system = blockIdx.x * blockDim.y + warp;
  for (int row = warp; row < n; row += blockDim.y)
    if (lane < n) matrix[row][lane] = a[row * n + lane];
  __syncthreads();
  const bool has_row = system < systems && lane < n;
  float rest = has_row ? b[system * n + lane] : 0.0f;  // of this lane's equation
  for (int i = 0; i < n; ++i) {
    if (lane == i) known[warp][i] = rest / matrix[i][i];
    __syncthreads();
    if (lane > i && lane < n) rest -= matrix[lane][i] * known[warp][i];
  }
  if (has_row) x[system * n + lane] = known[warp][lane];
}
