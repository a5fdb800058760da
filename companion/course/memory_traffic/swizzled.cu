// %%cuda swizzled
__device__ int place(int r, int c) {  // where the tile keeps row r, column c
  // BEGIN SOLUTION: return r * 32 + c;
  return r * 32 + (c ^ r);
  // END SOLUTION
}

__global__ void swizzled(const float* x, float* y) {  // one (32, 8) block, one 32×32 matrix
  __shared__ float tile[32 * 32];
  const int lane = threadIdx.x, warp = threadIdx.y;
  for (int r = warp; r < 32; r += 8) tile[place(r, lane)] = x[r * 32 + lane];
  __syncthreads();
  for (int c = warp; c < 32; c += 8) y[c * 32 + lane] = tile[place(lane, c)];
}
