// The two kinds of shared file through which recorded processes talk to the gputally command.
//
// A run has one control file. Each process that touches a GPU adds a spool: a header, then segments of
// records. The process appends, the command reads behind it, and a segment that has been read is used again.
#pragma once

#include "format/description.h"
#include "format/event.h"

#include <stdatomic.h>
#include <string.h>

#define RUN_FOLDER_VARIABLE "GPUTALLY_RUN"
#define RECORDER_FILE_NAME "libgputally-record.so"
#define CONTROL_FILE_NAME "control"
#define SPOOL_SUFFIX ".spool"
#define ANSWER_FILE_FORMAT "%u.answer" // to a process's question; it appears whole
#define SPOOL_MAGIC "GPUTALYS"
#define BOOT_ID_PATH "/proc/sys/kernel/random/boot_id"

enum {
  MAGIC_BYTES = 8,
  SPOOL_HEADER_BYTES = 1 << 16,
  SEGMENT_BYTES = 1 << 18,
  SEGMENT_LIMIT = 1 << 14, // the most that may be unread at once
};

// A launch is too quick to pay for a record. Its thread counts here, apart for each of the first few calls
// that it launches by, and records the sums before its next event, or when one has grown large enough to
// matter to what other threads record.
enum { LAUNCH_COUNTER_COUNT = 256, COUNTS_IN_A_COUNTER = 4, MOST_COUNTED_LAUNCHES = 63 };
struct launch_count {
  _Atomic uint64_t launches;
  uint16_t api; // 0 while it is free
};
struct launch_counter {
  _Alignas(64) struct launch_count counts[COUNTS_IN_A_COUNTER];
};

// NULL if there is no counter, or it has no count for this call.
static inline struct launch_count *launch_count_of(struct launch_counter *counter, uint16_t api) {
  for (size_t i = 0; counter && i < COUNTS_IN_A_COUNTER; i++)
    if (counter->counts[i].api == api) return &counter->counts[i];
  return NULL;
}

static inline bool launch_count_has_room(const struct launch_count *count) {
  return count && atomic_load_explicit(&count->launches, memory_order_relaxed) < MOST_COUNTED_LAUNCHES;
}

// Only one thread writes a counter, so this needs no locked instruction.
static inline void launch_count_add(struct launch_count *count) {
  uint64_t launches = atomic_load_explicit(&count->launches, memory_order_relaxed);
  atomic_store_explicit(&count->launches, launches + 1, memory_order_relaxed);
}

struct spool_header {
  char magic[MAGIC_BYTES];
  uint32_t version;
  uint32_t pid;
  uint32_t locked;                // the writer holds a shared flock for as long as it can write
  _Atomic uint32_t ending;        // an enum ending
  _Atomic uint32_t code;          // the exit status
  _Atomic uint32_t loss;          // the errno that stopped the recording, or 0
  _Atomic uint64_t segments_open; // how many segments the writer has begun
  _Atomic uint64_t segments_read; // how many the reader is finished with
  uint16_t extent[SEGMENT_LIMIT]; // segment N lies at extent[N % SEGMENT_LIMIT] in the file
  struct launch_counter counters[LAUNCH_COUNTER_COUNT];
  _Atomic uint8_t
      pinned[SEGMENT_LIMIT / 8]; // a bit for each extent that has been read, but must not be reused yet
};
_Static_assert(sizeof(struct spool_header) <= SPOOL_HEADER_BYTES, "the header fits");

static inline bool spool_is_pinned(const struct spool_header *header, size_t extent) {
  return header->pinned[extent / 8] >> extent % 8 & 1;
}

static inline void spool_pin(struct spool_header *header, size_t extent, bool is_pinned) {
  uint8_t bit = (uint8_t)(1 << extent % 8);
  if (is_pinned)
    header->pinned[extent / 8] |= bit;
  else
    header->pinned[extent / 8] &= (uint8_t)~bit;
}

// The head of a record that its writer may be storing at this moment.
static inline struct record_head spool_head_at(const char *record) {
  uint64_t word = atomic_load_explicit((const _Atomic uint64_t *)record, memory_order_acquire);
  struct record_head head;
  memcpy(&head, &word, sizeof head);
  return head;
}

enum run_options {
  RUN_ALL_API_ERRORS = 1,
  RUN_PRETEND_DEVICE = 2,
  RUN_REPAIR = 4,
  RUN_KERNELS = 8,
  RUN_TIMED = 16,   // events have times
  RUN_PROFILE = 32, // calls, kernels and copies are timed too
};

// What --kernels adds its checks to.
enum instrument_choice { INSTRUMENT_AUTO, INSTRUMENT_PTX, INSTRUMENT_MACHINE_CODE };

