#include "inject/kernels/ptx/passes.h"

#include "inject/kernels/ptx/access_checks.h"
#include "inject/kernels/ptx/callers.h"
#include "inject/kernels/ptx/deferred.h"
#include "inject/kernels/ptx/heap_calls.h"
#include "inject/kernels/ptx/lookups.h"
#include "inject/kernels/ptx/poison.h"
#include "inject/kernels/ptx/products.h"
#include "inject/kernels/ptx/spreading.h"
#include "inject/kernels/ptx/tag_plan.h"
#include "inject/kernels/ptx/tags.h"
#include "inject/kernels/ptx/traps.h"

static const struct pass *const PASSES[] = {
    &access_checks_pass, // declares the scratch registers that all share
    &lookups_pass,       // looks up the windows of the most used pointers
    &tag_plan_pass,      // decides which unwritten values are followed
    &poison_plan_pass,   // decides whether shared memory is poisoned
    &deferred_pass,      // reports, on leaving, a fault of shared memory that was only noted
    &tags_pass,          // follows unwritten values to where they matter
    &spreading_pass,     // tells a thread block that some are in its shared memory
    &poison_pass,        // finds loads of uninitialised shared memory
    &products_pass,      // keeps each multiplication beside its sum
    &callers_pass,       // names the calls that led to a fault
    &heap_calls_pass,    // follows malloc and free
    &traps_pass,         // lets other threads log their faults before a trap
};

void passes_begin_function(struct writer *writer) {
  for (size_t i = 0; i < COUNT_OF(PASSES); i++)
    if (PASSES[i]->begin_function) PASSES[i]->begin_function(writer);
}

void passes_before_code(struct writer *writer, const struct statement *first) {
  for (size_t i = 0; i < COUNT_OF(PASSES); i++)
    if (PASSES[i]->before_code) PASSES[i]->before_code(writer, first);
}

void passes_before_statement(struct writer *writer, const struct statement *statement) {
  for (size_t i = 0; i < COUNT_OF(PASSES); i++)
    if (PASSES[i]->before_statement) PASSES[i]->before_statement(writer, statement);
}

void passes_after_statement(struct writer *writer, const struct statement *statement) {
  for (size_t i = 0; i < COUNT_OF(PASSES); i++)
    if (PASSES[i]->after_statement) PASSES[i]->after_statement(writer, statement);
}

void passes_before_access(struct writer *writer, const struct access *access) {
  for (size_t i = 0; i < COUNT_OF(PASSES); i++)
    if (PASSES[i]->before_access) PASSES[i]->before_access(writer, access);
}

void passes_after_access(struct writer *writer, const struct access *access) {
  for (size_t i = 0; i < COUNT_OF(PASSES); i++)
    if (PASSES[i]->after_access) PASSES[i]->after_access(writer, access);
}

void passes_end_stretch(struct writer *writer) {
  for (size_t i = 0; i < COUNT_OF(PASSES); i++)
    if (PASSES[i]->end_stretch) PASSES[i]->end_stretch(writer);
}

void passes_before_exit(struct writer *writer, const struct statement *statement) {
  for (size_t i = 0; i < COUNT_OF(PASSES); i++)
    if (PASSES[i]->before_exit) PASSES[i]->before_exit(writer, statement);
}

void passes_end_function(struct writer *writer) {
  for (size_t i = 0; i < COUNT_OF(PASSES); i++)
    if (PASSES[i]->end_function) PASSES[i]->end_function(writer);
}
