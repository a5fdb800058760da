// %%cuda attend
#include <cuda_fp16.h>
__device__ unsigned& bits(half2& x) { return (unsigned&)x; }
__device__ void mma(float2* c, half2* a, half2 b) {  // c += a times b, with c in float32
  asm("mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 {%0,%1,%2,%3},{%4,%5},{%6},"
      "{%0,%1,%2,%3};" : "+f"(c[0].x), "+f"(c[0].y), "+f"(c[1].x), "+f"(c[1].y)
      : "r"(bits(a[0])), "r"(bits(a[1])), "r"(bits(b)));
}
__device__ void mma(half2* c, half2* a, half2 b) {  // the same, with c in float16
  asm("mma.sync.aligned.m16n8k8.row.col.f16.f16.f16.f16 {%0,%1},{%2,%3},{%4},{%0,%1};"
      : "+r"(bits(c[0])), "+r"(bits(c[1])) : "r"(bits(a[0])), "r"(bits(a[1])), "r"(bits(b)));
}
// Raising the maximum by this much gives the accumulator 8 times the room.
constexpr float kOffset = 0.6931f;

// A warp takes 16 queries. Heads are 8 wide, v is transposed, and n is a multiple of 8.
__global__ void attend(const half2* q, const half2* k, const half2* v, float2* out, int n) {
  const int lane = threadIdx.x, first = blockIdx.x * 64 + lane;
  half2 query[2] = {q[first], q[first + 32]}, weight[2], acc[2] = {};
  float maximum[2] = {-1e30f, -1e30f}, total[2] = {};
  for (int tile = 0; tile < n / 8; ++tile) {
    float2 score[2] = {};
    mma(score, query, k[tile * 32 + lane]);
    for (int r = 0; r < 2; ++r) {  // for each of this lane's two rows
      float m = fmaxf(maximum[r], fmaxf(score[r].x, score[r].y) + kOffset);
      for (int gap = 1; gap < 4; gap *= 2) m = fmaxf(m, __shfl_xor_sync(~0u, m, gap));
      const float x = expf(score[r].x - m), y = expf(score[r].y - m);
      const float rescale = expf(maximum[r] - m);
      maximum[r] = m;
      total[r] = total[r] * rescale + x + y;
      acc[r] = __hmul2(acc[r], __float2half2_rn(rescale));
      weight[r] = __floats2half2_rn(x, y);
    }
    mma(acc, weight, v[lane / 4 * (n / 2) + tile * 4 + lane % 4]);
  }
  for (int r = 0; r < 2; ++r) {
    for (int gap = 1; gap < 4; gap *= 2) total[r] += __shfl_xor_sync(~0u, total[r], gap);
    out[first + 32 * r] = make_float2((float)acc[r].x / total[r], (float)acc[r].y / total[r]);
  }
}
