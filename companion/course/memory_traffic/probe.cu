// %%cuda probe<float>
constexpr int kFloats = 4096;

template <typename T>  // one warp, each of whose lanes loads a T from both memories
__global__ void probe(const float* x, const int* indices, T* y) {
  __shared__ __align__(16) float s[kFloats];
  const int lane = threadIdx.x;
  for (int i = lane; i < kFloats; i += 32) s[i] = i;
  __syncthreads();
  const int index = indices[lane];
  y[lane] = *reinterpret_cast<const T*>(x + index);
  y[32 + lane] = *reinterpret_cast<const T*>(s + index);
}
