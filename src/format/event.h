// Events: the records of what a process did, in the order in which it did it. docs/recording-format.md is the
// reference.
//
// Every event has the same size, and its type says which member of `struct event` is in use. These layouts
// and numbers are stored in users' files: a field that is called `unused` is written as zero and may be given
// a meaning, but nothing may move.
#pragma once

#include "format/record.h"

// Set in a handle that stands for one which the runtime has not delivered yet.
#define PLACEHOLDER_HANDLE_BIT (UINT64_C(1) << 63)

// The `context` of all cuFile's resources, and the `handle` of those that have none.
enum { CUFILE_CONTEXT = 1, CUFILE_NAMELESS = 1 };

// The `flags` in an event's head. Its top bit is RECORD_SKIPPABLE.
enum event_flags {
  EVENT_IN_CALL = 1,       // written before the call, which has not returned
  EVENT_NESTED = 2,        // made by a runtime while it served another recorded call
  EVENT_PROBING = 4,       // a question, to which failure is an ordinary answer
  EVENT_CONTINUED = 8,     // a further event of the same call
  EVENT_LOOKED_UP = 16,    // the function came from cuGetProcAddress
  EVENT_FOR_OFFLOAD = 32,  // nested in a call of OpenACC or OpenMP
  EVENT_TO_FRAME_TOP = 64, // a returned frame's range ends at its top, with no return address in between
};

// ---- Resources

struct acquire_event {
  uint64_t handle; // a primary context goes by its device's number
  uint64_t bytes;
  uint64_t context; // that owns it; an offload runtime's devices count as its contexts
  // The call's type of handle says which of these applies.
  union {
    uint64_t device;              // of a context
    uint64_t is_loaded_by_cudart; // of a code library
    uint64_t descriptor_plus_one; // of a cuFile file; 0 if it has no descriptor
    uint64_t variable;            // of anything else: the address at which the call stored the handle, or 0
  };
};

struct retain_event {
  uint64_t handle;
  uint64_t unused[2];
  uint64_t references; // how many it adds
};

struct release_event {
  uint64_t handle;
  uint64_t bytes;      // only where one call releases a range
  uint64_t context;    // only of a texture or surface, which each context numbers by itself
  uint64_t references; // how many it drops; 0 means 1
};

struct reset_event {
  uint64_t device; // whose primary context is reset
  uint64_t unused;
  uint64_t context; // CUFILE_CONTEXT if it is cuFile that closes, and otherwise 0
  uint64_t unused_too;
};

// A call that failed, unless it has an event of another type that carries its status.
struct failure_event {
  union {
    uint64_t architecture; // the GPU's, if the status says that it cannot run the code
    uint64_t buffer;       // that cuFile refused to register
  };
  uint64_t bytes;   // that the call asked for
  uint64_t context; // in which memory ran out
  union {
    uint64_t variable;            // the address at which the call would have stored a handle, or 0
    uint64_t descriptor_plus_one; // of the file that cuFile refused to register
  };
};

// A pool takes back the block at `start`, or with `bytes` every block in that range.
struct take_back_event {
  uint64_t start, bytes;
  uint64_t unused[2];
};

// The runtime has delivered the handle of something that was acquired under a placeholder.
struct late_handle_event {
  uint64_t handle; // 0 if none will come
  uint64_t unused[2];
  uint64_t placeholder;
};

// ---- Copies and launches

// A copy, or a fill, which reads nothing.
struct transfer_event {
  uint64_t destination, bytes_written;
  uint64_t source, bytes_read; // a fill's `source` is its element, repeated to 32 bits
};

// One or more launches in a row, by one thread through one call.
struct work_event {
  uint64_t graph; // the executable graph, or 0 for a kernel
  uint64_t launches;
  uint64_t operation;   // the number of the last launch, as in struct enqueue_event
  uint32_t stream;      // likewise
  uint32_t kernel_name; // the number of a DESCRIBE_NAME, or 0
};

// The kernel checker gives a call and its stack a number, by which its faults refer to them. It also counts
// the launches that it looked inside.
struct call_site_event {
  uint64_t number; // 0 if the event only counts
  uint64_t checked_launches;
  uint64_t machine_code_launches; // those among them whose checks were added to machine code
  uint64_t traced_launches;       // those among them whose accesses were sampled for races between streams
};

// ---- Graphs

// An allocation or a free that a graph carries out each time it is launched.
struct plan_event {
  uint64_t address, bytes, context;
  uint64_t graph;
};

// A graph takes on the planned allocations and frees of another.
struct plan_copy_event {
  uint64_t graph;
  uint64_t takes_ownership; // the source becomes its child, and the graph keeps its own plan too
  uint64_t unused;
  uint64_t source;
};

// A stream begins to capture into a graph that the program already has.
struct borrow_event {
  uint64_t graph;
  uint64_t unused[3];
};

