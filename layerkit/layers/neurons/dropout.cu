#include "../support/gpu.cuh"

template <typename Dtype>
__global__ void drop(int count, const Dtype* values, Dtype* kept, unsigned long long seed,
                     double ratio) {
  const Dtype scale = 1 / (1 - ratio);
  CUDA_KERNEL_LOOP(i, count) kept[i] = values[i] * (uniform(seed, i) >= ratio ? scale : 0);
}
