// gputally diff
#include "analyse/compare/saved_report.h"
#include "analyse/report/changes.h"
#include "base/json/values.h"
#include "base/text.h"
#include "cli/commands.h"
#include "cli/files.h"
#include "format/archive.h"

#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

// The JSON report that `gputally report` would make of a recording, or NULL.
static json_t *report_on(const struct request *request, const char *path, struct error *error) {
  struct history history = {0};
  json_t *document = NULL;
  if (read_recordings((char *[]){(char *)path, NULL}, NULL, &history, error)) {
    struct findings findings;
    find_all(request->options, &history, &findings);
    suppressions_hide(&request->suppressions, &findings);
    char *folder = getcwd(NULL, 0);
    document = report_json_document(
        &(struct report){.findings = &findings, .suppressions = &request->suppressions, .folder = folder});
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
  return is_recording ? report_on(request, path, error) : saved_report_read(path, error);
}

static void write_json(const struct comparison *comparison, FILE *out) {
  json_t *root = json_pack("{si}", "schema", 1);
  json_object_update_new(root, changes_json(comparison));
  write_document(root, out);
}

static bool write_file(const struct request *request, const struct comparison *comparison,
                       enum output_file which) {
  if (!request->options->files[which]) return true;
  struct error error;
  struct whole_file file = outputs_begin(&request->outputs, which);
  if (file.out && which == FILE_JSON) write_json(comparison, file.out);
  if (file.out && which == FILE_MARKDOWN) changes_markdown(comparison, file.out);
  bool is_written = outputs_commit(&request->outputs, which, &file, &error);
  if (!is_written) complain(&error);
  return is_written;
}

static int compare(const struct request *request, json_t *earlier, json_t *later) {
  const struct options *options = request->options;
  struct comparison comparison = comparison_make(earlier, later, options->show_notes);
  struct evidence evidence = comparison_evidence(&comparison, options->failing);
  evidence.allows_unchecked = options->allow_unchecked;
  FILE *text = text_report_stream(options);
  if (!options->quiet)
    changes_text(&comparison, &(struct printer){.out = text, .colour = files_want_colour(text)});
  struct error error;
  if (!files_flush(text, &error)) complain_and_go_on(&error, &evidence.has_trouble);
  if (!write_file(request, &comparison, FILE_JSON)) evidence.has_trouble = true;
  if (!write_file(request, &comparison, FILE_MARKDOWN)) evidence.has_trouble = true;
  comparison_free(&comparison);
  return verdict_exit_status(evidence);
}

int command_diff(struct request *request) {
  struct error error;
  json_t *earlier = read_for_comparison(request, request->options->operands[0], &error);
  if (!earlier) return complain(&error);
  json_t *later = read_for_comparison(request, request->options->operands[1], &error);
  int status = later ? compare(request, earlier, later) : complain(&error);
  json_decref(earlier);
  json_decref(later);
  return status;
}
