template <typename Dtype>
__global__ void rectify(int count, int channels, int inner, const Dtype* x, const Dtype* values,
                        const Dtype* slopes, Dtype* result) {
  CUDA_KERNEL_LOOP(i, count) {
    result[i] = x[i] > 0 ? values[i] : slopes[i / inner % channels] * values[i];
  }
}

template <typename Dtype>
__global__ void slope_terms(int count, const Dtype* x, const Dtype* dy, Dtype* terms) {
  CUDA_KERNEL_LOOP(i, count) terms[i] = x[i] > 0 ? 0 : x[i] * dy[i];
}
