// Neurons that are built on the logistic function.
#include "../support/gpu.cuh"

template <typename Dtype>
__global__ void sigmoid_forward(int count, const Dtype* x, Dtype* y) {
  CUDA_KERNEL_LOOP(i, count) y[i] = sigmoid(x[i]);
}

template <typename Dtype>
__global__ void sigmoid_backward(int count, const Dtype* x, const Dtype* dy, Dtype* dx) {
  CUDA_KERNEL_LOOP(i, count) dx[i] = dy[i] * sigmoid_slope(x[i]);
}

template <typename Dtype>
__global__ void tanh_forward(int count, const Dtype* x, Dtype* y) {
  CUDA_KERNEL_LOOP(i, count) y[i] = tanh(x[i]);
}

template <typename Dtype>
__global__ void tanh_backward(int count, const Dtype* x, const Dtype* dy, Dtype* dx) {
  CUDA_KERNEL_LOOP(i, count) dx[i] = dy[i] * tanh_slope(x[i]);
}

template <typename Dtype>
__global__ void swish_forward(int count, const Dtype* x, Dtype* y, Dtype beta) {
  CUDA_KERNEL_LOOP(i, count) y[i] = x[i] * sigmoid(beta * x[i]);
}

template <typename Dtype>
__global__ void swish_backward(int count, const Dtype* x, const Dtype* dy, Dtype* dx, Dtype beta) {
  CUDA_KERNEL_LOOP(i, count) {
    const Dtype z = beta * x[i];
    dx[i] = dy[i] * (sigmoid(z) + z * sigmoid_slope(z));
  }
}

template <typename Dtype>
__global__ void bnll_forward(int count, const Dtype* x, Dtype* y) {
  CUDA_KERNEL_LOOP(i, count) y[i] = log1p(exp(-fabs(x[i]))) + (x[i] > 0 ? x[i] : 0);
}

template <typename Dtype>
__global__ void bnll_backward(int count, const Dtype* x, const Dtype* dy, Dtype* dx) {
  CUDA_KERNEL_LOOP(i, count) dx[i] = dy[i] * sigmoid(x[i]);
}
