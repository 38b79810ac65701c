// gputally diff
#include "base/text.h"
#include "cli/commands.h"
#include "cli/files.h"
#include "compare/fields.h"
#include "format/archive.h"
#include "report/changes.h"
#include "report/json_values.h"

#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

static json_t *report_on(const struct request *request, const char *path, struct error *error) {
  struct history history = {0};
  json_t *document = NULL;
  if (read_recordings((char *[]){(char *)path, NULL}, NULL, &history, error)) {
    struct findings findings;
    find_all(request->options, &history, &findings);
    suppressions_hide(&request->suppressions, &findings);
    char *folder = getcwd(NULL, 0);
    document = report_json_document(&(struct report){&findings, &request->suppressions, .folder = folder});
    free(folder);
    findings_free(&findings);
  }
  history_free(&history);
  return document;
}

json_t *read_for_comparison(const struct request *request, const char *path, struct error *error) {
  struct stat status;
  bool is_recording =
      text_ends_with(path, ARCHIVE_SUFFIX) || (!stat(path, &status) && S_ISDIR(status.st_mode));
  return is_recording ? report_on(request, path, error) : fields_read_report(path, error);
}

static void write_json(const struct comparison *comparison, FILE *out) {
  json_t *root = json_pack("{si}", "schema", 1);
  json_object_update_new(root, changes_json(comparison));
  write_document(root, out);
}

static bool write_file(const struct comparison *comparison, void (*write)(const struct comparison *, FILE *),
                       const char *path) {
  if (!path) return true;
  struct error error;
  FILE *out = files_open(path);
  if (out) write(comparison, out);
  return files_close(out, path, &error) || !complain(&error);
}

static int compare(const struct options *options, json_t *earlier, json_t *later) {
  struct comparison comparison = comparison_make(earlier, later, options->show_notes);
  FILE *text = options_count_standard_output(options) ? stderr : stdout;
  if (!options->quiet) changes_text(&comparison, &(struct printer){NULL, text, files_want_colour(text)});
  bool written = write_file(&comparison, write_json, options->files[FILE_JSON]);
  written &= write_file(&comparison, changes_markdown, options->files[FILE_MARKDOWN]);
  int status = comparison_fails(&comparison, options->failing)              ? EXIT_FINDINGS
               : !written                                                   ? EXIT_TROUBLE
               : comparison_doubt(&comparison) && !options->allow_unchecked ? EXIT_UNCHECKED
                                                                            : 0;
  comparison_free(&comparison);
  return status;
}

int command_diff(struct request *request) {
  struct error error;
  json_t *earlier = read_for_comparison(request, request->options->operands[0], &error);
  json_t *later = earlier ? read_for_comparison(request, request->options->operands[1], &error) : NULL;
  int status = later ? compare(request->options, earlier, later) : complain(&error);
  json_decref(earlier);
  json_decref(later);
  return status;
}
