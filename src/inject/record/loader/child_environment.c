#include "inject/record/loader/child_environment.h"

#include "base/invariant.h"
#include "format/private_folder.h"
#include "inject/record/core/process.h"
#include "inject/record/loader/binding.h"

#include <dlfcn.h>
#include <errno.h>
#include <limits.h>
#include <string.h>
#include <unistd.h>

// One variable that a child lacks. It becomes NAME=OURS, or NAME=OURS:THEIRS.
struct setting {
  const char *name, *ours, *theirs;
};

enum { MOST_SETTINGS = 5 };
struct settings {
  size_t count;
  struct setting items[MOST_SETTINGS];
};

static const char *recorder_path;
// LD_PRELOAD cannot hold a space. From such a folder the recorder is preloaded by its name alone, and the
// folder goes into LD_LIBRARY_PATH. Otherwise this is empty.
static char searched_folder[PATH_MAX];

// Another library's constructor may start a child before this one has run, so it is also called on demand.
__attribute__((constructor)) static void find_recorder(void) {
  if (recorder_path) return;
  int saved = binding_begin_lookups();
  Dl_info recorder;
  const char *path = dladdr((void *)&recorder_path, &recorder) ? recorder.dli_fname : "";
  binding_end_lookups(saved);
  const char *slash = strrchr(path, '/');
  if (slash && strchr(path, ' ') && slash - path < PATH_MAX)
    memcpy(searched_folder, path, (size_t)(slash - path));
  recorder_path = path;
}

static bool is_entry_of(const char *entry, const char *name) {
  return !strncmp(entry, name, strlen(name)) && entry[strlen(name)] == '=';
}

// NULL if it is not set. Of several entries, the loader goes by the last and getenv by the first.
static const char *value_in(char *const environment[], const char *name) {
  const char *value = NULL;
  for (; environment && *environment; environment++) {
    if (!is_entry_of(*environment, name)) continue;
    value = *environment + strlen(name) + 1;
    if (strncmp(name, "LD_", strlen("LD_")) != 0) break;
  }
  return value;
}

// Whether a search path, which may be NULL, has this folder. The loader takes both ':' and ';' as separators.
static bool lists_folder(const char *list, const char *folder) {
  while (list && *list) {
    size_t length = strcspn(list, ":;");
    if (length == strlen(folder) && !memcmp(list, folder, length)) return true;
    list += length;
    if (*list) list++;
  }
  return false;
}

static bool holds(const char *value, const char *part) { return value && strstr(value, part); }

static bool is_private_folder(const char *path) {
  int folder = private_folder_open(path);
  if (folder < 0) return errno == EMFILE || errno == ENFILE; // the exec may free some
  close(folder);
  return true;
}

bool child_environment_reaches_run(void) {
  find_recorder();
  // With effective ids that are not the real ones, the loader ignores the recorder.
  if (geteuid() != getuid() || getegid() != getgid()) return false;
  return !access(recorder_path, R_OK) && is_private_folder(process_run_folder());
}

bool child_environment_is_inner_run(char *const environment[]) {
  const char *folder = value_in(environment, RUN_FOLDER_VARIABLE);
  return folder && strcmp(folder, process_run_folder()) != 0 && !access(folder, F_OK) &&
         holds(value_in(environment, "LD_PRELOAD"), RECORDER_FILE_NAME);
}

static void add_setting(struct settings *settings, const char *name, const char *ours, const char *theirs) {
  ASSERT_OR_RETURN(settings->count < MOST_SETTINGS);
  if (theirs && !*theirs) theirs = NULL;
  settings->items[settings->count++] = (struct setting){.name = name, .ours = ours, .theirs = theirs};
}

// The settings that the environment lacks, of those that cli/launch.c gives to the program itself.
static struct settings missing_from(char *const environment[]) {
  struct settings missing = {0};
  // With this, as under ldd, the loader only lists libraries, and the list should be the true one.
  if (value_in(environment, "LD_TRACE_LOADED_OBJECTS")) return missing;
  find_recorder();
  const char *recorder = searched_folder[0] ? RECORDER_FILE_NAME : recorder_path;

