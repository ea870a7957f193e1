constexpr int kTile = 256;  // also the largest block

// A thread for each query. The block takes its cloud's targets through shared memory, a tile at a
// time.
template <typename Dtype>
__global__ void search(int query_count, int target_count, const Dtype* queries,
                       const Dtype* targets, Dtype* distance, int* nearest) {
  __shared__ Dtype tile[3 * kTile];
  const int blocks = (query_count - 1) / blockDim.x + 1, cloud = blockIdx.x / blocks;
  const int own = blockIdx.x % blocks * blockDim.x + threadIdx.x;
  // Spare threads repeat the last query, so that every thread can help to load.
  const int query = cloud * query_count + min(own, query_count - 1);
  const Dtype x = queries[3 * query], y = queries[3 * query + 1], z = queries[3 * query + 2];
  targets += cloud * target_count * 3;

  const auto squared_distance = [=](const Dtype* point) {
    const Dtype dx = x - point[0], dy = y - point[1], dz = z - point[2];
    return dx * dx + dy * dy + dz * dz;
  };
  Dtype best = squared_distance(targets);
  int best_index = 0;
  for (int start = 0; start < target_count; start += kTile) {
    const int size = min(kTile, target_count - start);
    for (int k = threadIdx.x; k < 3 * size; k += blockDim.x) tile[k] = targets[3 * start + k];
    __syncthreads();
#pragma unroll 8
    for (int j = 0; j < size; ++j) {
      const Dtype squared = squared_distance(tile + 3 * j);
      if (squared < best) {
        best = squared;
        best_index = start + j;
      }
    }
    __syncthreads();
  }
  if (own < query_count) {
    distance[query] = best;
    nearest[query] = best_index;
  }
}

// A thread for each coordinate of each query. Either diff may be null. Many queries may share one
// nearest target, so its diff needs atomicAdd.
template <typename Dtype>
__global__ void add_gradient(int count, int query_count, int target_count, const Dtype* queries,
                             const Dtype* targets, const int* nearest, const Dtype* top_diff,
                             Dtype* query_diff, Dtype* target_diff) {
  const Dtype weight = 2 * *top_diff / (count / 3);
  CUDA_KERNEL_LOOP(i, count) {
    const int other = (i / 3 / query_count * target_count + nearest[i / 3]) * 3 + i % 3;
    const Dtype pull = weight * (queries[i] - targets[other]);
    if (query_diff) query_diff[i] += pull;
    if (target_diff) atomicAdd(target_diff + other, -pull);
  }
}
