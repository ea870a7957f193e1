// Device functions that several layers share.

struct Add {
  template <typename T>
  __device__ T operator()(T a, T b) const {
    return a + b;
  }
};

struct Larger {
  template <typename T>
  __device__ T operator()(T a, T b) const {
    return b > a ? b : a;
  }
};

// Combines one value from each thread, and gives all of them the result. The block is whole warps.
template <typename T, typename Operation>
__device__ T block_reduce(T value, Operation combine) {
  __shared__ T of_warp[32];
  for (int distance = 16; distance > 0; distance /= 2) {
    value = combine(value, __shfl_xor_sync(0xffffffffu, value, distance));
  }
  if (blockDim.x == 32) return value;
  __syncthreads();  // an earlier reduction may still be reading
  if (threadIdx.x % 32 == 0) of_warp[threadIdx.x / 32] = value;
  __syncthreads();
  value = of_warp[0];
  for (unsigned warp = 1; warp < blockDim.x / 32; ++warp) value = combine(value, of_warp[warp]);
  return value;
}

template <typename T>
__device__ T block_sum(T value) {
  return block_reduce(value, Add());
}

template <typename T>
__device__ T sigmoid(T x) {
  return 1 / (1 + exp(-x));
}

// Unlike y (1 - y), this keeps its precision where y rounds to 1.
template <typename T>
__device__ T sigmoid_slope(T x) {
  const T small = exp(-fabs(x));
  return small / ((1 + small) * (1 + small));
}

template <typename T>
__device__ T tanh_slope(T x) {
  return 4 * sigmoid_slope(2 * x);
}

// The same numbers as `uniform` in counter_rng.py.
__device__ inline double uniform(unsigned long long seed, int position) {
  unsigned long long z = seed + position * 0x9E3779B97F4A7C15ull;
  z = (z ^ (z >> 30)) * 0xBF58476D1CE4E5B9ull;
  z = (z ^ (z >> 27)) * 0x94D049BB133111EBull;
  return ((z ^ (z >> 31)) >> 11) / 9007199254740992.0;
}
