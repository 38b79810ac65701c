#include "analyse/findings/kinds.h"

#include "base/invariant.h"
#include "base/memory.h"

#include <fnmatch.h>
#include <string.h>

static const struct kind_row {
  const char *name;
  unsigned traits;
  const char *summary;
} kinds[KIND_COUNT] = {
#define KIND(id, name, traits, summary) [KIND_##id] = {name, traits, summary},
#include "analyse/findings/kinds.def"
#undef KIND
};

static const struct kind_row *row_of(enum kind kind) {
  ASSERT((size_t)kind < COUNT_OF(kinds));
  return &kinds[kind];
}

const char *kind_name(enum kind kind) { return row_of(kind)->name; }
const char *kind_summary(enum kind kind) { return row_of(kind)->summary; }
bool kind_has(enum kind kind, enum kind_trait trait) { return row_of(kind)->traits & trait; }

bool kind_named(const char *name, enum kind *kind) {
  for (enum kind candidate = 0; candidate < KIND_COUNT; candidate++) {
    if (strcmp(name, kind_name(candidate)) != 0) continue;
    *kind = candidate;
    return true;
  }
  return false;
}

bool kind_glob_matches(const char *glob, const char *name) { return !fnmatch(glob, name, FNM_CASEFOLD); }

unsigned kinds_with(enum kind_trait trait) {
  unsigned set = 0;
  for (enum kind kind = 0; kind < KIND_COUNT; kind++)
    if (kind_has(kind, trait)) set |= kind_bit(kind);
  return set;
}

static const struct {
  const char *name;
  int gravity;
} severities[] = {
    [SEVERITY_NOTE] = {"note", 0},
    [SEVERITY_WARNING] = {"warning", 1},
    [SEVERITY_ERROR] = {"error", 2},
};

const char *severity_name(enum severity severity) { return severities[severity].name; }

enum severity severity_named(const char *name) {
  for (size_t i = 0; i < COUNT_OF(severities); i++)
    if (!strcmp(name, severities[i].name)) return (enum severity)i;
  return SEVERITY_ERROR;
}

bool severity_is_worse(enum severity severity, enum severity than) {
  return severities[severity].gravity > severities[than].gravity;
}
