// %%cuda product
#include <cuda_fp16.h>
struct Block { __half scale; unsigned short codes[8]; };  // 32 weights, in 18 bytes
struct Rounded { float scale; int bytes[8]; };            // 32 activations, a signed byte each
__device__ const signed char kLevels[16] = {-127, -104, -83, -65, -49, -35, -22, -10,
                                            1, 13, 25, 38, 53, 69, 89, 113};

// The levels of a word's 8 codes, a byte each: codes 0, 2, 4, 6 in x, and 1, 3, 5, 7 in y.
__device__ int2 look_up(unsigned word, const signed char* table) {
  const unsigned* t = (const unsigned*)table;
  unsigned levels[2];
  for (int h = 0; h < 2; ++h) {  // for each half of the word
    const unsigned codes = word >> 16 * h;
    const unsigned lower = __byte_perm(t[0], t[1], codes);
    const unsigned upper = __byte_perm(t[2], t[3], codes);
    const unsigned selector = 0x3210 | (codes & 0x8888) >> 1;
    levels[h] = __byte_perm(lower, upper, selector);
  }
  return make_int2(__byte_perm(levels[0], levels[1], 0x6420),
                   __byte_perm(levels[0], levels[1], 0x7531));
}

__global__ void product(const Block* w, const Rounded* x, float* y, int rows, int blocks) {
  const int row = blockIdx.x * blockDim.y + threadIdx.y, lane = threadIdx.x;  // a warp a row
  if (row >= rows) return;
  float total = 0;
  for (int b = lane / 2; b < blocks; b += 16) {  // two lanes share each block
    const Block& block = w[(size_t)row * blocks + b];
    int sum = 0;
    for (int step = 0; step < 2; ++step) {
      const int i = lane % 2 * 2 + step;
      const int2 v = look_up(block.codes[2 * i] | (unsigned)block.codes[2 * i + 1] << 16, kLevels);
      sum = __dp4a(v.y, x[b].bytes[i + 4], __dp4a(v.x, x[b].bytes[i], sum));
    }
    total += __half2float(block.scale) * x[b].scale * sum;
  }
  for (int gap = 16; gap > 0; gap /= 2) total += __shfl_down_sync(~0u, total, gap);
  if (lane == 0) y[row] = total;
}
