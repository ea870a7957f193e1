#include "../support/gpu.cuh"

enum { kMaximum, kAverage, kSample, kExpectedSample };

// `geometry` holds one of these for the rows, and one for the columns.
struct Axis {
  int size, pooled, kernel, stride, pad;

  __device__ Axis(const int* v) : size(v[0]), pooled(v[1]), kernel(v[2]), stride(v[3]), pad(v[4]) {}
  __device__ int start(int p) const { return max(p * stride - pad, 0); }
  __device__ int stop(int p) const { return min(p * stride - pad + kernel, size); }
  __device__ int padded_length(int p) const { return min(kernel, size + 2 * pad - p * stride); }
  // The windows that cover element i.
  __device__ int first(int i) const {
    return i + pad < kernel ? 0 : (i + pad - kernel) / stride + 1;
  }
  __device__ int last(int i) const { return min((i + pad) / stride, pooled - 1); }
};

// `chosen` is written by the methods that pick an element, and `totals` by the expected sample.
template <typename Dtype>
__global__ void pool(int count, int method, const int* geometry, unsigned long long seed,
                     const Dtype* x, Dtype* y, int* chosen, double* totals) {
  const Axis rows(geometry), columns(geometry + 5);
  CUDA_KERNEL_LOOP(index, count) {
    const int q = index % columns.pooled, p = index / columns.pooled % rows.pooled;
    const Dtype* plane = x + index / columns.pooled / rows.pooled * rows.size * columns.size;
    int place = rows.start(p) * columns.size + columns.start(q);
    Dtype best = plane[place];
    double total = 0, squares = 0;
    for (int i = rows.start(p); i < rows.stop(p); ++i) {
      for (int j = columns.start(q); j < columns.stop(q); ++j) {
        const Dtype value = plane[i * columns.size + j];
        if (method != kMaximum) {
          total += value;
          squares += double(value) * value;
        } else if (value > best || value != value) {
          best = value;
          place = i * columns.size + j;
        }
      }
    }
    if (method == kSample) {
      double remaining = uniform(seed, index) * total;
      bool found = false;
      for (int i = rows.start(p); i < rows.stop(p) && !found; ++i) {
        for (int j = columns.start(q); j < columns.stop(q) && !found; ++j) {
          place = i * columns.size + j;
          remaining -= plane[place];
          found = remaining <= 0;
        }
      }
    }
    if (method == kAverage) {
      y[index] = total / rows.padded_length(p) / columns.padded_length(q);
    } else if (method == kExpectedSample) {
      y[index] = total <= 0 ? 0 : squares / total;
      totals[2 * index] = total;
      totals[2 * index + 1] = squares;
    } else {
      y[index] = plane[place];
      chosen[index] = place;
    }
  }
}

// A thread for each input gathers from the windows that cover it, so no atomics are needed.
template <typename Dtype>
__global__ void unpool(int count, int method, const int* geometry, const Dtype* x, const Dtype* dy,
                       const int* chosen, const double* totals, Dtype* dx) {
  const Axis rows(geometry), columns(geometry + 5);
  CUDA_KERNEL_LOOP(index, count) {
    const int j = index % columns.size, i = index / columns.size % rows.size;
    const int plane = index / columns.size / rows.size;
    Dtype sum = 0;
    for (int p = rows.first(i); p <= rows.last(i); ++p) {
      for (int q = columns.first(j); q <= columns.last(j); ++q) {
        const int out = (plane * rows.pooled + p) * columns.pooled + q;
        if (method == kAverage) {
          sum += dy[out] / rows.padded_length(p) / columns.padded_length(q);
        } else if (method == kExpectedSample) {
          const double total = totals[2 * out], squares = totals[2 * out + 1];
          if (!(total <= 0)) sum += dy[out] * (2 * x[index] - squares / total) / total;
        } else if (chosen[out] == i * columns.size + j) {
          sum += dy[out];
        }
      }
    }
    dx[index] = sum;
  }
}

template <typename Dtype>
__global__ void as_floats(int count, const int* chosen, Dtype* mask) {
  CUDA_KERNEL_LOOP(i, count) mask[i] = chosen[i];
}
