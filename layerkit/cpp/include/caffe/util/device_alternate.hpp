// Caffe's macros for CUDA. STUB_GPU is empty, since the linker's stubs serve for it.
#pragma once

#ifdef CPU_ONLY  // then the layer is built again, with the emulator
#define NO_GPU ::layerkit::refuse_without_gpu("it says NO_GPU"), LOG(FATAL) << ""
#else
#define NO_GPU LOG(FATAL) << "This needs a GPU"
#endif
#define STUB_GPU(Class)
#define STUB_GPU_FORWARD(Class, name)
#define STUB_GPU_BACKWARD(Class, name)

#define CUDA_CHECK(call)                                                            \
  do {                                                                              \
    cudaError_t layerkit_error = (call);                                            \
    LAYERKIT_CHECK(int(layerkit_error), 0, ::std::equal_to, "error == cudaSuccess") \
        << #call " failed: " << cudaGetErrorString(layerkit_error);                 \
  } while (0)
#define CUDA_POST_KERNEL_CHECK CUDA_CHECK(cudaPeekAtLastError())
#define CUBLAS_CHECK(call) CHECK_EQ(call, CUBLAS_STATUS_SUCCESS)
#define CURAND_CHECK(call) CHECK_EQ(call, CURAND_STATUS_SUCCESS)

#define CUDA_KERNEL_LOOP(i, n) \
  for (int i = threadIdx.x + blockDim.x * blockIdx.x; i < (n); i += gridDim.x * blockDim.x)

namespace caffe {

const int CAFFE_CUDA_NUM_THREADS = 512;

inline int CAFFE_GET_BLOCKS(int threads) {
  return threads > 0 ? (threads - 1) / CAFFE_CUDA_NUM_THREADS + 1 : 0;
}

}  // namespace caffe
