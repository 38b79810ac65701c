// The fuzzing of all that the command reads. Each reader takes one input through to the last report that
// can be made of it, and aborts if a promise is broken.
#pragma once

#include "analyse/report/reports.h"

#include <stdint.h>
#include <stdlib.h>

struct input {
  const uint8_t *data;
  size_t bytes;
};

void read_records(struct input input); // as they are inside a recording's chunks
void read_recording(struct input input);
void read_spool(struct input input);
void read_log(struct input input);
void read_suppressions(struct input input);
void read_histograms(struct input input); // two files, with a form feed between
void read_reports(struct input input);    // likewise
void read_validation(struct input input);
void read_program(struct input input);

// Changes a record or two, and leaves the rest in step. Returns the new size.
size_t mutate_records(uint8_t *data, size_t bytes, size_t room, uint64_t seed);

// Writes a file in the current folder, and returns `name`.
const char *save(const char *name, struct input input);
// Cuts `first` at its form feed, and returns what follows; without one, the same again.
struct input split(struct input *first);
FILE *nowhere(void);
void write_every_report(const struct findings *findings, const struct suppressions *suppressions);

static inline void require(bool condition) {
  if (!condition) abort();
}

int LLVMFuzzerInitialize(int *argc, char ***argv);
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t bytes);
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t bytes, size_t room, unsigned seed);
size_t LLVMFuzzerMutate(uint8_t *data, size_t bytes, size_t room);
