// Says which kernels --kernels did not look inside, and which of those keep the run from passing.
#include "analyse/check/checks.h"
#include "analyse/check/kernel_owners.h"
#include "analyse/model/command_line.h"
#include "base/text.h"
#include "format/kernel_gaps.h"

#include <stdlib.h>
#include <string.h>

// Whether the user asked for this gap, nothing can be done about it, or the kernel is checked for the most
// part.
static bool is_acceptable(const struct gap *gap) {
  return !strcmp(gap->why, KERNEL_IS_FILTERED_OUT) || !strcmp(gap->why, KERNEL_IS_EXCLUDED) ||
         !strcmp(gap->why, KERNEL_IS_NVIDIAS) || text_starts_with(gap->why, KERNEL_IS_PARTLY_CHECKED);
}

static const char *library_of(struct findings *findings, const struct gap *gap, const char *kernel) {
  const struct site *launch = gap->launch ? sites_of(&findings->sites, gap->launch) : NULL;
  return kernel_owner(kernel, launch);
}

// A library's kernel is not the user's to rebuild, so it gets no advice on that, and does not fail the run.
static void add_kernel(struct findings *findings, const struct gap *gap) {
  char *name = check_kernel_name(gap->what);
  char *what = text_format("kernel %s", name);
  if (is_acceptable(gap)) {
    findings_add_unchecked(findings, what, text_copy(gap->why));
  } else {
    const char *library = library_of(findings, gap, name);
    if (library)
      findings_add_unchecked(findings, what, text_format("it belongs to %s", library));
    else
      findings_add_shortfall(findings, SHORTFALL_KERNELS, what, text_copy(gap->why));
  }
  free(name);
}

static bool is_about_machine_code(const struct gap *gap) {
  return gap->reason == GAP_KERNEL && text_starts_with(gap->why, KERNEL_IS_PATCHED);
}

// The kernels that were checked as machine code for one reason, or that belong to one library.
struct patched_group {
  const char *library; // NULL for the user's own
  const char *reason;
  struct words kernels; // only the user's are named
};
typedef LIST(struct patched_group) patched_groups;

static struct patched_group *group_for(patched_groups *groups, const char *library, const char *reason) {
  LIST_EACH (group, *groups) {
    if (library && group->library && !strcmp(library, group->library)) return group;
    if (!library && !group->library && !strcmp(reason, group->reason)) return group;
  }
  struct patched_group *group = LIST_ADD(*groups);
  *group = (struct patched_group){.library = library, .reason = reason};
  return group;
}

static void add_patched_group(struct findings *findings, const struct patched_group *group) {
  enum { MOST_NAMES = 3 };
  char *what = text_format("barriers, and the bounds of single variables and pointers, in the kernels of %s",
                           text_or(group->library, "the program"));
  char *why = text_copy("those checks need PTX");
  if (!group->library) {
    char *names = words_listed(&group->kernels, MOST_NAMES);
    text_append(&why, "; %s %s checked as machine code, because %s", names,
                group->kernels.count > 1 ? "were" : "was", group->reason);
    free(names);
  }
  struct unchecked *entry = findings_add_unchecked(findings, what, why);
  entry->hides =
      kind_bit(KIND_BARRIER_MISUSE) | kind_bit(KIND_OUT_OF_BOUNDS) | kind_bit(KIND_UNINITIALIZED_READ);
}

// Says which checks the kernels lacked that were checked as machine code. A framework has hundreds, so they
// are listed together.
static void add_patched_kernels(struct findings *findings) {
  patched_groups groups = {0};
  LIST_EACH (gap, findings->history->gaps) {
    if (!is_about_machine_code(gap)) continue;
    char *name = check_kernel_name(gap->what);
    const char *library = library_of(findings, gap, name);
    struct patched_group *group = group_for(&groups, library, gap->why + strlen(KERNEL_IS_PATCHED));
    if (library)
      free(name);
    else
      words_add(&group->kernels, name);
  }
  LIST_EACH (group, groups) {
    add_patched_group(findings, group);
    words_free(&group->kernels);
  }
  free(groups.items);
}

// Two of these gaps leave whole kernels unchecked, so the run is no pass. The others leave out only a part of
// the checks, in kernels that were looked inside.
static void add_gap_in_kernels(struct findings *findings, const struct gap *gap) {
  if (!strcmp(gap->what, ALL_KERNELS) || !strcmp(gap->what, KERNELS_OF_A_CONTEXT))
    findings_add_shortfall(findings, SHORTFALL_KERNELS, text_copy(gap->what), text_copy(gap->why));
  else
    findings_add_unchecked(findings, text_copy(gap->what), text_copy(gap->why));
}

// Finds the processes that launched kernels of which the checker says nothing. Either the checker did not
// load there and the note of that was lost, or the process's offloaded regions ran on the host.
static void add_processes_without_checker(struct findings *findings) {
  LIST_EACH (each, findings->history->processes) {
    const struct process_history *process = *each;
    if (!process->tally.launches || process->tally.checked_launches || process->has_kernel_gap) continue;
    char *program = command_line_program(process->command);
    findings_add_shortfall(findings, SHORTFALL_KERNELS, text_format("the kernels of %.200s", program),
                           text_copy("the kernel checker saw none of its launches"));
    free(program);
  }
}

static bool has_loaded_driver(const struct history *history) {
  LIST_EACH (module, history->code.modules)
    if (module_is_driver(*module)) return true;
  return false;
}

// --kernels was asked for, so a run in which it saw inside none of the launches is no pass, whatever the
// reason.
static void add_unused_kernel_checks(struct findings *findings) {
  const struct history *history = findings->history;
  const char *why = "--kernels could look inside none of the launches";
  if (!has_loaded_driver(history)) why = "--kernels needs them to run on an NVIDIA GPU, and none did";
  findings_add_shortfall(findings, SHORTFALL_KERNELS, text_copy("accesses inside kernels"), text_copy(why));
}

void check_kernel_coverage(struct findings *findings) {
  const struct history *history = findings->history;
  if (history->checks_kernels && history->tally.checked_launches)
    add_processes_without_checker(findings);
  else if (history->checks_kernels && history->tally.launches)
    add_unused_kernel_checks(findings);
  LIST_EACH (gap, history->gaps) {
    if (gap->reason == GAP_KERNEL && !is_about_machine_code(gap)) add_kernel(findings, gap);
    if (gap->reason == GAP_IN_KERNELS) add_gap_in_kernels(findings, gap);
  }
  add_patched_kernels(findings);
}
