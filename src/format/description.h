// Descriptions: the records that say what the numbers and addresses in events mean, and that carry all that
// is not an event. docs/recording-format.md is the reference.
//
// Each has a struct of 64-bit numbers, followed by texts or by a list of numbers. EACH_DESCRIPTION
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
  const char *handle_type; // the name of a HANDLE row in runtimes/, or empty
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

enum access_mode {
  ACCESS_READS = 1,
  ACCESS_WRITES = 2,
  ACCESS_IS_ATOMIC = 4,
  ACCESS_BY_HOST = 8,       // in a copy's operation: the host has touched its bytes before this record
  ACCESS_IS_SUSPECTED = 16, // a kernel may have made the access in place of the host
  ACCESS_IS_UPLOAD = 32,    // it writes what the host's copy of mapped data holds
};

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

// An offload device's copy of mapped data has addresses of its own in accesses, apart from all real memory.
enum { MOST_ADDRESSED_DEVICES = 127 };
static inline uint64_t access_address_on_device(uint32_t device, uint64_t host_address) {
  return (uint64_t)(device + 1) << 56 | host_address;
}

enum conflict_kind {
  CONFLICT_RACE = 1,            // between threads of one launch
  CONFLICT_WITH_HOST = 2,       // between an operation in a stream and the host
  CONFLICT_MISSING_UPDATE = 3,  // one side read bytes that only the other has up to date
  CONFLICT_UNSET_READ = 4,      // the device read mapped bytes that it was never given
  CONFLICT_OUTSIDE_SECTION = 5, // it accessed the element beside a mapped array section
  CONFLICT_UNMAPPED_TARGET = 6, // it followed the pointer at `address` to host memory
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
  CONFLICT_IN_OPENMP = 8,    // the mapping is OpenMP's, not OpenACC's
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
  // The rest is about the mapping that was accessed. Any of it may be 0.
  uint64_t mapping_start, mapping_bytes;
  uint64_t stale_start; // where the `bytes` that are stale begin; `address` is among them
  uint64_t map_stack, unmap_stack;
  uint64_t position;                   // from clause_position_to_number
  uint64_t copy_stack;                 // of a copy that replaced the newer value with the older, or 0
  const char *module_path, *module_id; // of the code in which the sites lie
  const char *kernel, *variable;
};

