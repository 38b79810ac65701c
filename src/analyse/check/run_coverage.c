// Lists what went unchecked in the run as a whole: the gaps that the recorder or the reader noted, and the
// kinds of finding that --fail-on names and the run could not have found.
#include "analyse/check/checks.h"
#include "analyse/model/command_line.h"
#include "base/text.h"
#include "runtimes/runtimes.h"

#include <stdlib.h>
#include <string.h>

enum { MAPPING_KINDS = 1 << KIND_STALE_MAPPING | 1 << KIND_PARTIAL_MAPPING | 1 << KIND_ABSENT_MAPPING };

// What each gap means. Where the subject or the reason is NULL, the gap's own text is used.
static const struct gap_row {
  const char *subject, *reason;
  enum shortfall shortfall; // SHORTFALL_NOT_FOLLOWED applies only to code that may use a GPU
  unsigned hides;           // as in struct unchecked
} gap_rows[GAP_REASON_LIMIT] = {
    [GAP_STATIC_PROGRAM] = {.reason = "it is linked statically, so the recorder cannot be loaded into it",
                            .shortfall = SHORTFALL_NOT_FOLLOWED},
    [GAP_PRIVILEGED_PROGRAM] = {.reason = "it is setuid or setgid, so the loader ignores the recorder",
                                .shortfall = SHORTFALL_NOT_FOLLOWED},
    [GAP_SCRUBBED_ENVIRONMENT] = {.reason =
                                      "it was started without LD_PRELOAD or GPUTALLY_RUN in its environment",
                                  .shortfall = SHORTFALL_NOT_FOLLOWED},
    [GAP_OUT_OF_REACH] =
        {.reason = "it could not reach gputally's files, as it ran as another user or in a container",
         .shortfall = SHORTFALL_NOT_FOLLOWED},
    [GAP_OTHER_LOADER] = {.reason =
                              "it is built for 32 bits or for musl, so the recorder cannot be loaded into it",
                          .shortfall = SHORTFALL_NOT_FOLLOWED},
    [GAP_INNER_RUN] = {.reason = "it ran under a gputally of its own", .shortfall = SHORTFALL_NOT_FOLLOWED},
    [GAP_PRIVATE_BINDING] =
        {.reason = "it was loaded with RTLD_DEEPBIND or dlmopen, so its calls bypass the recorder",
         .shortfall = SHORTFALL_NOT_FOLLOWED},
    [GAP_FOREIGN_PROGRAM] = {.reason = "it uses only a GPU runtime that gputally does not understand",
                             .shortfall = SHORTFALL_NOT_FOLLOWED},
    [GAP_TOO_MANY] = {.subject = "further programs and libraries",
                      .reason = "there were too many to list",
                      .shortfall = SHORTFALL_CHECK},

    [GAP_UNFINISHED_RUN] = {.subject = "the rest of a run",
                            .reason = "its gputally was killed, or is still running",
                            .shortfall = SHORTFALL_CUT_SHORT},
    [GAP_NOT_RECORDED] = {.reason = "its recording could not be started", .shortfall = SHORTFALL_EVENTS_LOST},
    [GAP_INTERNAL_ERROR] =
        {.subject = "the rest of a process, after an internal error in gputally (please report it)",
         .shortfall = SHORTFALL_EVENTS_LOST},
    [GAP_UNREADABLE] = {.subject = "a part of the recording", .shortfall = SHORTFALL_EVENTS_LOST},

    [GAP_HOST_FREES] = {.subject = "frees of mapped host memory", .shortfall = SHORTFALL_CHECK},
    [GAP_NAMED_POOL] = {.reason =
                            "--pool saw no block pass through it; it must be a shared library's exported "
                            "function, and its arguments may need naming",
                        .shortfall = SHORTFALL_CHECK},
    [GAP_NVTX_RANGES] =
        {.reason = "no NVTX range of that name was seen, or NVTX_INJECTION64_PATH names another tool",
         .shortfall = SHORTFALL_CHECK},
    [GAP_NO_CUPTI] = {.subject = "CUDA runtime errors that never reach the driver",
                      .shortfall = SHORTFALL_CHECK},
    [GAP_UNDEFINED_FUNCTION] = {.reason = "it was called, but no loaded library defines it",
                                .shortfall = SHORTFALL_CHECK},
    [GAP_NO_KERNEL_CHECKER] = {.subject = "all kernels, as their checker could not be loaded",
                               .shortfall = SHORTFALL_KERNELS},

    [GAP_UNLISTED_GLOBALS] = {.subject = "whether global variables are present on the device",
                              .reason = "the program has no table of declared ones, as when it has no "
                                        "compute construct, was linked with "
                                        "--gc-sections, or its GCC was built without offloading",
                              .hides = 1 << KIND_ABSENT_MAPPING},
    [GAP_FILE_CLOSES] = {.subject = "whether files are closed while registered with cuFile",
                         .hides = 1 << KIND_STALE_MAPPING},
    [GAP_NO_WORK] =
        {.reason =
             "growth is measured by kernel launches or marked steps, and a process had too few of either",
         .hides = 1 << KIND_GROWTH},
    [GAP_SHARED_MEMORY] = {.subject = "OpenMP mappings",
                           .reason =
                               "the program requires unified shared memory, under which nothing is mapped",
                           .hides = MAPPING_KINDS},
    [GAP_UPDATES] = {.subject = "some missing updates", .hides = 1 << KIND_MISSING_UPDATE},
    [GAP_ORDER_IN_DOUBT] = {.subject = "some races between streams", .hides = 1 << KIND_STREAM_RACE},
    [GAP_KERNELS_IN_STREAMS] = {.subject = "races between streams that involve kernels",
                                .reason = "only --kernels sees which bytes a kernel accesses",
                                .hides = 1 << KIND_STREAM_RACE},
    [GAP_UNMATCHED_MARK] = {.subject = "a scope"},
    [GAP_PYTHON_VERSION] =
        {.reason =
             "gputally reads the frames of CPython 3.10 to 3.15 with the GIL only, so its stacks are native"},
    [GAP_NO_DEVICE_TIMES] = {.subject = "times on the device"},
    [GAP_LEFT_RUNNING] = {.reason = "it has GPU code, and was still running when the report was made",
                          .shortfall = SHORTFALL_CUT_SHORT},
    [GAP_OUTLIVED] = {.subject = "processes that the program left running",
                      .reason = "they had not used a GPU when the report was made"},
};

