#include "analyse/check/update_messages.h"

#include "analyse/model/conflicts.h"
#include "base/text.h"

#include <fnmatch.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

bool frame_is_fortran(const struct frame *frame) {
  return frame && frame->file && !fnmatch("*.[fF]?(or|pp|tn|[0-9][0-9])", frame->file, FNM_EXTMATCH);
}

const char *names_without_module(const char *name) {
  const char *colons = strstr(name, "::");
  return colons ? colons + 2 : name;
}

static const struct watched_details *details_of(const struct finding *finding) {
  return &finding->fact->details.watched;
}

static bool is_openmp(const struct finding *finding) {
  return finding->fact->key.type == &handle_types[TYPE_OMP_MAPPING];
}

// The variable's name without its array section, or `otherwise`. Released with free().
static char *variable_of(const struct finding *finding, const char *otherwise) {
  if (!finding->names_its_variable) return text_copy(otherwise);
  const char *name = finding->variables.items[0];
  if (frame_is_fortran(finding->location)) name = names_without_module(name);
  const char *section = strrchr(name, '[');
  if (!section || !strchr(section, ':')) return text_copy(name);
  return text_format("%.*s", (int)(section - name), name);
}

// An access does not show its type. Integers in common use are not ordinary numbers when read as floating
// point.
static bool is_ordinary(double number) { return fabs(number) > 1e-30 && fabs(number) < 1e30; }

static double as_floating_point(uint64_t bits, size_t bytes) {
  union {
    uint64_t bits;
    double wide;
    float narrow;
  } value = {bits};
  if (bytes == sizeof value.narrow) return value.narrow;
  return bytes == sizeof value.wide ? value.wide : 0;
}

// With as few digits as tell it from the other value. Released with free().
static char *value_text(uint64_t bits, uint64_t other_bits, size_t bytes) {
  double number = as_floating_point(bits, bytes);
  double other = as_floating_point(other_bits, bytes);
  if (is_ordinary(number) || is_ordinary(other)) {
    bool are_close = fabs(number - other) < 1e-4 * fabs(number + other);
    return text_format("%.*g", are_close ? 17 : 6, number);
  }
  if (bytes == sizeof(int32_t)) return text_format("%d", (int32_t)bits);
  return text_format("%lld", (long long)bits);
}

// "the host reads element 33 of out". Elements count from 0, from the start of the mapping.
static char *describe_read(const struct finding *finding) {
  const struct watched_details *details = details_of(finding);
  char *text = text_format("the %s reads ", finding->fact->key.variant == STALE_ON_HOST ? "host" : "device");
  const struct related *mapping = finding_related(finding, ROLE_ACCESSED_MAPPING);
  bool is_array =
      details->element || details->element_count > 1 ||
      (details->element_count && mapping && mapping->bytes > mapping->count * details->element_bytes);
  if (is_array) text_append(&text, "element %u of ", details->element);
  char *variable = variable_of(finding, "mapped data");
  text_append(&text, "%s", variable);
  free(variable);
  return text;
}

static void append_values(struct finding *finding) {
  const struct watched_details *details = details_of(finding);
  char *stale = value_text(details->stale_value, details->fresh_value, details->element_bytes);
  char *fresh = value_text(details->fresh_value, details->stale_value, details->element_bytes);
  const char *holder = finding->fact->key.variant == STALE_ON_HOST ? "the device has" : "the host has";
  if (finding_related(finding, ROLE_OLDER_SENT))
    holder = "the device had";
  else if (finding_related(finding, ROLE_OLDER_FETCHED))
    holder = "the host had";
  text_append(&finding->message, " as %s, but %s %s", stale, holder, fresh);
  free(stale);
  free(fresh);
}

static void append_extent(struct finding *finding, const char *state) {
  const struct watched_details *details = details_of(finding);
  if (details->element_count < 2) return;
  text_append(&finding->message, "; elements %u to %u are %s", details->first_element,
              details->first_element + details->element_count - 1, state);
}

