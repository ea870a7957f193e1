// The child's main loop: take a request from Python, serve it, and answer with its result, or with
// the refusal that it threw. process/child.py describes the protocol.
// usage: host LIBRARY SOCKET ARENA PRINTS MEMORY_BOUND
#include <dlfcn.h>
#include <sys/resource.h>

#include "runtime.hpp"

namespace layerkit {
namespace {

const char* library;

Packet refusal_of(const Refusal& refusal) {
  Packet packet = {{refusal.kind, refusal.line}, refusal.file + '\0' + refusal.text};
  for (int i = 0; i < refusal.trace.count; ++i) packet.numbers.push_back(refusal.trace.calls[i]);
  return packet;
}

Packet handle(const Packet& request) {
  // Here, so that what goes wrong in the library's initialisers is some request's outcome.
  [[maybe_unused]] static bool is_loaded = dlopen(library, RTLD_NOW) || (refuse(dlerror()), false);
  switch (request.numbers[0]) {
    case CREATE: return create(request);
    case DROP: return drop(request);
    case SHAPE: return shape(request);
    case RUN: return run(request);
    default: return serve_tests(request);
  }
}

Packet outcome_of(const Packet& request) {
  Refusal refusal = {};
  try {
    return handle(request);
  } catch (Refusal& thrown) {
    refusal = thrown;
  } catch (NoGpuPass) {
    refusal = {"it calls a Forward_gpu or Backward_gpu that is not built", "", 0, {}, NEEDS_GPU};
  } catch (std::exception& error) {
    refusal.text = std::string("throws an exception: ") + error.what();
  } catch (...) {
    refusal.text = "throws an exception";
  }
  finish_kernels();  // a CHECK may have been the first to meet a kernel's fault
  return refusal_of(refusal);
}

Packet serve_until_done() {
  for (;;) {
    Packet request = receive();
    if (request.numbers[0] == DONE) return request;
    send(outcome_of(request));
    close_gaps();
  }
}

}  // namespace

Packet (*serve_tests)(const Packet&);

Packet ask(const Packet& question) {
  send(question);
  return serve_until_done();
}

}  // namespace layerkit

int main(int, char** arguments) {
  rlimit none = {0, 0};
  setrlimit(RLIMIT_CORE, &none);
  layerkit::library = arguments[1];
  layerkit::open_arena(atoi(arguments[3]), atoll(arguments[5]));
  layerkit::hold_prints_in(atoi(arguments[4]));
  layerkit::watch_for_faults(arguments[1]);
  layerkit::open_channel(atoi(arguments[2]));
  layerkit::serve_until_done();
}
