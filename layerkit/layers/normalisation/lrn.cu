// Blobs are stacks of (height, width) planes. A window reaches `rows` and `columns` to each side.
template <typename Dtype>
__device__ Dtype window_sum(int i, int height, int width, int rows, int columns, const Dtype* a,
                            const Dtype* b) {
  const int row = i / width % height, column = i % width;
  Dtype total = 0;
  for (int down = -min(rows, row); down <= min(rows, height - 1 - row); ++down) {
    for (int right = -min(columns, column); right <= min(columns, width - 1 - column); ++right) {
      total += a[i + down * width + right] * b[i + down * width + right];
    }
  }
  return total;
}

// `ratio` is y / base, which backward sums over the same windows.
template <typename Dtype>
__global__ void forward(int count, int height, int width, int rows, int columns, Dtype weight,
                        Dtype beta, Dtype offset, const Dtype* x, Dtype* gain, Dtype* ratio,
                        Dtype* y) {
  CUDA_KERNEL_LOOP(i, count) {
    const Dtype base = offset + weight * window_sum(i, height, width, rows, columns, x, x);
    gain[i] = pow(base, -beta);
    y[i] = x[i] * gain[i];
    ratio[i] = y[i] / base;
  }
}

template <typename Dtype>
__global__ void backward(int count, int height, int width, int rows, int columns, Dtype weight,
                         Dtype beta, const Dtype* x, const Dtype* gain, const Dtype* ratio,
                         const Dtype* dy, Dtype* dx) {
  CUDA_KERNEL_LOOP(i, count) {
    const Dtype others = window_sum(i, height, width, rows, columns, dy, ratio);
    dx[i] = dy[i] * gain[i] - 2 * beta * weight * x[i] * others;
  }
}
