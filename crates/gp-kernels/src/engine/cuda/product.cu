// K · V for WIDTH columns of V, without storing K. A block of four warps takes one cell of K.
//
// A block's sums are its own for the length of a launch, so no addition is atomic and the result
// always has the same bits.

constexpr int OCTETS = WIDTH / 8;

// A thread holds two points for each of its patches. More of them make each load go further.
constexpr int PATCHES = sizeof(Point) <= 48 && sizeof(real) == 4 ? 2 : 1;
constexpr int TILE_ROWS = 64 * PATCHES;
constexpr int TILE_COLUMNS = 64;

using Operand = decltype(operand(Two<real>()));

// Where a thread's first operand for the eight rows of V from `top` on is. Each octet has 32.
constexpr int EIGHT_ROWS = 32 * OCTETS;
INLINE long long place(int top, Thread me) { return top / 8 * (long long)EIGHT_ROWS + me.lane; }

// Lays V out as the warps will read it. A block takes one cell of rows and eight columns.
extern "C" __global__ void pack(Operand* operands, const double* v, int rows) {
  const Thread me;
  for (int top = blockIdx.x * CELL + 8 * me.warp; top < (blockIdx.x + 1) * CELL; top += blockDim.x / 4) {
    const double* entries = v + (8 * blockIdx.y + me.g) * padded(rows) + top + 2 * me.t;
    operands[place(top, me) + 32 * blockIdx.y] = operand(Two<real>{real(entries[0]), real(entries[1])});
  }
}

// A thread's share of 16 rows of the result.
struct Sums {
  Patch<real> octets[OCTETS] = {};

  // Adds a patch times eight rows of V.
  INLINE void add_product(Patch<real> patch, const Operand* v) {
#pragma unroll
    for (int o = 0; o < OCTETS; ++o) multiply_add(octets[o], patch, v[32 * o]);
  }

  INLINE void add(const Sums& other) {
#pragma unroll
    for (int o = 0; o < OCTETS; ++o) {
      add_two(octets[o].left, other.octets[o].left);
      add_two(octets[o].right, other.octets[o].right);
    }
  }

  // Adds to the 16 rows from `top` on of a matrix with this many rows.
  INLINE void add_to(double* matrix, int rows, int top, Thread me) const {
#pragma unroll
    for (int o = 0; o < OCTETS; ++o) {
      double* column = matrix + (8 * o + 2 * me.t) * padded(rows) + top + 2 * me.g;
      add_two(*(Two<double>*)column, octets[o].left);
      add_two(*(Two<double>*)(column + padded(rows)), octets[o].right);
    }
  }

  template <typename T>
  static INLINE void add_two(Two<T>& sums, Two<real> terms) {
    const Two<T> before = sums;
    sums = {before.upper + terms.upper, before.lower + terms.lower};
  }
};

// Step s of a Gram matrix is its s-th diagonal of cells, which wraps around. Each of those cells also
// serves as its mirror image. In any other matrix, step s is the s-th column of cells.
extern "C" __global__ void __launch_bounds__(128, 3)
    product(double* sums, const Point* __restrict__ row_points, const Point* __restrict__ column_points,
            const real* __restrict__ constants, const Operand* __restrict__ operands, int rows,
            int columns, int is_gram, int first_step) {
  const Thread me;
  const int step = first_step + blockIdx.y;
  const bool is_mirrored = is_gram && step > 0;
  // Half way around, each cell is the mirror image of another.
  if (is_gram && 2 * step == gridDim.x && blockIdx.x >= step) return;
  const int first_row = blockIdx.x * CELL;
  const int first_column = (is_gram ? (blockIdx.x + step) % gridDim.x : step) * CELL;
  double* row_sums = sums + 2 * blockIdx.y * WIDTH * padded(rows);
  double* column_sums = row_sums + WIDTH * padded(rows);

  // Transposed, and padded so that a warp's accesses fall in different banks.
  __shared__ Two<real> tile[TILE_COLUMNS][TILE_ROWS / 2 + 2];
  const int own_row = 16 * PATCHES * me.warp;

  for (int top = first_row; top < min(rows, first_row + CELL); top += TILE_ROWS) {
    Point a[PATCHES][2];
#pragma unroll
    for (int k = 0; k < 2 * PATCHES; ++k)
      a[k / 2][k % 2] = row_points[top + own_row + 16 * (k / 2) + 2 * me.g + k % 2];
    Sums totals[PATCHES];

    for (int left = first_column; left < min(columns, first_column + CELL); left += TILE_COLUMNS) {
      // In float32 the tensor cores truncate, so their runs are kept short.
      Sums runs[PATCHES];
      Sums* targets = sizeof(real) == 4 ? runs : totals;
      const Point* b = column_points + left + 2 * me.t;
      const Operand* v = operands + place(left, me);
#pragma unroll 1
      for (int j = 0; j < TILE_COLUMNS; j += 8, b += 8, v += EIGHT_ROWS) {
#pragma unroll
        for (int p = 0; p < PATCHES; ++p) {
          const Patch<real> patch = {
              {covariance(a[p][0], b[0], constants), covariance(a[p][1], b[0], constants)},
              {covariance(a[p][0], b[1], constants), covariance(a[p][1], b[1], constants)}};
          targets[p].add_product(patch, v);
          tile[j + 2 * me.t][own_row / 2 + 8 * p + me.g] = patch.left;
          tile[j + 2 * me.t + 1][own_row / 2 + 8 * p + me.g] = patch.right;
        }
      }
      if (sizeof(real) == 4) {
#pragma unroll
        for (int p = 0; p < PATCHES; ++p) totals[p].add(runs[p]);
      }
      if (!is_mirrored) continue;

      __syncthreads();
      Sums mirrored;
      v = operands + place(top, me);
#pragma unroll 4
      for (int i = 0; i < TILE_ROWS; i += 8, v += EIGHT_ROWS) {
        const Two<real> first = tile[16 * me.warp + 2 * me.g][i / 2 + me.t];
        const Two<real> second = tile[16 * me.warp + 2 * me.g + 1][i / 2 + me.t];
        const Patch<real> patch = {{first.upper, second.upper}, {first.lower, second.lower}};
        mirrored.add_product(patch, v);
      }
      __syncthreads();
      mirrored.add_to(column_sums, rows, left + 16 * me.warp, me);
    }
#pragma unroll
    for (int p = 0; p < PATCHES; ++p) totals[p].add_to(row_sums, rows, top + own_row + 16 * p, me);
  }
}
