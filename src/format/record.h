// What all the records of a recording have in common. format/event.h and format/description.h have the two
// families of record, and docs/recording-format.md is the reference.
//
// The numbers in these enumerations are stored in users' files: add to them, never renumber.
#pragma once

#include <errno.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

// format/migration.h turns the records of the earlier version into those of this one.
enum { FORMAT_VERSION = 2, OLDEST_FORMAT_VERSION = 1 };

// The errno that stands for a file or a record that only a later gputally can read.
enum { FORMAT_TOO_NEW = EPROTONOSUPPORT };

enum { RECORD_WORD = 8, RECORD_MAX_BYTES = 32768, STACK_MAX_DEPTH = 128 };

// A stack may have a script's frames among its return addresses, which are told by their top bit.
enum { MERGED_STACK_MAX_DEPTH = 256 };
#define SCRIPT_FRAME_BIT (UINT64_C(1) << 63)

enum record_type {
  RECORD_NONE = 0, // nothing has been written here

  // Events
  EVENT_ACQUIRE = 1,
  EVENT_RETAIN = 2,
  EVENT_RELEASE = 3,
  EVENT_RESET = 4,
  EVENT_TRANSFER = 5,
  EVENT_WORK = 6,
  EVENT_FAILURE = 7,
  EVENT_PLAN_ACQUIRE = 8,
  EVENT_PLAN_RELEASE = 9,
  EVENT_PLAN_COPY = 10,
  EVENT_BORROW = 11,
  EVENT_MAP = 12,
  EVENT_UNMAP = 13,
  EVENT_REQUIRE = 14,
  EVENT_ATTACH = 15,
  EVENT_DETACH = 16,
  EVENT_HOST_FREE = 17,
  EVENT_SHUTDOWN = 18,
  EVENT_PRESENCE_QUERY = 19,
  EVENT_CONSTRUCT = 20,
  EVENT_CALL_SITE = 21,
  EVENT_FILE_READ = 22,
  EVENT_FILE_WRITE = 23,
  EVENT_FILE_CLOSE = 24,
  EVENT_STEP = 25,
  EVENT_SCOPE_BEGIN = 26,
  EVENT_SCOPE_END = 27,
  EVENT_KEEP = 28,
  EVENT_TAKE_BACK = 29, // it needs no stack, as it cannot be wrong
  EVENT_LATE_HANDLE = 30,
  EVENT_ENQUEUE = 31,
  EVENT_SIGNAL = 32,
  EVENT_STREAM_WAIT = 33,
  EVENT_HOST_WAIT = 34,
  EVENT_HOST_FUNCTION = 35,
  EVENT_CAPTURE = 36,
  EVENT_TYPE_LIMIT,

  // Descriptions
  DESCRIBE_PROCESS = 128,
  DESCRIBE_API = 129,
  DESCRIBE_MODULE = 130,
  DESCRIBE_STACK = 131,
  DESCRIBE_SYMBOL = 132,
  DESCRIBE_GAP = 133,
  DESCRIBE_END = 134,
  DESCRIBE_NAME = 135,
  DESCRIBE_LINE = 136,
  DESCRIBE_TAIL_CALL = 137,
  DESCRIBE_KERNEL_FAULT = 138,
  DESCRIBE_SURROUNDINGS = 139,
  DESCRIBE_LOOKUP = 140,
  DESCRIBE_START = 141,
  DESCRIBE_DRIVER = 142,
  DESCRIBE_LIBRARY = 143,
  DESCRIBE_SCRIPT_FRAME = 144,
  DESCRIBE_TOTALS = 145,
  DESCRIBE_USE = 146,
  DESCRIBE_FACT = 147,
  DESCRIBE_VARIABLE = 148,
  DESCRIBE_STARTUP_PROBLEM = 149,
  DESCRIBE_REMARK = 150,
  DESCRIBE_COUNT = 151,
  DESCRIBE_HOLDER = 152,
  DESCRIBE_COLUMN = 153,
  DESCRIBE_COST = 154,
  DESCRIBE_WASTE = 155,
  DESCRIBE_TIMING = 156,
  DESCRIBE_SOURCE = 157,
  DESCRIBE_HANDLE_IN_VARIABLE = 158,
  DESCRIBE_STREAM = 159,
  DESCRIBE_ACCESS = 160,
  DESCRIBE_CONFLICT = 161,
  DESCRIBE_CALL_COUNT = 162,
  DESCRIBE_MEMORY_USE = 163,
  DESCRIBE_MOVEMENT = 164,

