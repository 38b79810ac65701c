#include "cli/config_keys.h"

#include "base/spelling.h"
#include "base/text.h"
#include "base/whole_file.h"
#include "cli/option_values.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

// One key that is being applied.
struct setting {
  struct options *options;
  const struct option_row *row;
  const struct option_key *key;
  const char *folder; // of the file
  bool is_wanted;     // if not, it is only checked
  unsigned line;      // of the value that is being read
};

// Keeps a text for as long as the options, which point to it.
static const char *keep(struct options *options, char *text) {
  *LIST_ADD(options->owned) = text;
  return text;
}

// A pipe or a device could hold the run up, or take the program's input.
static bool check_input(const char *path, struct error *error) {
  struct stat status;
  if (stat(path, &status)) return error_set(error, "cannot read %s: %s", path, strerror(errno));
  if (S_ISREG(status.st_mode) || S_ISDIR(status.st_mode)) return true;
  return error_set(error, "%s is not a plain file", path);
}

// With all links followed, a report must lie under the file's folder, and have a name that no program takes
// for code or settings of its own. That leaves out hidden folders, such as .git.
static bool check_report(const struct setting *setting, const char *path, struct error *error) {
  char *target = whole_file_target(path);
  if (!target) return error_set(error, "cannot write %s: %s", path, strerror(errno));
  size_t length = strcmp(setting->folder, "/") ? strlen(setting->folder) : 0;
  bool is_inside = text_starts_with(target, setting->folder) && target[length] == '/';
  bool is_allowed = is_inside && !strstr(target + length, "/.") && !whole_file_is_stream(target) &&
                    text_ends_with(target, setting->key->suffix);
  free(target);
  if (is_allowed) return true;
  return error_set(
      error,
      "'%s' must name a %s file under this file's folder, and not a hidden one; for another, give "
      "--%s on the command line",
      setting->row->name, setting->key->suffix, setting->row->name);
}

// `value` is NULL for an option that takes none.
static bool apply_text(struct setting *setting, const char *value, struct error *error) {
  enum key_type type = setting->key->type;
  bool is_path = setting->row->offer == OFFER_FILE;
  if (is_path && !setting->is_wanted) return true; // the command line may be there to name one that exists
  if (is_path) {
    value = keep(setting->options, text_path_in(setting->folder, value));
    bool is_usable = type == KEY_REPORT ? check_report(setting, value, error) : check_input(value, error);
    if (!is_usable) return false;
  }
  enum option_id option = setting->row - option_rows;
  if (setting->is_wanted) return option_apply(setting->options, option, value, error);
  struct options unused = {0};
  bool is_valid = option_apply(&unused, option, value, error);
  options_free(&unused);
  return is_valid;
}

static bool check_text(struct setting *setting, const struct toml_value *value, struct error *error) {
  setting->line = value->line;
  const char *name = setting->row->name;
  if (value->type == TOML_ARRAY && setting->key->type != KEY_LIST && setting->key->type != KEY_WORDS)
    return error_set(error, "'%s' takes one value, and not a list", name);
  if (value->type != TOML_STRING && value->type != TOML_INTEGER)
    return error_set(error, "'%s' takes text in quotes, as in %s = \"%s\"", name, name, setting->row->value);
  return *value->text || error_set(error, "'%s' is empty", name);
}

static bool apply_list(struct setting *setting, const struct toml_value *list, struct error *error) {
  for (const struct toml_value *item = list->items; item < list->items + list->count; item++)
    if (!check_text(setting, item, error) || !apply_text(setting, item->text, error)) return false;
  return true;
}

// The items become one value, with commas between them.
static bool apply_words(struct setting *setting, const struct toml_value *list, struct error *error) {
  if (!list->count) return error_set(error, "'%s' is empty", setting->row->name);
  char *joined = NULL;
  bool is_good = true;
  for (size_t i = 0; is_good && i < list->count; i++) {
    is_good = check_text(setting, &list->items[i], error);
    if (is_good) text_append(&joined, "%s%s", i ? "," : "", list->items[i].text);
  }
  keep(setting->options, joined);
  setting->line = list->line;
  return is_good && apply_text(setting, joined, error);
}

static bool apply_value(struct setting *setting, const struct toml_value *value, struct error *error) {
  enum key_type type = setting->key->type;
  if (type == KEY_SWITCH) {
    if (value->type != TOML_BOOLEAN)
      return error_set(error, "'%s' takes true or false, with no quotes", setting->row->name);
    return !strcmp(value->text, "false") || apply_text(setting, NULL, error);
  }
  if (value->type == TOML_ARRAY && type == KEY_LIST) return apply_list(setting, value, error);
  if (value->type == TOML_ARRAY && type == KEY_WORDS) return apply_words(setting, value, error);
  return check_text(setting, value, error) && apply_text(setting, value->text, error);
}

// Explains why the file cannot have this key. Always false.
static bool refuse_key(const struct toml_value *entry, struct error *error) {
  const char *name = entry->key;
  if (option_named(name))
    return error_set(error, "'%s' cannot be set in a file; give --%s on the command line", name, name);
  if (!strcmp(name, "program") || !strcmp(name, "command") || !strcmp(name, "run"))
    return error_set(error, "unknown key '%s'; the file holds only options, and cannot name a program", name);
  struct words keys = {0};
  for (int id = 0; id < OPTION_COUNT; id++)
    if (option_keys[id].type != KEY_NONE) words_add(&keys, text_copy(option_rows[id].name));
  const char *nearest = spelling_nearest(name + strspn(name, "-"), &keys);
  if (nearest && entry->type != TOML_TABLE)
    error_set(error, "unknown key '%s'; did you mean '%s'?", name, nearest);
  else if (entry->type == TOML_TABLE)
    error_set(error,
              "unknown table '%s'; options go at the top of gputally.toml, or straight under "
              "[tool.gputally] in pyproject.toml",
              name);
  else
    error_set(error, "unknown key '%s'; keys are the long names that gputally help options lists", name);
  words_free(&keys);
  return false;
}

static bool is_wanted(const struct options *options, const struct option_row *row, const bool *is_given) {
  enum option_id option = row - option_rows;
  // The project's reports are those of its runs. What doctor or diff finds must not take their place.
  bool reports_a_run = options->command == COMMAND_RUN || options->command == COMMAND_REPORT;
  if (option_keys[option].type == KEY_REPORT && !reports_a_run) return false;
  return option_suits(row, options->command) && !is_given[option];
}

bool config_keys_apply(struct options *options, const bool is_given[OPTION_COUNT], struct error *error) {
  const struct toml_value *table = options->config.reading.value;
  const char *folder = keep(options, text_folder(options->config.path));
  const char *given_files[FILE_COUNT];
  memcpy(given_files, options->files, sizeof given_files);
  bool is_good = true;
  for (size_t i = 0; is_good && i < table->count; i++) {
    const struct toml_value *entry = &table->items[i];
    struct setting setting = {
        .options = options, .row = option_named(entry->key), .folder = folder, .line = entry->line};
    if (setting.row) setting.key = &option_keys[setting.row - option_rows];
    struct error cause;
    if (setting.row && setting.key->type != KEY_NONE) {
      setting.is_wanted = is_wanted(options, setting.row, is_given);
      is_good = apply_value(&setting, entry, &cause);
    } else {
      is_good = refuse_key(entry, &cause);
    }
    if (!is_good) error_set(error, "%s:%u: %s", options->config.path, setting.line, cause.message);
  }
  for (enum output_file file = 0; file < FILE_COUNT; file++)
    options->is_from_config[file] = options->files[file] != given_files[file];
  return is_good;
}
