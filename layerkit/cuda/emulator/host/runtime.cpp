// runtime.h, implemented. The runtime is this one unit, so that the checks inline into the hooks.
#include "../runtime.h"

#include <pthread.h>

#include <mutex>

#include "hooks.h"

namespace {

using launch::turn;

constexpr char UNSUPPORTED[] = "unsupported";  // in place of a fault's code

// A child must not inherit a lock that another thread holds.
[[maybe_unused]] const int fork_handlers =
    pthread_atfork([] { turn.lock(); }, [] { turn.unlock(); }, [] { turn.unlock(); });

// Why CUDA would refuse the launch, or null.
const char *refusal(const lk_kernel &kernel, const lk_config &config) {
  const unsigned *grid = config.grid, *block = config.block;
  auto fits = [](size_t size, size_t most) { return 1 <= size && size <= most; };
  if (!fits(block[0], 1024) || !fits(block[1], 1024) || !fits(block[2], 64) ||
      block[0] * block[1] * block[2] > fibers::MAX_COUNT)
    return "a block has 1 to 1024 threads, and at most 64 along z";
  if (!fits(grid[0], INT32_MAX) || !fits(grid[1], 65535) || !fits(grid[2], 65535))
    return "a grid has 1 to 2^31 - 1 blocks along x, and 1 to 65535 along y and z";
  if (config.shared_size > regions::MAX_SHARED)
    return "a block has at most 48 KiB of shared memory";
  if (config.arguments_size - kernel.arguments_size >= 16)  // trailing padding is optional
    return "the arguments do not have the size of the kernel's parameters";
  return nullptr;
}

lk_status refuse(lk_status status, const char *reason, lk_fault *fault) {
  snprintf(fault->detail, sizeof fault->detail, "%s", reason);
  return status;
}

lk_status run(const lk_config &config, lk_fault *fault) {
  gridDim = {config.grid[0], config.grid[1], config.grid[2]};
  blockDim = {config.block[0], config.block[1], config.block[2]};
  if (!fibers::reserve(blockDim.x * blockDim.y * blockDim.z))
    return refuse(LK_NO_MEMORY, "there is no memory for the threads' stacks", fault);
  if (!regions::begin_launch())
    return refuse(LK_INVALID, "an array is not in device memory", fault);
  faults::TrapGuard guard;
  faults::InterruptGuard interrupts;
  scheduler::run_grid();
  if (interrupts.is_interrupted) return LK_INTERRUPTED;
  if (!strcmp(fault->code, UNSUPPORTED)) return LK_UNSUPPORTED;
  return *fault->code ? LK_FAULT : LK_OK;
}

}  // namespace

void *lk_allocate(size_t size) {
  std::lock_guard lock(turn);
  return heap::allocate(size);
}

lk_status lk_free(void *address) {
  std::lock_guard lock(turn);
  return heap::release(static_cast<char *>(address)) ? LK_OK : LK_INVALID;
}

lk_status lk_write(void *device, const void *host, size_t size) {
  std::lock_guard lock(turn);
  char *written = heap::written_flags(device, size);
  if (!written) return LK_INVALID;
  memmove(device, host, size);  // which may be one, to mark what is there as written
  memset(written, true, size);
  return LK_OK;
}

lk_status lk_read(void *host, const void *device, size_t size) {
  std::lock_guard lock(turn);
  if (!heap::find(device, size)) return LK_INVALID;
  memcpy(host, device, size);
  return LK_OK;
}

lk_status lk_copy(void *target, const void *source, size_t size) {
  std::lock_guard lock(turn);
  char *target_flags = heap::written_flags(target, size);
  char *source_flags = heap::written_flags(source, size);
  if (!target_flags || !source_flags) return LK_INVALID;
  memmove(target, source, size);
  memmove(target_flags, source_flags, size);
  return LK_OK;
}

lk_status lk_fill(void *device, int byte, size_t size) {
  std::lock_guard lock(turn);
  char *written = heap::written_flags(device, size);
  if (!written) return LK_INVALID;
  memset(device, byte, size);
  memset(written, true, size);
  return LK_OK;
}

bool lk_is_device(const void *address) {
  std::lock_guard lock(turn);
  return heap::is_near(static_cast<const char *>(address));
}

void lk_pin(void *address, size_t size) {
  std::lock_guard lock(turn);
  heap::pinned[static_cast<char *>(address)] = {static_cast<char *>(address), size};
}

void lk_unpin(void *address) {
  std::lock_guard lock(turn);
  heap::pinned.erase(static_cast<char *>(address));
}

void lk_set_host(const lk_host *host) { launch::program = host; }

bool lk_is_in_kernel() { return !checker::is_host_code(); }

void lk_refuse(const char *deed) { faults::raise(UNSUPPORTED, deed); }

lk_module *lk_load(const char *path) {
  if (!dlopen(path, RTLD_NOW)) return nullptr;  // first, as its initialisers take the lock too
  std::lock_guard lock(turn);
  return modules::load(path);
}

const lk_entry *lk_find_entry(lk_module *module, const char *name) {
  std::lock_guard lock(turn);
  return modules::find_entry(*module, name);
}

lk_status lk_launch(const lk_entry *entry, const lk_config *config, lk_fault *fault) {
  std::lock_guard lock(turn);
  *fault = {};
  for (lk_fault *survived : {config->unset_shared, config->race, config->stray_read})
    if (survived) *survived = {};
  if (const char *reason = refusal(*entry->kernel, *config))
    return refuse(LK_INVALID, reason, fault);
  launch::entry = entry;
  launch::config = config;
  launch::fault = fault;
  lk_status status = run(*config, fault);
  regions::end_launch();
  launch::entry = nullptr;
  return status;
}

lk_status lk_launch_code(const lk_module *module, const lk_kernel *kernel, const lk_config *config,
                         lk_fault *fault) {
  lk_entry entry = {module, kernel};
  return lk_launch(&entry, config, fault);
}
