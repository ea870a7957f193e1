// What Caffe and CUDA's runtime do on a GPU. Only the tests named Fails* fail.
#include "caffe/blob.hpp"
#include "caffe/test/test_caffe_main.hpp"
#include "caffe/util/math_functions.hpp"

namespace caffe {

__global__ void Double(float* y) { y[threadIdx.x] *= 2; }

struct Gpu : GPUDeviceTest<float> {
  Gpu() { caffe_set(2, 1.f, blob.mutable_cpu_data()), caffe_set(2, 3.f, blob.mutable_cpu_diff()); }
  Blob<float> blob{1, 1, 1, 2};
  float pageable[2] = {};
};
using Fails = Gpu;

TEST_F(Gpu, ABlobsArithmeticLeavesItsHeadThere) {
  Blob<float> copy(blob.shape());
  float* y = copy.mutable_gpu_data();
  copy.CopyFrom(blob), copy.CopyFrom(blob, true), copy.scale_data(5), copy.Update();
  EXPECT_EQ(copy.asum_data() + copy.sumsq_data(), 12);
  Double<<<1, 2>>>(y);
  EXPECT_EQ(copy.cpu_data()[1], 4);
}

TEST_F(Gpu, AxpbyScalesFirst) {
  caffe_gpu_axpby(2, 2.f, blob.gpu_data(), 3.f, blob.mutable_gpu_data());
  EXPECT_EQ(blob.cpu_data()[0], 9);
}

TEST_F(Gpu, ABlobsHostMemoryIsPinned) {
  caffe_gpu_mul(2, blob.cpu_diff(), blob.gpu_data(), blob.mutable_gpu_data());
  EXPECT_EQ(blob.cpu_data()[0], 3);
}

TEST_F(Gpu, RefusesWhatCudaWould) {
  float* y = blob.mutable_gpu_data();
  EXPECT_DEATH(caffe_gpu_add(0, y, y, y), "invalid configuration");
  EXPECT_DEATH(caffe_gpu_memset(8, 0, pageable), R"(error == cudaSuccess \(1 vs. 0\))");
  EXPECT_DEATH(caffe_gpu_rng_gaussian(1, 0.f, 1.f, y), "pairs");
  EXPECT_EQ(cudaMemcpy(y, pageable, 8, cudaMemcpyDeviceToHost), cudaErrorInvalidValue);
  EXPECT_EQ(cudaSetDevice(1), cudaErrorInvalidDevice);
  EXPECT_EQ(cudaGetLastError(), cudaErrorInvalidDevice);
  EXPECT_EQ(cudaPeekAtLastError(), cudaSuccess);
  caffe_gpu_set(0, 0.f, y), caffe_gpu_scal(0, 2.f, y);
}

TEST_F(Gpu, OtherMemory) {
  float *managed, *rows;
  size_t pitch;
  CUDA_CHECK(cudaMallocManaged(&managed, 8));
  CUDA_CHECK(cudaMallocPitch(&rows, &pitch, 4, 2));
  CUDA_CHECK(cudaMemcpy2D(rows, pitch, blob.gpu_diff(), 4, 4, 2, cudaMemcpyDeviceToDevice));
  CUDA_CHECK(cudaMemcpy2D(managed, 4, rows, pitch, 4, 2, cudaMemcpyDeviceToHost));
  Double<<<1, 2>>>(managed);
  EXPECT_EQ(managed[1], 6);
  CUDA_CHECK(cudaFree(managed));
}

TEST_F(Gpu, Properties) {
  cudaDeviceProp gpu;
  CUDA_CHECK(cudaGetDeviceProperties(&gpu, 0));
  EXPECT_STREQ(gpu.name, "layerkit's emulator");
  EXPECT_TRUE(gpu.maxThreadsDim[2] == 64 && gpu.major == 9 && gpu.totalGlobalMem > 0);
}

TEST_F(Fails, OnPageableMemory) { caffe_gpu_scal(2, 2.f, pageable); }
TEST_F(Fails, WithNoCheck) { Double<<<0, 1>>>(pageable); }  // unchecked
TEST_F(Fails, WithACheck) {
  Double<<<0, 1>>>(pageable);
  CUDA_POST_KERNEL_CHECK;
}
TEST(AfterThose, NoErrorIsLeft) { CUDA_POST_KERNEL_CHECK; }

}  // namespace caffe
