// For each point i, the gradient of Σⱼ Wᵢⱼ k(xᵢ, xⱼ) by its own features and by the formulas' numbers,
// which are WIDTH slots in all. The weights W = U Vᵀ are formed a patch at a time, from `rank` columns.
// A block of four warps takes one cell, and step s is the s-th column of cells.

extern "C" __global__ void __launch_bounds__(128)
    pullback(double* sums, const Point* __restrict__ points, const real* __restrict__ constants,
             const double* __restrict__ u, const double* __restrict__ v, int rows, int rank,
             int first_step) {
  const Thread me;
  const long long stride = padded(rows);
  const int first_row = blockIdx.x * CELL;
  const int first_column = (first_step + blockIdx.y) * CELL;

  for (int top = first_row + 16 * me.warp; top < min(rows, first_row + CELL); top += 64) {
    const int row = top + 2 * me.g;
    const Point a[2] = {points[row], points[row + 1]};
    double gradients[2][WIDTH] = {};

#pragma unroll 1
    for (int left = first_column; left < min(rows, first_column + CELL); left += 8) {
      Patch<double> weights = {};
#pragma unroll 2
      for (int first = 0; first < rank; first += 8) {
        const int k = first + 2 * me.t;
        const double* of_rows = u + k * stride + row;
        const double* of_columns = v + k * stride + left + me.g;
        const Patch<double> patch = {*(const Two<double>*)of_rows, *(const Two<double>*)(of_rows + stride)};
        multiply_add(weights, patch, {of_columns[0], of_columns[stride]});
      }
      const Point* b = points + left + 2 * me.t;
      pull_back(a[0], b[0], constants, weights.left.upper, gradients[0]);
      pull_back(a[1], b[0], constants, weights.left.lower, gradients[1]);
      pull_back(a[0], b[1], constants, weights.right.upper, gradients[0]);
      pull_back(a[1], b[1], constants, weights.right.lower, gradients[1]);
    }

    // Four threads share each row.
#pragma unroll 2 * UNROLLED
    for (int slot = 0; slot < WIDTH; ++slot) {
#pragma unroll
      for (int k = 0; k < 2; ++k) {
        double total = gradients[k][slot];
        total += __shfl_xor_sync(~0u, total, 1);
        total += __shfl_xor_sync(~0u, total, 2);
        if (me.t == 0) sums[(blockIdx.y * WIDTH + slot) * stride + row + k] += total;
      }
    }
  }
}
