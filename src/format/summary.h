// The descriptions that make up a summary, which stands in a recording for all of a process's events.
// format/description.h has the rules for changing them.
//
// A `stack` is the number of a DESCRIBE_STACK and a `call` that of a DESCRIBE_API; 0 stands for none.
#pragma once

#include "format/event.h"
#include "format/kernel_fault.h"
#include "format/record.h"

// ---- The details that each kind of fact has. The model keeps them in the same form.

// Of a resource, other than a mapping, that was still held.
struct held_details {
  uint64_t references; // the most that any one occurrence had left
};

// Of a mapping that was still held, or whose host memory went away.
struct mapping_details {
  uint64_t unused;
  uint64_t references;     // that it had left
  uint64_t returned_frame; // for FREED_BY_RETURN: that function's index in the stack of ROLE_RETURNED
  uint64_t mode;           // the mapping_mode of the event that made it
};

struct growth_details {
  uint64_t count, bytes; // the rise
  uint64_t work;         // how many launches or steps that took
  uint64_t clock;        // which of those two; an enum clock
};

struct interior_details {
  uint64_t offset, allocation_bytes;
};

struct failure_details {
  uint64_t bytes_asked;
  uint64_t bytes_held;   // of the kind of memory that ran out
  uint64_t architecture; // the GPU's, if it cannot run the code
};

// Of an access that the watcher found at fault. Elements count from the start of the mapping.
struct watched_details {
  uint64_t stale_value, fresh_value;
  uint32_t element; // that was read
  uint32_t first_element,
      element_count; // of those round it that are stale too; the count is 0 if none is known
  uint8_t element_bytes;
  struct clause_position position; // of the mapping, in its directive
};

// Of a copy, fill, read, write or mapping, and the allocation or registration that it does not fit.
struct range_details {
  uint64_t offset, bytes;
  uint64_t allocation_bytes;
  uint64_t is_write;
};

// Of a mapping that overlaps an earlier one without fitting inside it.
struct partial_details {
  uint64_t offset; // from the earlier one's start, modulo 2^64
  uint64_t bytes, earlier_bytes;
  uint64_t address;
};

struct absent_details {
  uint64_t bytes_present;
};

struct in_variable_details {
  uint64_t times_acquired; // how many of this type the stack ever acquired
};

// What made one of the two accesses of a race between streams.
enum racer {
  RACER_OTHER,
  RACER_KERNEL,
  RACER_GRAPH,
  RACER_COPY, // or a fill
  RACER_LIBRARY_CALL,
  RACER_ALLOCATION,
  RACER_FREE,
  RACER_CONSTRUCT,
  RACER_HOST_CALL, // such as MPI_Send
  RACER_HOST,      // the program's own code
  RACER_LIMIT
};

struct racing_side {
  int32_t stream;      // its number, or an OpenACC queue's `async` argument
  uint8_t stream_kind; // an enum stream_kind; 0 for the host
  uint8_t racer;       // an enum racer
  uint8_t mode;        // access_mode flags
  uint8_t unused;
};

struct race_details {
  uint64_t offset, bytes;  // of the first run that both access, in its allocation if that is known
  struct racing_side here; // where the fact is located
  struct racing_side other;
};

// analyse/model/fact_kinds.def says which member each kind has. They are of the first occurrence.
union fact_details {
  struct mapping_details mapping; // first, as it is among the largest, and `{0}` must clear them all
  struct held_details held;
  struct growth_details growth;
  struct interior_details interior;
  struct failure_details failure;
  struct range_details range;
  struct partial_details partial;
  struct absent_details absent;
  struct in_variable_details in_variable;
  struct watched_details watched;
  struct race_details race;
};

// A mapping that was made over an earlier one. It is all zero where there is none.
struct overlap {
  int64_t offset; // from the earlier's start
  uint64_t bytes, earlier_bytes;
};

// ---- The records

struct totals_description {
  uint64_t events;
  uint64_t used_gpu;
  uint64_t hears_reports; // an offload runtime reported its own mappings
  uint64_t last_work;     // the number of the last event that was more than clearing up
  uint64_t driver_release;
};

// What was done from one stack.
struct use_description {
  uint64_t stack;
  uint64_t outer_stack; // of the recorded call that this one was made inside
  uint64_t call;
  uint64_t event_type;
  uint64_t was_looked_up;
  uint64_t releases; // how much of what it acquired was given back
  uint64_t first_bytes;
};

// analyse/model/facts.h explains the fields.
struct fact_description {
  uint64_t stack, call, result, flags, variant;
  uint64_t count, bytes, recovered;
  uint64_t parent_stack;
  struct overlap overlap;
  union fact_details details;
  uint64_t unused[4];        // for details that grow
  struct kernel_fault fault; // of a fact in a kernel
  const char *kind;          // its name in analyse/model/fact_kinds.def
  const char *handle_type, *scope;
  const char *kernel, *variable; // of a fact in a kernel
};
_Static_assert(offsetof(struct fact_description, fault) == 20 * sizeof(uint64_t),
               "longer details take unused words");

// A variable that the latest fact is about. It has a name from the runtime, an offset in a module, or a
// position in its directive.
struct variable_description {
  uint64_t offset, depth; // as in struct symbol_description
  uint64_t position;      // from clause_position_to_number
  const char *name;
  const char *module_path, *build_id;
};

// The trouble in starting that the latest fact stands for. analyse/model/startup.h explains the fields.
struct problem_description {
  uint64_t kind, status, is_hidden, events_before;
  uint64_t address_in_asker, address_in_driver; // each names a module, or is 0
  const char *symbol;
};

// Another stack that bears on the latest fact.
struct remark_description {
  uint64_t stack, count, bytes;
  const char *role; // its id in analyse/model/roles.def
};

// One of the counts that a report has under "checked".
struct count_description {
  uint64_t count;
  const char *name;
};

// How often a call succeeded.
struct call_count_description {
  uint64_t call, count;
};

struct memory_use_description {
  uint64_t in_use_at_peak, in_use_at_end;
  uint64_t reserved_at_peak, reserved_at_end;
  const char *pool; // the type of handle of its blocks; empty for the memory outside pools
};

// The device memory that one stack held.
struct holder_description {
  uint64_t stack, bytes_at_peak, bytes_at_end;
};

struct stored_share {
  uint64_t stack, bytes;
};
enum { STORED_SHARE_NUMBERS = sizeof(struct stored_share) / RECORD_WORD };

// The next column of memory over time. analyse/model/timeline.h explains the fields.
struct column_description {
  uint64_t timeline_start, timeline_shift;
  uint64_t total, cached;
  struct number_list shares; // those of one struct stored_share after another
};

// analyse/model/costs.h explains the fields of these two.
struct cost_description {
  uint64_t kind, stack;
  uint64_t count, total, least, most, bytes;
  const char *name;
};

struct waste_description {
  uint64_t kind, stack;
  uint64_t count, bytes, is_needed;
};
