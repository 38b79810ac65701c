#include "analyse/compare/visibility.h"

#include "analyse/findings/findings.h"
#include "analyse/symbols/names.h"
#include "base/json/fields.h"
#include "base/text.h"

// Whether the object's list `name` has this text.
static bool lists(const json_t *object, const char *name, const char *text) {
  FIELD_EACH (item, object, name)
    if (json_is_string(item) && !strcmp(json_string_value(item), text)) return true;
  return false;
}

unsigned visibility_shortfalls(const json_t *report) {
  unsigned shortfalls = 0;
  for (enum shortfall shortfall = 0; shortfall < SHORTFALL_COUNT; shortfall++)
    if (shortfall != SHORTFALL_NONE && lists(report, "shortfalls", shortfall_name(shortfall)))
      shortfalls |= shortfall_bit(shortfall);
  // A later release may know more reasons than this one.
  bool claims_one = json_array_size(json_object_get(report, "shortfalls")) ||
                    field_is(report, "verdict", verdict_name(VERDICT_UNCHECKED));
  if (!shortfalls && claims_one) return shortfall_bit(SHORTFALL_CHECK);
  return shortfalls;
}

bool visibility_newly_fails(const json_t *earlier, const json_t *later) {
  return *field_text(later, "program_failure") && !*field_text(earlier, "program_failure");
}

static uint64_t checked(const json_t *report, const char *name) {
  return field_count(json_object_get(report, "checked"), name);
}

static bool lists_unchecked(const json_t *report, const char *what) {
  FIELD_EACH (entry, report, "unchecked")
    if (field_is(entry, "what", what)) return true;
  return false;
}

static bool has_trait(const json_t *finding, enum kind_trait trait) {
  enum kind kind;
  return kind_named(field_text(finding, "kind"), &kind) && kind_has(kind, trait);
}

// Whether the finding is of a load or store that only a program built with `gputally flags` shows. Without
// the flags, a missing update is at most a warning.
static bool needs_watcher(const json_t *finding) {
  FIELD_EACH (related, finding, "related")
    if (field_is(related, "role", "accessed-mapping")) return true;
  return field_is(finding, "kind", kind_name(KIND_MISSING_UPDATE)) &&
         field_is(finding, "severity", severity_name(SEVERITY_ERROR));
}

// Whether the later run followed loads and stores wherever the earlier one did.
static bool watched_as_much(const json_t *earlier, const json_t *later) {
  if (!checked(later, "watched_processes")) return false;
  FIELD_EACH (entry, later, "unchecked")
    if (lists(entry, "hides", kind_name(KIND_MISSING_UPDATE)) &&
        !lists_unchecked(earlier, field_text(entry, "what")))
      return false;
  return true;
}

// Some kinds, such as out-of-bounds, are found both in calls and inside kernels.
static bool needs_kernel_checks(const json_t *finding) {
  return json_is_object(json_object_get(finding, "kernel")) || has_trait(finding, NEEDS_KERNEL_CHECKS);
}

// Whether the run checked the finding's kernel. It does not list those that it checked, only the others.
static bool looked_inside_kernel(const json_t *report, const json_t *finding) {
  if (!checked(report, "checked_launches")) return false;
  if (visibility_shortfalls(report) & shortfall_bit(SHORTFALL_KERNELS)) return false;
  const char *given = field_text(json_object_get(finding, "kernel"), "name"); // mangled if it is very long
  char *name = text_starts_with(given, "_Z") ? names_of_kernel(given) : names_bare(given);
  char *what = text_format("kernel %s", name);
  bool is_listed = lists_unchecked(report, what);
  free(what);
  free(name);
  return !is_listed;
}

static bool lists_same_entry(const json_t *report, const json_t *wanted) {
  FIELD_EACH (entry, report, "unchecked")
    if (json_equal(entry, wanted)) return true;
  return false;
}

// Machine code lacks some of the checks. A report says why kernels were checked that way, and names the first
// few.
static bool may_have_lost_ptx(const json_t *earlier, const json_t *later, const json_t *finding) {
  const json_t *kernel = json_object_get(finding, "kernel");
  if (!json_is_object(kernel) || json_is_integer(json_object_get(kernel, "code_offset"))) return false;
  FIELD_EACH (entry, later, "unchecked")
    if (lists(entry, "hides", field_text(finding, "kind")) && !lists_same_entry(earlier, entry) &&
        checked(later, "machine_code_launches"))
      return true;
  return false;
}

static bool was_left_in_scope(const json_t *finding) {
  FIELD_EACH (related, finding, "related")
    if (field_is(related, "role", "scope-ended")) return true;
  return false;
}

