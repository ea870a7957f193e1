// A stand-in for NVIDIA's driver that runs kernels in the emulator, so that the device "cuda" can
// be tested through real pycuda without a GPU. It refuses what the real driver refuses.
#include <cuda.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <cstring>

#include "runtime.h"

namespace {

char primary_context;
pid_t initialised_in = 0;
thread_local int pushed_contexts = 0;
// As on a GPU, a kernel's fault shows in later calls, and lasts until the process ends.
CUresult kernel_fault = CUDA_SUCCESS;

CUresult driver_state() {
  return initialised_in == getpid() ? CUDA_SUCCESS : CUDA_ERROR_NOT_INITIALIZED;
}

CUresult context_state() {
  if (CUresult error = driver_state()) return error;
  return pushed_contexts ? kernel_fault : CUDA_ERROR_INVALID_CONTEXT;
}

CUresult result_of(lk_status status) {
  return status == LK_OK ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

void *pointer(CUdeviceptr address) { return reinterpret_cast<void *>(address); }

}  // namespace

CUresult cuGetErrorString(CUresult error, const char **text) {
  switch (error) {
    case CUDA_ERROR_INVALID_VALUE: *text = "invalid argument"; break;
    case CUDA_ERROR_OUT_OF_MEMORY: *text = "out of memory"; break;
    case CUDA_ERROR_NOT_INITIALIZED: *text = "initialization error"; break;
    case CUDA_ERROR_NO_DEVICE: *text = "no CUDA-capable device is detected"; break;
    case CUDA_ERROR_INVALID_IMAGE: *text = "device kernel image is invalid"; break;
    case CUDA_ERROR_INVALID_CONTEXT: *text = "invalid device context"; break;
    case CUDA_ERROR_NOT_FOUND: *text = "named symbol not found"; break;
    case CUDA_ERROR_ILLEGAL_ADDRESS: *text = "an illegal memory access was encountered"; break;
    case CUDA_ERROR_LAUNCH_FAILED: *text = "unspecified launch failure"; break;
    default: *text = "not supported by the stand-in driver";
  }
  return CUDA_SUCCESS;
}

CUresult cuInit(unsigned) {
  const char *visible = getenv("CUDA_VISIBLE_DEVICES");
  if (visible && visible[0] != '0') return CUDA_ERROR_NO_DEVICE;
  if (!initialised_in) initialised_in = getpid();
  return driver_state();
}

CUresult cuDeviceGetCount(int *count) {
  *count = 1;
  return driver_state();
}

CUresult cuDeviceGet(CUdevice *device, int ordinal) {
  *device = ordinal;
  return ordinal ? CUDA_ERROR_INVALID_VALUE : driver_state();
}

CUresult cuDeviceComputeCapability(int *major, int *minor, CUdevice) {
  *major = 9;
  *minor = 0;
  return driver_state();
}

CUresult cuDeviceTotalMem(size_t *size, CUdevice) {
  *size = size_t{1} << 30;
  return driver_state();
}

CUresult cuDevicePrimaryCtxRetain(CUcontext *context, CUdevice) {
  *context = reinterpret_cast<CUcontext>(&primary_context);
  return driver_state();
}

CUresult cuCtxPushCurrent(CUcontext) {
  if (CUresult error = driver_state()) return error;
  ++pushed_contexts;
  return CUDA_SUCCESS;
}

CUresult cuCtxPopCurrent(CUcontext *context) {
  if (!pushed_contexts) return CUDA_ERROR_INVALID_CONTEXT;
  --pushed_contexts;
  *context = reinterpret_cast<CUcontext>(&primary_context);
  return driver_state();
}

CUresult cuCtxSynchronize() { return context_state(); }

CUresult cuMemAlloc(CUdeviceptr *address, size_t size) {
  if (CUresult error = context_state()) return error;
  if (!size) return CUDA_ERROR_INVALID_VALUE;
  size_t total;
  cuDeviceTotalMem(&total, 0);
  *address = size > total ? 0 : reinterpret_cast<CUdeviceptr>(lk_allocate(size));
  return *address ? CUDA_SUCCESS : CUDA_ERROR_OUT_OF_MEMORY;
}

CUresult cuMemFree(CUdeviceptr address) {
  if (CUresult error = context_state()) return error;
  return result_of(lk_free(pointer(address)));
}

CUresult cuMemcpyHtoD(CUdeviceptr device, const void *host, size_t size) {
  if (CUresult error = context_state()) return error;
  return result_of(lk_write(pointer(device), host, size));
}

CUresult cuMemcpyDtoH(void *host, CUdeviceptr device, size_t size) {
  if (CUresult error = context_state()) return error;
  return result_of(lk_read(host, pointer(device), size));
}

CUresult cuMemcpyDtoD(CUdeviceptr target, CUdeviceptr source, size_t size) {
  if (CUresult error = context_state()) return error;
  return result_of(lk_copy(pointer(target), pointer(source), size));
}

CUresult cuMemsetD8(CUdeviceptr device, unsigned char byte, size_t size) {
  if (CUresult error = context_state()) return error;
  return result_of(lk_fill(pointer(device), byte, size));
}

// The image is what nvcc.py leaves in place of a cubin: the path of an emulator module.
CUresult cuModuleLoadDataEx(CUmodule *module, const void *image, unsigned option_count,
                            CUjit_option *options, void **values) {
  for (unsigned i = 0; i < option_count; ++i) {  // pycuda reads back the length of each log
    if (options[i] == CU_JIT_INFO_LOG_BUFFER_SIZE_BYTES ||
        options[i] == CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES) {
      values[i] = nullptr;
    }
  }
  if (CUresult error = context_state()) return error;
  *module = reinterpret_cast<CUmodule>(lk_load(static_cast<const char *>(image)));
  return *module ? CUDA_SUCCESS : CUDA_ERROR_INVALID_IMAGE;
}

CUresult cuModuleGetFunction(CUfunction *function, CUmodule module, const char *name) {
  if (CUresult error = context_state()) return error;
  const lk_entry *entry = lk_find_entry(reinterpret_cast<lk_module *>(module), name);
  *function = reinterpret_cast<CUfunction>(const_cast<lk_entry *>(entry));
  return entry ? CUDA_SUCCESS : CUDA_ERROR_NOT_FOUND;
}

CUresult cuLaunchKernel(CUfunction function, unsigned grid_x, unsigned grid_y, unsigned grid_z,
                        unsigned block_x, unsigned block_y, unsigned block_z, unsigned shared_size,
                        CUstream, void **, void **extra) {
  if (CUresult error = context_state()) return error;
  if (!extra || extra[0] != CU_LAUNCH_PARAM_BUFFER_POINTER ||
      extra[2] != CU_LAUNCH_PARAM_BUFFER_SIZE) {
    return CUDA_ERROR_INVALID_VALUE;
  }
  const lk_config config = {{grid_x, grid_y, grid_z}, {block_x, block_y, block_z}, shared_size,
                            extra[1], *static_cast<size_t *>(extra[3]), nullptr, 0};
  lk_fault fault;
  const lk_status status = lk_launch(reinterpret_cast<lk_entry *>(function), &config, &fault);
  if (status != LK_FAULT) return result_of(status);
  if (strcmp(fault.code, "out-of-bounds") == 0) {
    kernel_fault = CUDA_ERROR_ILLEGAL_ADDRESS;
  } else {  // a GPU would carry on with wrong values, which a test must not pass on
    fprintf(stderr, "stand-in driver: %s: %s\n", fault.code, fault.detail);
    kernel_fault = CUDA_ERROR_LAUNCH_FAILED;
  }
  return CUDA_SUCCESS;
}
