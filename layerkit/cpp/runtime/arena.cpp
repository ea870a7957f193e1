// Blobs and the heap. A block ends where a gap without access begins, so an overrun traps at once.
#include <sys/mman.h>
#include <sys/stat.h>

#include <mutex>

#include "runtime.hpp"

namespace layerkit {
namespace {

// The arena has a region for each power of two, made of slots of that room with gaps between.
constexpr size_t SMALLEST_ROOM = 4096, SMALLEST_GAP = 256 << 10;
constexpr int ROOMS = 23;  // up to 2^31 doubles
// A slot is slow to open, and takes two of the 65,530 mappings that Linux allows.
constexpr size_t MOST_SLOTS[] = {/* HEAP */ 4000, /* BLOB */ 20000, /* SHARED_BLOB */ 30000};
constexpr size_t LARGEST_KEPT = 64 << 20;  // a free slot with more room gives its pages back

struct Region {
  Block blocks[MOST_SLOTS[SHARED_BLOB]];
  Block* free;
  size_t opened;
};

char* arena;
size_t region_size, opened, page;
Region regions[ROOMS];
bool guards_in_front;
std::mutex turn;

size_t room_of(int region) { return std::max(SMALLEST_ROOM << region, page); }
size_t gap_of(int region) { return std::max(room_of(region), SMALLEST_GAP); }
size_t stride_of(int region) { return room_of(region) + gap_of(region); }

char* slot_of(int region, const Block* block) {
  size_t index = block - regions[region].blocks;
  return arena + region * region_size + index * stride_of(region) + gap_of(region) / 2;
}

Block* take_slot(int index, Priority priority) {
  Region& region = regions[index];
  if (region.free) return std::exchange(region.free, region.free->next_free);
  bool is_full = opened >= MOST_SLOTS[priority] || region.opened >= region_size / stride_of(index);
  Block* block = region.blocks + region.opened;
  if (is_full || mprotect(slot_of(index, block), room_of(index), PROT_READ | PROT_WRITE))
    return nullptr;
  ++opened, ++region.opened;
  return block;
}

}  // namespace

void open_arena(int file) {
  struct stat status;
  fstat(file, &status);
  page = getpagesize();
  region_size = status.st_size / ROOMS;
  void* mapping = mmap(nullptr, status.st_size, PROT_NONE, MAP_SHARED, file, 0);
  if (mapping == MAP_FAILED) perror("layerkit: cannot map the blobs' memory"), _exit(1);
  arena = static_cast<char*>(mapping);
}

void put_guards_in_front(bool value) { guards_in_front = value; }

void* allocate(size_t size, Priority priority) {
  int region = 0;
  while (region < ROOMS && room_of(region) < size) ++region;
  std::lock_guard lock(turn);
  Block* block = arena && region < ROOMS ? take_slot(region, priority) : nullptr;
  if (!block) return priority == SHARED_BLOB ? nullptr : malloc(size);
  // An object's size is a multiple of its alignment, so the end of a slot is aligned for it.
  char* begin = slot_of(region, block) + (guards_in_front ? 0 : room_of(region) - size);
  *block = {begin, size, 1, nullptr, nullptr};
  return begin;
}

void release(void* address) {
  Block* block = block_near(address);
  if (!block) return free(address);
  if (block->begin != address) crash("crash", "frees memory twice, or from the wrong address");
  int region = arena_offset(address) / region_size;
  if (room_of(region) > LARGEST_KEPT) madvise(slot_of(region, block), room_of(region), MADV_REMOVE);
  std::lock_guard lock(turn);
  *block = {nullptr, 0, 1, nullptr, std::exchange(regions[region].free, block)};
}

Block* block_near(const void* address) {
  size_t offset = arena_offset(address);
  if (offset >= ROOMS * region_size) return nullptr;
  int region = offset / region_size;
  size_t index = offset % region_size / stride_of(region);
  return index < regions[region].opened ? regions[region].blocks + index : nullptr;
}

int64_t arena_offset(const void* address) { return static_cast<const char*>(address) - arena; }

void protect(const void* begin, size_t size, int access) {
  size_t before = uintptr_t(begin) % page;
  mprotect((char*)begin - before, size + before, access);
}

void* zeroed(size_t size) { return memset(operator new(size), 0, size); }

}  // namespace layerkit

void* operator new(size_t size) {
  if (void* address = layerkit::allocate(size, layerkit::HEAP)) return address;
  throw std::bad_alloc();
}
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
  if (address) memcpy(address, old, std::min(size, block->size)), __wrap_free(old);
  return address;
}
}
