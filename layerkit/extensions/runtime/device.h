// What torch asks of a kind of device, but for its operators: memory, streams and generators.
#pragma once
#include <ATen/CPUGeneratorImpl.h>
#include <ATen/detail/CUDAHooksInterface.h>
#include <c10/core/impl/DeviceGuardImplInterface.h>
#include <cudart/definitions.h>

#include <mutex>

#include "operators.h"

namespace device {

using c10::Device;
using c10::DeviceIndex;
using c10::Stream;
using operators::GPU;

// Each tensor is an allocation of the emulator's: far from the others, and NaN until written.
struct Memory : c10::Allocator {
  static void release(void* address) { lk_free(address); }
  c10::DataPtr allocate(size_t size) override {
    void* address = size ? lk_allocate(size) : nullptr;
    TORCH_CHECK_WITH(OutOfMemoryError, address || !size, "CUDA out of memory, for ", size, " bytes");
    return {address, address, release, GPU};
  }
  c10::DeleterFnPtr raw_deleter() const override { return release; }
  void copy_data(void* target, const void* source, size_t size) const override {
    lk_copy(target, source, size);
  }
};

struct PinnedMemory : c10::Allocator {
  static inline std::mutex turn;  // a DataLoader pins in a thread of its own
  static void release(void* address) {
    std::lock_guard lock(turn);
    cudaFreeHost(address);
  }
  c10::DataPtr allocate(size_t size) override {
    void* address;
    std::lock_guard lock(turn);
    cudaMallocHost(&address, size);
    return {address, address, release, c10::kCPU};
  }
  void copy_data(void* target, const void* source, size_t size) const override {
    default_copy_data(target, source, size);
  }
};

// One device with one stream, whose work is done by the time that it has been asked for.
struct Guard : c10::impl::DeviceGuardImplInterface {
  c10::DeviceType type() const override { return c10::kCUDA; }
  DeviceIndex deviceCount() const noexcept override { return 1; }
  Device getDevice() const override { return GPU; }
  void setDevice(Device device) const override { operators::require_device_zero(device); }
  void uncheckedSetDevice(Device) const noexcept override {}
  Device exchangeDevice(Device device) const override {
    setDevice(device);
    return GPU;
  }
  void synchronizeDevice(DeviceIndex) const override { faults::raise_pending(); }

  Stream getStream(Device) const override { return Stream(Stream::DEFAULT, GPU); }
  Stream getDefaultStream(Device) const override { return getStream(GPU); }
  Stream getNewStream(Device, int) const override { return getStream(GPU); }
  Stream getStreamFromGlobalPool(Device, bool) const override { return getStream(GPU); }
  Stream exchangeStream(Stream) const override { return getStream(GPU); }
  bool queryStream(const Stream&) const override { return true; }
  void synchronizeStream(const Stream&) const override {}

  void record(void** event, const Stream&, DeviceIndex, c10::EventFlag) const override {
    if (!*event) cudaEventCreate((cudaEvent_t*)event);
    cudaEventRecord(cudaEvent_t(*event));
  }
  void destroyEvent(void* event, DeviceIndex) const noexcept override {
    cudaEventDestroy(cudaEvent_t(event));
  }
  void block(void*, const Stream&) const override {}
  bool queryEvent(void*) const override { return true; }
  void synchronizeEvent(void*) const override {}
  double elapsedTime(void* start, void* end, DeviceIndex) const override {
    float milliseconds;
    cudaEventElapsedTime(&milliseconds, cudaEvent_t(start), cudaEvent_t(end));
    return milliseconds;
  }
};

// Random operators run their CPU code, so the device's generators are the CPU's.
struct Hooks : at::CUDAHooksInterface {
  void init() const override {}
  bool isBuilt() const override { return true; }
  bool isAvailable() const override { return true; }
  bool hasCUDA() const override { return true; }
  bool hasPrimaryContext(DeviceIndex) const override { return true; }
  int getNumGPUs() const override { return 1; }
  DeviceIndex deviceCount() const override { return 1; }
  DeviceIndex current_device() const override { return 0; }
  DeviceIndex getCurrentDevice() const override { return 0; }
  void deviceSynchronize(DeviceIndex) const override { faults::raise_pending(); }
  Device getDeviceFromPtr(void*) const override { return GPU; }
  c10::Allocator* getCUDADeviceAllocator() const override { return c10::GetAllocator(c10::kCUDA); }
  c10::Allocator* getPinnedMemoryAllocator() const override {
    static auto* memory = new PinnedMemory;
    return memory;
  }
  bool isPinnedPtr(const void* address) const override {
    std::lock_guard lock(PinnedMemory::turn);
    return is_reachable(address) && !lk_is_device(address);
  }
  const at::Generator& getDefaultGenerator(DeviceIndex) const override {
    return at::detail::getDefaultCPUGenerator();
  }
  at::Generator getNewGenerator(DeviceIndex) const override {
    return at::detail::createCPUGenerator();
  }
};

// torch makes its hooks once, and has no way to change them. They have no members, so another
// kind can be made in their place.
template <class Kind>
void replace_hooks() {
  static_assert(sizeof(Kind) == sizeof(at::CUDAHooksInterface));
  new (const_cast<at::CUDAHooksInterface*>(&at::detail::getCUDAHooks())) Kind;
}

inline auto& guard_slot() { return c10::impl::device_guard_impl_registry[size_t(c10::kCUDA)]; }

inline const c10::impl::DeviceGuardImplInterface* guard_before;
inline torch::Library* library;

inline void plug_in() {
  static auto* memory = new Memory;  // never deleted, since tensors outlive the block
  static auto* guard = new Guard;
  library = operators::register_all().release();
  c10::SetAllocator(c10::kCUDA, memory);
  guard_before = guard_slot().exchange(guard);
  replace_hooks<Hooks>();
}

inline void unplug() {
  replace_hooks<at::CUDAHooksInterface>();
  guard_slot() = guard_before;
  c10::SetAllocator(c10::kCUDA, nullptr);
  delete library;
}

}  // namespace device
