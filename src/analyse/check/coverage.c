// Says what went unchecked, and whether the run is complete.
#include "analyse/check/checks.h"
#include "analyse/model/command_line.h"
#include "base/text.h"
#include "runtimes/runtimes.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

static const char *loss_cause(int code) {
  switch (code) {
  case ENOSPC:
  case EDQUOT: return "the disk is full";
  case EFBIG: return "the recording reached the limit on file size";
  case ENOBUFS: return "the analysis fell too far behind the program";
  case EINTR: return "a signal handler used the GPU in the middle of another recorded call";
  case EBADMSG: return "the recording is damaged";
  case ENODATA: return "the recording is cut off";
  case ESTALE: return "the recording moved on while it was being read";
  case ENOTRECOVERABLE: return "gputally had an internal error";
  case EPIPE: return "it outlived the gputally command";
  default: return strerror(code);
  }
}

static char *why_unfinished(const struct process_history *process) {
  switch (process->ending) {
  case ENDING_SIGNAL:
    return text_format("it was ended by signal %d (%s)", process->code, strsignal(process->code));
  case ENDING_EXIT_IN_CALL: return text_format("it exited from inside a runtime's call");
  case ENDING_STILL_RUNNING: return text_format("it was still running");
  case ENDING_EVENTS_LOST: return text_format("its recording stopped early: %s", loss_cause(process->code));
  default: return text_format("it ended without exiting, most likely by a signal");
  }
}

// A framework's pool hides leaks, unless its blocks were followed.
static void add_closed_pool(struct findings *findings, const struct process_history *process,
                            const struct owner *keeper) {
  const struct runtime_row *framework = &runtime_table[runtime_with_title(keeper->name)];
  const char *block_type = framework->pool.block_type;
  if (block_type && (process->pools >> pool_of(handle_type_named(block_type)) & 1)) return;
  char *why = text_copy("it keeps and reuses blocks without telling the driver");
  if (framework->pool.bypass) text_append(&why, "; %s makes it ask for each one", framework->pool.bypass);
  findings_add_unchecked(findings, text_format("leaks inside the memory that %s holds", keeper->name), why);
}

static void add_unknowable_presence(struct findings *findings, const struct fact *fact,
                                    const struct frame *location) {
  char *what = location && location->file
                   ? text_format("whether the data used at %s:%u is present", text_file_name(location->file),
                                 location->line)
                   : text_format("whether the data given to %s is present", fact->key.call->name);
  char *why =
      text_copy("without a device the runtime tells the program that everything is; try --pretend-device");
  findings_add_unchecked(findings, what, why)->hides = 1 << KIND_ABSENT_MAPPING;
}

static void add_blind_spot(struct findings *findings, const struct process_history *process,
                           const struct fact *fact) {
  const struct site *site = sites_of(&findings->sites, fact->key.stack);
  const struct owner *keeper = check_keeper(findings, fact);
  if (fact->key.kind == FACT_INHERITED)
    findings_add_unchecked(findings, text_format("what a forked child did with its parent's resources"),
                           text_format("each process is checked on its own"));
  else if (fact->key.kind == FACT_DISAGREEMENT)
    findings_add_unchecked(
        findings, text_format("a mapping that %s asked about", fact->key.call->name),
        text_format("the runtime said that it is absent although it was made, so it was no longer followed"));
  else if (fact->key.kind == FACT_UNKNOWABLE_PRESENCE)
    add_unknowable_presence(findings, fact, site_location(site));
  else if (keeper && site->keeper_is_linked_in)
    findings_add_unchecked(
        findings, text_format("handles of %s that hold nothing from their creation", keeper->name),
        text_format("it is linked statically, so its create and destroy calls cannot be seen"));
  else if (keeper && keeper->conduct >= CONDUCT_POOLS && handle_has(fact->key.type, TRAIT_ON_DEVICE))
    add_closed_pool(findings, process, keeper);
}

