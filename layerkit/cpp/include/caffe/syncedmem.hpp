// Caffe's memory on the host. SyncedMemory itself is in the prelude.
#pragma once
#include "caffe/common.hpp"

namespace caffe {

// Pinned in GPU mode, where the caller has a flag by which to free it.
inline void CaffeMallocHost(void** address, size_t size, bool* is_pinned = nullptr) {
  if (is_pinned) *is_pinned = Caffe::mode() == Caffe::GPU;
  if (is_pinned && *is_pinned) {
    CUDA_CHECK(cudaMallocHost(address, size));
  } else {
    *address = operator new(size);
  }
}

inline void CaffeFreeHost(void* address, bool is_pinned = false) {
  if (!is_pinned) return operator delete(address);
  CUDA_CHECK(cudaFreeHost(address));
}

}  // namespace caffe
