#include "cli/mistakes.h"

#include "base/spelling.h"
#include "base/text.h"
#include "cli/inputs.h"
#include "cli/option_table.h"

#include <ctype.h>
#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/stat.h>
#include <unistd.h>

static const struct language {
  const char *suffix, *tool;
  enum { IS_COMPILED, IS_INTERPRETED, IS_SHELL } how;
} languages[] = {
    {".py", "python3", IS_INTERPRETED}, {".jl", "julia", IS_INTERPRETED},  {".R", "Rscript", IS_INTERPRETED},
    {".sh", "bash", IS_SHELL},          {".cu", "nvcc", IS_COMPILED},      {".c", "gcc", IS_COMPILED},
    {".cpp", "g++", IS_COMPILED},       {".f90", "gfortran", IS_COMPILED},
};

static const struct language *language_of(const char *path) {
  const char *suffix = strrchr(text_file_name(path), '.');
  for (size_t i = 0; suffix && i < COUNT_OF(languages); i++)
    if (!strcasecmp(suffix, languages[i].suffix)) return &languages[i];
  return NULL;
}

// The file's first line with its line end, cut if it is long. Empty if the file cannot be read.
static char *read_first_line(const char *path) {
  char line[PATH_MAX] = "";
  FILE *in = fopen(path, "re");
  if (in && !fgets(line, sizeof line, in)) line[0] = '\0';
  if (in) fclose(in);
  return text_copy(line);
}

static char *advise_tool(const char *program, const struct language *language) {
  char *quoted = text_quoted(program);
  char *advice;
  if (language->how == IS_COMPILED)
    advice =
        text_format("it is source code; build it with %s -g, and give gputally the program", language->tool);
  else
    advice = text_format("a script needs its interpreter: gputally %s %s", language->tool, quoted);
  free(quoted);
  return advice;
}

// exec says "No such file" of a file that exists if it is the file's interpreter or loader that does not.
static char *advise_on_interpreter(const char *path) {
  char *line = read_first_line(path);
  char *advice;
  if (!text_starts_with(line, "#!")) {
    advice =
        text_copy("the file is there, but the loader that it names is not; was it built for another system?");
  } else if (text_ends_with(line, "\r\n")) {
    advice = text_copy("its #! line ends as on Windows; save it with Unix line ends");
  } else {
    const char *name = line + strspn(line, "#! \t");
    advice = text_format("its #! line names %.*s, which was not found", (int)strcspn(name, " \t\n"), name);
  }
  free(line);
  return advice;
}

// `program` is a file or folder that exists.
static char *advise_on_file(const char *program, const struct stat *status, int cause) {
  if (S_ISDIR(status->st_mode))
    return text_copy("it is a folder; gputally report FOLDER reports on the recordings in one");
  const struct language *language = language_of(program);
  bool is_executable = !access(program, X_OK);
  bool was_tried = strchr(program, '/') != NULL; // a bare name is looked for on PATH only
  if (language && !(is_executable && was_tried)) return advise_tool(program, language);
  if (!is_executable)
    return text_copy("it is not executable; name its interpreter first, or run chmod +x on it");
  if (!was_tried) return text_copy("put ./ before a program in this folder");
  return cause == ENOENT ? advise_on_interpreter(program) : NULL;
}

// The length of the name in a word such as OMP_NUM_THREADS=4, or 0 if the word sets no variable.
static int variable_length(const char *word) {
  int length = 0;
  while (isalnum((unsigned char)word[length]) || word[length] == '_') length++;
  return word[length] == '=' ? length : 0;
}

static char *advise_command(const char *word) {
  if (!strcmp(word, "version")) return text_copy("did you mean gputally --version?");
  enum command command;
  if (command_named(word, &command) || !strcmp(word, HELP_COMMAND))
    return text_format("a command comes before the options: gputally %s ...", word);
  struct words names = command_names();
  words_add(&names, text_copy(HELP_COMMAND));
  const char *nearest = spelling_nearest(word, &names);
  char *advice = nearest ? text_format("did you mean gputally %s?", nearest) : NULL;
  words_free(&names);
  return advice;
}

static bool is_runnable(const char *name) {
  char *path = inputs_find_program(name);
  bool is_there = strchr(path, '/') && !access(path, X_OK);
  free(path);
  return is_there;
}

// As in gputally "./app --steps 3".
static bool is_whole_command(const char *word) {
  char *first = text_format("%.*s", (int)strcspn(word, " "), word);
  bool is_command = strchr(word, ' ') && is_runnable(first);
  free(first);
  return is_command;
}

char *mistakes_explain_exec(const char *program, int cause) {
  struct stat status;
  char *found = inputs_find_program(program);
  char *advice = NULL;
  if (!stat(found, &status))
    advice = advise_on_file(found, &status, cause);
  else if (variable_length(program))
    advice = text_format("set a variable before gputally: %.*s=... gputally PROGRAM",
                         variable_length(program), program);
  else if (is_whole_command(program))
    advice = text_copy("give the program and its arguments as separate words, with no quotes round them all");
  else if (cause == ENOENT && !strchr(program, '/'))
    advice = advise_command(program);
  free(found);
  return advice;
}

char *mistakes_find_bare_script(const char *program) {
  const struct language *language = language_of(program);
  if (!language || language->how != IS_INTERPRETED || !is_runnable(program)) return NULL;
  char *path = inputs_find_program(program);
  char *line = read_first_line(path);
  bool is_bare = *line && !text_starts_with(line, "#!") && !text_starts_with(line, "\177ELF");
  free(line);
  free(path);
  return is_bare ? advise_tool(program, language) : NULL;
}

// Other programs have a --quiet or an --output too, so only these are taken to be meant for gputally.
static const enum option_id distinctive_options[] = {
    OPTION_KERNELS,    OPTION_KERNEL_FILTER,   OPTION_PRETEND_DEVICE,   OPTION_API_ERRORS,
    OPTION_SHOW_NOTES, OPTION_ALLOW_UNCHECKED, OPTION_GEN_SUPPRESSIONS, OPTION_SUPPRESSIONS,
    OPTION_FAIL_ON,    OPTION_HIDE_SYMBOL};

// `value` is NULL if the word has none, and no other follows it.
static bool was_meant_for_gputally(enum option_id option, const char *value) {
  for (size_t i = 0; i < COUNT_OF(distinctive_options); i++)
    if (option == distinctive_options[i]) return true;
  // If the program had such an option itself, the report would be there now.
  const struct option_key *key = &option_keys[option];
  return key->type == KEY_REPORT && value && text_ends_with(value, key->suffix) && access(value, F_OK);
}

char *mistakes_find_late_option(const struct options *options) {
  if (options->has_separator) return NULL;
  for (char *const *word = options->operands; *word; word++) {
    if (!strcmp(text_file_name(*word), "gputally")) return NULL; // what follows is that one's
    if (word == options->operands || !text_starts_with(*word, "--")) continue;
    const char *equals = strchr(*word, '=');
    char *name = text_format("%.*s", (int)strcspn(*word + strlen("--"), "="), *word + strlen("--"));
    const struct option_row *row = option_named(name);
    free(name);
    if (row && was_meant_for_gputally(row - option_rows, equals ? equals + 1 : word[1]))
      return text_format("--%s came after the program's name, so it went to the program; if it is meant for "
                         "gputally, put it before that name",
                         row->name);
  }
  return NULL;
}
