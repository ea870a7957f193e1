// Planted bugs, launched on 2 blocks of 64 threads with arrays of n = 128 elements.
// A comment at the end of a line names the kernels whose report should give that line.
#include <algorithm>
#define T ((int)threadIdx.x)
#define I ((int)(blockIdx.x * blockDim.x + threadIdx.x))
__device__ float total;
__device__ __forceinline__ void store(float* values, int index) {
  values[index] = 1;  // helper_overrun shared_overrun_by_pointer
}
__device__ __noinline__ void fill(float* values, int count) {
  for (int i = 0; i < count; ++i) values[i] = 1;  // long_local_overrun
}
__device__ int descend(int depth) { return depth ? descend(depth + 1) + 1 : 0; }  // recursion
__device__ float positive(float value) { if (value > 0) return value; }  // no_return

__global__ void right(int n, float* x, float* y) { y[I] = x[I]; }

__global__ void missing_atomic(int n, float* x, float* y) {
  y[I % 4] += x[I];  // missing_atomic
}
__global__ void missing_atomic_on_zeros(int n, float* x, float* y) {
  y[0] += 0 * x[I];  // missing_atomic_on_zeros
}
__global__ void across_blocks(int n, float* x, float* y) {
  if (T == 0) y[0] += x[I];  // across_blocks
}
__global__ void two_writers(int n, float* x, float* y) {
  y[I / 2] = x[I];  // two_writers
}
__global__ void same_then_different(int n, float* x, float* y) {
  y[0] = 7;
  if (I == 127) y[0] = 8;  // same_then_different
}
__global__ void read_before_barrier(int n, float* x, float* y) {
  __shared__ float tile[64];
  tile[T] = x[I];  // other:read_before_barrier
  y[I] = tile[T ? T - 1 : 0];  // read_before_barrier
}
__global__ void write_before_barrier(int n, float* x, float* y) {
  __shared__ float tile[64];
  tile[T] = x[I];
  __syncthreads();
  float last = tile[63];  // other:write_before_barrier
  tile[T] = 2 * last;  // write_before_barrier
}
__global__ void zero_then_add(int n, float* x, float* y) {
  if (I == 0) y[0] = 0;  // other:zero_then_add
  __syncthreads();
  atomicAdd(y, x[I]);  // zero_then_add
}
__global__ void syncwarp_across_warps(int n, float* x, float* y) {
  __shared__ float tile[64];
  tile[T] = x[I];
  __syncwarp();
  y[I] = tile[63 - T];  // syncwarp_across_warps
}
__global__ void syncwarp_of_half(int n, float* x, float* y) {
  __shared__ float tile[64];
  tile[T] = x[I];
  __syncwarp(T & 16 ? 0xffff0000 : 0xffff);
  y[I] = tile[T ^ 16];  // syncwarp_of_half
}
__global__ void missing_fence(int n, float* x, float* y) {
  if (T) return;
  y[1 + blockIdx.x] = x[I];
  if (atomicAdd(y, 1) == 1) y[3] = y[1];  // missing_fence
}
__global__ void global_race(int n, float* x, float* y) {
  total += x[I];  // global_race
}
__global__ void divergent_barrier(int n, float* x, float* y) {
  if (T < 32) {
    __syncthreads();  // other:divergent_barrier
  } else {
    __syncthreads();  // divergent_barrier
  }
}
__global__ void deadlocked_shuffle(int n, float* x, float* y) {
  if (T < 16) y[I] = __shfl_sync(0xffffffff, x[I], 0);  // deadlocked_shuffle
  __syncthreads();  // other:deadlocked_shuffle
}
__global__ void not_in_mask(int n, float* x, float* y) {
  y[I] = __shfl_sync(0xffff, x[I], 0);  // not_in_mask
}

__global__ void write_past(int n, float* x, float* y) {
  y[I + 1] = x[I];  // write_past
}
__global__ void read_before(int n, float* x, float* y) {
  y[I] = x[I - 1];  // read_before
}
__global__ void far_past(int n, float* x, float* y) {
  y[I] = x[100000];  // far_past
}
__global__ void helper_overrun(int n, float* x, float* y) { store(y, I + 1); }
struct Boxed {
  float value;
};
__device__ Boxed same(Boxed boxed) { return boxed; }
__global__ void overrun_by_a_call(int n, float* x, float* y) {
  ((Boxed*)y)[I + 1] = same(((Boxed*)x)[I]);  // overrun_by_a_call
}
__global__ void atomic_overrun(int n, float* x, float* y) {
  atomicAdd(y + n, 1);  // atomic_overrun
}
__global__ void library_overrun(int n, float* x, float* y) {
  y[I] = std::max(x[I], x[I + 1]);  // library_overrun
}
__global__ void memcpy_overrun(int n, float* x, float* y) {
  if (I == 0) memcpy(y + 1, x, n * sizeof(float));  // memcpy_overrun
}
__global__ void shared_overrun(int n, float* x, float* y) {
  __shared__ float tile[8][8];
  tile[0][T] = x[I];  // shared_overrun
}
__global__ void shared_overrun_by_pointer(int n, float* x, float* y) {
  __shared__ float before[64], tile[64], after[64];
  before[T] = after[T] = 0;
  store(tile, T + 1);
}
__global__ void no_dynamic_shared(int n, float* x, float* y) {
  extern __shared__ float tile[];
  tile[T] = x[I];  // no_dynamic_shared
}
__global__ void local_overrun(int n, float* x, float* y) {
  float window[4] = {};
  y[I] = window[T - 1];  // local_overrun
}
__global__ void long_local_overrun(int n, float* x, float* y) {
  float window[4];
  fill(window, n);
}
__global__ void short_local_overrun(int n, float* x, float* y) {
  float window[6];
  fill(window, 7);
}  // short_local_overrun
__global__ void null_pointer(int n, float* x, float* y) {
  float* nowhere = n ? nullptr : y;
  nowhere[I] = 1;  // null_pointer
}
__global__ void wild_pointer(int n, float* x, float* y) {
  y[I] = x[(long long)n << 50];  // wild_pointer
}
__global__ void wild_call(int n, float* x, float* y) {
  y[I] = strlen((const char*)(long long)n);
}
__global__ void misaligned(int n, float* x, float* y) {
  if (I == 0) *(float4*)y = *(float4*)(x + 1);  // misaligned
}
__global__ void division_by_zero(int n, float* x, float* y) {
  y[I] = n / T;  // division_by_zero
}
__global__ void division_overflow(int n, float* x, float* y) {
  y[I] = (INT_MIN + T) / (127 - n);  // division_overflow
}
__global__ void recursion(int n, float* x, float* y) { y[I] = descend(n); }
__global__ void failed_assert(int n, float* x, float* y) {
  assert(I < 100);  // failed_assert
}
__global__ void trap(int n, float* x, float* y) {
  __trap();  // trap
}

__global__ void unwritten_shared(int n, float* x, float* y) {
  __shared__ float tile[64];
  if (T < 60) tile[T] = x[I];
  __syncthreads();
  y[I] = tile[T];  // unwritten_shared
}
__global__ void never_written_shared(int n, float* x, float* y) {
  __shared__ float sum;
  y[I] = sum;  // never_written_shared
}
__global__ void shared_of_another_block(int n, float* x, float* y) {
  __shared__ float sum;
  if (I == 0) sum = 0;
  __syncthreads();
  atomicAdd(&sum, x[I]);  // shared_of_another_block
}
__global__ void no_return(int n, float* x, float* y) { y[I] = positive(-x[I]); }