// Growth is judged over many steps or launches, so a much shorter run may miss it.
static bool is_too_short(const json_t *earlier, const json_t *later, const json_t *finding) {
  const char *work = field_is(json_object_get(finding, "growth"), "per", "step") ? "steps" : "launches";
  return has_trait(finding, NEEDS_LONG_RUN) && checked(later, work) < checked(earlier, work) / 2;
}

// The file name of a process's program, if it made recorded calls; otherwise NULL. Released with free().
static char *active_program(const json_t *process) {
  const char *command = field_text(process, "command");
  if (!field_count(process, "events")) return NULL;
  char *path = text_format("%.*s", (int)strcspn(command, " "), command);
  char *name = text_copy(text_file_name(path));
  free(path);
  return name;
}

static struct words active_programs(const json_t *report) {
  struct words programs = {0};
  FIELD_EACH (process, report, "processes") words_add(&programs, active_program(process));
  return programs;
}

// Whether this program used a GPU in the earlier run only. If the later run has a program that the earlier
// one lacks, that may be the same one under a new name, so the answer is no.
static bool left_program_out(const json_t *earlier, const json_t *later, const char *program) {
  struct words before = active_programs(earlier);
  struct words now = active_programs(later);
  bool is_left_out = words_has(&before, program) && !words_has(&now, program);
  LIST_EACH (name, now)
    if (!words_has(&before, *name)) is_left_out = false;
  words_free(&before);
  words_free(&now);
  return is_left_out;
}

static bool runs_script(const json_t *report, const char *file) {
  FIELD_EACH (process, report, "processes") {
    const char *script = strchr(field_text(process, "command"), ' ');
    if (script && !strcmp(text_file_name(script + 1), text_file_name(file))) return true;
  }
  return false;
}

// Whether a process of this program used a GPU and then failed, which a shell or a launcher may have hidden.
static bool failed_in(const json_t *report, const char *program) {
  bool failed = false;
  FIELD_EACH (process, report, "processes") {
    char *name = active_program(process);
    if (name && !strcmp(name, program) && field_count(process, "code")) failed = true;
    free(name);
  }
  return failed;
}

// Returns which option or check the later run lacked to show the finding, or NULL.
static char *why_check_was_off(const json_t *earlier, const json_t *later, const json_t *finding) {
  if (needs_watcher(finding) && !watched_as_much(earlier, later))
    return text_copy("the new run did not follow its loads and stores, which takes `gputally flags`");
  if (!needs_watcher(finding) && needs_kernel_checks(finding) && !looked_inside_kernel(later, finding))
    return text_copy("the new run did not look inside its kernel");
  if (may_have_lost_ptx(earlier, later, finding))
    return text_copy("it was found in PTX, and the new run checked more kernels as machine code");
  if (field_is(finding, "kind", "api-error") && field_is(earlier, "api_errors", "all") &&
      !field_is(later, "api_errors", "all"))
    return text_copy("the new run was made without --api-errors all");
  if (field_is(finding, "resource", "pool-block") && !checked(later, "pool_blocks"))
    return text_copy("the new run followed no pool");
  if (was_left_in_scope(finding) && !checked(later, "scopes"))
    return text_copy("the new run judged no scope");
  FIELD_EACH (option, earlier, "simulated")
    if (json_is_string(option) && !lists(later, "simulated", json_string_value(option)))
      return text_format("the new run was made without %s", json_string_value(option));
  // What went unchecked in both runs did not keep the earlier one from seeing the finding.
  FIELD_EACH (entry, later, "unchecked")
    if (lists(entry, "hides", field_text(finding, "kind")) &&
        !lists_unchecked(earlier, field_text(entry, "what")))
      return text_format("the new run did not check %s", field_text(entry, "what"));
  return NULL;
}

char *visibility_why_unseen(const json_t *earlier, const json_t *later, const json_t *finding) {
  unsigned shortfalls = visibility_shortfalls(later) & ~shortfall_bit(SHORTFALL_KERNELS);
  if (shortfalls) return text_format("in the new run, %s", shortfall_sentence(shortfall_gravest(shortfalls)));
  if (visibility_newly_fails(earlier, later))
    return text_format("in the new run, %s", field_text(later, "program_failure"));
  if (field_count(later, "missing_ranks") > field_count(earlier, "missing_ranks"))
    return text_copy("the new report is of a part of its job");
  if (is_too_short(earlier, later, finding)) return text_copy("the new run did under half as much work");
  const char *program = text_file_name(field_text(json_object_get(finding, "location"), "module"));
  if (left_program_out(earlier, later, program))
    return text_format("the new run saw no GPU activity from %s", program);
  if (failed_in(later, program) && !failed_in(earlier, program))
    return text_format("in the new run, %s failed", program);
  const char *file = field_text(json_object_get(finding, "location"), "file");
  if (*file && runs_script(earlier, file) && !runs_script(later, file))
    return text_format("the new run did not run %s", text_file_name(file));
  return why_check_was_off(earlier, later, finding);
}
