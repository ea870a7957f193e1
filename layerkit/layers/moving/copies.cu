template <typename Dtype>
__global__ void repeat(int count, int tiles, int inner, const Dtype* x, Dtype* y) {
  CUDA_KERNEL_LOOP(i, count) y[i] = x[i / inner / tiles * inner + i % inner];
}

template <typename Dtype>
__global__ void sum_repeats(int count, int tiles, int inner, const Dtype* dy, Dtype* dx) {
  CUDA_KERNEL_LOOP(i, count) {
    Dtype total = 0;
    for (int tile = 0; tile < tiles; ++tile)
      total += dy[(i / inner * tiles + tile) * inner + i % inner];
    dx[i] = total;
  }
}
