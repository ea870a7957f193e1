template <typename Dtype>
__global__ void take_rows(int count, int width, const int* picked, const Dtype* table,
                          Dtype* rows) {
  CUDA_KERNEL_LOOP(i, count) rows[i] = table[picked[i / width] * width + i % width];
}

// Atomic, because a row may be picked more than once.
template <typename Dtype>
__global__ void add_rows(int count, int width, const int* picked, Dtype* table, const Dtype* rows) {
  CUDA_KERNEL_LOOP(i, count) atomicAdd(table + picked[i / width] * width + i % width, rows[i]);
}
