// Lists what went unchecked in one process, and whether it got to its end.
#include "analyse/check/checks.h"
#include "analyse/model/command_line.h"
#include "base/text.h"
#include "runtimes/runtimes.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

const char *check_loss_cause(int code) {
  switch (code) {
  case ENOSPC:
  case EDQUOT: return "the disk is full";
  case EFBIG: return "the recording reached the limit on file size";
  case ENOBUFS: return "the analysis fell too far behind the program";
  case EINTR: return "a signal handler used the GPU in the middle of another recorded call";
  case EBADMSG: return "the recording is damaged";
  case FORMAT_TOO_NEW: return "the recording has records that only a newer gputally can read";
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
  case ENDING_EXIT_IN_CALL: return text_copy("it exited from inside a runtime's call");
  case ENDING_STILL_RUNNING: return text_copy("it was still running");
  case ENDING_EVENTS_LOST:
    return text_format("its recording stopped early: %s", check_loss_cause(process->code));
  default: return text_copy("it ended without exiting, most likely by a signal");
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

// On the host, a runtime calls all data present, so a program that forgot to map some cannot be caught.
static void add_unknowable_presence(struct findings *findings, const struct fact *fact,
                                    const struct frame *location) {
  char *what;
  if (location && location->file)
    what = text_format("whether the data used at %s:%u is present", text_file_name(location->file),
                       location->line);
  else
    what = text_format("whether the data given to %s is present", fact->key.call->name);
  char *why =
      text_copy("without a device the runtime tells the program that everything is; try --pretend-device");
  struct unchecked *entry = findings_add_unchecked(findings, what, why);
  entry->hides = kind_bit(KIND_ABSENT_MAPPING);
}

// Lists what a fact shows that the checks could not see, if it shows anything.
static void add_blind_spot(struct findings *findings, const struct process_history *process,
                           const struct fact *fact) {
  const struct site *site = sites_of(&findings->sites, fact->key.stack);
  const struct owner *keeper = check_keeper(findings, fact);
  if (fact->key.kind == FACT_INHERITED)
    findings_add_unchecked(findings, text_copy("what a forked child did with its parent's resources"),
                           text_copy("each process is checked on its own"));
  else if (fact->key.kind == FACT_DISAGREEMENT)
    findings_add_unchecked(
        findings, text_format("a mapping that %s asked about", fact->key.call->name),
        text_copy("the runtime said that it is absent although it was made, so it was no longer followed"));
  else if (fact->key.kind == FACT_UNKNOWABLE_PRESENCE)
    add_unknowable_presence(findings, fact, site_location(site));
  else if (keeper && site->keeper_is_linked_in)
    findings_add_unchecked(
        findings, text_format("handles of %s that hold nothing from their creation", keeper->name),
        text_copy("it is linked statically, so its create and destroy calls cannot be seen"));
  else if (keeper && owner_pools_memory(keeper) && handle_has(fact->key.type, TRAIT_ON_DEVICE))
    add_closed_pool(findings, process, keeper);
}

// A child that only looked for the driver has nothing to leak, so it may be killed. The signal is known only
// for the program itself, and its death always counts: it may have been about to start the GPU's work.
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

// A process that did not get to its end had no chance to release anything, so the run cannot pass.
static void add_cut_short(struct findings *findings, const struct process_history *process) {
  bool lost_events = process->ending == ENDING_EVENTS_LOST;
  const char *part = lost_events || process->ending == ENDING_STILL_RUNNING ? "the rest of" : "leaks in";
  char *program = command_line_program(process->command);
  char *what;
  if (process->pid)
    what = text_format("%s process %llu (%.200s)", part, (unsigned long long)process->pid, program);
  else
    what = text_format("%s a process of the program", part);
  if (process->rank.count) text_append(&what, " of rank %u", process->rank.number);
  char *why = why_unfinished(process);
  if (process->ending == ENDING_UNKNOWN && strstr(program, "python"))
    text_append(&why,
                "; leaving `with Pool()` kills its workers, unless pool.close() and pool.join() come first");
  free(program);
  findings_add_shortfall(findings, lost_events ? SHORTFALL_EVENTS_LOST : SHORTFALL_CUT_SHORT, what, why);
}

void check_coverage(struct findings *findings, const struct process_history *process) {
  findings->saw_activity |= process->used_gpu;
  if (was_cut_short(process)) add_cut_short(findings, process);
  LIST_EACH (fact, process->facts.all) add_blind_spot(findings, process, *fact);
}
