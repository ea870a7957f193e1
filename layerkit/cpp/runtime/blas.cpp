// third_party/cblas.h, around one matrix product.
#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstring>

#include "third_party/cblas.h"

namespace {

template <class T>
struct Matrix {
  T* data;
  ptrdiff_t row_step, column_step;
  T& at(int row, int column) const { return data[row * row_step + column * column_step]; }
  Matrix from(int row, int column) const { return {&at(row, column), row_step, column_step}; }
  Matrix transposed() const { return {data, column_step, row_step}; }
};

template <class T>
Matrix<T> matrix(T* data, int leading, CBLAS_ORDER order, CBLAS_TRANSPOSE how = CblasNoTrans) {
  Matrix<T> by_rows = {data, leading, 1};
  return (order == CblasRowMajor) == (how == CblasNoTrans) ? by_rows : by_rows.transposed();
}

// A tile of the result fills 12 of AVX's 16 registers. A block of each factor stays in a cache.
constexpr int TILE_ROWS = 6, TILE_VECTORS = 2, VECTOR_BYTES = 32;
constexpr int BLOCK_ROWS = 96, BLOCK_DEPTH = 256, BLOCK_COLUMNS = 1024;

#define INLINED __attribute__((always_inline)) inline

// Copies strips of `width` rows so that each is read in order, and pads the last with zeros.
template <int width, class T>
INLINED void pack(Matrix<const T> source, int rows, int depth, T* target) {
  for (int first = 0; first < rows; first += width)
    for (int k = 0; k < depth; ++k, target += width) {
      int count = std::min(width, rows - first);
      for (int i = 0; i < count; ++i) target[i] = source.at(first + i, k);
      for (int i = count; i < width; ++i) target[i] = 0;
    }
}

template <class T>
INLINED void add_tile(const T* a, const T* b, int depth, T alpha, Matrix<T> c, int rows,
                      int columns) {
  typedef T Vector __attribute__((vector_size(VECTOR_BYTES), may_alias));
  Vector sums[TILE_ROWS][TILE_VECTORS] = {};
  auto* row_of_b = reinterpret_cast<const Vector*>(b);
  for (; depth--; a += TILE_ROWS, row_of_b += TILE_VECTORS)
#pragma GCC unroll 6
    for (int i = 0; i < TILE_ROWS; ++i)
#pragma GCC unroll 2
      for (int j = 0; j < TILE_VECTORS; ++j) sums[i][j] += a[i] * row_of_b[j];
  T tile[TILE_ROWS][TILE_VECTORS * VECTOR_BYTES / sizeof(T)];
  memcpy(tile, sums, sizeof tile);
  for (int i = 0; i < rows; ++i)
    for (int j = 0; j < columns; ++j) c.at(i, j) += alpha * tile[i][j];
}

template <class T>
INLINED void add_product(int m, int n, int k, T alpha, Matrix<const T> a, Matrix<const T> b,
                         Matrix<T> c) {
  constexpr int TILE_COLUMNS = TILE_VECTORS * VECTOR_BYTES / sizeof(T);
  alignas(64) static T block_a[BLOCK_ROWS * BLOCK_DEPTH], block_b[BLOCK_DEPTH * BLOCK_COLUMNS];
  for (int left = 0; left < n; left += BLOCK_COLUMNS)
    for (int front = 0; front < k; front += BLOCK_DEPTH) {
      int columns = std::min(BLOCK_COLUMNS, n - left), depth = std::min(BLOCK_DEPTH, k - front);
      pack<TILE_COLUMNS>(b.from(front, left).transposed(), columns, depth, block_b);
      for (int top = 0; top < m; top += BLOCK_ROWS) {
        int rows = std::min(BLOCK_ROWS, m - top);
        pack<TILE_ROWS>(a.from(top, front), rows, depth, block_a);
        for (int j = 0; j < columns; j += TILE_COLUMNS)
          for (int i = 0; i < rows; i += TILE_ROWS)
            add_tile(block_a + i * depth, block_b + j * depth, depth, alpha,
                     c.from(top + i, left + j), std::min(TILE_ROWS, rows - i),
                     std::min(TILE_COLUMNS, columns - j));
      }
    }
}

#ifdef __x86_64__
template <class... Argument>
__attribute__((target("avx2,fma"))) void add_product_with_avx(Argument... arguments) {
  add_product(arguments...);
}
#endif

// A factor of 0 clears, whatever was there.
template <class T>
void scale(int n, T alpha, T* y, ptrdiff_t step) {
  if (alpha != 1 && step > 0)
    for (int i = 0; i < n; ++i) y[i * step] = alpha ? alpha * y[i * step] : 0;
}

template <class T>
void gemm(int m, int n, int k, T alpha, Matrix<const T> a, Matrix<const T> b, T beta, Matrix<T> c) {
  for (int i = 0; i < m; ++i) scale(n, beta, &c.at(i, 0), c.column_step);
  if (alpha == 0) return;  // the factors are not read, and may hold NaN
#ifdef __x86_64__
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma"))
    return add_product_with_avx(m, n, k, alpha, a, b, c);
#endif
  add_product(m, n, k, alpha, a, b, c);
}

// A vector as a matrix of one row. With a negative step it is read from its end.
template <class T>
Matrix<T> row(T* data, int n, ptrdiff_t step) {
  return {step < 0 ? data - (n - 1) * step : data, 0, step};
}

template <class T>
void gemv(int m, int n, T alpha, Matrix<const T> a, Matrix<const T> x, T beta, Matrix<T> y) {
  if (m <= 0 || n <= 0) return;
  for (int i = 0; i < m; ++i) scale(1, beta, &y.at(0, i), 1);
  gemm<T>(1, m, n, alpha, x, a.transposed(), 1, y);
}

template <class T>
size_t place_of_largest(int n, const T* x, ptrdiff_t step) {
  ptrdiff_t best = 0;
  for (ptrdiff_t i = 1; i < n && step > 0; ++i)
    if (std::fabs(x[i * step]) > std::fabs(x[best * step])) best = i;
  return best;
}

// In doubles, since a long sum of floats in a row would round worse than any BLAS does.
template <class Term>
double sum(int n, Term term) {
  double total = 0;
  for (ptrdiff_t i = 0; i < n; ++i) total += term(i);
  return total;
}

}  // namespace

