// What the parts of the runtime know of each other. The runtime is the child process of child.py.
#pragma once
#include <layerkit/prelude.hpp>

namespace layerkit {

// channel.cpp: packets of numbers and a text, to and from Python. child.py lists the same kinds.

enum PacketKind {
  CREATE,
  DROP,
  SHAPE,
  RUN,
  LIST_TESTS,
  RUN_TEST,
  DONE,  // ends any request, in either direction
  REFUSED,
  NEEDS_GPU,  // a refusal by a library that was built without CUDA
  CRASHED,
  WARN,
  FETCH,
  PARSE,
  FAIL_TEST,
  CHECK_GRADIENT,
  PRINT,
};

struct Packet {
  std::vector<int64_t> numbers;  // the first is its PacketKind
  std::string text = "";
};

void open_channel(int socket);
void send(const int64_t* numbers, size_t count, const char* text,
          size_t size);  // allocates nothing
void send(const Packet& packet);
Packet receive();

// server.cpp

extern Packet (*serve_tests)(const Packet& request);  // set by gtest.cpp, if that is linked
Packet ask(const Packet& question);  // serves Python's own requests until it answers

// arena.cpp: memory that Python maps too, in which every block lies against a guard.

struct Block {
  char* begin;  // null while it is free
  size_t size, element_size;
  caffe::SyncedMemory* owner;
};

enum Priority { HEAP, BLOB, SHARED_BLOB };

void open_arena(int file, size_t memory_bound);
bool is_past_memory_bound();
[[noreturn]] void crash_for_memory();
void put_guards_in_front(bool value);
void* allocate(size_t size, Priority priority);  // from malloc, once the guards run out
void release(void* address);
Block* block_near(const void* address);     // null outside the arena
bool is_in_gap(const void* address);        // between two blocks
int64_t arena_offset(const void* address);  // of a blob that Python is to see
void protect(const void* begin, size_t size, int access);

// faults.cpp

struct Trace {
  int64_t calls[32];  // offsets into the layer's library, innermost first
  int count = 0;
  void capture();
};

struct Refusal {
  std::string text, file;
  int line;
  Trace trace;
  PacketKind kind = REFUSED;
};

void watch_for_faults(const char* library);
void close_gaps();  // that stray reads have opened
[[noreturn]] void refuse(const std::string& text, const char* file = "", int line = 0);
[[noreturn]] void crash(const char* code, const char* format, ...)
    __attribute__((format(printf, 2, 3)));
void report(PacketKind kind, const char* code, const char* kernel, const char* detail,
            const Trace& trace, int64_t other_call = 0);

// exchange.cpp: the layers that Python has made, and their blobs' way to and fro.

struct Instance {
  LayerBase* layer;
  AnyBlobs bottoms, tops;
  bool on_gpu, is_testing, guards_in_front = false, is_borrowed = false;
};

int add_instance(const Instance& instance);
Packet create(const Packet& request);
Packet drop(const Packet& request);
Packet shape(const Packet& request);
Packet run(const Packet& request);
const char* name_of(const void* storage);  // such as "top[0]'s data", or null

// prints.cpp

extern bool is_quiet;
void hold_prints_in(int file);
void set_quiet(bool value);  // starts a pass
void bound_held_prints();
void show_held_prints();

// random.cpp

double uniform();  // in [0, 1)
double gaussian(bool is_double);

// synced_memory.cpp

struct Device {
  decltype(&cudaMemcpy) copy;
  decltype(&cudaMemset) fill;
  cudaError_t (*allocate)(void**, size_t);
  decltype(&cudaFree) release;
  decltype(&cudaHostRegister) pin;
  decltype(&cudaHostUnregister) unpin;
  decltype(&cudaDeviceSynchronize) synchronize;
  decltype(&cudaPeekAtLastError) peek_at_error;
  decltype(&cudaGetLastError) take_error;
  decltype(&cudaGetErrorString) describe;
};

extern const Device* device;  // null unless the layer was built for one
// These three are the emulator's. Where the hardware refuses by itself, they are null or empty.
extern bool (*is_on_device)(const void* address);
extern bool (*kernels_can_reach)(const void* address);
extern Trace failed_cuda_call;

void copy_anywhere(void* target, const void* source, size_t size);
void require_device(const void* address);
// Waits for the kernels, and takes CUDA's last error, so that no later request is blamed for it.
cudaError_t finish_kernels();
void finish_or_refuse();  // refuses if there was one, as Caffe's next CUDA_POST_KERNEL_CHECK would

template <class... T>
void require_host(const T*... addresses) {
  if (is_on_device && (is_on_device(addresses) || ...))
    crash("out-of-bounds", "gives device memory to a function that wants the CPU's");
}

}  // namespace layerkit
