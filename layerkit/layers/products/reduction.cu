// The reduction is the sum of x * factor, and its slope is the factor, or twice it for squares.
template <typename Dtype>
__global__ void signs(int count, const Dtype* x, Dtype* sign) {
  CUDA_KERNEL_LOOP(i, count) sign[i] = (x[i] > 0) - (x[i] < 0);
}

template <typename Dtype>
__global__ void spread(int count, int length, Dtype weight, const Dtype* factor, const Dtype* dy,
                       Dtype* dx) {
  CUDA_KERNEL_LOOP(i, count) dx[i] = weight * dy[i / length] * (factor ? factor[i] : 1);
}
