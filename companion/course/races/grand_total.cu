// %%cuda grand_total
__global__ void grand_total(const float* block_totals, float* total) {
  // BEGIN SOLUTION: if (threadIdx.x == 0) *total += block_totals[blockIdx.x];
  if (threadIdx.x == 0) atomicAdd(total, block_totals[blockIdx.x]);
  // END SOLUTION
}
