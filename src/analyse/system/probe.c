#include "analyse/system/probe.h"

#include "analyse/system/child.h"
#include "base/text.h"

#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>

// NULL if the line is about something else. The driver may print lines of its own.
static char *value_of(char *line, const char *key) {
  static const char mark[] = "gputally ";
  if (!text_starts_with(line, mark) || !text_starts_with(line + strlen(mark), key)) return NULL;
  line += strlen(mark) + strlen(key);
  return *line == ' ' ? line + 1 : NULL;
}

static void read_line(struct probe *probe, char *line, const char **step) {
  char *value;
  if ((value = value_of(line, "step"))) *step = value;
  if ((value = value_of(line, "refusal")) && !probe->refusal) probe->refusal = text_copy(value);
  if ((value = value_of(line, "release"))) probe->release = (unsigned)strtoul(value, NULL, 10);
  if ((value = value_of(line, "status"))) {
    probe->status = (unsigned)strtoul(value, NULL, 10);
    probe->answered = true;
  }
  if ((value = value_of(line, "device"))) {
    unsigned architecture = (unsigned)strtoul(value, &value, 10);
    *LIST_ADD(probe->gpus) = (struct gpu){text_copy(value + (*value == ' ')), architecture};
  }
}

void probe_run(struct probe *probe, const char *helper, unsigned seconds) {
  *probe = (struct probe){0};
  struct child child = child_run((const char *[]){helper, NULL}, (const char *[]){NULL}, seconds);
  const char *step = "its start";
  for (char *rest = child.output, *line; (line = strsep(&rest, "\n"));) read_line(probe, line, &step);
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
