// What the emulator says of itself as a GPU.
#pragma once
#include <limits.h>
#include <unistd.h>

#include "api.h"

namespace layerkit {

// The limits are those that the emulator enforces, and the rest is as on an H100.
inline cudaDeviceProp emulated_properties() {
  cudaDeviceProp gpu = {};
  strcpy(gpu.name, "layerkit's emulator");
  gpu.totalGlobalMem = size_t(sysconf(_SC_PHYS_PAGES)) * getpagesize();
  gpu.sharedMemPerBlock = 48 << 10, gpu.totalConstMem = 64 << 10, gpu.regsPerBlock = 64 << 10;
  gpu.major = 9, gpu.warpSize = 32, gpu.multiProcessorCount = 1, gpu.clockRate = 1980000;
  gpu.maxThreadsPerBlock = 1024, gpu.maxThreadsPerMultiProcessor = 2048;
  gpu.maxThreadsDim[0] = gpu.maxThreadsDim[1] = 1024, gpu.maxThreadsDim[2] = 64;
  gpu.maxGridSize[0] = INT_MAX, gpu.maxGridSize[1] = gpu.maxGridSize[2] = 65535;
  return gpu;
}

// Calls `visit` with each of CUDA's attributes, and the member that holds it.
template <class Visit>
void for_each_attribute(cudaDeviceProp& gpu, Visit visit) {
  for (int axis = 0; axis < 3; ++axis) {
    visit(cudaDeviceAttr(cudaDevAttrMaxBlockDimX + axis), gpu.maxThreadsDim[axis]);
    visit(cudaDeviceAttr(cudaDevAttrMaxGridDimX + axis), gpu.maxGridSize[axis]);
  }
  visit(cudaDevAttrMaxThreadsPerBlock, gpu.maxThreadsPerBlock);
  visit(cudaDevAttrMaxSharedMemoryPerBlock, gpu.sharedMemPerBlock);
  visit(cudaDevAttrTotalConstantMemory, gpu.totalConstMem);
  visit(cudaDevAttrWarpSize, gpu.warpSize);
  visit(cudaDevAttrMaxRegistersPerBlock, gpu.regsPerBlock);
  visit(cudaDevAttrClockRate, gpu.clockRate);
  visit(cudaDevAttrMultiProcessorCount, gpu.multiProcessorCount);
  visit(cudaDevAttrMaxThreadsPerMultiProcessor, gpu.maxThreadsPerMultiProcessor);
  visit(cudaDevAttrComputeCapabilityMajor, gpu.major);
  visit(cudaDevAttrComputeCapabilityMinor, gpu.minor);
}

}  // namespace layerkit
