// The entry points that libFuzzer expects. FUZZ_READER names the reader, which writes in the current folder.
#include "readers.h"

#include <fcntl.h>
#include <string.h>
#include <unistd.h>

static const struct reader {
  const char *name;
  void (*read)(struct input);
  bool has_records;
} readers[] = {{"records", read_records, true},
               {"recording", read_recording, false},
               {"spool", read_spool, true},
               {"log", read_log, false},
               {"suppressions", read_suppressions, false},
               {"histograms", read_histograms, false},
               {"reports", read_reports, false},
               {"validation", read_validation, false},
               {"program", read_program, false}},
  *chosen;

int LLVMFuzzerInitialize(int *argc, char ***argv) {
  (void)argc, (void)argv;
  const char *name = getenv("FUZZ_READER");
  for (size_t i = 0; name && i < COUNT_OF(readers); i++)
    if (!strcmp(name, readers[i].name)) chosen = &readers[i];
  require(chosen);
  // Whatever an input names, no program is found to run and no server to ask.
  return setenv("PATH", "/nonexistent", true) || unsetenv("GPUTALLY_PYTHON") || unsetenv("DEBUGINFOD_URLS");
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t bytes) {
  chosen->read((struct input){data, bytes});
  return 0;
}

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t bytes, size_t room, unsigned seed) {
  return chosen->has_records && seed % 8 ? mutate_records(data, bytes, room, seed)
                                         : LLVMFuzzerMutate(data, bytes, room);
}

const char *save(const char *name, struct input input) {
  int file = open(name, O_WRONLY | O_CREAT, 0600);
  require(file >= 0 && write(file, input.data, input.bytes) == (ssize_t)input.bytes &&
          !ftruncate(file, (off_t)input.bytes) && !close(file));
  return name;
}

struct input split(struct input *first) {
  const uint8_t *feed = memchr(first->data, '\f', first->bytes), *end = first->data + first->bytes;
  if (!feed) return *first;
  first->bytes = (size_t)(feed - first->data);
  return (struct input){feed + 1, (size_t)(end - feed - 1)};
}

FILE *nowhere(void) {
  static FILE *file;
  return file ? file : (file = fopen("/dev/null", "w"));
}

void write_every_report(const struct findings *findings, const struct suppressions *suppressions) {
  struct report report = {findings,           suppressions,         "/work", "/", "0",
                          .show_notes = true, .shows_profile = true};
  void (*const writers[])(const struct report *, FILE *) = {report_text,  report_json,  report_html,
                                                            report_sarif, report_junit, report_markdown};
  for (size_t i = 0; i < COUNT_OF(writers); i++) writers[i](&report, nowhere());
}