static void add_foreign_runtime(struct findings *findings, const char *path, const char *previous) {
  enum runtime runtime = runtime_foreign(path, previous);
  if (runtime == RUNTIME_NONE) return;
  const struct runtime_row *row = &runtime_table[runtime];
  findings_add_unchecked(findings, text_copy(row->title), text_copy(row->why_unchecked));
}

// Lists the loaded runtimes that gputally does not understand, and the files whose lines cannot be trusted.
static void add_module_gaps(struct findings *findings) {
  LIST_EACH (process, findings->history->processes) {
    const char *previous = "";
    LIST_EACH (module, (*process)->startup.modules) {
      add_foreign_runtime(findings, (*module)->path, previous);
      previous = (*module)->path;
    }
  }
  LIST_EACH (module, findings->history->code.modules)
    if ((*module)->changed)
      findings_add_unchecked(findings, text_format("source lines in %s", (*module)->path),
                             text_copy("the file was changed or removed after it was loaded"));
}

static enum shortfall shortfall_of(const struct history *history, const struct gap *gap) {
  enum shortfall shortfall = gap_rows[gap->reason].shortfall;
  bool may_use_gpu = gap->may_use_gpu || gap->reason == GAP_FOREIGN_PROGRAM;
  if (shortfall == SHORTFALL_NOT_FOLLOWED && !may_use_gpu) return SHORTFALL_NONE;
  // Where the program marks scopes and not one was judged, that whole check did not happen.
  if (gap->reason == GAP_UNMATCHED_MARK && !history->tally.scopes) return SHORTFALL_CHECK;
  return shortfall;
}

static char *subject_of(const struct gap *gap) {
  if (gap_rows[gap->reason].subject) return text_copy(gap_rows[gap->reason].subject);
  if (gap->reason != GAP_NOT_RECORDED) return text_copy(gap->what);
  // Of a long command line only the end was kept, which is all arguments.
  bool has_name = strlen(gap->what) < GAP_SUBJECT_BYTES && strcmp(gap->what, UNKNOWN_PROCESS) != 0;
  if (!has_name) return text_copy(UNKNOWN_PROCESS);
  return command_line_program(gap->what);
}

// A program with several back ends links runtimes that it need not use.
static bool was_seen_to_use_gpu(const struct history *history, const char *program_name) {
  bool was = false;
  LIST_EACH (process, history->processes) {
    char *program = command_line_program((*process)->command);
    was |= (*process)->used_gpu && !strcmp(text_file_name(program), program_name);
    free(program);
  }
  return was;
}

// Lists a gap in the words of its row, as a shortfall if it keeps the run from passing.
static void add_gap(struct findings *findings, const struct gap *gap) {
  if (gap->reason == GAP_FOREIGN_PROGRAM && was_seen_to_use_gpu(findings->history, gap->what)) return;
  const struct gap_row *row = &gap_rows[gap->reason];
  char *why = text_copy(text_or(row->reason, gap->what));
  if (gap->code) text_append(&why, ": %s", check_loss_cause(gap->code));
  enum shortfall shortfall = shortfall_of(findings->history, gap);
  if (shortfall != SHORTFALL_NONE) {
    findings_add_shortfall(findings, shortfall, subject_of(gap), why);
  } else {
    struct unchecked *entry = findings_add_unchecked(findings, subject_of(gap), why);
    entry->hides = row->hides;
  }
}

void check_named_kinds(struct findings *findings, struct failing failing) {
  LIST_EACH (entry, findings->unchecked) {
    if (!(entry->hides & failing.kinds)) continue;
    entry->shortfall = SHORTFALL_CHECK;
    findings->shortfalls |= shortfall_bit(SHORTFALL_CHECK);
  }
  if ((failing.kinds & kind_bit(KIND_MISSING_UPDATE)) && findings->history->tally.mappings &&
      !findings->history->tally.watched_processes)
    findings_add_shortfall(
        findings, SHORTFALL_CHECK, text_copy("missing updates"),
        text_copy("they are found only in a program built with `gputally flags`, run with no GPU"));
  if (findings->history->checks_kernels) return;
  for (enum kind kind = 0; kind < KIND_COUNT; kind++)
    if ((failing.kinds & kind_bit(kind)) && kind_has(kind, NEEDS_KERNEL_CHECKS))
      findings_add_shortfall(findings, SHORTFALL_CHECK, text_format("--fail-on %s", kind_name(kind)),
                             text_copy("only a run with --kernels looks for that"));
}

void check_gaps(struct findings *findings) {
  const struct history *history = findings->history;
  check_kernel_coverage(findings);
  LIST_EACH (gap, history->gaps) {
    if (gap->reason == GAP_KERNEL || gap->reason == GAP_IN_KERNELS) continue;
    if (gap->reason == GAP_FOREIGN_RUNTIME)
      add_foreign_runtime(findings, gap->what, "");
    else
      add_gap(findings, gap);
  }
  add_module_gaps(findings);
}