  RECORD_PADDING = 254,
  RECORD_UNWRITTEN = 255, // reserved, but its writer has not filled it in yet
};

// The format gives events the types below this, including those that a later version adds.
enum { FIRST_DESCRIPTION_TYPE = 128 };
static inline bool record_is_event(uint8_t type) {
  return type != RECORD_NONE && type < FIRST_DESCRIPTION_TYPE;
}

// In the flags of any record: a reader that has no use for its type may skip it, and still call the run
// checked. Without this flag, such a reader must stop there, as its findings could be false or incomplete.
enum { RECORD_SKIPPABLE = 128 };

struct record_head {
  uint8_t type;
  uint8_t flags;
  uint16_t words; // the whole record's length
  uint16_t api;   // in an event: the number of the DESCRIBE_API of its call
  union {
    uint16_t result;       // in an event: what the call returned
    uint16_t number_count; // in a description: how many numbers follow
  };
};
_Static_assert(sizeof(struct record_head) == RECORD_WORD, "a head is stored with one write");

static inline size_t record_bytes(const struct record_head *head) {
  return (size_t)head->words * RECORD_WORD;
}

// Whole records that lie one after another. They are borrowed.
struct record_span {
  const void *start;
  size_t bytes;
};

// The numbers at the end of a description that may have any amount of them.
struct number_list {
  const uint64_t *items;
  size_t count;
};

// Ends each word of a recorded command line, so that a report can tell the program from its arguments.
#define COMMAND_WORD_END "\x1f"
// Stands for the command line of a process that could not record its own.
#define UNKNOWN_PROCESS "a process of the program"

enum process_flags {
  PROCESS_INHERITS = 1,
  PROCESS_ALL_API_ERRORS = 2,
  PROCESS_CHECKS_KERNELS = 4,
  PROCESS_IS_TIMED = 8,
  PROCESS_IS_PROFILED = 16,
  PROCESS_PRETENDS_DEVICE = 32,
};

// How a process's recording ended.
enum ending {
  ENDING_UNKNOWN = 0, // it went away without exiting: a signal
  ENDING_EXIT = 1,
  ENDING_EXEC = 2,
  ENDING_EXIT_IN_CALL = 3,
  ENDING_SIGNAL = 4,
  ENDING_STILL_RUNNING = 5,
  ENDING_EVENTS_LOST = 6,
  ENDING_LIMIT
};

// The subject of a gap is cut to this length, from its start.
enum { GAP_SUBJECT_BYTES = 247 };

// Why something went unchecked.
enum gap_reason {
  GAP_NONE = 0,
  GAP_STATIC_PROGRAM = 1,
  GAP_PRIVILEGED_PROGRAM = 2,
  GAP_SCRUBBED_ENVIRONMENT = 3,
  GAP_PRIVATE_BINDING = 4,
  GAP_NOT_RECORDED = 5,
  GAP_HOST_FREES = 6,
  GAP_NO_CUPTI = 7,
  GAP_UNDEFINED_FUNCTION = 8,
  GAP_TOO_MANY = 9,
  GAP_UNREADABLE = 10,
  GAP_SHARED_MEMORY = 11,
  GAP_OUTLIVED = 12,
  GAP_NO_KERNEL_CHECKER = 13,
  GAP_KERNEL = 14,     // its strings are a kernel's name and why
  GAP_IN_KERNELS = 15, // what and why
  GAP_FILE_CLOSES = 16,
  GAP_PYTHON_VERSION = 17,
  GAP_NAMED_POOL = 18,
  GAP_NVTX_RANGES = 19,
  GAP_UNMATCHED_MARK = 20,
  GAP_NO_WORK = 21,
  GAP_NO_DEVICE_TIMES = 22,
  GAP_INNER_RUN = 23,
  GAP_UNFINISHED_RUN = 24,
  GAP_UNLISTED_GLOBALS = 25,
  GAP_FOREIGN_RUNTIME = 26, // the path of its library
  GAP_OUT_OF_REACH = 27,
  GAP_OTHER_LOADER = 28,
  GAP_FOREIGN_PROGRAM = 29,    // the name by which it was started
  GAP_INTERNAL_ERROR = 30,     // the assertion that failed
  GAP_LEFT_RUNNING = 31,       // the path of a program
  GAP_UPDATES = 32,            // why the watcher stopped, or left something out
  GAP_ORDER_IN_DOUBT = 33,     // why some races between streams could not be found
  GAP_KERNELS_IN_STREAMS = 34, // there were several streams, and no --kernels
  GAP_REASON_LIMIT
};
