// The emulator's C interface. Any thread may call it; calls run one at a time.
// Link against build.runtime_library(), with its folder as the rpath.
#pragma once
#include <stddef.h>

#pragma GCC visibility push(default)
extern "C" {

enum lk_status { LK_OK, LK_INVALID, LK_FAULT, LK_NO_MEMORY, LK_INTERRUPTED, LK_UNSUPPORTED };

// Device memory. It starts unwritten, and a kernel that reads it so is at fault.
void *lk_allocate(size_t size);  // null if there is no memory
lk_status lk_free(void *address);

// LK_INVALID unless each device range lies within one allocation.
lk_status lk_write(void *device, const void *host, size_t size);
lk_status lk_read(void *host, const void *device, size_t size);
lk_status lk_copy(void *target, const void *source, size_t size);
lk_status lk_fill(void *device, int byte, size_t size);

// Whether it is in an allocation, or in the gaps around one.
bool lk_is_device(const void *address);

// Lets kernels use the host's memory, as cudaHostRegister does.
void lk_pin(void *address, size_t size);
void lk_unpin(void *address);

// For a module that has host code beside its kernels.
struct lk_host {
  const char *(*name_of)(const void *memory);        // of an allocation or pinned range, or null
  void (*fail)(const char *code, const char *deed);  // on a fault outside a launch; never returns
  // If given, it is told in place of `fail` when host code uses device memory, and that code goes
  // on. Host code's indices are then not judged, since CPython's own overrun their arrays.
  void (*note)(const char *deed);
};
void lk_set_host(const lk_host *host);

// For code that host and kernels share. lk_refuse, in a kernel, ends the launch with LK_UNSUPPORTED.
bool lk_is_in_kernel();
[[noreturn]] void lk_refuse(const char *deed);

struct lk_fault;
struct lk_kernel;
struct lk_module;
struct lk_entry;

// `path` comes from build.compile_module(). Modules stay loaded. Both give null on failure.
lk_module *lk_load(const char *path);
const lk_entry *lk_find_entry(lk_module *module, const char *name);

struct lk_array {
  const char *name;
  void *address;
  size_t size;  // in bytes
};

struct lk_config {
  unsigned grid[3], block[3];
  size_t shared_size;
  const void *arguments;  // laid out as a struct of the entry's parameters
  size_t arguments_size;
  const lk_array *arrays;  // all that the kernel may touch; null allows every allocation
  size_t array_count;
  lk_fault *unset_shared;  // if given, takes the first read of unset shared memory, which goes on
  lk_fault *race, *stray_read;  // the same for a race, and for a read just outside an array
  // Without `arrays`: names for the memory that these point into, which may be the host's.
  const lk_array *pointers;
  size_t pointer_count;
};

// Code addresses are offsets into the module's file, as addr2line takes them.
struct lk_fault {
  char code[32];      // "data-race", "out-of-bounds" or "uninitialized-read"
  char detail[1024];  // "{other}" stands for the place of `other`
  size_t calls[16];   // the faulting instruction, then its callers, then zeros
  size_t other;       // the other side of a race, or zero
};

// Runs the kernel to its end, or to a SIGINT. LK_FAULT fills in `fault`, and LK_INVALID its detail.
lk_status lk_launch(const lk_entry *entry, const lk_config *config, lk_fault *fault);
lk_status lk_launch_code(const lk_module *module, const lk_kernel *kernel, const lk_config *config,
                         lk_fault *fault);
}
#pragma GCC visibility pop
