#include "cli/outputs.h"

#include "analyse/findings/suppressions.h"
#include "analyse/report/markdown_text.h"
#include "base/log.h"
#include "base/text.h"
#include "cli/inputs.h"
#include "format/rank.h"

#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <limits.h>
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
    [FILE_MARKDOWN] = {"Markdown report",
                       "###gputally:@(+([0-9,])@(error|new)|noerrors|nonewerrors|notchecked|failedon)*"},
    [FILE_TRACE] = {"trace",
                    "{\"displayTimeUnit\":\"ns\",\"traceEvents\":\\[@({\"ph\":\"?\",\"name\":|\\]})*"},
    [FILE_LOG] = {"log", "\\[+([0-9])*\\]gputallylog:*"},
};
// What a report holds only if it has errors.
static const char *const signs_of_errors[FILE_COUNT] = {[FILE_JSON] = "\"verdict\": \"errors\"",
                                                        [FILE_HTML] = "\"look\":\"errors\"",
                                                        [FILE_SARIF] = "\"ruleId\"",
                                                        [FILE_JUNIT] = "<failure",
                                                        [FILE_MARKDOWN] = "\nerror: "};
static const char comparison_opening[] = "{\"schema\":+([0-9]),\"changes\":*";

// Whether the file's first bytes match the glob, once all but printable ASCII characters are left out.
static bool opens_like(const char *path, const char *glob) {
  FILE *in = fopen(path, "re");
  if (!in) return false;
  char opening[OPENING_BYTES + 1] = "";
  size_t length = 0;
  for (int i = 0; i < OPENING_BYTES; i++) {
    int byte = getc(in);
    if (byte == EOF || byte == '\0') break;
    if (byte > ' ' && byte < 0x7F) opening[length++] = (char)byte;
  }
  fclose(in);
  return !fnmatch(glob, opening, FNM_EXTMATCH);
}

static bool is_comparison(const struct options *options, enum output_file which) {
  return options->command == COMMAND_DIFF && which == FILE_JSON;
}

// What follows the first `wanted` in a report, or NULL if it has none. Released with free().
static char *text_after(const char *path, const char *wanted) {
  FILE *in = fopen(path, "re");
  if (!in) return NULL;
  char *content = NULL;
  size_t room = 0;
  const char *found = getdelim(&content, &room, '\0', in) > 0 ? strstr(content, wanted) : NULL;
  char *rest = found ? text_copy(found + strlen(wanted)) : NULL;
  free(content);
  fclose(in);
  return rest;
}

// People add notes of their own to a Markdown report.
static bool has_added_text(const char *path) {
  char *rest = text_after(path, "\n" MARKDOWN_END);
  bool has_text = rest && rest[strspn(rest, " \t\r\n")];
  free(rest);
  return has_text;
}

bool outputs_shows_errors(const struct outputs *outputs, enum output_file which) {
  char *rest =
      signs_of_errors[which] ? text_after(outputs->options->files[which], signs_of_errors[which]) : NULL;
  bool shows_errors = rest != NULL;
  free(rest);
  return shows_errors;
}

static bool is_earlier_report(const struct options *options, enum output_file which) {
  const char *opening = is_comparison(options, which) ? comparison_opening : kinds[which].opening;
  if (!opens_like(options->files[which], opening)) return false;
  return which != FILE_MARKDOWN || !has_added_text(options->files[which]);
}

// Rules are added to those that the file has, so it must be a file of rules. It may be an input too.
static bool may_add_rules(const char *path, struct error *error) {
  struct suppressions rules = {0};
  struct error cause;
  bool has_rules = suppressions_read(&rules, path, &cause);
  suppressions_free(&rules);
  if (!has_rules)
    return error_set(error, "--gen-suppressions adds only to a file of rules: %s", cause.message);
  return true;
}

// Whether the output may take the place of whatever is at its path now.
static bool may_replace(const struct options *options, enum output_file which, struct error *error) {
  const char *path = options->files[which];
  struct stat status;
  if (whole_file_is_stream(path) || stat(path, &status)) return true;
  if (S_ISDIR(status.st_mode)) return error_set(error, "cannot write %s: %s", path, strerror(EISDIR));
  if (access(path, W_OK)) return error_set(error, "cannot write %s: %s", path, strerror(errno));
  if (which == FILE_SUPPRESSIONS) return may_add_rules(path, error);

  const char *input = inputs_role_of(options, path);
  const char *written = which == FILE_LOG ? "the log" : "a report";
  if (input)
    return error_set(error, "will not write %s over %s, which is %s; name another file", written, path,
                     input);
  if (!status.st_size || is_earlier_report(options, which)) return true;
  // --force speaks only for the files that the user named.
  if (options->is_from_config[which])
    return error_set(error, "will not replace %s, which %s names, as it is not an earlier %s", path,
                     options->config.path, kinds[which].noun);
  if (options->force) return true;
  return error_set(error,
                   "will not replace %s, which is not an earlier %s; name another file, or add --force", path,
                   is_comparison(options, which) ? "JSON comparison" : kinds[which].noun);
}

