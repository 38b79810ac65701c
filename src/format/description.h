// Descriptions: the records that say what the numbers and addresses in events mean, and that carry all that
// is not an event. docs/recording-format.md is the reference.
//
// Each has a struct of 64-bit numbers, followed by texts or by a list of numbers. format/descriptions.def
// lists them. They are stored in users' files: a struct may gain numbers after its last number and texts
// after its last text, but nothing may move. What an older record lacks reads as zero, or as empty.
#pragma once

#include "format/kernel_fault.h"
#include "format/record.h"
#include "format/startup.h"
#include "format/summary.h"
#include "format/timing.h"
#include "format/variable_find.h"

struct process_description {
  uint64_t pid, parent_pid;
  uint64_t flags;            // process_flags
  uint64_t rank, rank_count; // both 0 if no launcher started it
  const char *command;       // each word is ended by COMMAND_WORD_END
  const char *host;
};

// A function that the process called.
struct api_description {
  uint64_t number; // the `api` in its events' heads
  const char *name, *runtime;
  const char *handle_type; // a name from format/handles.def, or empty
  const char *provider;    // the library that defines it
};

struct module_description {
  uint64_t start, end, load_bias;
  const char *path, *build_id;
};

struct stack_description {
  uint64_t number;
  // Return addresses, from the innermost. One that has SCRIPT_FRAME_BIT is a script frame's number.
  struct number_list frames;
};

// One frame of the code at an offset in a module, or the variable that lies there.
struct symbol_description {
  uint64_t offset;
  uint64_t index; // among the frames that are inlined there, from the innermost
  uint64_t line;
  uint64_t shape; // the SHAPE_ flags of analyse/symbols/code.h
  uint64_t depth; // of a local variable, below the top of its function's frame
  uint64_t is_variable;
  const char *module_path, *build_id;
  const char *name, *file;
};

// Something that went unchecked.
struct gap_description {
  uint64_t reason;      // an enum gap_reason
  uint64_t error;       // an errno, or 0
  uint64_t may_use_gpu; // it is a program or library that was not followed, and is not known to be harmless
  uint64_t
      launch_stack; // of a GAP_KERNEL; 0 stands for the stack of the latest EVENT_CALL_SITE with a number
  const char *what, *why;
};

struct end_description {
  uint64_t ending;     // an enum ending
  uint64_t code;       // the exit status, the signal, or the errno that lost events
  uint64_t elapsed;    // nanoseconds since its run began, or 0
  uint64_t is_program; // gputally started this process itself
};

// The name of a variable, a scope, a kernel or an NVTX range.
struct name_description {
  uint64_t number;
  const char *name;
};

// The source line that a runtime states for a call.
struct line_description {
  uint64_t return_address, line;
};

// A jump at the end of a function, which leaves no frame on the stack.
struct tail_call_description {
  uint64_t call_offset; // of the call of that function
  uint64_t jump_offset;
  const char *module_path, *build_id;
  const char *target;
};

struct kernel_fault_description {
  struct kernel_fault fault;
  const char *module_path, *module_id; // of the code in which `fault.site` lies
  const char *kernel, *variable;
};

struct script_frame_description {
  uint64_t number; // with SCRIPT_FRAME_BIT
  uint64_t line;   // 0 for a frame that the interpreter added for itself
  const char *file, *function;
};

// One line of a source file, for reports that are made where the file is not.
struct source_description {
  uint64_t line;
  const char *file, *text;
};

enum stream_kind {
  STREAM_LEGACY = 1,     // a context's default stream
  STREAM_PER_THREAD = 2, // a thread's default stream in a context
  STREAM_BLOCKING = 3,   // it takes turns with the legacy stream
  STREAM_NON_BLOCKING = 4,
  STREAM_OPENACC_QUEUE = 5,
  STREAM_OPENMP_TASK = 6, // a construct with `nowait`
};

// Runtimes use a stream's handle again, and give all default streams the same one. So events name a stream by
// a number that is never used again.
struct stream_description {
  uint64_t number;  // from 1 to UINT32_MAX
  uint64_t kind;    // an enum stream_kind
  uint64_t handle;  // as the program knows it: a stream's handle, or a queue's `async` argument
  uint64_t context; // an offload runtime's devices count as its contexts
  uint64_t thread;  // of a STREAM_PER_THREAD
};

enum access_mode { ACCESS_READS = 1, ACCESS_WRITES = 2, ACCESS_IS_ATOMIC = 4, ACCESS_BY_HOST = 8 };

// Bytes that an operation in a stream reads or writes: `layers` times `rows` runs of `row_bytes` each. For
// one plain range, `rows` and `layers` are 1. A kernel's ranges are known only after it has run, so this may
// come at any time after the event that numbered the operation.
struct access_description {
  uint64_t operation;
  uint64_t mode; // access_mode flags
  uint64_t start, row_bytes;
  uint64_t rows, row_pitch;
  uint64_t layers, layer_pitch;
};

enum conflict_kind {
  CONFLICT_RACE = 1,           // between threads of one launch
  CONFLICT_WITH_HOST = 2,      // between an operation in a stream and the host
  CONFLICT_MISSING_UPDATE = 3, // one side read bytes that only the other has up to date
};