// A child that only looked for the driver has nothing to leak, and is free to be killed. But the death of the
// program itself, of which alone the signal is known, keeps it from starting whatever was to come.
static bool was_cut_short(const struct process_history *process) {
  switch (process->ending) {
  case ENDING_EXIT:
  case ENDING_EXEC: return false;
  case ENDING_SIGNAL:
  case ENDING_EVENTS_LOST:
  case ENDING_STILL_RUNNING: return true;
  default: return process->used_gpu || process->facts.all.count > 0;
  }
}

static void add_cut_short(struct findings *findings, const struct process_history *process) {
  bool lost_events = process->ending == ENDING_EVENTS_LOST;
  const char *part = lost_events || process->ending == ENDING_STILL_RUNNING ? "the rest of" : "leaks in";
  char *program = command_line_program(process->command);
  char *what = process->pid
                   ? text_format("%s process %llu (%.200s)", part, (unsigned long long)process->pid, program)
                   : text_format("%s a process of the program", part);
  free(program);
  if (process->rank.count) text_append(&what, " of rank %u", process->rank.number);
  findings_add_shortfall(findings, lost_events ? SHORTFALL_EVENTS_LOST : SHORTFALL_CUT_SHORT, what,
                         why_unfinished(process));
}

void check_coverage(struct findings *findings, const struct process_history *process) {
  findings->saw_activity |= process->used_gpu;
  if (was_cut_short(process)) add_cut_short(findings, process);
  LIST_EACH (fact, process->facts.all) add_blind_spot(findings, process, *fact);
}

enum { MAPPING_KINDS = 1 << KIND_STALE_MAPPING | 1 << KIND_PARTIAL_MAPPING | 1 << KIND_ABSENT_MAPPING };

// What each gap means. The gap's own text takes the place of a subject or reason that is NULL.
static const struct gap_row {
  const char *subject, *reason;
  enum shortfall shortfall; // SHORTFALL_NOT_FOLLOWED applies only to code that may use a GPU
  unsigned hides;           // as in struct unchecked
} gap_rows[GAP_REASON_LIMIT] = {
    [GAP_STATIC_PROGRAM] = {NULL, "it is linked statically, so the recorder cannot be loaded into it",
                            SHORTFALL_NOT_FOLLOWED},
    [GAP_PRIVILEGED_PROGRAM] = {NULL, "it is setuid or setgid, so the loader ignores the recorder",
                                SHORTFALL_NOT_FOLLOWED},
    [GAP_SCRUBBED_ENVIRONMENT] = {NULL,
                                  "it was started without LD_PRELOAD or GPUTALLY_RUN in its environment",
                                  SHORTFALL_NOT_FOLLOWED},
    [GAP_OUT_OF_REACH] = {NULL,
                          "it could not reach gputally's files, as it ran as another user or in a container",
                          SHORTFALL_NOT_FOLLOWED},
    [GAP_OTHER_LOADER] = {NULL,
                          "it is built for 32 bits or for musl, so the recorder cannot be loaded into it",
                          SHORTFALL_NOT_FOLLOWED},
    [GAP_INNER_RUN] = {NULL, "it ran under a gputally of its own", SHORTFALL_NOT_FOLLOWED},
    [GAP_PRIVATE_BINDING] = {NULL,
                             "it was loaded with RTLD_DEEPBIND or dlmopen, so its calls bypass the recorder",
                             SHORTFALL_NOT_FOLLOWED},
    [GAP_FOREIGN_PROGRAM] = {NULL, "it uses only a GPU runtime that gputally does not understand",
                             SHORTFALL_NOT_FOLLOWED},
    [GAP_TOO_MANY] = {"further programs and libraries", "there were too many to list", SHORTFALL_CHECK},

    [GAP_UNFINISHED_RUN] = {"the rest of a run", "its gputally was killed, or is still running",
                            SHORTFALL_CUT_SHORT},
    [GAP_NOT_RECORDED] = {NULL, "its recording could not be started", SHORTFALL_EVENTS_LOST},
    [GAP_INTERNAL_ERROR] = {"the rest of a process, after an internal error in gputally (please report it)",
                            NULL, SHORTFALL_EVENTS_LOST},
    [GAP_UNREADABLE] = {"a part of the recording", NULL, SHORTFALL_EVENTS_LOST},

    [GAP_HOST_FREES] = {"frees of mapped host memory", NULL, SHORTFALL_CHECK},
    [GAP_NAMED_POOL] = {NULL,
                        "--pool saw no block pass through it; it must be a shared library's exported "
                        "function, and its arguments may need naming",
                        SHORTFALL_CHECK},
    [GAP_NVTX_RANGES] = {NULL,
                         "no NVTX range of that name was seen, or NVTX_INJECTION64_PATH names another tool",
                         SHORTFALL_CHECK},
    [GAP_NO_CUPTI] = {"CUDA runtime errors that never reach the driver", NULL, SHORTFALL_CHECK},
    [GAP_UNDEFINED_FUNCTION] = {NULL, "it was called, but no loaded library defines it", SHORTFALL_CHECK},
    [GAP_NO_KERNEL_CHECKER] = {"all kernels, as their checker could not be loaded", NULL, SHORTFALL_KERNELS},

    [GAP_UNLISTED_GLOBALS] =
        {"whether global variables are present on the device",
         "the program has no table of declared ones, as when it has no compute construct, was linked with "
         "--gc-sections, or its GCC was built without offloading",
         .hides = 1 << KIND_ABSENT_MAPPING},
    [GAP_FILE_CLOSES] = {"whether files are closed while registered with cuFile", NULL,
                         .hides = 1 << KIND_STALE_MAPPING},
    [GAP_NO_WORK] =
        {NULL, "growth is measured by kernel launches or marked steps, and a process had too few of either",
         .hides = 1 << KIND_GROWTH},
    [GAP_SHARED_MEMORY] = {"OpenMP mappings",
                           "the program requires unified shared memory, under which nothing is mapped",
                           .hides = MAPPING_KINDS},
    [GAP_UNMATCHED_MARK] = {"a scope", NULL},
    [GAP_PYTHON_VERSION] =
        {NULL,
         "gputally reads the frames of CPython 3.10 to 3.15 with the GIL only, so its stacks are native"},
    [GAP_NO_DEVICE_TIMES] = {"times on the device", NULL},
    [GAP_OUTLIVED] = {"processes that the program left running",
                      "they had not used a GPU when the report was made"},
};

