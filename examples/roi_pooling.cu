// A region is (image, left, top, right, bottom), ends included, and has size x size bins.

template <typename Dtype>
__global__ void pool(int count, int channels, int height, int width, int size, const Dtype* x,
                     const Dtype* regions, Dtype* y, int* chosen) {
  CUDA_KERNEL_LOOP(index, count) {
    const int q = index % size, p = index / size % size, c = index / size / size % channels;
    const Dtype* region = regions + 5 * (index / size / size / channels);
    const int image = region[0], left = region[1], top = region[2];
    const int columns = region[3] - left + 1, rows = region[4] - top + 1;
    int best = -1;
    for (int i = p * rows / size; i < ((p + 1) * rows + size - 1) / size; ++i) {
      for (int j = q * columns / size; j < ((q + 1) * columns + size - 1) / size; ++j) {
        const int at = ((image * channels + c) * height + top + i) * width + left + j;
        if (best < 0 || x[at] > x[best]) best = at;
      }
    }
    y[index] = x[best];
    chosen[index] = best;
  }
}

// Bins and regions overlap, so two threads may add to one input.
template <typename Dtype>
__global__ void unpool(int count, const Dtype* dy, const int* chosen, Dtype* dx) {
  CUDA_KERNEL_LOOP(index, count) atomicAdd(dx + chosen[index], dy[index]);
}

// The classic mistake, for the emulator to find.
template <typename Dtype>
__global__ void unpool_without_atomics(int count, const Dtype* dy, const int* chosen, Dtype* dx) {
  CUDA_KERNEL_LOOP(index, count) dx[chosen[index]] += dy[index];
}
