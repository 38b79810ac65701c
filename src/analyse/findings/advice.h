// What a finding says beyond its message when something does not load or start. It starts zeroed, and owns
// its strings.
#pragma once

#include "base/words.h"

#include <stdint.h>

struct remedy {
  char *text, *command; // the command may be NULL
};

struct field {
  const char *name;
  char *text;
};

// Where a log shows the cause.
struct sighting {
  uint64_t line;             // the first line that shows it
  uint64_t lines, processes; // how many show it
  char *sample;              // the text of that first line
  char *first, *last;        // the log's times for the first and last such line, or NULL
};

struct advice {
  char *file; // the log or library that it is about, where no stack gives a location
  struct words details;
  char *inference;              // what is reasoned rather than seen or documented
  LIST(struct remedy) remedies; // none needs root
  char *request;                // a message to send to the administrator
  LIST(struct field) fields;    // for the JSON report
  struct words also_missing;
  struct sighting sighting;
};

void advice_detail(struct advice *advice, const char *format, ...) __attribute__((format(printf, 2, 3)));
// Takes over `command`.
void advice_remedy(struct advice *advice, char *command, const char *format, ...)
    __attribute__((format(printf, 3, 4)));
// Does nothing if `text` is NULL, or the field is there already.
void advice_field(struct advice *advice, const char *name, const char *text);

// All the remedies in one sentence, to be released with free(); NULL if there are none.
char *advice_hint(const struct advice *advice);
void advice_free(struct advice *advice);
