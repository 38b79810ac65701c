// What is peculiar to cuFile's resources: they borrow memory and files that belong to someone else.
#pragma once

#include "analyse/model/facts.h"
#include "base/rangemap.h"

struct action;
struct process;

struct cufile {
  struct rangemap files;        // by descriptor plus 1: the handle
  struct rangemap descriptors;  // the other way round
  struct rangemap faults;       // by handle: the fact that later failures on it follow from
  const struct stack *at_fault; // of the last read or write, if a fact says why it may fail
  uint64_t longest_buffer;
};

// For any event of a cuFile call. False if the ordinary rules for resources must go on with it.
bool cufile_apply(struct process *process, const struct action *action);

void cufile_check_io(struct process *process, const struct action *action);
void cufile_file_closed(struct process *process, const struct action *action);
// The range was freed at `stack`, so any registration that overlaps it is stale.
void cufile_lose_memory(struct process *process, const struct stack *stack, uint64_t start, uint64_t bytes);
void cufile_free(struct cufile *cufile);
