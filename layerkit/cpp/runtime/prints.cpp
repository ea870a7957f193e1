// What a layer prints. A check runs thousands of passes, whose prints would bury its report. So
// those of a quiet pass are held in a file until the next pass, and are shown only after a crash.
#include <fcntl.h>

#include "runtime.hpp"

namespace layerkit {
namespace {

constexpr off_t MOST_HELD = 1 << 20, MOST_SHOWN = 4096;  // bytes

const int real_output = dup(1), real_errors = dup(2);
int held;

off_t held_size() { return lseek(held, 0, SEEK_END); }

void drop_held_beyond(off_t size) {
  if (held_size() > size) std::ignore = ftruncate(held, 0);
}

}  // namespace

bool is_quiet;

void hold_prints_in(int file) { fcntl(held = file, F_SETFL, O_APPEND); }

void set_quiet(bool value) {
  if (is_quiet) drop_held_beyond(0);
  if (value == std::exchange(is_quiet, value)) return;
  std::cout.flush(), fflush(stdout);
  dup2(value ? held : real_output, 1), dup2(value ? held : real_errors, 2);
}

void bound_held_prints() { drop_held_beyond(MOST_HELD); }

void show_held_prints() {
  std::cout.flush(), fflush(stdout);
  char text[MOST_SHOWN];
  ssize_t size = pread(held, text, sizeof text, std::max<off_t>(held_size() - MOST_SHOWN, 0));
  if (size > 0) std::ignore = write(real_errors, text, size);
}

}  // namespace layerkit
