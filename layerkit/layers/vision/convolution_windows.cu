// Tables hold the geometry, so that these two kernels serve any number of dimensions.

// sources[k * windows + p] is the image element under kernel element k of window p, or -1.
template <typename Dtype>
__global__ void unfold(int count, int image, int unfolded, const int* sources, const Dtype* images,
                       Dtype* columns) {
  CUDA_KERNEL_LOOP(i, count) {
    const int source = sources[i % unfolded];
    columns[i] = source < 0 ? 0 : images[i / unfolded * image + source];
  }
}

// copies[k * image + s] is where kernel element k copied image element s to, or -1. Gathering
// through it needs no atomics.
template <typename Dtype>
__global__ void fold(int count, int image, int unfolded, int kernel, const int* copies,
                     const Dtype* columns, Dtype* images) {
  CUDA_KERNEL_LOOP(i, count) {
    const Dtype* own = columns + i / image * unfolded;
    Dtype total = 0;
    for (int k = 0; k < kernel; ++k) {
      const int copy = copies[(size_t)k * image + i % image];
      if (copy >= 0) total += own[copy];
    }
    images[i] = total;
  }
}
