// The kinds and severities of findings. kinds.def has a row for each kind.
#pragma once

#include <stdbool.h>

enum kind {
#define KIND(id, ...) KIND_##id,
#include "analyse/findings/kinds.def"
#undef KIND
  KIND_COUNT
};

// What sets a kind apart. Code that is not a check asks for a trait, and does not name the kind.
enum kind_trait {
  IS_ALWAYS_NOTE = 1 << 0,      // so naming it in --fail-on makes its notes count
  NEEDS_KERNEL_CHECKS = 1 << 1, // nothing but --kernels finds it
  NEEDS_LONG_RUN = 1 << 2,      // it is judged over many steps or launches, so a much shorter run may miss it
  STATES_ITS_COUNT = 1 << 3,    // its message says how many, so the text report adds no "(3 times)"
  IS_PREVIEWED = 1 << 4,        // the text report shows its largest notes even without --show-notes
  IS_PER_KEEPER = 1 << 5, // one line gets a separate finding for each library that keeps something there

  // A kind that --kernels can find has one of these. A validation shows each as a check of its own.
  IS_ABOUT_BOUNDS = 1 << 6,
  IS_ABOUT_INITIALISATION = 1 << 7,
  IS_ABOUT_BARRIERS = 1 << 8,
};

const char *kind_name(enum kind kind);
const char *kind_summary(enum kind kind);
bool kind_has(enum kind kind, enum kind_trait trait);
bool kind_named(const char *name, enum kind *kind); // false if there is none of that name

// Whether the first word of a suppression rule, which is a glob, matches a kind's name.
bool kind_glob_matches(const char *glob, const char *name);

// A set of kinds is an unsigned, with a bit for each.
_Static_assert(KIND_COUNT <= 31, "sets of kinds need a wider type");
static inline unsigned kind_bit(enum kind kind) { return 1u << kind; }
unsigned kinds_with(enum kind_trait trait);

enum severity { SEVERITY_NOTE, SEVERITY_WARNING, SEVERITY_ERROR };

const char *severity_name(enum severity severity);
enum severity severity_named(const char *name); // an error if it is unknown
bool severity_is_worse(enum severity severity, enum severity than);

// A set of severities is an unsigned too.
static inline unsigned severity_bit(enum severity severity) { return 1u << severity; }