// Its texts are offsets into the control file's `texts`.
struct control_gap {
  _Atomic uint32_t reason; // an enum gap_reason, stored last
  int32_t code;            // an errno, or 0
  uint16_t what;
  bool is_file;                  // `what` is a program or library that was not followed
  uint16_t opener, library_path; // of a file: who gave its name to dlopen, and LD_LIBRARY_PATH
};

// One of the two that --pool names. Its arguments count from 0.
enum { POOL_UNKNOWN = -1, POOL_RESULT = -2 };
struct pool_function {
  char name[128], glob[384]; // as the user wrote it, and for its symbols
  bool allocates;
  bool is_indirect; // it is given the address of the block's address
  int size, block;  // where it allocates, `block` is the argument that points to the block's address
  _Atomic bool was_found, was_called, was_followed; // the last, if a block was seen to pass through it
};

// A CUDA context under --kernels, which others may ask for the device memory that its checks take. A request
// is open while fewer have been answered than asked.
enum gpu_request { REQUEST_COUNT, REQUEST_RELIEF, GPU_REQUEST_KINDS };
struct gpu_user {
  _Atomic uint32_t pid; // 0 if the slot is free
  _Atomic uint32_t asked[GPU_REQUEST_KINDS], answered[GPU_REQUEST_KINDS];
  _Atomic uint32_t reliefs;           // how often it has freed something
  _Atomic uint64_t gpu;               // from its UUID
  _Atomic uint64_t reclaimable_bytes; // as last counted
};

// Its space is reserved before the program starts, so a process can still report that the disk is full.
enum { CONTROL_GAP_LIMIT = 120, KERNEL_FILTER_BYTES = 8192, GLOBS_BYTES = 2048, POOL_FUNCTION_LIMIT = 16 };
enum { ARRIVAL_SLOTS = 256, GAP_TEXT_BYTES = 28000, STATIC_HELPER_SLOTS = 64, GPU_USER_SLOTS = 128 };
struct control {
  uint32_t version;
  uint32_t options;
  char boot_id[40];             // shared mappings are coherent on one machine only
  _Atomic uint32_t closed;      // the command has stopped reading
  _Atomic uint32_t spool_names; // the next spool's number
  _Atomic uint32_t spools_ready;
  _Atomic uint32_t gap_count;
  _Atomic uint32_t unrecorded; // how many processes could not create a spool
  struct control_gap gaps[CONTROL_GAP_LIMIT];
  _Atomic uint32_t text_bytes; // in use
  char texts[GAP_TEXT_BYTES];
  _Atomic uint64_t static_helpers[STATIC_HELPER_SLOTS]; // static programs that proved to have no GPU code
  char kernel_filter[KERNEL_FILTER_BYTES];              // globs, each ended by a line break
  char kernel_exclusions[KERNEL_FILTER_BYTES];          // likewise
  uint32_t assembler_seconds, assembler_megabytes;      // the limits that the user has set, or 0
  uint32_t instrument;                                  // an enum instrument_choice
  char kernel_cache[4096];                              // a folder, or empty
  uint16_t log_path;       // where the absolute path of --log is in `texts`, or 0
  uint32_t driver_release; // what --driver says that the driver is, or 0
  char hidden_symbols[GLOBS_BYTES], steps[GLOBS_BYTES], scopes[GLOBS_BYTES]; // globs, as in kernel_filter
  _Atomic bool saw_step, saw_scope;
  _Atomic uint32_t questions; // how many have been asked
  uint32_t pool_function_count;
  struct pool_function pool_functions[POOL_FUNCTION_LIMIT];
  _Atomic uint64_t
      arrivals[ARRIVAL_SLOTS]; // at its number's remainder: a process, then the second it set out
  struct gpu_user gpu_users[GPU_USER_SLOTS];
  _Atomic uint32_t culprit_searches; // how many are looking for the kernels that the assembler fails on
};

// These make system calls only, so they are safe after vfork and in signal handlers.
void control_add_gap(struct control *control, enum gap_reason reason, const char *what, int code);
// For a program or library that went unchecked. `opener` is empty unless `file` is a name that dlopen
// searches for.
void control_add_file_gap(struct control *control, enum gap_reason reason, const char *file,
                          const char *opener);
// For the command, before the program starts, when there is room for any path. `path` may be NULL.
void control_set_log_path(struct control *control, const char *path);
// The path, which lies in the control file; or NULL if there is no log.
const char *control_log_path(const struct control *control);
void control_read_boot_id(char boot_id[40]);

// From its exec until the recorder has been loaded again, a process holds no lock that shows it to live.
void control_expect(struct control *control, uint32_t pid);
void control_stop_expecting(struct control *control, uint32_t pid);
// For the command. Those that died on the way do not count.
bool control_expects_any(struct control *control);
