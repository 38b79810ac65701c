#include "analyse/system/probe.h"

#include "analyse/system/child.h"
#include "base/text.h"

#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>

// Reads one line of the probe's output: "gputally KEY VALUE". The driver may print lines of its own.
static void read_line(struct probe *probe, char *line, const char **step) {
  static const char mark[] = "gputally ";
  if (!text_starts_with(line, mark)) return;
  char *value = line + strlen(mark);
  const char *key = strsep(&value, " ");
  if (!value) return;

  if (!strcmp(key, "step")) {
    *step = value;
  } else if (!strcmp(key, "refusal")) {
    if (!probe->refusal) probe->refusal = text_copy(value);
  } else if (!strcmp(key, "release")) {
    probe->release = (unsigned)strtoul(value, NULL, 10);
  } else if (!strcmp(key, "status")) {
    probe->status = (unsigned)strtoul(value, NULL, 10);
    probe->answered = true;
  } else if (!strcmp(key, "device")) {
    char *name;
    unsigned architecture = (unsigned)strtoul(value, &name, 10);
    if (*name == ' ') name++;
    *LIST_ADD(probe->gpus) = (struct gpu){.name = text_copy(name), .architecture = architecture};
  }
}

void probe_run(struct probe *probe, const char *helper, unsigned seconds) {
  *probe = (struct probe){0};
  struct child child = child_run((const char *[]){helper, NULL}, (const char *[]){NULL}, seconds);
  const char *step = "its start";
  char *rest = child.output;
  while (rest) read_line(probe, strsep(&rest, "\n"), &step);
  if (child.timed_out)
    probe->mishap = text_format("hung for %u s in %s", seconds, step);
  else if (WIFSIGNALED(child.status))
    probe->mishap = text_format("crashed in %s (%s)", step, strsignal(WTERMSIG(child.status)));
  else if (WEXITSTATUS(child.status) || (!probe->answered && !probe->refusal))
    probe->mishap = text_format("exited with status %d in %s", WEXITSTATUS(child.status), step);
  free(child.output);
}

void probe_free(struct probe *probe) {
  LIST_EACH (gpu, probe->gpus) free(gpu->name);
  free(probe->gpus.items);
  free(probe->refusal);
  free(probe->mishap);
}