// ---- OpenACC and OpenMP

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

// What an item's clause asks to be copied. A map copies only what was absent, and an unmap only what it
// removes, unless the clause says `always`.
enum item_copies { COPIES_TO_DEVICE = 1, COPIES_TO_HOST = 2, COPIES_ALWAYS = 4 };

// The clauses of a directive that its items can be told apart by. The first four are values of item_copies.
enum clause_group { CLAUSES_NO_COPY, CLAUSES_TO_DEVICE, CLAUSES_TO_HOST, CLAUSES_BOTH_WAYS, CLAUSES_PRESENT };
// Where GCC has moved the members of a structure, they and the other items are counted apart. One of these is
// then added to the group.
enum { CLAUSES_BESIDE_MEMBERS = 8, CLAUSES_AMONG_MEMBERS = 16, CLAUSE_GROUP_LIMIT = 24 };

// GCC passes no names, so an item is known by its position, and named from the directive's source text.
struct clause_position {
  uint8_t group;  // an enum clause_group
  uint8_t number; // among the directive's items of that group, from 1; 0 if it is not known
  uint8_t count;  // of those items
};

// Descriptions store a position as one number, with a byte for each field from the lowest.
static inline uint64_t clause_position_to_number(struct clause_position position) {
  return position.group | (uint64_t)position.number << 8 | (uint64_t)position.count << 16;
}
static inline struct clause_position clause_position_from_number(uint64_t number) {
  return (struct clause_position){(uint8_t)number, (uint8_t)(number >> 8), (uint8_t)(number >> 16)};
}

// The largest `construct` and `name` of a mapping event.
enum { MAPPING_NUMBER_MAX = 0xFFFFFF };

// One item of a directive or routine: a map, unmap, require, attach, detach or presence query.
struct mapping_event {
  uint64_t address; // on the host; in an attach or detach, the pointer's own
  union {
    uint64_t bytes;
    uint64_t target; // of EVENT_ATTACH: where the pointer points
  };
  uint32_t device;
  uint8_t copies; // item_copies flags
  struct clause_position position;
  uint64_t mode : 16;      // mapping_mode flags
  uint64_t construct : 24; // tells its items from those of the thread's other constructs
  uint64_t name : 24;      // the number of a DESCRIBE_NAME, or 0
};

// The directive or routine itself, which follows its items.
struct construct_event {
  uint64_t unused[3];
  uint64_t computes;
};

struct shutdown_event {
  uint64_t unused[2];
  uint64_t device;
  uint64_t unused_too;
};

enum host_free { FREED_BY_FREE, FREED_BY_REALLOC, FREED_BY_MUNMAP, FREED_BY_RETURN, HOST_FREE_LIMIT };

// Host memory that may be mapped or registered stops being the program's.
struct host_free_event {
  uint64_t address, bytes;
  uint64_t frame; // for FREED_BY_RETURN: the index, in the event's stack, of the function that returned
  uint64_t how;   // an enum host_free
};

// ---- cuFile

struct file_io_event {
  uint64_t buffer; // its base, which is what cuFile finds a registration by
  uint64_t bytes;
  uint64_t file;   // cuFile's handle
  uint64_t offset; // in the buffer
};

struct file_close_event {
  uint64_t unused[3];
  uint64_t descriptor_plus_one;
};

// ---- The program's own marks. EVENT_STEP has no fields.

struct scope_begin_event {
  uint64_t token; // 0 for a scope that nests in its thread's others
  uint64_t unused[2];
  uint64_t name; // the number of a DESCRIBE_NAME, or 0
};

// What becomes of all that a scope still holds at its end.
enum scope_end { SCOPE_JUDGES, SCOPE_KEEPS, SCOPE_IGNORES, SCOPE_OVERLAPS };

struct scope_end_event {
  uint64_t token;
  uint64_t how; // an enum scope_end
  uint64_t unused;
  uint64_t question; // the number under which the process waits for the scope's findings, or 0
};

struct keep_event {
  uint64_t handle; // or any address inside an allocation or a mapping
  uint64_t unused[3];
};

// ---- Order between streams and the host
//
// A stream goes by the number that a DESCRIBE_STREAM gave it, and 0 means that it was not recorded. An
// operation is one piece of work in a stream. Its number is unique in the process, or is 0 if no other record
// refers to it.

enum operation_kind {
  OPERATION_TRANSFER = 1,
  OPERATION_LIBRARY_CALL = 2,
  OPERATION_ACQUIRE = 3, // a stream-ordered allocation, or a pool's block for use on the stream
  OPERATION_RELEASE = 4,
  OPERATION_HOST_FUNCTION = 5,
  OPERATION_CONSTRUCT = 6, // with `async` or `nowait`
  OPERATION_FILE_IO = 7,
  OPERATION_HOST_ACCESS = 8, // in no stream: a call such as MPI_Send uses device memory at once
};

