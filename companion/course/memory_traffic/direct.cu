// %%cuda direct
// x is matrices × rows × cols, and y is matrices × cols × rows. Each thread copies one value.
__global__ void direct(const float* x, float* y, int matrices, int rows, int cols) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i >= matrices * rows * cols) return;
  const int r = i % rows, c = i / rows % cols, matrix = i / (rows * cols);
  y[i] = x[(matrix * rows + r) * cols + c];
}
