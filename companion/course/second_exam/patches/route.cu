// %%cuda route
__global__ void route(const float* scores, int* chosen, int experts, int used) {
  const int token = blockIdx.x, lane = threadIdx.x;  // a lane for each expert
  const float kOut = -3.4e38f;                       // below every score
  float mine = lane < experts ? scores[token * experts + lane] : kOut;
  for (int k = 0; k < used; ++k) {
    float best = mine;
    int winner = lane;
    for (int gap = 16; gap > 0; gap /= 2) {  // every lane ends with the same result
      const float score = __shfl_xor_sync(~0u, best, gap);
      const int expert = __shfl_xor_sync(~0u, winner, gap);
      if (score > best || (score == best && expert < winner))
        best = score, winner = expert;
    }
    if (lane == winner) {
      chosen[token * used + k] = lane;
      mine = kOut;
    }
  }
}
