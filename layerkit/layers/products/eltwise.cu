template <typename Dtype>
__global__ void challenge(int count, const Dtype* x, int number, Dtype* best, int* winner) {
  CUDA_KERNEL_LOOP(i, count) {
    if (number == 1 || x[i] > best[i] || x[i] != x[i]) {  // the second bottom goes first
      best[i] = x[i];
      winner[i] = number;
    }
  }
}

template <typename Dtype>
__global__ void to_winner(int count, const Dtype* dy, const int* winner, int number, Dtype* dx) {
  CUDA_KERNEL_LOOP(i, count) dx[i] = winner[i] == number ? dy[i] : 0;
}
