#include "inject/record/core/own_memory.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <unistd.h>

// /proc/self would be empty once the main thread has called pthread_exit.
int own_memory_open(void) { return open("/proc/thread-self/mem", O_RDONLY | O_CLOEXEC); }

size_t own_memory_read(int memory, uintptr_t address, void *buffer, size_t bytes) {
  ssize_t got = pread(memory, buffer, bytes, (off_t)address);
  return got < 0 ? 0 : (size_t)got;
}

uint64_t own_memory_word(uintptr_t address) {
  int saved = errno;
  int cancel_state;
  pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
  uint64_t word = 0;
  int memory = own_memory_open();
  if (memory >= 0) {
    own_memory_read(memory, address, &word, sizeof word);
    close(memory);
  }
  pthread_setcancelstate(cancel_state, NULL);
  errno = saved;
  return word;
}