static void add_foreign_runtime(struct findings *findings, const char *path, const char *previous) {
  enum runtime runtime = runtime_foreign(path, previous);
  if (runtime == RUNTIME_NONE) return;
  const struct runtime_row *row = &runtime_table[runtime];
  findings_add_unchecked(findings, text_copy(row->title), text_copy(row->why_unchecked));
}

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
                             text_format("the file was changed or removed after it was loaded"));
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
  return has_name ? command_line_program(gap->what) : text_copy(UNKNOWN_PROCESS);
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

static void add_gap(struct findings *findings, const struct gap *gap) {
  if (gap->reason == GAP_FOREIGN_PROGRAM && was_seen_to_use_gpu(findings->history, gap->what)) return;
  const struct gap_row *row = &gap_rows[gap->reason];
  char *why = text_copy(row->reason ? row->reason : gap->what);
  if (gap->code) text_append(&why, ": %s", loss_cause(gap->code));
  enum shortfall shortfall = shortfall_of(findings->history, gap);
  if (shortfall != SHORTFALL_NONE)
    findings_add_shortfall(findings, shortfall, subject_of(gap), why);
  else
    findings_add_unchecked(findings, subject_of(gap), why)->hides = row->hides;
}

void check_named_kinds(struct findings *findings, struct failing failing) {
  LIST_EACH (entry, findings->unchecked) {
    if (!(entry->hides & failing.kinds)) continue;
    entry->shortfall = SHORTFALL_CHECK;
    findings->shortfalls |= shortfall_bit(SHORTFALL_CHECK);
  }
  unsigned unsought = findings->history->checks_kernels ? 0 : failing.kinds & KINDS_OF_KERNEL_CHECKS;
  for (enum kind kind = 0; kind < KIND_COUNT; kind++)
    if (unsought >> kind & 1)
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
