// What the generated formulas and both passes are built from. The host defines `real`, FEATURES,
// STRIDE, CELL and EXP_TAIL.

#define INLINE __device__ __forceinline__

struct alignas(16) Point {
  real features[STRIDE];
};

// Loops over the features are unrolled while those fit in registers.
constexpr int UNROLLED = FEATURES <= 64 ? 64 : 4;

// The library's float64 functions branch on special cases, which keeps a thread's pairs from
// overlapping. These two are within 2 ulp and 2|x| ulp, and have no branch.

// For x that is zero or positive. One step of third order refines the hardware's 20 bits.
INLINE double square_root(double x) {
  double inverse;
  const double positive = __hiloint2double(max(__double2hiint(x), 0x00200000), 0);
  asm("rsqrt.approx.ftz.f64 %0, %1;" : "=d"(inverse) : "d"(positive));
  const double root = x * inverse;
  const double error = fma(-root, inverse, 1.0);
  return fma(root * error, fma(error, 0.375, 0.5), root);
}

// For x up to 709, by the CPU's series. Results that would be subnormal are zero.
INLINE double exponential(double x) {
  constexpr double ROUNDER = 0x1.8p52, LOG2_E = 1.4426950408889634, LN_2 = 0.6931471805599453;
  constexpr unsigned MINUS_708 = 0xc0862000;
  constexpr double tail[] = {EXP_TAIL};
  const double rounded = fma(x, LOG2_E, ROUNDER);
  const double r = fma(rounded - ROUNDER, -LN_2, x);
  double series = tail[0];
#pragma unroll
  for (int k = 1; k < sizeof(tail) / sizeof(double); ++k) series = fma(series, r, tail[k]);
  series = fma(fma(series, r, 1.0), r, 1.0);
  const int high = __double2hiint(series) + (__double2loint(rounded) << 20);
  const double result = __hiloint2double(high, __double2loint(series));
  return unsigned(__double2hiint(x)) < MINUS_708 ? result : 0.0;
}

// A distance that overflowed would meet a zero, and give NaN. This holds it to about 1e300.
INLINE double finite(double x) {
  return __hiloint2double(min(__double2hiint(x), 0x7e37e43c), __double2loint(x));
}

INLINE float square_root(float x) {
  asm("sqrt.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
}

INLINE float exponential(float x) {
  asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(x) : "f"(x * 1.44269504f));
  return x;
}

INLINE float finite(float x) { return x; }

// The three ways in which a formula compares COUNT features of two points, and their pullbacks to
// the first point.

template <int FIRST, int COUNT>
INLINE real squared_distance(const Point& a, const Point& b) {
  real sum = 0;
#pragma unroll UNROLLED
  for (int f = FIRST; f < FIRST + COUNT; ++f) {
    const real difference = a.features[f] - b.features[f];
    sum = fma(difference, difference, sum);
  }
  return finite(sum);
}

template <int FIRST, int COUNT>
INLINE void pull_squared_distance(const Point& a, const Point& b, real weight, real* gradient) {
#pragma unroll UNROLLED
  for (int f = FIRST; f < FIRST + COUNT; ++f)
    gradient[f] += 2 * weight * (a.features[f] - b.features[f]);
}

template <int FIRST, int COUNT>
INLINE real dot_product(const Point& a, const Point& b) {
  real sum = 0;
#pragma unroll UNROLLED
  for (int f = FIRST; f < FIRST + COUNT; ++f) sum = fma(a.features[f], b.features[f], sum);
  return sum;
}

template <int FIRST, int COUNT>
INLINE void pull_dot_product(const Point&, const Point& b, real weight, real* gradient) {
#pragma unroll UNROLLED
  for (int f = FIRST; f < FIRST + COUNT; ++f) gradient[f] += weight * b.features[f];
}

template <int FIRST, int COUNT>
INLINE real agreement(const Point& a, const Point& b) {
  bool equal = true;
#pragma unroll UNROLLED
  for (int f = FIRST; f < FIRST + COUNT; ++f) equal &= a.features[f] == b.features[f];
  return equal;
}

