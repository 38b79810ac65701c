// Compares what runtimes/library_work.h says of a call with what the real library does on a GPU.
//
// All of a call's operands lie in one arena. The bytes that it is said to read get numbers, and all others
// get NaNs. So a read that is not described spoils the results, and a write that is not described shows.
#pragma once

#include "runtimes/library_work.h"

enum { SLOT_BYTES = 160 << 10, SLOT_COUNT = 9, TRIAL_BATCHES = 2 };

// Gives the device address of the next free slot of this trial.
uint64_t trial_slot(void);
// The address of an array of TRIAL_BATCHES pointers into a new slot.
uint64_t trial_pointer_array(void);
// The address of a real or complex factor whose parts have this size. It is zero, or else about 1.
uint64_t trial_factor(bool is_on_device, uint32_t part_bytes, bool is_zero);

struct trial {
  struct library_call call;
  uint32_t part_bytes;     // of its real numbers, unless they have two bytes or one
  bool spreads_nans;       // a NaN in any input shows in the results
  const char *description; // for failures
};

// Starts a trial of the function in this row, which is looked up in the program's libraries.
struct trial trial_begin(const struct api *api);
// Makes the call several times, and prints what does not fit. False if the library does not support it.
bool trial_run(const struct trial *trial);

// A number below the limit. The sequence is the same in every run.
unsigned trial_random(unsigned limit);

void try_blas_routines(void);
void try_matmuls(void);
void try_collectives(void);
