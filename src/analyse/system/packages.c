#include "analyse/system/packages.h"

#include "analyse/system/child.h"
#include "base/text.h"
#include "base/text_file.h"

#include <ctype.h>
#include <fnmatch.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { RECORD_LIMIT = 64 << 20, MOST_LEVELS = 8, MOST_ANCESTORS = 4, PYTHON_SECONDS = 20 };

// Reads a package's name and version from the name of its record: pip's "NAME-VERSION.dist-info" or conda's
// "NAME-VERSION-BUILD.json".
static bool read_name(const char *path, struct package *package) {
  bool is_conda = text_ends_with(path, ".json");
  char *name = text_copy(text_file_name(path));
  char *end = strrchr(name, is_conda ? '-' : '.');
  if (end) *end = '\0';
  char *version = strrchr(name, '-');
  if (!version) {
    free(name);
    return false;
  }
  *version++ = '\0';
  for (char *letter = name; *letter; letter++) {
    *letter = (char)tolower((unsigned char)*letter);
    if (*letter == '_') *letter = '-';
  }
  *package =
      (struct package){.name = name, .version = text_copy(version), .manager = is_conda ? "conda" : "pip"};
  return true;
}

// How a package manager lists each package's files. Both give their paths from the folder of the records.
struct record_layout {
  const char *glob;
  const char *list;           // what to add to a record's path to get the list of files
  const char *before, *after; // the characters on each side of a path in that list
};
static const struct record_layout conda_layout = {
    .glob = "conda-meta/*.json", .list = "", .before = "\"", .after = "\""};
static const struct record_layout pip_layout = {
    .glob = "*.dist-info", .list = "/RECORD", .before = "\n", .after = ","};

// Finds the package in `folder` that lists the file `relative`.
static bool find_owner(const char *folder, const char *relative, const struct record_layout *layout,
                       struct package *package) {
  struct words records = {0};
  words_glob(&records, folder, layout->glob);
  char *entry = text_format("%s%s%s", layout->before, relative, layout->after);
  const char *first_entry = entry + strlen(layout->before); // nothing comes before a list's first line
  bool found = false;
  for (size_t i = 0; !found && i < records.count; i++) {
    char *path = text_format("%s%s", records.items[i], layout->list);
    char *list = text_file_read(path, RECORD_LIMIT, &(struct error){0});
    bool is_listed = list && (strstr(list, entry) || text_starts_with(list, first_entry));
    if (is_listed) found = read_name(records.items[i], package);
    free(list);
    free(path);
  }
  free(entry);
  words_free(&records);
  return found;
}

// Tries each folder above the file, nearest first.
static bool find_owner_above(const char *file, const struct record_layout *layout, struct package *package) {
  char *folder = text_copy(file);
  bool found = false;
  for (int level = 0; !found && level < MOST_LEVELS; level++) {
    char *slash = strrchr(folder, '/');
    if (!slash) break;
    *slash = '\0';
    found = find_owner(folder, file + strlen(folder) + 1, layout, package);
  }
  free(folder);
  return found;
}

bool package_of_file(const char *path, struct package *package) {
  char *real = realpath(path, NULL);
  if (!real) return false;
  // conda is asked first, because its Python packages have pip's records too.
  bool found = find_owner_above(real, &conda_layout, package) || find_owner_above(real, &pip_layout, package);
  free(real);
  return found;
}

void package_free(struct package *package) {
  free(package->name);
  free(package->version);
}

// Returns PREFIX of PREFIX/bin/python. Links are not followed, because a virtual environment's Python is a
// link that leads out of it.
static char *prefix_of_python(const char *python) {
  char *bin = text_folder(python);
  char *prefix = text_folder(bin);
  free(bin);
  return prefix;
}

// Returns the prefix of the first such program in an absolute folder of PATH, or NULL.
static char *prefix_on_path(const char *program) {
  struct words folders = {0};
  words_split(&folders, getenv("PATH"), ":");
  char *prefix = NULL;
  LIST_EACH (folder, folders) {
    char *python = text_format("%s/%s", *folder, program);
    if (!prefix && **folder == '/' && !access(python, X_OK)) prefix = prefix_of_python(python);
    free(python);
  }
  words_free(&folders);
  return prefix;
}