// What would have ordered the two accesses of a conflict.
enum conflict_remedy {
  REMEDY_UNKNOWN = 0,
  REMEDY_BLOCK_BARRIER = 1,
  REMEDY_WARP_BARRIER = 2,
  REMEDY_WAIT = 3,
  REMEDY_ATOMIC = 4,
  REMEDY_UPDATE_HOST = 5,
  REMEDY_UPDATE_DEVICE = 6,
};

enum conflict_flags {
  CONFLICT_IN_SHARED_MEMORY = 1,
  CONFLICT_HAS_VALUES = 2,
  CONFLICT_IS_SUSPECTED = 4, // the access was not seen, but follows from a directive
};

// One of the two sides of a conflict.
struct conflicting_access {
  uint64_t mode;  // access_mode flags
  uint64_t stack; // of the access on the host, or else of the launch, copy or directive
  uint64_t site;  // inside a kernel, as in struct kernel_fault; or 0
  uint64_t thread[3], thread_block[3];
  uint64_t value; // the first bytes that it read or wrote, with CONFLICT_HAS_VALUES
};

// Two accesses to the same bytes that the process itself found to be in conflict.
struct conflict_description {
  uint64_t kind;   // an enum conflict_kind
  uint64_t flags;  // conflict_flags
  uint64_t remedy; // an enum conflict_remedy
  uint64_t count;  // of occurrences that this record adds
  uint64_t address, bytes;
  uint64_t element_bytes;          // 0 if that is not known
  struct conflicting_access first; // where the finding is located: the read, if there is one
  struct conflicting_access second;
  const char *module_path, *module_id; // of the code in which the sites lie
  const char *kernel, *variable;
};

// A description of any type, for writing. It borrows its struct, in which a NULL text stands for an empty
// one.
enum { DESCRIPTION_MAX_STRINGS = 8 };
struct description {
  enum record_type type;
  size_t number_count, string_count;
  const uint64_t *numbers;
  const char *strings[DESCRIPTION_MAX_STRINGS];
};

// The description that a pointer to one of the structs stands for. The struct's type decides the record's.
// clang-format off
#define DESCRIPTION(...) (&(const struct description){DESCRIPTION_TYPE_OF(*(__VA_ARGS__)), SIZE_MAX, .numbers = (const void *)(__VA_ARGS__)})
#define DESCRIPTION_TYPE_OF(...) _Generic((__VA_ARGS__) EACH_DESCRIPTION(DESCRIPTION_ASSOCIATION))
#define DESCRIPTION_ASSOCIATION(type, tag, ...) , struct tag: DESCRIBE_##type

// A row has the record's type, its struct, its member of `union any_description`, how many numbers every record
// of that type has, and what follows the numbers.
#define EACH_DESCRIPTION(ROW)                                                                                \
  ROW(PROCESS,            process_description,      process,       3, TEXTS_FROM(command))                   \
  ROW(API,                api_description,          api,           1, TEXTS_FROM(name))                      \
  ROW(MODULE,             module_description,       module,        3, TEXTS_FROM(path))                      \
  ROW(STACK,              stack_description,        stack,         1, NUMBER_LIST(frames))                   \
  ROW(SYMBOL,             symbol_description,       symbol,        4, TEXTS_FROM(module_path))               \
  ROW(GAP,                gap_description,          gap,           2, TEXTS_FROM(what))                      \
  ROW(END,                end_description,          end,           2, NOTHING)                               \
  ROW(NAME,               name_description,         name,          1, TEXTS_FROM(name))                      \
  ROW(LINE,               line_description,         line,          2, NOTHING)                               \
  ROW(TAIL_CALL,          tail_call_description,    tail_call,     2, TEXTS_FROM(module_path))               \
  ROW(KERNEL_FAULT,       kernel_fault_description, kernel_fault, 18, TEXTS_FROM(module_path))               \
  ROW(SCRIPT_FRAME,       script_frame_description, script_frame,  2, TEXTS_FROM(file))                      \
  ROW(SOURCE,             source_description,       source,        1, TEXTS_FROM(file))                      \
  ROW(STREAM,             stream_description,       stream,        5, NOTHING)                               \
  ROW(ACCESS,             access_description,       access,        8, NOTHING)                               \
  ROW(CONFLICT,           conflict_description,     conflict,     27, TEXTS_FROM(module_path))               \
  ROW(TIMING,             timing,                   timing,        8, NOTHING)                               \
  ROW(HANDLE_IN_VARIABLE, variable_find,            variable_find, 7, NOTHING)                               \
  ROW(SURROUNDINGS,       surroundings_description, surroundings,  2, TEXTS_FROM(library_path))              \
  ROW(LOOKUP,             lookup_description,       lookup,        3, TEXTS_FROM(symbol))                    \
  ROW(START,              start_description,        start,         6, NOTHING)                               \
  ROW(DRIVER,             driver_description,       driver,        3, TEXTS_FROM(module_path))               \
  ROW(LIBRARY,            library_description,      library,       3, TEXTS_FROM(path))
// clang-format on

// The encoded length in bytes, at most RECORD_MAX_BYTES: overlong texts are cut.
size_t description_size(const struct description *description);
// Fills in the record's body and returns the head that goes in front of it.
struct record_head description_encode(const struct description *description, void *record);
bool description_decode(const struct record_head *record, struct description *description);
