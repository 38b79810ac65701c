#include "inject/record/offload/construct_writes.h"

#include "inject/record/core/hash.h"
#include "inject/record/offload/offload.h"

#include <errno.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <unistd.h>

// Each construct is sampled in its first runs, and then whenever their number has doubled.
enum { FIRST_RUNS = 16, RUN_COUNTERS = 1024 };

// Another thread's writes to the host's copy could not be told from the construct's.
static bool is_only_thread(void) {
  enum { LINKS_WITH_ONE_THREAD = 3 };
  int saved = errno;
  struct stat tasks;
  bool is_only = !stat("/proc/self/task", &tasks) && tasks.st_nlink == LINKS_WITH_ONE_THREAD;
  errno = saved;
  return is_only;
}

bool construct_writes_is_sampled_run(const struct call *call) {
  static _Atomic uint32_t runs[RUN_COUNTERS];
  uint32_t run = runs[hash_index(call->frame->return_address) % RUN_COUNTERS]++;
  return run < FIRST_RUNS || powerof2(run);
}

bool construct_writes_are_wanted(struct call *call, int32_t queue) {
  return queues_are_followed(call, queue) && construct_writes_is_sampled_run(call) &&
         offload_runs_in_host_memory(call) && is_only_thread();
}

static uint64_t sample_bytes(const struct sampled_array *array) {
  return MIN(array->bytes, sizeof(uint64_t));
}

// The samples run from the array's first word to its last.
static uint64_t sample_address(const struct sampled_array *array, size_t index) {
  uint64_t last = array->bytes - sample_bytes(array);
  uint64_t offset = last * index / (SAMPLED_WORDS_OF_ARRAY - 1);
  return array->start + (offset == last ? last : offset - offset % sizeof(uint64_t));
}

// The kernel does the reading, since a faulty program may have freed what it mapped.
static bool read_samples(struct sampled_array *array) {
  struct iovec sources[SAMPLED_WORDS_OF_ARRAY];
  struct iovec targets[SAMPLED_WORDS_OF_ARRAY];
  for (size_t i = 0; i < SAMPLED_WORDS_OF_ARRAY; i++) {
    sources[i] = (struct iovec){(void *)sample_address(array, i), sample_bytes(array)};
    targets[i] = (struct iovec){&array->words[i], sample_bytes(array)};
  }
  int saved = errno;
  ssize_t got =
      process_vm_readv(getpid(), targets, SAMPLED_WORDS_OF_ARRAY, sources, SAMPLED_WORDS_OF_ARRAY, 0);
  errno = saved;
  return got == (ssize_t)(SAMPLED_WORDS_OF_ARRAY * sample_bytes(array));
}

void construct_writes_add_array(struct construct_writes *writes, uint64_t start, uint64_t bytes) {
  if (!start || !bytes || writes->count == MOST_SAMPLED_ARRAYS) return;
  struct sampled_array *array = &writes->arrays[writes->count];
  *array = (struct sampled_array){.start = start, .bytes = bytes};
  if (read_samples(array)) writes->count++;
}

void construct_writes_renew(struct construct_writes *writes) {
  size_t count = writes->count;
  writes->count = 0;
  for (size_t i = 0; i < count; i++)
    construct_writes_add_array(writes, writes->arrays[i].start, writes->arrays[i].bytes);
}

// From the first byte that differs to the last.
static struct queued_access changed_bytes(uint64_t address, uint64_t differing_bits) {
  unsigned first = (unsigned)__builtin_ctzll(differing_bits) / 8;
  unsigned end = sizeof differing_bits - (unsigned)__builtin_clzll(differing_bits) / 8;
  return (struct queued_access){address + first, end - first, ACCESS_WRITES};
}

size_t construct_writes_find(const struct construct_writes *writes,
                             struct queued_access changes[MOST_SAMPLED_CHANGES]) {
  size_t count = 0;
  for (const struct sampled_array *before = writes->arrays; before < writes->arrays + writes->count;
       before++) {
    struct sampled_array after = {.start = before->start, .bytes = before->bytes};
    if (!read_samples(&after)) continue;
    for (size_t i = 0; i < SAMPLED_WORDS_OF_ARRAY; i++) {
      bool is_repeated = i && sample_address(before, i) == sample_address(before, i - 1);
      if (after.words[i] != before->words[i] && !is_repeated)
        changes[count++] = changed_bytes(sample_address(before, i), after.words[i] ^ before->words[i]);
    }
  }
  return count;
}