// Whether the file exists or can be made. The folder of --output counts as there, since it is made later.
static bool can_create(const struct options *options, const char *path, struct error *error) {
  if (whole_file_is_stream(path) || !access(path, F_OK)) return true;
  if (options->output && text_starts_with(path, options->output)) return true;
  char *target = whole_file_target(path);
  char *folder = target ? text_folder(target) : NULL;
  bool is_writable = folder && !access(folder, W_OK | X_OK);
  if (!is_writable) error_set(error, "cannot write %s: %s", path, strerror(errno));
  free(folder);
  free(target);
  return is_writable;
}

static bool share_a_file(const char *path, const char *other) {
  if (!strcmp(path, "/dev/null") || !strcmp(other, "/dev/null")) return false;
  if (!strcmp(path, other)) return true;
  if (whole_file_is_stream(path) || whole_file_is_stream(other)) return false;
  char *target = whole_file_target(path);
  char *other_target = whole_file_target(other);
  bool share = target && other_target && !strcmp(target, other_target);
  free(target);
  free(other_target);
  return share;
}

// Each process opens the log by its name. The name of a stream would mean another one there, such as the
// program's own output.
static bool check_log(const char *path, struct error *error) {
  if (!path || !strcmp(path, "/dev/null") || !whole_file_is_stream(path)) return true;
  return error_set(error, "--log takes a file, which every process adds to, and %s is a stream", path);
}

bool outputs_check(const struct outputs *outputs, struct error *error) {
  const struct options *options = outputs->options;
  if (!check_log(options->files[FILE_LOG], error)) return false;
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

// Whether the earlier output may have come from another rank of this job, and so must stay. All ranks add to
// one log. And a rank that starts late may find the errors that the others have reported, and be ended before
// it can report them again.
static bool may_be_this_jobs(const struct outputs *outputs, enum output_file which) {
  if (rank_of_environment().count <= 1) return false;
  return which == FILE_LOG || outputs_shows_errors(outputs, which);
}

void outputs_clear(struct outputs *outputs) {
  const struct options *options = outputs->options;
  for (enum output_file which = 0; which < FILE_COUNT; which++) {
    const char *path = options->files[which];
    struct stat status;
    if (!path || which == FILE_SUPPRESSIONS || whole_file_is_stream(path) || stat(path, &status)) continue;
    if (access(path, W_OK) || !is_earlier_report(options, which) || inputs_role_of(options, path)) continue;
    if (may_be_this_jobs(outputs, which)) continue;
    outputs->modes[which] = status.st_mode & ACCESSPERMS;
    char *target = whole_file_target(path);
    // A file that is mounted into a container cannot be removed, but it can be emptied.
    if (target && unlink(target) && truncate(target, 0)) outputs->modes[which] = 0;
    free(target);
  }
}

// Whether the log's file holds something that the new log replaces, as it does after --force.
static bool must_empty_log(const struct outputs *outputs, int file) {
  struct stat status;
  if (fstat(file, &status) || !status.st_size) return false;
  return !(may_be_this_jobs(outputs, FILE_LOG) && is_earlier_report(outputs->options, FILE_LOG));
}

static bool create_log(const struct outputs *outputs, const char *target, struct error *error) {
  const struct options *options = outputs->options;
  const char *path = options->files[FILE_LOG];
  if (!may_replace(options, FILE_LOG, error)) return false;
  int file = open(target, O_WRONLY | O_CREAT | O_CLOEXEC, DEFFILEMODE);
  bool is_ready = file >= 0 && !(must_empty_log(outputs, file) && ftruncate(file, 0));
  if (!is_ready) error_set(error, "cannot write %s: %s", path, strerror(errno));
  if (is_ready && outputs->modes[FILE_LOG]) fchmod(file, outputs->modes[FILE_LOG]);
  if (file >= 0) close(file);
  if (!is_ready) return false;

  // Only now that the file exists can it turn out to be one that the program is told to write.
  if (!inputs_role_of(options, path)) return true;
  may_replace(options, FILE_LOG, error);
  unlink(target);
  return false;
}

bool outputs_start_log(const struct outputs *outputs, struct error *error) {
  static char target_of_log[PATH_MAX];
  const char *path = outputs->options->files[FILE_LOG];
  if (!path || whole_file_is_stream(path)) return true; // outputs_check lets only /dev/null through
  char *target = whole_file_target(path);
  if (!target) return error_set(error, "cannot write %s: %s", path, strerror(errno));
  bool is_created = create_log(outputs, target, error);
  snprintf(target_of_log, sizeof target_of_log, "%s", target);
  free(target);
  if (!is_created) return false;
  log_path = target_of_log;
  LOG("gputally log: version " GPUTALLY_VERSION); // by this line a later run knows the file for a log
  return true;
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
