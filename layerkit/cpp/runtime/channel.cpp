// The socket to Python. A packet is the count of its numbers, the size of its text, and then both.
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <sys/uio.h>

#include "runtime.hpp"

namespace layerkit {
namespace {

int channel;
char inbox[4096], *unread, *unread_end;

void read_exactly(void* target, size_t size) {
  for (char* next = static_cast<char*>(target); size;) {
    if (unread == unread_end) {
      ssize_t count = read(channel, inbox, sizeof inbox);
      if (count < 0 && errno == EINTR) continue;
      if (count <= 0) _exit(0);
      unread = inbox, unread_end = inbox + count;
    }
    size_t count = std::min<size_t>(size, unread_end - unread);
    memcpy(next, unread, count);
    next += count, unread += count, size -= count;
  }
}

constexpr int WATCH_MILLISECONDS = 50;  // in which a layer can fill about 100 MB
pthread_t layers_thread;

// However Python ends, this process follows, also from within an endless loop. Until then, this
// thread keeps what the layer takes within bounds.
void* watch(void*) {
  bool has_stopped_it = false;
  for (pollfd closed = {channel, POLLRDHUP, 0}; poll(&closed, 1, WATCH_MILLISECONDS) < 1;) {
    bound_held_prints();
    if (is_past_memory_bound() && !std::exchange(has_stopped_it, true))
      pthread_kill(layers_thread, SIGUSR2);
  }
  _exit(0);
}

}  // namespace

void open_channel(int socket) {
  channel = socket, layers_thread = pthread_self();
  pthread_t thread;
  pthread_create(&thread, nullptr, watch, nullptr);
}

void send(const int64_t* numbers, size_t count, const char* text, size_t size) {
  fflush(stdout);  // what the layer printed comes before what Python makes of it
  int64_t sizes[] = {int64_t(count), int64_t(size)};
  iovec parts[] = {{sizes, sizeof sizes}, {(void*)numbers, count * 8}, {(void*)text, size}};
  if (writev(channel, parts, 3) != ssize_t(sizeof sizes + count * 8 + size)) _exit(0);
}

void send(const Packet& packet) {
  send(packet.numbers.data(), packet.numbers.size(), packet.text.data(), packet.text.size());
}

Packet receive() {
  int64_t sizes[2];
  read_exactly(sizes, sizeof sizes);
  Packet packet = {std::vector<int64_t>(sizes[0]), std::string(sizes[1], 0)};
  read_exactly(packet.numbers.data(), sizes[0] * 8);
  read_exactly(packet.text.data(), sizes[1]);
  return packet;
}

}  // namespace layerkit
