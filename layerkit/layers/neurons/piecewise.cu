// Neurons with a kink or a step.

template <typename Dtype>
__global__ void relu_forward(int count, const Dtype* x, Dtype* y, Dtype slope) {
  CUDA_KERNEL_LOOP(i, count) y[i] = x[i] <= 0 && slope == 0 ? 0 : x[i] > 0 ? x[i] : slope * x[i];
}

template <typename Dtype>
__global__ void relu_backward(int count, const Dtype* x, const Dtype* dy, Dtype* dx, Dtype slope) {
  CUDA_KERNEL_LOOP(i, count) dx[i] = x[i] > 0 ? dy[i] : slope * dy[i];
}

template <typename Dtype>
__global__ void elu_forward(int count, const Dtype* x, Dtype* y, Dtype alpha) {
  CUDA_KERNEL_LOOP(i, count) y[i] = x[i] > 0 ? x[i] : alpha * expm1(x[i]);
}

template <typename Dtype>
__global__ void elu_backward(int count, const Dtype* x, const Dtype* dy, Dtype* dx, Dtype alpha) {
  CUDA_KERNEL_LOOP(i, count) dx[i] = x[i] > 0 ? dy[i] : dy[i] * alpha * exp(x[i]);
}

template <typename Dtype>
__global__ void absval_forward(int count, const Dtype* x, Dtype* y) {
  CUDA_KERNEL_LOOP(i, count) y[i] = fabs(x[i]);
}

template <typename Dtype>
__global__ void absval_backward(int count, const Dtype* x, const Dtype* dy, Dtype* dx) {
  CUDA_KERNEL_LOOP(i, count) dx[i] = x[i] > 0 ? dy[i] : x[i] < 0 ? -dy[i] : 0;
}

template <typename Dtype>
__global__ void clip_forward(int count, const Dtype* x, Dtype* y, Dtype low, Dtype high) {
  CUDA_KERNEL_LOOP(i, count) y[i] = x[i] < low ? low : x[i] > high ? high : x[i];
}

template <typename Dtype>
__global__ void clip_backward(int count, const Dtype* x, const Dtype* dy, Dtype* dx, Dtype low,
                              Dtype high) {
  CUDA_KERNEL_LOOP(i, count) dx[i] = low <= x[i] && x[i] <= high ? dy[i] : 0;
}

template <typename Dtype>
__global__ void threshold_forward(int count, const Dtype* x, Dtype* y, Dtype threshold) {
  CUDA_KERNEL_LOOP(i, count) y[i] = x[i] > threshold;
}
