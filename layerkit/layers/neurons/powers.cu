// Neurons that take a power, an exponential or a logarithm of scale * x + shift.

template <typename Dtype>
__global__ void power_forward(int count, const Dtype* x, Dtype* y, Dtype power, Dtype scale,
                              Dtype shift) {
  CUDA_KERNEL_LOOP(i, count) {
    const Dtype inner = scale * x[i] + shift;
    y[i] = power == 1 ? inner : power == 2 ? inner * inner : pow(inner, power);
  }
}

template <typename Dtype>
__global__ void power_backward(int count, const Dtype* x, const Dtype* dy, Dtype* dx, Dtype power,
                               Dtype scale, Dtype shift) {
  CUDA_KERNEL_LOOP(i, count) {
    const Dtype rest = power == 1 || power * scale == 0 ? 1 : pow(scale * x[i] + shift, power - 1);
    dx[i] = dy[i] * power * scale * rest;
  }
}

template <typename Dtype>
__global__ void exp_forward(int count, const Dtype* x, Dtype* y, Dtype rate, Dtype scale,
                            Dtype shift) {
  CUDA_KERNEL_LOOP(i, count) y[i] = exp(rate * (scale * x[i] + shift));
}

template <typename Dtype>
__global__ void exp_backward(int count, const Dtype* x, const Dtype* dy, Dtype* dx, Dtype rate,
                             Dtype scale, Dtype shift) {
  CUDA_KERNEL_LOOP(i, count) dx[i] = dy[i] * rate * scale * exp(rate * (scale * x[i] + shift));
}

template <typename Dtype>
__global__ void log_forward(int count, const Dtype* x, Dtype* y, Dtype rate, Dtype scale,
                            Dtype shift) {
  CUDA_KERNEL_LOOP(i, count) y[i] = log(scale * x[i] + shift) / rate;
}

template <typename Dtype>
__global__ void log_backward(int count, const Dtype* x, const Dtype* dy, Dtype* dx, Dtype rate,
                             Dtype scale, Dtype shift) {
  CUDA_KERNEL_LOOP(i, count) dx[i] = dy[i] * scale / (rate * (scale * x[i] + shift));
}
