#include "../support/gpu.cuh"

// Adds the loss to totals[0], and the number of targets that count to totals[1].
template <typename Dtype>
__global__ void add_losses(int count, const Dtype* x, const Dtype* target, double ignored,
                           double* totals) {
  double loss = 0, valid = 0;
  CUDA_KERNEL_LOOP(i, count) {
    if (trunc(target[i]) != ignored) {
      loss += log1p(exp(-fabs(x[i]))) - x[i] * (target[i] - (x[i] >= 0));
      valid += 1;
    }
  }
  loss = block_sum(loss);
  valid = block_sum(valid);
  if (threadIdx.x == 0) {
    atomicAdd(totals, loss);
    atomicAdd(totals + 1, valid);
  }
}

// A divisor of 0 means the number of targets that count. totals[1] becomes the divisor.
template <typename Dtype>
__global__ void normalise(double divisor, double* totals, Dtype* loss) {
  totals[1] = divisor ? divisor : fmax(totals[1], 1.0);
  *loss = totals[0] / totals[1];
}

template <typename Dtype>
__global__ void gradient(int count, const Dtype* x, const Dtype* target, double ignored,
                         const double* totals, const Dtype* top_diff, Dtype* diff) {
  const Dtype scale = *top_diff / totals[1];
  CUDA_KERNEL_LOOP(i, count) {
    const Dtype error = x[i] < 0 ? sigmoid(x[i]) - target[i] : (1 - target[i]) - sigmoid(-x[i]);
    diff[i] = trunc(target[i]) == ignored ? 0 : scale * error;
  }
}
