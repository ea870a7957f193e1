#include "../support/gpu.cuh"

// A block for each pair. `gradient` is that of the pair's cost by a, halved.
template <typename Dtype>
__global__ void pair_costs(int width, const Dtype* a, const Dtype* b, const Dtype* similar,
                           Dtype margin, bool legacy, Dtype* costs, Dtype* gradient) {
  const int first = blockIdx.x * width;
  Dtype squared = 0;
  for (int k = threadIdx.x; k < width; k += blockDim.x) {
    const Dtype difference = a[first + k] - b[first + k];
    squared += difference * difference;
  }
  squared = block_sum(squared);

  Dtype cost = squared, factor = 1;
  if (trunc(similar[blockIdx.x]) == 0) {
    const Dtype distance = legacy ? squared : sqrt(squared);
    const Dtype shortfall = distance > margin ? 0 : margin - distance;
    cost = legacy ? shortfall : shortfall * shortfall;
    factor = legacy ? -Dtype(shortfall > 0) : distance > 0 ? -shortfall / distance : 0;
  }
  if (threadIdx.x == 0) costs[blockIdx.x] = cost;
  for (int k = threadIdx.x; k < width; k += blockDim.x) {
    gradient[first + k] = factor * (a[first + k] - b[first + k]);
  }
}
