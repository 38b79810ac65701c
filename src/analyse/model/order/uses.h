// The accesses of the operations that are remembered, by address, and the search for races among them.
#pragma once

#include "analyse/model/order/operation.h"

// Regions are sorted into classes by their extent, so a search knows how far before its start to look.
enum { BITS_A_CLASS = 3, SIZE_CLASSES = 64 / BITS_A_CLASS + 1 };

// It starts zeroed.
struct uses {
  struct rangemap classes[SIZE_CLASSES]; // by start, lists of the regions that are in use
  LIST(uint64_t) newest_by_track;        // the time of the latest operation that has had a use
  size_t count;
  // The oldest operation that may still get accesses. Searches drop what the host had awaited before it.
  const struct operation *oldest_open;
  bool has_given_up; // some search took too long, or lost a use that could still have raced
};

// `later_onset` is that of the race's later operation.
typedef void race_handler(void *context, const struct race *race, const struct onset *later_onset);

// Calls the handler for races between this access and those that were added before, and then adds it. Of the
// earlier operations of one stream that use a region in the same way, only the last counts.
void uses_add(struct uses *uses, struct operation *operation, const struct access *access,
              race_handler *handler, void *context);

// Forgets all the operation's accesses.
void uses_remove(struct uses *uses, const struct clocks *clocks, struct operation *operation);

// All operations must have been removed.
void uses_free(struct uses *uses);
