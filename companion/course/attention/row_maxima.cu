// %%cuda row_maxima
__device__ float row_max(float x, float y) {  // this lane holds two scores of the row
  // BEGIN SOLUTION: return fmaxf(x, y);
  float m = fmaxf(x, y);
  m = fmaxf(m, __shfl_xor_sync(~0u, m, 1));
  return fmaxf(m, __shfl_xor_sync(~0u, m, 2));
  // END SOLUTION
}

__global__ void row_maxima(const float* scores, float* out) {  // one warp, and 16 rows of 8
  for (int i = threadIdx.x; i < 64; i += 32) out[i] = row_max(scores[2 * i], scores[2 * i + 1]);
}
