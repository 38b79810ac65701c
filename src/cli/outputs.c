#include "cli/outputs.h"

#include "analyse/findings/suppressions.h"
#include "base/text.h"
#include "cli/inputs.h"
#include "format/rank.h"

#include <errno.h>
#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum { OPENING_BYTES = 1024 };

// Each kind of report is known by how it opens, as a glob that is matched with all white space left out. So
// a report that an editor or a formatter has saved again is still known.
static const struct {
  const char *noun, *opening;
} kinds[FILE_COUNT] = {
    [FILE_JSON] = {"JSON report",
                   "{\"schema\":+([0-9]),\"verdict\":\"@(clean|errors|unchecked)\",\"@(passed|complete)\"*"},
    [FILE_HTML] = {"HTML report", "<!doctypehtml>*<title>gputallyreport</title>*"},
    [FILE_SARIF] = {"SARIF report",
                    "{\"version\":\"2.1.0\",\"runs\":\\[{\"tool\":{\"driver\":{\"name\":\"gputally\"*"},
    [FILE_JUNIT] = {"JUnit report", "<\\?xml*\\?><testsuites><testsuitename=\"gputally\"*"},
    [FILE_MARKDOWN] = {"Markdown report", "###gputally:*"},
    [FILE_TRACE] = {"trace",
                    "{\"displayTimeUnit\":\"ns\",\"traceEvents\":\\[@({\"ph\":\"?\",\"name\":|\\]})*"},
};
static const char failing_opening[] =
    "@({\"schema\":+([0-9]),\"verdict\":\"errors\"|###gputally:[1-9]|<*failures=\"[1-9])*";
static const char comparison_opening[] = "{\"schema\":+([0-9]),\"changes\":*";

static bool opens_like(const char *path, const char *glob) {
  FILE *in = fopen(path, "re");
  if (!in) return false;
  char opening[OPENING_BYTES + 1] = "";
  size_t length = 0;
  for (int byte, read = 0; read < OPENING_BYTES && (byte = getc(in)) > 0; read++)
    if (byte > ' ' && byte < 0x7F) opening[length++] = (char)byte;
  fclose(in);
  return !fnmatch(glob, opening, FNM_EXTMATCH);
}

static bool is_comparison(const struct options *options, enum output_file which) {
  return options->command == COMMAND_DIFF && which == FILE_JSON;
}

static bool is_earlier_report(const struct options *options, enum output_file which) {
  return opens_like(options->files[which],
                    is_comparison(options, which) ? comparison_opening : kinds[which].opening);
}

// Rules are added to those that the file has, so it must be a file of rules. It may be an input too.
static bool may_add_rules(const char *path, struct error *error) {
  struct suppressions rules = {0};
  struct error cause;
  bool may = suppressions_read(&rules, path, &cause) ||
             error_set(error, "--gen-suppressions adds only to a file of rules: %s", cause.message);
  suppressions_free(&rules);
  return may;
}

static bool may_replace(const struct options *options, enum output_file which, struct error *error) {
  const char *path = options->files[which];
  struct stat status;
  if (whole_file_is_stream(path) || stat(path, &status)) return true;
  if (S_ISDIR(status.st_mode)) return error_set(error, "cannot write %s: %s", path, strerror(EISDIR));
  if (access(path, W_OK)) return error_set(error, "cannot write %s: %s", path, strerror(errno));
  if (which == FILE_SUPPRESSIONS) return may_add_rules(path, error);

  const char *input = inputs_role_of(options, path);
  if (input)
    return error_set(error, "will not write a report over %s, which is %s; name another file", path, input);
  if (options->force || !status.st_size || is_earlier_report(options, which)) return true;
  return error_set(error,
                   "will not replace %s, which is not an earlier %s; name another file, or add --force", path,
                   is_comparison(options, which) ? "JSON comparison" : kinds[which].noun);
}

// The folder of --output is made later.
static bool can_create(const struct options *options, const char *path, struct error *error) {
  if (whole_file_is_stream(path) || !access(path, F_OK)) return true;
  if (options->output && text_starts_with(path, options->output)) return true;
  char *target = whole_file_target(path);
  char *folder = target ? text_folder(target) : NULL;
  bool can = (folder && !access(folder, W_OK | X_OK)) ||
             error_set(error, "cannot write %s: %s", path, strerror(errno));
  free(folder);
  free(target);
  return can;
}

static bool share_a_file(const char *path, const char *other) {
  if (!strcmp(path, "/dev/null") || !strcmp(other, "/dev/null")) return false;
  if (!strcmp(path, other)) return true;
  if (whole_file_is_stream(path) || whole_file_is_stream(other)) return false;
  char *target = whole_file_target(path), *other_target = whole_file_target(other);
  bool share = target && other_target && !strcmp(target, other_target);
  free(target);
  free(other_target);
  return share;
}

bool outputs_check(const struct outputs *outputs, struct error *error) {
  const struct options *options = outputs->options;
  for (enum output_file which = 0; which < FILE_COUNT; which++) {
    const char *path = options->files[which];
    if (!path) continue;
    for (enum output_file other = 0; other < which; other++)
      if (options->files[other] && share_a_file(path, options->files[other]))
        return error_set(error, "two reports cannot both be written to %s", path);
    if (!can_create(options, path, error) || !may_replace(options, which, error)) return false;
  }
  return true;
}

// A rank that starts late may find the errors that its job's other ranks have reported, and be ended before
// it can report them again.
static bool may_be_this_jobs_failure(const char *path) {
  return rank_of_environment().count > 1 && opens_like(path, failing_opening);
}

void outputs_clear(struct outputs *outputs) {
  const struct options *options = outputs->options;
  for (enum output_file which = 0; which < FILE_COUNT; which++) {
    const char *path = options->files[which];
    struct stat status;
    if (!path || which == FILE_SUPPRESSIONS || whole_file_is_stream(path) || stat(path, &status)) continue;
    if (access(path, W_OK) || !is_earlier_report(options, which) || inputs_role_of(options, path)) continue;
    if (may_be_this_jobs_failure(path)) continue;
    outputs->modes[which] = status.st_mode & ACCESSPERMS;
    char *target = whole_file_target(path);
    // A file that is mounted into a container cannot be removed, but it can be emptied.
    if (target && unlink(target) && truncate(target, 0)) outputs->modes[which] = 0;
    free(target);
  }
}

struct whole_file outputs_begin(const struct outputs *outputs, enum output_file which) {
  struct whole_file file = whole_file_begin(outputs->options->files[which]);
  file.mode = outputs->modes[which];
  return file;
}

bool outputs_commit(const struct outputs *outputs, enum output_file which, struct whole_file *file,
                    struct error *error) {
  if (may_replace(outputs->options, which, error)) return whole_file_commit(file, error);
  whole_file_abandon(file);
  return false;
}