// A warp multiplies a 16 × 8 matrix by an 8 × 8 one on the tensor cores. Each thread holds a 2 × 2
// patch of the first, at rows 2g and 2g + 1 and columns 2t and 2t + 1, and the same patch of the
// result. Of the second it holds column g, at rows 2t and 2t + 1. The hardware numbers the rows and
// the inner index otherwise, which a product does not notice.
struct Thread {
  int warp = threadIdx.x / 32, lane = threadIdx.x % 32;
  int g = lane / 4, t = lane % 4;
};

// A column's two entries.
template <typename T>
struct alignas(2 * sizeof(T)) Two {
  T upper, lower;
};

template <typename T>
struct Patch {
  Two<T> left, right;
};

INLINE Two<double> operand(Two<double> entries) { return entries; }

INLINE void multiply_add(Patch<double>& c, Patch<double> a, Two<double> b) {
#if __CUDA_ARCH__ >= 900
  asm("mma.sync.aligned.m16n8k8.row.col.f64.f64.f64.f64"
      " {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
      : "+d"(c.left.upper), "+d"(c.right.upper), "+d"(c.left.lower), "+d"(c.right.lower)
      : "d"(a.left.upper), "d"(a.left.lower), "d"(a.right.upper), "d"(a.right.lower),
        "d"(b.upper), "d"(b.lower));
#else
  const auto quarter = [](double& left, double& right, double a, double b) {
    asm("mma.sync.aligned.m8n8k4.row.col.f64.f64.f64.f64 {%0, %1}, {%2}, {%3}, {%0, %1};"
        : "+d"(left), "+d"(right)
        : "d"(a), "d"(b));
  };
  quarter(c.left.upper, c.right.upper, a.left.upper, b.upper);
  quarter(c.left.lower, c.right.lower, a.left.lower, b.upper);
  quarter(c.left.upper, c.right.upper, a.right.upper, b.lower);
  quarter(c.left.lower, c.right.lower, a.right.lower, b.lower);
#endif
}

// The tensor cores read 11 bits of a float32, so each is split into those and the rest.
struct alignas(16) Split {
  Two<float> high, low;
};

INLINE Split operand(Two<float> entries) {
  const auto leading = [](float x) { return __uint_as_float(__float_as_uint(x) & 0xffffe000); };
  const Two<float> high = {leading(entries.upper), leading(entries.lower)};
  return {high, {entries.upper - high.upper, entries.lower - high.lower}};
}

INLINE void multiply_add(Patch<float>& c, Patch<float> a, Split b) {
  const auto term = [&](Two<float> left, Two<float> right, Two<float> b) {
    asm("mma.sync.aligned.m16n8k8.row.col.f32.tf32.tf32.f32"
        " {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
        : "+f"(c.left.upper), "+f"(c.right.upper), "+f"(c.left.lower), "+f"(c.right.lower)
        : "r"(__float_as_uint(left.upper)), "r"(__float_as_uint(left.lower)),
          "r"(__float_as_uint(right.upper)), "r"(__float_as_uint(right.lower)),
          "r"(__float_as_uint(b.upper)), "r"(__float_as_uint(b.lower)));
  };
  const Split left = operand(a.left), right = operand(a.right);
  term(left.low, right.low, b.high);
  term(left.high, right.high, b.low);
  term(left.high, right.high, b.high);
}

// A matrix on the device is stored column after column, each padded with zeros to whole cells.
INLINE long long padded(int rows) { return (rows + CELL - 1) / CELL * CELL; }

// Adds up the layers of partial sums, always in the same order.
extern "C" __global__ void collect(double* sums, int layers, int width, int rows) {
  const long long size = width * padded(rows);
  const long long at = blockIdx.y * padded(rows) + blockIdx.x * CELL + threadIdx.x;
  double total = 0;
  for (int layer = 0; layer < layers; ++layer) total += sums[layer * size + at];
  sums[at] = total;
}