// Does `statement` for each index i of the vectors x and y, which it knows as `from` and `to`.
#define EACH_PAIR(statement)               \
  do {                                     \
    auto from = row(x, n, x_step);         \
    auto to = row(y, n, y_step);           \
    for (int i = 0; i < n; ++i) statement; \
  } while (0)

#define DEFINE_BLAS(letter, T)                                                                   \
  void cblas_##letter##gemm(CBLAS_ORDER order, CBLAS_TRANSPOSE how_a, CBLAS_TRANSPOSE how_b,     \
                            int m, int n, int k, T alpha, const T* a, int lda, const T* b,       \
                            int ldb, T beta, T* c, int ldc) {                                    \
    gemm(m, n, k, alpha, matrix(a, lda, order, how_a), matrix(b, ldb, order, how_b), beta,       \
         matrix(c, ldc, order));                                                                 \
  }                                                                                              \
  void cblas_##letter##gemv(CBLAS_ORDER order, CBLAS_TRANSPOSE how, int m, int n, T alpha,       \
                            const T* a, int lda, const T* x, int x_step, T beta, T* y,           \
                            int y_step) {                                                        \
    if (how != CblasNoTrans) std::swap(m, n);                                                    \
    gemv(m, n, alpha, matrix(a, lda, order, how), row(x, n, x_step), beta, row(y, m, y_step));   \
  }                                                                                              \
  void cblas_##letter##ger(CBLAS_ORDER order, int m, int n, T alpha, const T* x, int x_step,     \
                           const T* y, int y_step, T* a, int lda) {                              \
    gemm<T>(m, n, 1, alpha, row(x, m, x_step).transposed(), row(y, n, y_step), 1,                \
            matrix(a, lda, order));                                                              \
  }                                                                                              \
  void cblas_##letter##axpy(int n, T alpha, const T* x, int x_step, T* y, int y_step) {          \
    if (alpha != 0) EACH_PAIR(to.at(0, i) += alpha * from.at(0, i));                             \
  }                                                                                              \
  /* In two steps, as Caffe has it. So where x is y, the scaled values are added. */             \
  void cblas_##letter##axpby(int n, T alpha, const T* x, int x_step, T beta, T* y, int y_step) { \
    scale(n, beta, y, y_step);                                                                   \
    cblas_##letter##axpy(n, alpha, x, x_step, y, y_step);                                        \
  }                                                                                              \
  void cblas_##letter##copy(int n, const T* x, int x_step, T* y, int y_step) {                   \
    EACH_PAIR(to.at(0, i) = from.at(0, i));                                                      \
  }                                                                                              \
  void cblas_##letter##swap(int n, T* x, int x_step, T* y, int y_step) {                         \
    EACH_PAIR(std::swap(to.at(0, i), from.at(0, i)));                                            \
  }                                                                                              \
  void cblas_##letter##scal(int n, T alpha, T* y, int y_step) { scale(n, alpha, y, y_step); }    \
  T cblas_##letter##dot(int n, const T* x, int x_step, const T* y, int y_step) {                 \
    auto a = row(x, n, x_step), b = row(y, n, y_step);                                           \
    return sum(n, [=](int i) { return double(a.at(0, i)) * b.at(0, i); });                       \
  }                                                                                              \
  T cblas_##letter##asum(int n, const T* x, int x_step) {                                        \
    return sum(x_step > 0 ? n : 0, [=](ptrdiff_t i) { return std::fabs(x[i * x_step]); });       \
  }                                                                                              \
  T cblas_##letter##nrm2(int n, const T* x, int x_step) {                                        \
    return std::sqrt(sum(x_step > 0 ? n : 0,                                                     \
                         [=](ptrdiff_t i) { return double(x[i * x_step]) * x[i * x_step]; }));   \
  }                                                                                              \
  size_t cblas_i##letter##amax(int n, const T* x, int x_step) {                                  \
    return place_of_largest(n, x, x_step);                                                       \
  }

DEFINE_BLAS(s, float)
DEFINE_BLAS(d, double)
