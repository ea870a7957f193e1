// Blobs are (outer, classes, inner). Where inner is large, a thread for each position reads
// coalesced. Where it is small, a block shares one position's classes.
#include "../support/gpu.cuh"

struct Team {
  bool is_block;
  int inner, position, first, step, offset;

  __device__ Team(bool by_block, int classes, int inner_size)
      : is_block(by_block), inner(inner_size) {
    position = by_block ? blockIdx.x : blockIdx.x * blockDim.x + threadIdx.x;
    first = by_block ? threadIdx.x : 0;
    step = by_block ? blockDim.x : 1;
    offset = position / inner * classes * inner + position % inner;
  }

  __device__ int at(int c) const { return offset + c * inner; }

  template <typename T, typename Operation>
  __device__ T reduce(T value, Operation combine) const {
    return is_block ? block_reduce(value, combine) : value;
  }
};

template <typename Dtype>
__global__ void softmax(bool by_block, int positions, int classes, int inner, const Dtype* x,
                        Dtype* prob) {
  const Team team(by_block, classes, inner);
  if (team.position >= positions) return;
  Dtype largest = x[team.at(0)];
  for (int c = team.first; c < classes; c += team.step) largest = Larger()(largest, x[team.at(c)]);
  largest = team.reduce(largest, Larger());
  double total = 0;
  for (int c = team.first; c < classes; c += team.step) {
    total += prob[team.at(c)] = exp(x[team.at(c)] - largest);
  }
  const Dtype divisor = team.reduce(total, Add());
  for (int c = team.first; c < classes; c += team.step) prob[team.at(c)] /= divisor;
}

template <typename Dtype>
__global__ void softmax_gradient(bool by_block, int positions, int classes, int inner,
                                 const Dtype* prob, const Dtype* dy, Dtype* dx) {
  const Team team(by_block, classes, inner);
  if (team.position >= positions) return;
  double total = 0;
  for (int c = team.first; c < classes; c += team.step) total += prob[team.at(c)] * dy[team.at(c)];
  const Dtype mean = team.reduce(total, Add());
  for (int c = team.first; c < classes; c += team.step) {
    dx[team.at(c)] = prob[team.at(c)] * (dy[team.at(c)] - mean);
  }
}
