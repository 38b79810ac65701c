// The records that a recording is made of. docs/recording-format.md is the reference.
//
// The numbers in these enumerations are stored in users' files: add to them, never renumber.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { FORMAT_VERSION = 1, RECORD_WORD = 8, RECORD_MAX_BYTES = 32768, STACK_MAX_DEPTH = 128 };

// A stack may have a script's frames among its return addresses, which are told by their top bit.
enum { MERGED_STACK_MAX_DEPTH = 256 };
#define SCRIPT_FRAME_BIT (UINT64_C(1) << 63)

// Set in a handle that stands for one which the runtime has not delivered yet.
#define PLACEHOLDER_HANDLE_BIT (UINT64_C(1) << 63)

enum record_type {
  RECORD_NONE = 0, // nothing has been written here
  // Events: a struct event.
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
  EVENT_PLACE = 21,
  EVENT_FILE_READ = 22,
  EVENT_FILE_WRITE = 23,
  EVENT_FILE_CLOSE = 24,
  EVENT_STEP = 25,
  EVENT_SCOPE_BEGIN = 26,
  EVENT_SCOPE_END = 27,
  EVENT_KEEP = 28,
  EVENT_TAKE_BACK = 29,   // by a pool, of a block or of a range; it needs no stack, as it cannot be wrong
  EVENT_LATE_HANDLE = 30, // of something that was acquired under a placeholder
  EVENT_TYPE_LIMIT,
  // Descriptions: numbers, then strings.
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
  DESCRIBE_SURROUNDINGS = 139, // format/startup.h has the numbers of these five
  DESCRIBE_LOOKUP = 140,
  DESCRIBE_START = 141,
  DESCRIBE_DRIVER = 142,
  DESCRIBE_LIBRARY = 143,
  DESCRIBE_SCRIPT_FRAME = 144,
  DESCRIBE_TOTALS = 145, // from here to DESCRIBE_WASTE they make up a summary; see analyse/collect/summary.c
  DESCRIBE_USE = 146,
  DESCRIBE_FACT = 147,
  DESCRIBE_VARIABLE = 148,
  DESCRIBE_SETBACK = 149,
  DESCRIBE_REMARK = 150,
  DESCRIBE_AMOUNT = 151,
  DESCRIBE_HOLDER = 152,
  DESCRIBE_COLUMN = 153,
  DESCRIBE_COST = 154,
  DESCRIBE_WASTE = 155,
  DESCRIBE_TIMING = 156, // format/timing.h; no part of a summary
  DESCRIBE_SOURCE = 157,
  DESCRIBE_HANDLE_IN_VARIABLE = 158, // format/variable_find.h
  DESCRIPTION_TYPE_LIMIT,
  RECORD_PADDING = 254,
  RECORD_UNWRITTEN = 255, // reserved, but its writer has not filled it in yet
};

enum event_flags {
  EVENT_IN_CALL = 1,       // written before the call, which has not returned
  EVENT_NESTED = 2,        // made by a runtime while it served another recorded call
  EVENT_PROBING = 4,       // a question, to which failure is an ordinary answer
  EVENT_CONTINUED = 8,     // a further event of the same call
  EVENT_LOOKED_UP = 16,    // the function came from cuGetProcAddress
  EVENT_FOR_OFFLOAD = 32,  // nested in a call of OpenACC or OpenMP
  EVENT_TO_FRAME_TOP = 64, // a returned frame's range ends at its top, with no return address in between
};

struct record_head {
  uint8_t type;
  uint8_t flags;
  uint16_t words; // the whole record's length
  uint16_t api;
  uint16_t result; // in an event, what the call returned; in a description, how many numbers follow
};

struct event {
  struct record_head head;
  uint32_t thread;
  uint32_t stack; // 0 where none was taken
  uint64_t handle;
  uint64_t bytes;
  uint64_t context;
  uint64_t detail;
};

// Ends each word of a recorded command line, so that a report can tell the program from its arguments.
#define COMMAND_WORD_END "\x1f"
// Stands for the command line of a process that could not record its own.
#define UNKNOWN_PROCESS "a process of the program"

// What events are in a process that has PROCESS_IS_TIMED.
struct timed_event {
  struct event event;
  uint64_t time; // timing_now
};

// The low bits of a mapping event's `detail`. format/presence.h has the rest.
enum mapping_mode {
  MAPPING_FINALIZE = 1 << 0,        // drop every dynamic reference
  MAPPING_ASSOCIATED = 1 << 1,      // the program supplies the device memory, as with acc_map_data
  MAPPING_STRUCTURED = 1 << 2,      // it counts in OpenACC's structured counter
  MAPPING_SCOPED = 1 << 3,          // it lasts for a region, whose end undoes it
  MAPPING_IF_PRESENT = 1 << 4,      // nothing happens if the data is absent
  MAPPING_REQUIRED = 1 << 5,        // the data must be present; in a query, the runtime said that it is
  MAPPING_IMPLICIT = 1 << 6,        // a part that is present stands for the whole
  MAPPING_UNCOUNTED = 1 << 7,       // it changes no count, as for a member that is mapped with its structure
  MAPPING_ONCE = 1 << 8,            // a construct counts once, however many of its items lie in one mapping
  MAPPING_DESCRIPTOR = 1 << 9,      // a descriptor or pointer that the compiler maps to reach an array
  MAPPING_PERMANENT = 1 << 10,      // a declared global
  MAPPING_COMPUTES = 1 << 11,       // it belongs to a compute construct
  MAPPING_DECLARED_ARRAY = 1 << 12, // the data of a Fortran allocatable whose descriptor is a declared global
  MAPPING_UNSEEN_DIRECTIVES = 1 << 13, // its runtime's directives are not recorded
  MAPPING_REPORTED = 1 << 14,          // the runtime says that it made or removed this mapping
  MAPPING_GLOBALS_UNLISTED = 1 << 15,  // any global may be a declared one
};

// The `detail` of EVENT_HOST_FREE.
enum host_free { FREED_BY_FREE, FREED_BY_REALLOC, FREED_BY_MUNMAP, FREED_BY_RETURN, HOST_FREE_LIMIT };

// The `context` of all cuFile's resources, and the `handle` of those that have none.
enum { CUFILE_CONTEXT = 1, CUFILE_NAMELESS = 1 };

// The `bytes` of EVENT_SCOPE_END: what becomes of all that the scope still holds.
enum scope_end { SCOPE_JUDGES, SCOPE_KEEPS, SCOPE_IGNORES, SCOPE_OVERLAPS };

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
  GAP_FOREIGN_PROGRAM = 29, // the name by which it was started
  GAP_INTERNAL_ERROR = 30,  // the assertion that failed
  GAP_REASON_LIMIT
};

// A description, decoded. The pointers are borrowed from the record or from the caller.
enum { DESCRIPTION_MAX_STRINGS = 8 };
struct description {
  enum record_type type;
  size_t number_count, string_count;
  const uint64_t *numbers;
  const char *strings[DESCRIPTION_MAX_STRINGS];
};

// The encoded length in bytes, at most RECORD_MAX_BYTES: overlong strings are cut.
size_t description_size(const struct description *description);
// Fills in the record's body and returns the head that goes in front of it.
struct record_head description_encode(const struct description *description, void *record);
// False if the record is malformed. Strings that the record lacks read as empty.
bool description_decode(const struct record_head *record, struct description *description);
