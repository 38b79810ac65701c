#include "analyse/collect/left_running.h"

#include "analyse/system/gpu_use.h"
#include "base/text.h"
#include "base/words.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

// Every process that has the recorder maps the run's control file, and so do gputally's own.
static bool maps_file(const char *process, const char *file) {
  char *path = text_path_in(process, "maps");
  FILE *maps = fopen(path, "re");
  free(path);
  if (!maps) return false;
  bool is_mapped = false;
  char *line = NULL;
  size_t room = 0;
  while (!is_mapped && getline(&line, &room, maps) > 0) is_mapped = strstr(line, file) != NULL;
  free(line);
  fclose(maps);
  return is_mapped;
}

// NULL if the process is gone or is not ours. Released with free().
static char *program_of(const char *process) {
  char *link = text_path_in(process, "exe");
  char *program = realpath(link, NULL);
  free(link);
  return program;
}

void left_running_note(const struct run_folder *folder) {
  control_add_gap(folder->control, GAP_OUTLIVED, "", 0);
  char *control_file = text_path_in(folder->path, CONTROL_FILE_NAME);
  char *self = program_of("/proc/self");
  struct words processes = {0};
  words_glob(&processes, "/proc", "[0-9]*");
  LIST_EACH (process, processes) {
    char *program = program_of(*process);
    // Frameworks leave helpers written in Python behind, such as those that upload logs.
    bool is_candidate = program && self && strcmp(program, self) != 0 && !gpu_use_is_interpreter(program);
    if (is_candidate && maps_file(*process, control_file))
      control_add_file_gap(folder->control, GAP_LEFT_RUNNING, program, "");
    free(program);
  }
  words_free(&processes);
  free(self);
  free(control_file);
}