enum enqueue_flags {
  // That span of the transfer is not what the stream accesses: it is pageable, or it has gaps between rows.
  ENQUEUE_SKIPS_SOURCE = 1,
  ENQUEUE_SKIPS_DESTINATION = 2,
  ENQUEUE_HAS_NO_EVENTS = 4, // only DESCRIBE_ACCESS can say what the work is
};

// Work other than a launch goes into a stream. The same call's further events say what the work is.
struct enqueue_event {
  uint64_t operation;
  uint64_t stream;
  uint64_t kind;  // an enum operation_kind
  uint64_t flags; // enqueue_flags
};

// What a stream or a host thread can wait for.
enum sync_kind {
  SYNC_EVENT = 1,      // the object is an event's handle
  SYNC_STREAM = 2,     // a stream's number
  SYNC_CONTEXT = 3,    // a context, with all its streams; 0 stands for every context
  SYNC_OPERATION = 4,  // an operation's number, as for a copy that returns when it is done
  SYNC_MEMORY = 5,     // the address of a stream memory operation
  SYNC_SEMAPHORE = 6,  // an external semaphore's handle
  SYNC_DEVICE = 7,     // an offload device, with all its queues
  SYNC_DEPENDENCE = 8, // the address in an OpenMP `depend` clause
  // Order that cannot be followed. A signal makes the stream's work so far known to all, and a wait is for
  // all work so far.
  SYNC_UNKNOWN = 9,
};

// In EVENT_SIGNAL, the stream sets the object when it gets this far, as with cuEventRecord. In
// EVENT_STREAM_WAIT, it goes no further until the object is set or done.
struct stream_sync_event {
  uint64_t stream;
  uint64_t kind; // an enum sync_kind
  uint64_t object;
  uint64_t value; // of a stream memory operation or a semaphore
};

// The thread has learnt that the object is done. It is recorded after a call that succeeded.
struct host_wait_event {
  uint64_t kind; // an enum sync_kind
  uint64_t object;
  uint64_t is_query; // it asked without waiting, and the answer was yes
  uint64_t unused;
};

// A thread begins or ends a function that was put into a stream as OPERATION_HOST_FUNCTION.
struct host_function_event {
  uint64_t operation;
  uint64_t has_returned;
  uint64_t unused[2];
};

enum capture_step {
  CAPTURE_BEGINS, // also for a stream that joins another's capture
  CAPTURE_ENDS,
  CAPTURE_IS_OUTDATED, // the graph, or with 0 any graph, was edited and may no longer do what was captured
};

// From the beginning of a capture to its end, the stream's work goes into the graph and is not run.
struct capture_event {
  uint64_t stream;
  uint64_t graph;
  uint64_t step; // an enum capture_step
  uint64_t unused;
};

// ---- The record

// For copying an event whatever its type.
struct event_body {
  uint64_t words[4];
};

// Each member fills the whole union, so that an initialiser leaves no byte of the record undefined.
#define EVENT_MEMBER(name)                                                                                   \
  struct name##_event name;                                                                                  \
  _Static_assert(sizeof(struct name##_event) == sizeof(struct event_body), "it fills an event's body")

struct event {
  struct record_head head;
  uint32_t thread; // from 1
  uint32_t stack;  // the number of a DESCRIBE_STACK, or 0 where none was taken
  union {
    struct event_body body;

    EVENT_MEMBER(acquire);
    EVENT_MEMBER(retain);
    EVENT_MEMBER(release);
    EVENT_MEMBER(reset);
    EVENT_MEMBER(failure);
    EVENT_MEMBER(take_back);
    EVENT_MEMBER(late_handle);
    EVENT_MEMBER(transfer);
    EVENT_MEMBER(work);
    EVENT_MEMBER(call_site);
    EVENT_MEMBER(plan); // EVENT_PLAN_ACQUIRE and EVENT_PLAN_RELEASE
    EVENT_MEMBER(plan_copy);
    EVENT_MEMBER(borrow);
    EVENT_MEMBER(mapping);
    EVENT_MEMBER(construct);
    EVENT_MEMBER(shutdown);
    EVENT_MEMBER(host_free);
    EVENT_MEMBER(file_io); // EVENT_FILE_READ and EVENT_FILE_WRITE
    EVENT_MEMBER(file_close);
    EVENT_MEMBER(scope_begin);
    EVENT_MEMBER(scope_end);
    EVENT_MEMBER(keep);
    EVENT_MEMBER(enqueue);
    EVENT_MEMBER(stream_sync); // EVENT_SIGNAL and EVENT_STREAM_WAIT
    EVENT_MEMBER(host_wait);
    EVENT_MEMBER(host_function);
    EVENT_MEMBER(capture);
  };
};
#undef EVENT_MEMBER

// What events are in a process that has PROCESS_IS_TIMED.
struct timed_event {
  struct event event;
  uint64_t time; // by timing_now
};
