// Blobs are (outer, groups, inner). `stats` has these four numbers for each group.
#include "../support/gpu.cuh"

enum { kMean, kVariance, kGain, kBend, kStats };

// Where the k-th element of this block's group lies.
__device__ inline int in_group(unsigned k, int inner) {
  return (k / inner * gridDim.x + blockIdx.x) * inner + k % inner;
}

template <typename Dtype>
__global__ void moments(int size, int inner, const Dtype* x, double* stats) {
  double total = 0, squares = 0;
  for (unsigned k = threadIdx.x; k < size; k += blockDim.x) total += x[in_group(k, inner)];
  const double mean = block_sum(total) / size;
  for (unsigned k = threadIdx.x; k < size; k += blockDim.x) {
    const double centred = x[in_group(k, inner)] - mean;
    squares += centred * centred;
  }
  squares = block_sum(squares);
  if (threadIdx.x == 0) {
    stats[blockIdx.x * kStats + kMean] = mean;
    stats[blockIdx.x * kStats + kVariance] = squares / size;
  }
}

// Takes the mean and variance from the running sums if `stored`, and otherwise adds them in.
template <typename Dtype>
__global__ void batch_norm_gains(int groups, bool stored, double fraction, double unbias,
                                 double eps, Dtype* means, Dtype* variances, Dtype* weight,
                                 double* stats) {
  CUDA_KERNEL_LOOP(g, groups) {
    double* own = stats + g * kStats;
    if (stored) {
      const double share = *weight ? 1.0 / *weight : 0;
      own[kMean] = means[g] * share;
      own[kVariance] = variances[g] * share;
    } else {
      means[g] = fraction * means[g] + own[kMean];
      variances[g] = fraction * variances[g] + unbias * own[kVariance];
      if (g == 0) *weight = fraction * *weight + 1;
    }
    own[kBend] = 1 / (own[kVariance] + eps);
    own[kGain] = sqrt(own[kBend]);
  }
}

__global__ void mvn_gains(int groups, bool normalize, double eps, double* stats) {
  CUDA_KERNEL_LOOP(g, groups) {
    double* own = stats + g * kStats;
    const double deviation = sqrt(own[kVariance]);
    own[kGain] = normalize ? 1 / (deviation + eps) : 1;
    own[kBend] = normalize && deviation > 0 ? own[kGain] / deviation : 0;
  }
}

template <typename Dtype>
__global__ void standardise(int count, int groups, int inner, bool centre, const double* stats,
                            const Dtype* x, Dtype* y) {
  CUDA_KERNEL_LOOP(i, count) {
    const double* own = stats + i / inner % groups * kStats;
    y[i] = (x[i] - (centre ? own[kMean] : 0)) * own[kGain];
  }
}

template <typename Dtype>
__global__ void gradient(int size, int inner, const double* stats, const Dtype* x, const Dtype* dy,
                         Dtype* dx) {
  const double* own = stats + blockIdx.x * kStats;
  const double mean = own[kMean], gain = own[kGain];
  double total = 0, product = 0;
  for (unsigned k = threadIdx.x; k < size; k += blockDim.x) {
    const int i = in_group(k, inner);
    total += dy[i];
    product += dy[i] * (x[i] - mean);
  }
  const double level = block_sum(total) / size, tilt = own[kBend] * block_sum(product) / size;
  for (unsigned k = threadIdx.x; k < size; k += blockDim.x) {
    const int i = in_group(k, inner);
    dx[i] = gain * (dy[i] - level - tilt * (x[i] - mean));
  }
}