  const char *preload = value_in(environment, "LD_PRELOAD");
  if (!holds(preload, RECORDER_FILE_NAME)) add_setting(&missing, "LD_PRELOAD", recorder, preload);

  const char *library_path = value_in(environment, "LD_LIBRARY_PATH");
  if (searched_folder[0] && !lists_folder(library_path, searched_folder))
    add_setting(&missing, "LD_LIBRARY_PATH", searched_folder, library_path);

  const char *folder = value_in(environment, RUN_FOLDER_VARIABLE);
  if (!folder || strcmp(folder, process_run_folder()) != 0)
    add_setting(&missing, RUN_FOLDER_VARIABLE, process_run_folder(), NULL);

  // AddressSanitizer otherwise refuses to come after the recorder.
  const char *options = value_in(environment, "ASAN_OPTIONS");
  if (!holds(options, "verify_asan_link_order="))
    add_setting(&missing, "ASAN_OPTIONS", "verify_asan_link_order=0", options);

  if (!value_in(environment, "NVTX_INJECTION64_PATH"))
    add_setting(&missing, "NVTX_INJECTION64_PATH", recorder, NULL);
  return missing;
}

// A text that is being written, or only measured if `start` is NULL.
struct text_writer {
  char *start;
  size_t length;
};

static void put_bytes(struct text_writer *text, const char *bytes, size_t count) {
  if (text->start) memcpy(text->start + text->length, bytes, count);
  text->length += count;
}

static void put(struct text_writer *text, const char *piece) { put_bytes(text, piece, strlen(piece)); }

// Writes the piece as one word of a shell command.
static void put_quoted(struct text_writer *text, const char *piece) {
  put(text, "'");
  for (; *piece; piece++) {
    if (*piece == '\'')
      put(text, "'\\''");
    else
      put_bytes(text, piece, 1);
  }
  put(text, "'");
}

static void put_setting(struct text_writer *text, const struct setting *setting,
                        void (*put_value)(struct text_writer *, const char *)) {
  put(text, setting->name);
  put(text, "=");
  put_value(text, setting->ours);
  if (!setting->theirs) return;
  put(text, ":");
  put_value(text, setting->theirs);
}

// The room for the pointers of a restored environment. Its new entries follow them.
static size_t pointer_bytes(char *const environment[]) {
  size_t count = 0;
  while (environment && environment[count]) count++;
  return (count + MOST_SETTINGS + 1) * sizeof *environment;
}

size_t child_environment_bytes(char *const environment[]) {
  struct settings missing = missing_from(environment);
  if (!missing.count) return 0;
  struct text_writer text = {0};
  for (size_t i = 0; i < missing.count; i++) put_setting(&text, &missing.items[i], put);
  size_t terminators = missing.count;
  return pointer_bytes(environment) + text.length + terminators;
}

static bool is_replaced(const char *entry, const struct settings *settings) {
  for (size_t i = 0; i < settings->count; i++)
    if (is_entry_of(entry, settings->items[i].name)) return true;
  return false;
}

char **child_environment_restore(char *const environment[], void *memory) {
  struct settings missing = missing_from(environment);
  struct text_writer text = {.start = (char *)memory + pointer_bytes(environment)};
  char **next = memory;
  for (; environment && *environment; environment++)
    if (!is_replaced(*environment, &missing)) *next++ = *environment;
  for (size_t i = 0; i < missing.count; i++) {
    *next++ = text.start + text.length;
    put_setting(&text, &missing.items[i], put);
    put_bytes(&text, "", 1);
  }
  *next = NULL;
  return memory;
}

size_t child_environment_wrap_command(char *const environment[], const char *command, char *start) {
  struct settings missing = missing_from(environment);
  struct text_writer text = {.start = start};
  put(&text, "export");
  for (size_t i = 0; i < missing.count; i++) {
    put(&text, " ");
    put_setting(&text, &missing.items[i], put_quoted);
  }
  put(&text, "; exec /bin/sh -c -- ");
  put_quoted(&text, command);
  put(&text, " sh");
  put_bytes(&text, "", 1);
  return text.length;
}
