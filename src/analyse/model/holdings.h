// What a process holds at each moment, whatever its kind: by site, for growth; by scope; and by pool.
#pragma once

#include "analyse/model/facts.h"
#include "analyse/model/holders.h"
#include "analyse/model/trend.h"

struct process;
struct step;

enum clock { CLOCK_LAUNCHES, CLOCK_STEPS, CLOCK_COUNT };

enum { POOL_COUNT = TYPE_NAMED_BLOCK - TYPE_TORCH_BLOCK + 1, NO_POOL = POOL_COUNT };
static inline unsigned pool_of(const struct handle_type *type) {
  return handle_has(type, TRAIT_POOLED) ? (unsigned)(type - &handle_types[TYPE_TORCH_BLOCK]) : NO_POOL;
}

const char *pool_name(unsigned pool); // "PyTorch's pool"

// Of all devices together. What the driver takes for a context is not seen.
struct memory_use {
  uint64_t outside, in_use[POOL_COUNT], reserved[POOL_COUNT];
};
uint64_t memory_cached(const struct memory_use *use, unsigned pool);
uint64_t memory_total(const struct memory_use *use);

// What one stack holds of one type.
struct usage {
  struct holdings *holdings;
  struct fact_key key;
  struct level level, highest, returned;
  uint64_t made; // how many there have been
  struct account account;
  uint64_t since[CLOCK_COUNT]; // the work done when it began to be followed
  bool has_fed_a_pool;
  unsigned highs;                    // how often it has reached a new one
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
  uint8_t feeds;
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
void holdings_remove(struct holding *holding); // may be repeated
void holdings_sweep(struct holding *holding);  // the same, as its context ends

// From now on it counts as that pool's memory, or as kept on purpose.
void holdings_give_to_pool(struct process *process, struct holding *holding, unsigned pool);
void holdings_keep(struct holding *holding);

// How many of this type the stack has acquired so far, released ones included.
uint64_t holdings_made_by(const struct holdings *holdings, const struct stack *stack,
                          const struct handle_type *type);

void holdings_count_step(struct process *process, const struct step *step);

// Makes facts of what has been growing. Call it before anything is removed at the end.
void holdings_judge(struct process *process);
void holdings_free(struct holdings *holdings);
