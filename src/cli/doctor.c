// gputally doctor
#include "tools/doctor/doctor.h"

#include "base/text.h"
#include "cli/commands.h"
#include "cli/inputs.h"
#include "cli/launch.h"
#include "cli/progress.h"

#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

// A bare name that is not in this folder may be a program on PATH.
static char *find_operand(const char *operand) {
  bool is_here = !access(operand, F_OK) || !strcmp(operand, "-");
  if (is_here) return text_copy(operand);
  char *program = inputs_find_program(operand);
  if (binary_has_magic(program)) return program;
  free(program);
  return text_copy(operand);
}

// Examines an operand as a program or library if it is an ELF file, and otherwise as a log.
static bool examine(struct doctor *doctor, const char *operand, struct error *error) {
  char *path = find_operand(operand);
  struct stat status;
  bool is_input = !strcmp(path, "-");
  bool good;
  if (!is_input && !stat(path, &status) && S_ISDIR(status.st_mode))
    good = error_set(error, "%s is a folder; to examine its filesystem: gputally doctor --storage %s", path,
                     path);
  else if (!is_input && binary_has_magic(path))
    good = doctor_examine_program(doctor, path, error);
  else
    good = doctor_examine_log(doctor, path, error);
  free(path);
  return good;
}

// Examines cuFile's log in this folder. An empty one is passed over, as cuFile makes it even with nothing to
// write.
static void examine_log_here(struct doctor *doctor) {
  const char *path = inputs_default_log();
  struct stat status;
  struct error error;
  bool has_log = !stat(path, &status) && S_ISREG(status.st_mode) && status.st_size;
  if (has_log && !doctor_examine_log(doctor, path, &error))
    findings_add_unchecked(doctor->findings, text_copy(path), text_copy(error.message));
}

int command_doctor(struct request *request) {
  const struct options *options = request->options;
  struct error error;
  char *folder = launch_find_helpers(PROBE_FILE_NAME, &error);
  if (!folder) return complain(&error);
  char *helper = text_format("%s/" PROBE_FILE_NAME, folder);
  static const struct history no_run;
  struct findings findings = {.history = &no_run};
  struct doctor doctor = {.findings = &findings,
                          .probe_helper = helper,
                          .seconds = options->timeout,
                          .pretended = options->driver};
  bool troubled = false;
  if (!options->operands[0]) {
    progress_say("starting the driver");
    doctor_examine_machine(&doctor);
    doctor_examine_environment(&doctor);
  }
  progress_say("examining");
  if (!options->operands[0] || options->storage.count) doctor_examine_storage(&doctor);
  LIST_EACH (path, options->storage)
    if (!doctor_examine_path(&doctor, *path, &error)) complain_and_go_on(&error, &troubled);
  if (!options->operands[0]) examine_log_here(&doctor);
  for (char **operand = options->operands; *operand; operand++)
    if (!examine(&doctor, *operand, &error)) complain_and_go_on(&error, &troubled);
  bool has_nothing = !doctor.examined.count;
  doctor.is_undecided |= troubled;
  doctor_conclude(&doctor);
  progress_end();
  int status = EXIT_TROUBLE;
  if (!has_nothing) status = deliver(request, &findings, text_report_stream(options), NULL);
  if (troubled && status != EXIT_FINDINGS) status = EXIT_TROUBLE;
  findings_free(&findings);
  free(helper);
  free(folder);
  return status;
}