// The directive that brings this side up to date.
static const char *update_directive(const struct finding *finding, enum stale_side side) {
  static const char *const updates[2][2] = {
      [false] = {[STALE_ON_HOST] = "acc update self", [STALE_ON_DEVICE] = "acc update device"},
      [true] = {[STALE_ON_HOST] = "omp target update from", [STALE_ON_DEVICE] = "omp target update to"}};
  return updates[is_openmp(finding)][side == STALE_ON_DEVICE];
}

void update_messages_missing_update(struct finding *finding) {
  finding->message = describe_read(finding);
  append_values(finding);
  append_extent(finding, "stale");
  char *variable = variable_of(finding, "...");
  bool older_was_sent = finding_related(finding, ROLE_OLDER_SENT);
  if (finding_related(finding, ROLE_DISCARDED))
    finding->hint = text_format("copy it back when its mapping ends, with `%s%s)`",
                                is_openmp(finding) ? "map(from: " : "copyout(", variable);
  else if (older_was_sent || finding_related(finding, ROLE_OLDER_FETCHED))
    finding->hint =
        text_format("put `%s(%s)` before that copy or in its place, or copy only the part that is newer",
                    update_directive(finding, older_was_sent ? STALE_ON_HOST : STALE_ON_DEVICE), variable);
  else
    finding->hint = text_format("put `%s(%s)` between the write and this read",
                                update_directive(finding, finding->fact->key.variant), variable);
  free(variable);
}

void update_messages_suspected(struct finding *finding) {
  char *subject = variable_of(finding, "mapped data");
  char *variable = variable_of(finding, "...");
  if (finding->fact->key.variant == STALE_ON_DEVICE) {
    finding->message = text_format(
        "this construct uses %s, which the host has changed and never sends to the device", subject);
    finding->hint = text_format("if the construct reads it, put `%s(%s)` before it",
                                update_directive(finding, STALE_ON_DEVICE), variable);
  } else {
    finding->message = text_format(
        "this sends the host's old copy of %s to the device, whose own result was discarded", subject);
    finding->hint = text_format("if the result is needed, map it the first time with `%s%s)`",
                                is_openmp(finding) ? "map(tofrom: " : "copy(", variable);
  }
  text_append(&finding->hint, UPDATE_MESSAGES_HOW_TO_KNOW);
  free(variable);
  free(subject);
}

void update_messages_not_awaited(struct finding *finding) {
  finding->message = describe_read(finding);
  text_append(&finding->message, " while this `async` copy may still be writing it");
  finding->hint = text_copy("put `acc wait` between the copy and the read, or leave out `async`");
}

void update_messages_unset(struct finding *finding) {
  finding->message = describe_read(finding);
  bool is_on_host = finding->fact->key.variant == STALE_ON_HOST;
  text_append(&finding->message, is_on_host ? ", which was copied back from the device but never set there"
                                            : ", which was never copied to it or written there");
  append_extent(finding, "unset");
  char *variable = variable_of(finding, "...");
  if (is_on_host)
    finding->hint = text_format("map it with `%s%s)`, or copy back only what the device writes",
                                is_openmp(finding) ? "map(tofrom: " : "copy(", variable);
  else if (is_openmp(finding))
    finding->hint =
        text_format("map it with `map(to: %s)`, or put `omp target update to(%s)` first", variable, variable);
  else
    finding->hint =
        text_format("map it with `copyin(%s)`, or put `acc update device(%s)` first", variable, variable);
  free(variable);
}

void update_messages_outside(struct finding *finding) {
  char *variable = variable_of(finding, "an array");
  finding->message = text_format("the device accesses the element just %s the mapped section of %s",
                                 finding->fact->key.variant == BEFORE_SECTION ? "before" : "past", variable);
  finding->hint = text_copy(
      "widen the array section, or correct the loop's bounds; in C and C++ a section is [first:length]");
  free(variable);
}

void update_messages_unmapped_target(struct finding *finding) {
  char *variable = variable_of(finding, "a mapped structure");
  finding->message =
      text_format("the device follows a pointer in %s to host memory that is not mapped", variable);
  finding->hint =
      text_copy("mapping a structure does not map what its members point to; map that array too, after it");
  free(variable);
}
