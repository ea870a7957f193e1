// Linked into a library whose every basic block first calls __sanitizer_cov_trace_pc. The marks are
// in a file, so that Python sees them in its own process or another, and also after a crash.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

static char *marks = MAP_FAILED;  // a byte for each address; the sanitizer's constructor comes first
static char *start;               // where the library is loaded

__attribute__((constructor(101))) static void open_marks(void) {
  Dl_info library;
  char path[PATH_MAX];
  dladdr((void *)open_marks, &library);
  snprintf(path, sizeof path, "%s.marks", library.dli_fname);
  int file = open(path, O_RDWR);
  start = library.dli_fbase;
  marks = mmap(0, lseek(file, 0, SEEK_END), PROT_WRITE, MAP_SHARED, file, 0);
  close(file);
}

__attribute__((visibility("hidden"))) void __sanitizer_cov_trace_pc(void) {
  if (marks != MAP_FAILED) marks[(char *)__builtin_return_address(0) - start] = 1;
}