// Reads the start of a file in /proc/PID, and ends it with a zero byte. Returns its length, or 0.
static size_t read_process_file(long pid, const char *name, char *content, size_t room) {
  char *path = text_format("/proc/%ld/%s", pid, name);
  FILE *file = fopen(path, "re");
  size_t length = 0;
  if (file) {
    length = fread(content, 1, room - 1, file);
    fclose(file);
  }
  content[length] = '\0';
  free(path);
  return length;
}

// Finds the environment of the Jupyter kernel among our ancestors. The variables cannot be trusted here: a
// notebook's shell commands inherit the server's environment, which is often not the kernel's.
static char *prefix_of_notebook(void) {
  char text[4096];
  long pid = getppid();
  for (int level = 0; level < MOST_ANCESTORS && pid > 1; level++) {
    size_t length = read_process_file(pid, "cmdline", text, sizeof text);
    static const char module[] = "\0-m\0ipykernel";
    if (*text == '/' && memmem(text, length, module, sizeof module - 1)) return prefix_of_python(text);
    read_process_file(pid, "status", text, sizeof text);
    const char *parent = strstr(text, "\nPPid:");
    if (!parent) break;
    pid = strtol(parent + strlen("\nPPid:"), NULL, 10);
  }
  return NULL;
}

// Sets the prefix from the most trustworthy source that gives one.
static void find_active(struct environment *environment) {
  static const char *const variables[] = {"VIRTUAL_ENV", "CONDA_PREFIX"};
  environment->source = "the notebook's kernel";
  environment->prefix = prefix_of_notebook();
  for (size_t i = 0; !environment->prefix && i < COUNT_OF(variables); i++) {
    const char *value = getenv(variables[i]);
    environment->source = variables[i];
    if (value && *value) environment->prefix = text_copy(value);
  }
  if (environment->prefix) return;
  environment->source = "python3 on PATH";
  environment->prefix = prefix_on_path("python3");
}

// Asks the environment's Python for its true prefix, which replaces ours, and for its package folders. Only
// Python knows where a pyenv shim leads, and which other folders its environment lets in.
static void ask_python(struct environment *environment, struct words *sites) {
  char *python = text_format("%s/bin/python3", environment->prefix);
  char *shim = text_format("%s/shims/python3", environment->prefix);
  const char *question = "import sys; print('\\n'.join('folder ' + p for p in [sys.prefix] + sys.path if p))";
  const char *command[] = {access(python, X_OK) ? shim : python, "-c", question, NULL};
  const char *no_settings[] = {NULL};
  struct child child = child_run(command, no_settings, PYTHON_SECONDS);
  bool has_prefix = false;
  char *rest = child.output;
  while (rest && !child.status) {
    const char *line = strsep(&rest, "\n");
    if (!text_starts_with(line, "folder ")) continue;
    char *folder = text_copy(line + strlen("folder "));
    if (has_prefix) {
      words_add(sites, folder);
    } else {
      free(environment->prefix);
      environment->prefix = folder;
      has_prefix = true;
    }
  }
  free(child.output);
  free(shim);
  free(python);
}

void environment_read_active(struct environment *environment) {
  *environment = (struct environment){0};
  find_active(environment);
  if (!environment->prefix) return;
  struct words records = {0};
  struct words sites = {0};
  ask_python(environment, &sites);
  words_glob(&records, environment->prefix, "conda-meta/*.json");
  if (records.count) words_glob(&environment->library_folders, environment->prefix, "lib");
  if (!sites.count) words_glob(&sites, environment->prefix, "lib/python3*/site-packages");
  environment->was_read = records.count || sites.count;
  LIST_EACH (site, sites) {
    words_glob(&records, *site, "*.dist-info");
    words_glob(&environment->library_folders, *site, "nvidia/*/lib");
  }
  LIST_EACH (record, records) {
    struct package package;
    if (!read_name(*record, &package)) continue;
    if (environment_find(environment, package.name))
      package_free(&package);
    else
      *LIST_ADD(environment->packages) = package;
  }
  words_free(&sites);
  words_free(&records);
}

const struct package *environment_find(const struct environment *environment, const char *glob) {
  LIST_EACH (package, environment->packages)
    if (!fnmatch(glob, package->name, FNM_EXTMATCH)) return package;
  return NULL;
}

void environment_free(struct environment *environment) {
  LIST_EACH (package, environment->packages) package_free(package);
  free(environment->packages.items);
  words_free(&environment->library_folders);
  free(environment->prefix);
}
