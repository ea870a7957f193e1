// Caffe's SyncedMemory: values on the host and on the device, copied when the other side asks.
// It also notes each pass's reads and writes, so that Python copies only what that pass needs.
#include "runtime.hpp"

namespace layerkit {

const Device* device;
bool (*is_on_device)(const void*);
bool (*kernels_can_reach)(const void*);
Trace failed_cuda_call;

static const Device& gpu() {
  if (!device) refuse_without_gpu("it uses the GPU's memory");
  return *device;
}

static void require(cudaError_t error) {
  if (error) refuse(std::string("CUDA failed: ") + device->describe(error));
}

void copy_anywhere(void* target, const void* source, size_t size) {
  if (size) require(gpu().copy(target, source, size, cudaMemcpyDefault));
}

void require_device(const void* address) {
  if (kernels_can_reach && !kernels_can_reach(address))
    crash("out-of-bounds",
          "gives a caffe_gpu function memory that a GPU cannot reach, such as a vector's. Put the "
          "values in a Blob, and pass its gpu_data()");
}

cudaError_t finish_kernels() {
  if (!device) return cudaSuccess;
  cudaError_t error = device->synchronize();
  if (error / 100 == cudaErrorIllegalAddress / 100)  // CUDA's 700s are the faults of kernels
    crash(error == cudaErrorIllegalAddress ? "out-of-bounds" : "crash",
          "a kernel failed (%s). Run on cuda-emulated to see the line", device->describe(error));
  return device->take_error();
}

void finish_or_refuse() {
  cudaError_t error = finish_kernels();
  if (!error) return;
  std::string text = "a launch or a call of CUDA failed, and nothing checked it: ";
  throw Refusal{text + device->describe(error), "", 0, failed_cuda_call};
}

// For a call of our own that may fail, whose error the layer must not find.
template <class Call>
static void unnoticed(Call call) {
  bool had_error = device->peek_at_error();
  if (call() && !had_error) device->take_error();
}

}  // namespace layerkit

namespace caffe {

using layerkit::device;

SyncedMemory::SyncedMemory(size_t size, size_t element_size)
    : size_(size), element_size_(element_size) {}

SyncedMemory::~SyncedMemory() { release_host(), release_device(); }

const void* SyncedMemory::cpu_data() {
  touch(READ);
  if (!host_) allocate_host(false);
  if (owns_host_ && device && layerkit::on_gpu() && size_ && !is_pinned_) pin_host();
  if (head_ == HEAD_AT_GPU) layerkit::copy_anywhere(host_, device_, size_), head_ = SYNCED;
  if (head_ == UNINITIALIZED) head_ = HEAD_AT_CPU;
  return host_;
}

const void* SyncedMemory::gpu_data() {
  touch(READ);
  if (!device_ && size_) {
    layerkit::require(layerkit::gpu().allocate(&device_, size_));
    owns_device_ = true;
  }
  if (head_ == UNINITIALIZED && size_) layerkit::require(device->fill(device_, 0, size_));
  if (head_ == UNINITIALIZED) head_ = HEAD_AT_GPU;
  if (head_ == HEAD_AT_CPU) layerkit::copy_anywhere(device_, host_, size_), head_ = SYNCED;
  return device_;
}

void* SyncedMemory::mutable_cpu_data() {
  touch(WRITE), cpu_data(), head_ = HEAD_AT_CPU;
  return host_;
}

void* SyncedMemory::mutable_gpu_data() {
  touch(WRITE), gpu_data(), head_ = HEAD_AT_GPU;
  return device_;
}

void SyncedMemory::set_cpu_data(void* data) {
  CHECK(data);
  touch(WRITE);
  if (data != host_) release_host();
  host_ = data, head_ = HEAD_AT_CPU;
}

void SyncedMemory::set_gpu_data(void* data) {
  CHECK(data);
  touch(WRITE);
  if (data != device_) release_device();
  device_ = data, head_ = HEAD_AT_GPU;
}

void SyncedMemory::async_gpu_push(const cudaStream_t&) {
  CHECK(head_ == HEAD_AT_CPU) << "the latest values are not on the host";
  gpu_data();
}

// Caffe's host memory is pinned, and some kernels count on being able to use it. CUDA pins only
// pages that may be written, so a lock is lifted meanwhile.
void SyncedMemory::pin_host() {
  Access before = access;
  allow(WRITE);
  layerkit::unnoticed([&] { return device->pin(host_, size_, 0); });
  allow(before);
  is_pinned_ = true;
}

// A large storage is copied only for the kinds of pass that use it. For the others it is locked, so
// that a pointer which the layer has kept traps, and so does a write through a const one.
void SyncedMemory::lend(int pass, bool on_demand) {
  if (need_) return;  // for two blobs that share it
  head_ = HEAD_AT_CPU, is_written = !on_demand;
  if (!on_demand) return;
  need_ = needs_ + pass, is_fetched_ = false;
  allow(*need_);
  if (*need_) touch(*need_);
}

void SyncedMemory::touch(Access needed) {
  is_written |= needed == WRITE;
  if (!std::exchange(is_fetched_, true)) layerkit::ask({{layerkit::FETCH, side}});
  if (need_) *need_ = std::max(*need_, needed);
  allow(std::max(access, needed));
}

void SyncedMemory::take_back() {
  side = NO_SIDE, need_ = nullptr, is_fetched_ = true, is_written = false;
}

void SyncedMemory::allow(Access value) {
  if (value != std::exchange(access, value)) layerkit::protect(host_, size_, value);
}

const void* SyncedMemory::shared_with_python() {
  if (!owns_host_ || !layerkit::block_near(host_)) allocate_host(true);
  return host_;
}

// Keeps the values that there were.
void SyncedMemory::allocate_host(bool is_shared) {
  void* values = layerkit::allocate(size_, is_shared ? layerkit::SHARED_BLOB : layerkit::BLOB);
  if (!values) throw std::bad_alloc();
  if (layerkit::Block* block = layerkit::block_near(values))
    block->owner = this, block->element_size = element_size_;
  host_ ? memcpy(values, host_, size_) : memset(values, 0, size_);
  release_host();
  host_ = values, owns_host_ = true;
}

void SyncedMemory::release_host() {
  allow(WRITE);
  if (std::exchange(is_pinned_, false)) layerkit::unnoticed([&] { return device->unpin(host_); });
  if (std::exchange(owns_host_, false)) layerkit::release(host_);
}

void SyncedMemory::release_device() {
  if (std::exchange(owns_device_, false)) device->release(device_);
}

}  // namespace caffe