// Every description. A row has its type; its struct; its member of `union any_description`; how many numbers
// a record of that type has at least; and what follows the numbers, with the member at which that begins.
// clang-format off
#define EACH_DESCRIPTION(ROW)                                                                       \
  ROW(PROCESS,            process_description,      process,        3, TEXTS,   command)            \
  ROW(API,                api_description,          api,            1, TEXTS,   name)               \
  ROW(MODULE,             module_description,       module,         3, TEXTS,   path)               \
  ROW(STACK,              stack_description,        stack,          1, LIST,    frames)             \
  ROW(SYMBOL,             symbol_description,       symbol,         4, TEXTS,   module_path)        \
  ROW(GAP,                gap_description,          gap,            2, TEXTS,   what)               \
  ROW(END,                end_description,          end,            2, NOTHING, )                   \
  ROW(NAME,               name_description,         name,           1, TEXTS,   name)               \
  ROW(LINE,               line_description,         line,           2, NOTHING, )                   \
  ROW(TAIL_CALL,          tail_call_description,    tail_call,      2, TEXTS,   module_path)        \
  ROW(KERNEL_FAULT,       kernel_fault_description, kernel_fault,  18, TEXTS,   module_path)        \
  ROW(SCRIPT_FRAME,       script_frame_description, script_frame,   2, TEXTS,   file)               \
  ROW(SOURCE,             source_description,       source,         1, TEXTS,   file)               \
  ROW(STREAM,             stream_description,       stream,         5, NOTHING, )                   \
  ROW(ACCESS,             access_description,       access,         8, NOTHING, )                   \
  ROW(CONFLICT,           conflict_description,     conflict,      27, TEXTS,   module_path)        \
  ROW(TIMING,             timing,                   timing,         8, NOTHING, )                   \
  ROW(MOVEMENT,           movement_description,     movement,      10, TEXTS,   name)               \
  ROW(HANDLE_IN_VARIABLE, variable_find,            variable_find,  7, NOTHING, )                   \
  ROW(SURROUNDINGS,       surroundings_description, surroundings,   2, TEXTS,   library_path)       \
  ROW(LOOKUP,             lookup_description,       lookup,         3, TEXTS,   symbol)             \
  ROW(START,              start_description,        start,          6, NOTHING, )                   \
  ROW(DRIVER,             driver_description,       driver,         3, TEXTS,   module_path)        \
  ROW(LIBRARY,            library_description,      library,        3, TEXTS,   path)               \
  ROW(TOTALS,             totals_description,       totals,         5, NOTHING, )                   \
  ROW(USE,                use_description,          use,            7, NOTHING, )                   \
  ROW(FACT,               fact_description,         fact,          16, TEXTS,   kind)               \
  ROW(VARIABLE,           variable_description,     variable,       2, TEXTS,   name)               \
  ROW(STARTUP_PROBLEM,    problem_description,      problem,        6, TEXTS,   symbol)             \
  ROW(REMARK,             remark_description,       remark,         3, TEXTS,   role)               \
  ROW(COUNT,              count_description,        count,          1, TEXTS,   name)               \
  ROW(CALL_COUNT,         call_count_description,   call_count,     2, NOTHING, )                   \
  ROW(MEMORY_USE,         memory_use_description,   memory_use,     4, TEXTS,   pool)               \
  ROW(HOLDER,             holder_description,       holder,         3, NOTHING, )                   \
  ROW(COLUMN,             column_description,       column,         4, LIST,    shares)             \
  ROW(COST,               cost_description,         cost,           7, TEXTS,   name)               \
  ROW(WASTE,              waste_description,        waste,          5, NOTHING, )

// A description of any type, for writing. It borrows its struct, in which a NULL text stands for an empty one.
struct description {
  enum record_type type;
  const void *fields;
};

// Takes a pointer to one of the structs above, and gives a pointer to a struct description that lasts to the
// end of the enclosing block. The compiler picks the record's type, so the two cannot disagree.
#define DESCRIPTION(...) (&(const struct description){DESCRIPTION_TYPE_OF(*(__VA_ARGS__)), (__VA_ARGS__)})
#define DESCRIPTION_TYPE_OF(...) _Generic((__VA_ARGS__) EACH_DESCRIPTION(DESCRIPTION_ASSOCIATION))
#define DESCRIPTION_ASSOCIATION(type, tag, ...) , struct tag: DESCRIBE_##type
// clang-format on

// The encoded length in bytes, at most RECORD_MAX_BYTES: overlong texts are cut.
size_t description_size(const struct description *description);
// Fills in the record's body and returns the head that goes in front of it.
struct record_head description_encode(const struct description *description, void *record);

// Room for the longest record.
struct record_buffer {
  struct record_head words[RECORD_MAX_BYTES / RECORD_WORD];
};
// Writes the whole record into the buffer.
struct record_span description_to_record(const struct description *description, struct record_buffer *buffer);

// A description that has been read. Its texts, which are never NULL, and its list point into the record.
union any_description {
#define DESCRIPTION_MEMBER(type, tag, member, ...) struct tag member;
  EACH_DESCRIPTION(DESCRIPTION_MEMBER)
#undef DESCRIPTION_MEMBER
};

bool description_type_is_known(uint8_t type);
// Fills in the member for the record's type, which must be known. False if the record is malformed.
bool description_decode(const struct record_head *record, union any_description *description);

// A description's numbers and texts as they are stored, whatever its type. Texts that it lacks are empty.
enum { DESCRIPTION_MAX_TEXTS = 8 };
struct description_parts {
  struct number_list numbers;
  const char *texts[DESCRIPTION_MAX_TEXTS];
};
// False if the record is malformed.
bool description_split(const struct record_head *record, struct description_parts *parts);
