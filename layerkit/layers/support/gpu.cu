// What BLAS does for the layers on the CPU.
#include "gpu.cuh"

// y = a * x + b * y. With b = 0, y is not read.
template <typename Dtype>
__global__ void axpby(int count, Dtype a, const Dtype* x, Dtype b, Dtype* y) {
  CUDA_KERNEL_LOOP(i, count) y[i] = b == 0 ? a * x[i] : a * x[i] + b * y[i];
}

// y = x * scale[c] + bias[c], for x of shape (outer, channels, inner). Either may be null.
template <typename Dtype>
__global__ void scale_channels(int count, int channels, int inner, const Dtype* x,
                               const Dtype* scale, const Dtype* bias, Dtype* y) {
  CUDA_KERNEL_LOOP(i, count) {
    const int c = i / inner % channels;
    const Dtype scaled = scale ? x[i] * scale[c] : x[i];
    y[i] = bias ? scaled + bias[c] : scaled;
  }
}

// sums[c] += weight * the sum of a * b over (outer, c, inner), where a null b counts as ones.
// Blocks (c, 0), (c, 1), ... share channel c.
template <typename Dtype>
__global__ void sum_channels(int outer, int inner, Dtype weight, const Dtype* a, const Dtype* b,
                             Dtype* sums) {
  const int channels = gridDim.x, c = blockIdx.x;
  const unsigned length = outer * inner;
  double total = 0;
  for (unsigned k = blockIdx.y * blockDim.x + threadIdx.x; k < length;
       k += gridDim.y * blockDim.x) {
    const int i = (k / inner * channels + c) * inner + k % inner;
    total += b ? a[i] * b[i] : a[i];
  }
  total = block_sum(total);
  if (threadIdx.x == 0) atomicAdd(sums + c, Dtype(weight * total));
}

// The same for an inner size of 1, where a thread for each channel is what coalesces.
template <typename Dtype>
__global__ void sum_columns(int rows, int columns, Dtype weight, const Dtype* a, const Dtype* b,
                            Dtype* sums) {
  CUDA_KERNEL_LOOP(c, columns) {
    double total = 0;
    for (int row = 0; row < rows; ++row) {
      const int i = row * columns + c;
      total += b ? a[i] * b[i] : a[i];
    }
    sums[c] += weight * total;
  }
}

// A block of kSide x kSide threads makes a kTile x kTile tile of the product, kDepth terms at a
// time.
constexpr int kSide = 16, kEach = 4, kTile = kSide * kEach, kDepth = 16;

// tile[d][j] = the operand's element at (first + j, start + d), or 0 beyond its size.
template <typename Dtype>
__device__ void load_tile(Dtype (*tile)[kTile + 1], const Dtype* values, bool depth_is_last,
                          int size, int depth, int first, int start) {
  for (int t = threadIdx.y * kSide + threadIdx.x; t < kTile * kDepth; t += kSide * kSide) {
    // Neighbouring threads take neighbours in memory, whichever way the operand lies.
    const int d = depth_is_last ? t % kDepth : t / kTile,
              j = depth_is_last ? t / kDepth : t % kTile;
    if (d >= depth - start) continue;
    const int at = depth_is_last ? (first + j) * depth + start + d : (start + d) * size + first + j;
    tile[d][j] = j < size - first ? values[at] : 0;
  }
}

// c (m, n) = a (m, k) times b (k, n), for each sample and group. Without `a_by_sample`, the samples
// share a. Without `c_by_sample` they share c, so they must `add`.
template <typename Dtype>
__global__ void multiply(int m, int n, int k, int groups, const Dtype* a, bool a_transposed,
                         bool a_by_sample, const Dtype* b, bool b_transposed, Dtype* c,
                         bool c_by_sample, bool add) {
  __shared__ Dtype a_tile[kDepth][kTile + 1], b_tile[kDepth][kTile + 1];  // +1: no bank conflicts
  const int across = (n - 1) / kTile + 1, down = (m - 1) / kTile + 1;
  const int column = blockIdx.x % across * kTile, row = blockIdx.x / across % down * kTile;
  const size_t item = blockIdx.x / across / down, group = item % groups;
  a += (a_by_sample ? item : group) * m * k;
  b += item * k * n;
  c += (c_by_sample ? item : group) * m * n;

  const int x = threadIdx.x, y = threadIdx.y;
  const bool inside = y < m - row && x < n - column;
  Dtype sums[kEach][kEach] = {};
  for (int start = 0; start < k; start += kDepth) {
    load_tile(a_tile, a, !a_transposed, m, k, row, start);
    load_tile(b_tile, b, b_transposed, n, k, column, start);
    __syncthreads();
    const int terms = inside ? min(kDepth, k - start) : 0;
#pragma unroll 8
    for (int d = 0; d < terms; ++d) {
      Dtype left[kEach], right[kEach];
      for (int i = 0; i < kEach; ++i) {
        left[i] = a_tile[d][y + i * kSide];
        right[i] = b_tile[d][x + i * kSide];
      }
      for (int i = 0; i < kEach; ++i) {
        for (int j = 0; j < kEach; ++j) sums[i][j] += left[i] * right[j];
      }
    }
    __syncthreads();
  }
  if (!inside) return;
#pragma unroll
  for (int i = 0; i < kEach; ++i) {
#pragma unroll
    for (int j = 0; j < kEach; ++j) {
      if (y + i * kSide >= m - row || x + j * kSide >= n - column) continue;
      Dtype* target = c + (row + y + i * kSide) * n + column + x + j * kSide;
      if (add) {
        atomicAdd(target, sums[i][j]);
      } else {
        *target = sums[i][j];
      }
    }
  }
}
