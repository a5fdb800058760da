// %%cuda tiled
constexpr int kTile = 32, kWarps = 8;  // a block is (32, 8) threads
constexpr int kTurns = 8;              // the matrices that it serves, one after another

__global__ void tiled(const float* x, float* y, int matrices, int rows, int cols) {
  __shared__ float tile[kTile][kTile + 1];
  const int lane = threadIdx.x, warp = threadIdx.y;
  const int top = blockIdx.y * kTile, left = blockIdx.x * kTile;  // the tile's corner in x

  for (int turn = 0; turn < kTurns; ++turn) {
    const int matrix = blockIdx.z * kTurns + turn;
    if (matrix >= matrices) break;
    const size_t start = size_t(matrix) * rows * cols;

    for (int step = 0; step < kTile; step += kWarps) {
      const int r = warp + step;  // this warp fills row r of the tile
      if (top + r < rows && left + lane < cols)
        tile[r][lane] = x[start + (top + r) * cols + left + lane];
    }
    __syncthreads();
    for (int step = 0; step < kTile; step += kWarps) {
      const int c = warp + step;  // and copies out column c, which is a row of y
      if (left + c < cols && top + lane < rows)
        y[start + (left + c) * rows + top + lane] = tile[lane][c];
    }
  }
}
