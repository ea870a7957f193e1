// Blobs and the heap. A block ends where a gap without access begins, so an overrun traps at once.
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include <atomic>
#include <mutex>

#include "runtime.hpp"

namespace layerkit {
namespace {

// The arena is cut into slots as they are needed. A slot's room is a power of two.
constexpr size_t SMALLEST_GAP = 128 << 10;  // on each side
constexpr size_t LARGEST_KEPT = 64 << 20;   // a free slot with more room gives its pages back
// A slot is slow to open, and takes two of the 65,530 mappings that Linux allows.
constexpr size_t MOST_SLOTS[] = {/* HEAP */ 4000, /* BLOB */ 20000, /* SHARED_BLOB */ 30000};
// Under `ulimit -v` the arena is small, and its end is kept for the blobs that Python must see.
constexpr size_t MOST_QUARTERS[] = {/* HEAP */ 2, /* BLOB */ 3, /* SHARED_BLOB */ 4};

struct Slot : Block {
  char *start, *limit;  // of its room, and of the gap after that
  size_t room;
  Slot* next_free;
  size_t exchanged = 0;  // the bytes of a bottom, a top or a parameter that it holds, or last held
};

char *arena, *arena_end;
Slot slots[MOST_SLOTS[SHARED_BLOB]], *free_slots[64];  // by address; by the log of the room
size_t opened, page, alignment = 1;
bool guards_in_front;
std::mutex turn;

size_t own_bound;  // on the bytes in use beyond those that are exchanged
std::atomic<size_t> exchanged;
int memory_status;

Slot*& first_free(size_t room) { return free_slots[__builtin_ctzl(room)]; }

void set_exchanged(Slot& slot, size_t size) {
  exchanged += size - std::exchange(slot.exchanged, size);
}

Slot* take_slot(size_t size, Priority priority) {
  char* unused = opened ? slots[opened - 1].limit : arena;
  if (size >= size_t(arena_end - arena)) return nullptr;
  size_t room = page;
  while (room < size) room *= 2;
  if (Slot* slot = first_free(room)) return first_free(room) = slot->next_free, slot;
  size_t gap = std::max(room / 4, SMALLEST_GAP);
  size_t most_bytes = (arena_end - arena) / 4 * MOST_QUARTERS[priority];
  if (opened >= MOST_SLOTS[priority] || unused - arena + room + 2 * gap > most_bytes) return nullptr;
  if (mprotect(unused + gap, room, PROT_READ | PROT_WRITE)) return nullptr;
  slots[opened] = {{}, unused + gap, unused + room + 2 * gap, room, nullptr};
  return slots + opened++;
}

}  // namespace

void open_arena(int file, size_t memory_bound) {
  own_bound = memory_bound, memory_status = open("/proc/self/statm", O_RDONLY | O_CLOEXEC);
  struct stat status;
  fstat(file, &status);
  page = getpagesize();
  void* mapping = mmap(nullptr, status.st_size, PROT_NONE, MAP_SHARED, file, 0);
  if (mapping == MAP_FAILED) perror("layerkit: cannot map the blobs' memory"), _exit(1);
  arena = static_cast<char*>(mapping), arena_end = arena + status.st_size;
}

bool is_past_memory_bound() {
  char text[128] = "";
  size_t resident_pages;
  return pread(memory_status, text, sizeof text - 1, 0) > 0 &&
         sscanf(text, "%*u %zu", &resident_pages) == 1 &&
         resident_pages * page > own_bound + exchanged;
}

void crash_for_memory() {
  crash("crash",
        "uses more than %.3g GiB of memory of its own, as with a leak or a wrong size. If it "
        "needs more, set LAYERKIT_MEMORY_LIMIT to the GiB to allow",
        own_bound / double(1 << 30));
}

void put_guards_in_front(bool value) { guards_in_front = value; }

void keep_malloc_alignment() { alignment = alignof(max_align_t); }

void* allocate(size_t size, Priority priority) {
  std::unique_lock lock(turn);
  Slot* slot = take_slot(size, priority);
  if (!slot) {
    lock.unlock();
    if (priority == SHARED_BLOB)
      refuse("its blobs do not fit in the memory that it shares with Python. Use smaller ones, or "
             "lift `ulimit -v` and `ulimit -f`");
    if (void* address = malloc(size)) return address;
    crash("crash", "runs out of memory when it asks for %zu bytes, as with a leak or a wrong size",
          size);
  }
  // An object's size is a multiple of its alignment, so the end of a slot is aligned for it.
  char* begin = slot->start + (guards_in_front ? 0 : (slot->room - size) & -alignment);
  static_cast<Block&>(*slot) = {begin, size, 1, nullptr};
  set_exchanged(*slot, priority == SHARED_BLOB ? size : 0);
  return begin;
}

void release(void* address) {
  auto* slot = static_cast<Slot*>(block_near(address));
  if (!slot) return free(address);
  if (slot->begin != address) crash("crash", "frees memory twice, or from the wrong address");
  if (slot->room > LARGEST_KEPT)
    madvise(slot->start, slot->room, MADV_REMOVE), set_exchanged(*slot, 0);
  std::lock_guard lock(turn);
  slot->begin = nullptr, slot->next_free = std::exchange(first_free(slot->room), slot);
}

Block* block_near(const void* address) {
  auto is_before = [=](const Slot& slot) { return slot.limit <= address; };
  Slot* slot = std::partition_point(slots, slots + opened, is_before);
  return address >= arena && slot < slots + opened ? slot : nullptr;
}

bool is_in_gap(const void* address) {
  auto* slot = static_cast<Slot*>(block_near(address));
  return slot && (address < slot->start || address >= slot->start + slot->room);
}

int64_t arena_offset(const void* address) {
  auto* slot = static_cast<Slot*>(block_near(address));
  if (!slot->exchanged) set_exchanged(*slot, slot->size);
  return static_cast<const char*>(address) - arena;
}

void protect(const void* begin, size_t size, int access) {
  size_t before = uintptr_t(begin) % page;
  mprotect((char*)begin - before, size + before, access);
}

void* zeroed(size_t size) { return memset(operator new(size), 0, size); }

}  // namespace layerkit

void* operator new(size_t size) { return layerkit::allocate(size, layerkit::HEAP); }
void operator delete(void* address) noexcept { layerkit::release(address); }
void operator delete(void* address, size_t) noexcept { layerkit::release(address); }

// The linker sends the layer's own calls here.
extern "C" {

void* __wrap_malloc(size_t size) { return layerkit::allocate(size, layerkit::HEAP); }
void __wrap_free(void* address) { layerkit::release(address); }

void* __wrap_calloc(size_t count, size_t size) {
  void* address = __builtin_mul_overflow(count, size, &size) ? nullptr : __wrap_malloc(size);
  return address ? memset(address, 0, size) : nullptr;
}

void* __wrap_realloc(void* old, size_t size) {
  layerkit::Block* block = layerkit::block_near(old);
  if (!block) return realloc(old, size);
  void* address = __wrap_malloc(size);
  memcpy(address, old, std::min(size, block->size)), __wrap_free(old);
  return address;
}
}
