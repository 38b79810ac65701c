// What a process holds at each moment, whatever its kind: by site, for growth; by scope; and by pool.
#pragma once

#include "analyse/model/facts.h"
#include "analyse/model/holders.h"
#include "analyse/model/trend.h"
#include "format/event.h"

struct action;
struct process;

// What growth is measured against. Summaries store these numbers.
enum clock { CLOCK_LAUNCHES, CLOCK_STEPS, CLOCK_COUNT };

// A pool goes by its index in `pool_block_types`.
enum { POOL_COUNT = 4, NO_POOL = POOL_COUNT };
extern const enum handle_type_id pool_block_types[POOL_COUNT];
// The pool whose blocks have this type, or NO_POOL. The type may be NULL.
unsigned pool_of(const struct handle_type *type);

const char *pool_name(unsigned pool); // "PyTorch's pool"

// Of all devices together. What the driver takes for a context is not seen.
struct memory_use {
  uint64_t outside; // of all pools
  uint64_t in_use[POOL_COUNT], reserved[POOL_COUNT];
};
uint64_t memory_cached(const struct memory_use *use, unsigned pool);
uint64_t memory_total(const struct memory_use *use);

// What one stack holds of one type.
struct usage {
  struct holdings *holdings;
  struct fact_key key;
  struct level level, highest; // what it holds now, and the most that it has
  struct level returned;       // all that it has given back
  uint64_t made;               // how many there have been
  struct account account;
  uint64_t since[CLOCK_COUNT]; // the work done when it began to be followed
  bool has_fed_a_pool;
  unsigned highs;                    // how often its level has been higher than ever before
  bool is_memory;                    // of the device, and not inside something else that is counted
  uint64_t caught_up;                // the sum of the clocks when its trends were last brought up to date
  uint8_t pool;                      // that its blocks are from, or NO_POOL
  uint8_t feeds;                     // the pool whose memory it acquires, or NO_POOL
  struct trend *trends[CLOCK_COUNT]; // only once it has shown signs of rising
  struct usage *next;                // of the same stack
};

// Part of each resource and mapping. It must stay at its address until holdings_remove.
struct holding {
  struct usage *usage; // NULL once removed
  struct scope *scope;
  struct holding *previous, *next; // in that scope
  uint64_t bytes;
  uint8_t feeds;    // the pool whose memory it is, or NO_POOL
  uint8_t standing; // an enum standing
};

struct holdings {
  struct process *process;
  struct holders holders;
  LIST(struct usage *) by_stack;
  uint64_t work[CLOCK_COUNT], launches_at_last_step;
  struct memory_use now, peak;
  uint64_t peak_total, peak_needed;
  uint64_t needed; // the memory outside pools, and in use inside them
  unsigned pools;  // a bit for each that has had a block
  bool has_fed_a_pool, is_judged;
};

// `flags` are the event's, and `thread` is its thread.
void holdings_add(struct process *process, struct holding *holding, struct fact_key key, uint64_t bytes,
                  uint8_t flags, uint32_t thread);
void holdings_remove(struct holding *holding);           // may be repeated
void holdings_end_with_context(struct holding *holding); // the same, as its context ends

// From now on it counts as that pool's memory, or as kept on purpose.
void holdings_give_to_pool(struct process *process, struct holding *holding, unsigned pool);
void holdings_keep(struct holding *holding);

// How many of this type the stack has acquired so far, released ones included.
uint64_t holdings_made_by(const struct holdings *holdings, const struct stack *stack,
                          const struct handle_type *type);

// Where the timeline of memory has got to. timeline.h explains positions.
uint64_t holdings_position(const struct process *process);

void holdings_count_step(struct process *process, const struct action *action);

// Makes facts of what has been growing. Call it before anything is removed at the end.
void holdings_judge(struct process *process);
void holdings_free(struct holdings *holdings);
