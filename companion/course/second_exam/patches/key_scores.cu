// %%cuda key_scores
#include <cuda_fp16.h>
// A __half2 holds two float16s. __hmul2(a, b) is a * b; __hfma2(a, b, c) is a * b + c.
__global__ void key_scores(const __half2* query, const __half2* keys, float* scores,
                           int count, int pairs, float scale) {
  const int key = blockIdx.x * blockDim.x + threadIdx.x;
  if (key >= count) return;
  const __half2 factor = __float2half2_rn(scale);
  __half2 sums = __float2half2_rn(0.0f);  // of the even products, and of the odd ones
  for (int i = 0; i < pairs; ++i)
    sums = __hfma2(__hmul2(query[i], factor), keys[key * pairs + i], sums);
  scores[key] = __low2float(sums) + __high2float(sums);
}
