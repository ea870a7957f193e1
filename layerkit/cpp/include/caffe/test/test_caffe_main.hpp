// The dtypes and devices that Caffe's tests run on.
#pragma once
#include "caffe/common.hpp"
#include "gtest/gtest.h"

#define CUDA_TEST_DEVICE -1
#define CMAKE_SOURCE_DIR "src/"
#define CMAKE_EXT ""
#define EXAMPLES_SOURCE_DIR "examples/"
#define ABS_TEST_DATA_DIR "src/caffe/test/test_data"

using std::cout, std::endl;

namespace caffe {

// Tests read it only to leave out the GPUs of before 2010.
__attribute__((weak)) cudaDeviceProp CAFFE_TEST_CUDA_PROP = layerkit::emulated_properties();

template <typename T>
struct CPUDevice {
  using Dtype = T;
  static const Caffe::Brew device = Caffe::CPU;
};

template <typename T>
struct GPUDevice {
  using Dtype = T;
  static const Caffe::Brew device = Caffe::GPU;
};

template <typename TypeParam>
struct MultiDeviceTest : testing::Test {
  using Dtype = typename TypeParam::Dtype;
  MultiDeviceTest() { Caffe::set_mode(TypeParam::device); }
};

template <typename Dtype>
struct CPUDeviceTest : MultiDeviceTest<CPUDevice<Dtype>> {};
template <typename Dtype>
struct GPUDeviceTest : MultiDeviceTest<GPUDevice<Dtype>> {};

using FloatCPU = CPUDevice<float>;
using DoubleCPU = CPUDevice<double>;
using FloatGPU = GPUDevice<float>;
using DoubleGPU = GPUDevice<double>;
using TestDtypes = testing::Types<float, double>;
using TestDtypesAndDevices = testing::Types<FloatCPU, DoubleCPU, FloatGPU, DoubleGPU>;

}  // namespace caffe
