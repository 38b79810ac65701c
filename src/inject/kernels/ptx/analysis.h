// All that the rewriter knows of a unit before it writes anything. The passes listed in analysis.c work it
// out once, and it is only read after that.
//
// It points into the unit, which must outlive it.
#pragma once

#include "inject/kernels/ptx/accesses.h"
#include "inject/kernels/ptx/barriers.h"
#include "inject/kernels/ptx/effects.h"
#include "inject/kernels/ptx/gaps.h"
#include "inject/kernels/ptx/roots.h"
#include "inject/kernels/ptx/values.h"

// The comments name the file whose pass fills in each field.
struct analysis {
  const struct unit *unit;
  bool is_linked; // its functions may call those of other units, and be called from there
  // It is the code of OpenMP or OpenACC, whose runtimes lay out arrays and shared memory in their own ways.
  bool is_offload;
  int *loop_depths;                    // by statement; loops.h
  const struct statement **only_calls; // by function; calls.h
  bool *near_dead_loop;                // by function; dead_loops.h
  struct values values;                // values.h
  struct provenance *provenances;      // by name; roots.h
  uint8_t *taints;                     // by name; blame.h
  struct effects effects;              // effects.h
  struct access_table accesses;        // accesses.h
  struct barrier *barriers;            // by statement; barriers.h
  struct gaps function_gaps;           // of all functions but kernels; gaps.h
  bool functions_hide_stores;          // payloads.h
  bool functions_store_to_shared;
};

struct analysis analysis_make(const struct unit *unit, bool is_linked);
void analysis_free(struct analysis *analysis);
