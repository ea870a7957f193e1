// A mock of CUDA's runtime, for nvcc's own objects. The device's memory is the host's, and kernels
// do not run. It keeps these rules of CUDA: a failure is the last error until cudaGetLastError
// takes it; a launch needs a grid and at most 1024 threads; only writable pages can be pinned; and
// an event must come from cudaEventCreate.
#include <cuda_runtime_api.h>
#include <fcntl.h>
#include <unistd.h>

#include <cstdlib>
#include <cstring>
#include <set>

struct CUevent_st {
  int mark = 1701;
};

namespace {

cudaError_t last_error;
dim3 next_grid, next_block;
std::set<const void*> pinned;

cudaError_t require(bool holds, cudaError_t error = cudaErrorInvalidValue) {
  return holds ? cudaSuccess : last_error = error;
}

// The kernel says so, where a store of our own would trap.
bool is_writable(void* address) {
  int ends[2];
  if (pipe(ends)) abort();
  bool can = write(ends[1], address, 1) == 1 && read(ends[0], address, 1) == 1;
  return close(ends[0]), close(ends[1]), can;
}

}  // namespace

extern "C" {

cudaError_t cudaMalloc(void** address, size_t size) { return require(*address = malloc(size)); }
cudaError_t cudaFree(void* address) { return free(address), cudaSuccess; }
cudaError_t cudaMemset(void* address, int byte, size_t size) {
  return memset(address, byte, size), cudaSuccess;
}
cudaError_t cudaMemcpy(void* target, const void* source, size_t size, cudaMemcpyKind) {
  return memcpy(target, source, size), cudaSuccess;
}
cudaError_t cudaHostRegister(void* address, size_t, unsigned) {
  return require(is_writable(address) && pinned.insert(address).second);
}
cudaError_t cudaHostUnregister(void* address) { return require(pinned.erase(address)); }
bool mock_is_pinned(const void* address) { return pinned.count(address); }

cudaError_t cudaEventCreate(cudaEvent_t* event) { return *event = new CUevent_st, cudaSuccess; }
cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t) {
  return require(event && event->mark == CUevent_st().mark);
}

cudaError_t cudaGetDeviceProperties(cudaDeviceProp* properties, int) {
  return strcpy((*properties = {}).name, "mock"), cudaSuccess;
}
cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr attribute, int) {
  return *value = attribute == cudaDevAttrMultiProcessorCount ? 132 : 1, cudaSuccess;
}
cudaError_t cudaMemGetInfo(size_t* free, size_t* total) { return *free = *total = 1, cudaSuccess; }

cudaError_t cudaDeviceSynchronize() { return cudaSuccess; }
cudaError_t cudaPeekAtLastError() { return last_error; }
cudaError_t cudaGetLastError() {
  cudaError_t error = last_error;
  return last_error = cudaSuccess, error;
}
const char* cudaGetErrorString(cudaError_t error) {
  return error == cudaErrorInvalidConfiguration ? "invalid configuration" : "invalid argument";
}

// What nvcc's own code calls, to load a file's kernels and to launch one.
void* __cudaRegisterFatBinary(void* image) { return image; }
void __cudaRegisterFatBinaryEnd() {}
void __cudaUnregisterFatBinary() {}
void __cudaRegisterFunction() {}
void __cudaRegisterVar() {}
bool __cudaInitModule() { return true; }
unsigned __cudaPushCallConfiguration(dim3 grid, dim3 block) {
  return next_grid = grid, next_block = block, 0;
}
cudaError_t __cudaPopCallConfiguration() { return cudaSuccess; }
cudaError_t __cudaGetKernel(void** kernel, void* code) { return *kernel = code, cudaSuccess; }
cudaError_t __cudaLaunchKernel() {
  return require(next_grid.x && next_block.x <= 1024, cudaErrorInvalidConfiguration);
}
cudaError_t cudaLaunchKernel(const void*, dim3, dim3, void**, size_t, cudaStream_t) {
  return __cudaLaunchKernel();  // its name until CUDA 13
}
}
