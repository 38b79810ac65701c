#include "tools/validate/run/privacy.h"

#include "base/secrets.h"
#include "base/text.h"
#include "tools/validate/run/script_words.h"

#include <ctype.h>
#include <regex.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

// Shorter texts, such as "1" or "all", are in every log by chance, and hiding them would garble it.
enum { SHORTEST = 4, SHORTEST_INHERITED = 6, SHORTEST_INSIDE_A_WORD = 8 };

#define ARGUMENT "[argument]"
#define NAME_LETTERS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_"

static void hide(struct privacy *privacy, const char *text, size_t length, const char *stand_in) {
  if (length < SHORTEST) return;
  *LIST_ADD(privacy->hidden) =
      (struct private_text){text_format("%.*s", (int)length, text), text_copy(stand_in)};
}

// Hides each part of a URL that is not shown, as a program may print a password or token without the URL.
static void hide_url_parts(struct privacy *privacy, const char *text) {
  char *public = text_copy(text);
  char *copy = text_copy(text);
  secrets_strip_urls(public);
  for (char *rest = copy; rest;) {
    const char *part = strsep(&rest, ":/@?&=#");
    if (!strstr(public, part)) hide(privacy, part, strlen(part), "[private]");
  }
  free(copy);
  free(public);
}

// Hides a value, and also the pieces of it that look like a token, as in "Authorization: Bearer 9f8e7d6c".
static void hide_value(struct privacy *privacy, const char *value, const char *stand_in) {
  hide(privacy, value, strlen(value), stand_in);
  if (strstr(value, "://")) return;
  for (const char *piece = value; *piece;) {
    size_t length = strcspn(piece, " \t\n:=,;\"'");
    bool has_digit = strcspn(piece, "0123456789") < length;
    if (length >= SHORTEST_INSIDE_A_WORD && has_digit && *piece != '/')
      hide(privacy, piece, length, stand_in);
    piece += length;
    if (*piece) piece++;
  }
}

// Whether the text is the path of a file. Paths are not hidden, because findings and compilers' messages are
// of no use without them.
static bool names_a_file(const char *text, const struct values *values) {
  const enum placeholder folders[] = {PLACEHOLDER_BUILD, PLACEHOLDER_HERE, PLACEHOLDER_OUT};
  bool names_one = *text == '/' && !access(text, F_OK);
  for (size_t i = 0; !names_one && i < COUNT_OF(folders); i++) {
    if (!values->of[folders[i]]) continue;
    char *path = text_path_in(values->of[folders[i]], text);
    names_one = text_starts_with(text, values->of[folders[i]]) || !access(path, F_OK);
    free(path);
  }
  return names_one;
}

static bool is_assignment(const char *word) {
  return *word != '=' && word[strspn(word, NAME_LETTERS)] == '=';
}

// Hides an argument's value. An option's name is no secret, but what is joined to it may be: --token=VALUE,
// -pVALUE.
static void add_argument(struct privacy *privacy, const char *word, const struct values *values) {
  const char *equals = strchr(word, '=');
  const char *value = word;
  if (equals && (*word == '-' || is_assignment(word)))
    value = equals + 1;
  else if (text_starts_with(word, "--"))
    return;
  else if (*word == '-' && word[1])
    value = word + 2;
  if (!names_a_file(value, values)) hide_value(privacy, value, ARGUMENT);
}

// The index of the program among a command's words, after any NAME=VALUE; or their count if there is none.
static size_t find_program(const arguments *words) {
  size_t index = 0;
  while (index < words->count && is_assignment(words->items[index])) index++;
  return index;
}

// Hides what is private in one simple command. What echo and printf are given is a message for the log, and
// stays unless it has the form of a setting.
static void add_words(struct privacy *privacy, const arguments *words, const struct values *values) {
  size_t program = find_program(words);
  const char *name = program < words->count ? text_file_name(words->items[program]) : "";
  bool prints = !strcmp(name, "echo") || !strcmp(name, "printf");
  for (size_t i = 0; i < words->count; i++) {
    const char *word = words->items[i];
    hide_url_parts(privacy, word);
    if (i < program)
      hide_value(privacy, strchr(word, '=') + 1, "[value]");
    else if (i > program && !privacy->shows_arguments && (!prints || *word == '-' || is_assignment(word)))
      add_argument(privacy, word, values);
  }
}

// Whether it has the form "sh -c SCRIPT".
static bool runs_a_script(const arguments *words) {
  if (words->count < 3 || !text_ends_with(words->items[0], "sh")) return false;
  const char *option = words->items[1];
  return *option == '-' && text_ends_with(option, "c");
}

// Splits an invocation into its simple commands, with the placeholders filled in.
static command_list commands_of(const struct invocation *command, const struct values *values) {
  command_list commands = {0};
  if (command->script) script_words_add(&commands, command->script);
  if (command->words.count) {
    arguments *words = LIST_ADD(commands);
    LIST_EACH (word, command->words) *LIST_ADD(*words) = text_copy(*word);
  }
  LIST_EACH (words, commands)
    LIST_EACH (word, *words) {
      char *filled = command_fill(*word, values);
      free(*word);
      *word = filled;
    }
  return commands;
}

void privacy_add_command(struct privacy *privacy, const struct invocation *command,
                         const struct values *values) {
  command_list commands = commands_of(command, values);
  // The list grows while it is walked, as a command may run another script.
  for (size_t i = 0; i < commands.count; i++) {
    if (runs_a_script(&commands.items[i])) script_words_add(&commands, commands.items[i].items[2]);
    add_words(privacy, &commands.items[i], values);
  }
  command_list_free(&commands);
  const char *dataset = values->of[PLACEHOLDER_DATASET];
  if (dataset) hide_url_parts(privacy, dataset);
  if (dataset && !privacy->shows_arguments) add_argument(privacy, dataset, values);
}

// Replaces the value of a NAME=VALUE by $NAME, unless it is short or the path of a file.
static void add_variable(struct privacy *privacy, const char *setting, size_t shortest) {
  const char *equals = strchr(setting, '=');
  if (!equals || strlen(equals + 1) < shortest) return;
  const char *value = equals + 1;
  if (*value == '/' && !access(value, F_OK)) return;
  char *stand_in = text_format("$%.*s", (int)(equals - setting), setting);
  hide_url_parts(privacy, value);
  hide_value(privacy, value, stand_in);
  free(stand_in);
}

void privacy_add_variables(struct privacy *privacy, const arguments *settings) {
  LIST_EACH (setting, *settings)
    if (!command_is_placeholder_variable(*setting)) add_variable(privacy, *setting, SHORTEST);
  for (char **setting = environ; *setting; setting++) add_variable(privacy, *setting, SHORTEST_INHERITED);
}

// The longest private text that stands at `at`, or NULL. A short one does not count inside a word, unless it
// follows an option as in -pVALUE.
static const struct private_text *find_at(const struct privacy *privacy, const char *text, const char *at) {
  const struct private_text *longest = NULL;
  LIST_EACH (each, privacy->hidden) {
    if (*each->text != *at || !text_starts_with(at, each->text)) continue;
    size_t length = strlen(each->text);
    bool is_inside_word = (at > text && isalnum((unsigned char)at[-1])) || isalnum((unsigned char)at[length]);
    bool follows_option = at - text >= 2 && at[-2] == '-';
    if (is_inside_word && !follows_option && length < SHORTEST_INSIDE_A_WORD) continue;
    if (!longest || length > strlen(longest->text)) longest = each;
  }
  return longest;
}

// How a log shows the arguments of commands that the validation file does not name, such as those of a
// Makefile. The last group of each pattern is the private part.
static const char *const argument_patterns[] = {
    "(^|[ '\"])--?[a-z][a-z0-9_-]*=([^[ '\"\n][^ '\"\n]{3,})",
    "--?[a-z_-]*(token|secret|passw|pw|key|auth|credential)[a-z_-]*[ '\",]+([^-[ '\"\n][^ '\"\n]{3,})",
    "Command '\\[?'?[^ ']+'?,? (.+)$",               // Python's subprocess
    ": line [0-9]+: +[0-9]+ [a-z ()]+  [^ ]+ (.+)$", // a shell, of a command that a signal ended
};

// Takes over `text`.
static char *hide_matches(char *text, const char *pattern) {
  enum { MOST_GROUPS = 4 };
  regex_t compiled;
  if (regcomp(&compiled, pattern, REG_EXTENDED | REG_ICASE | REG_NEWLINE)) memory_exhausted();
  char *result = text_copy("");
  const char *rest = text;
  for (regmatch_t groups[MOST_GROUPS]; !regexec(&compiled, rest, MOST_GROUPS, groups, 0);) {
    regmatch_t private = groups[compiled.re_nsub];
    text_append(&result, "%.*s" ARGUMENT, (int)private.rm_so, rest);
    rest += private.rm_eo;
  }
  text_append(&result, "%s", rest);
  regfree(&compiled);
  free(text);
  return result;
}

char *privacy_apply(const struct privacy *privacy, const char *text) {
  char *result = text_copy("");
  const char *copied = text;
  for (const char *at = text; *at;) {
    const struct private_text *found = find_at(privacy, text, at);
    if (!found) {
      at++;
      continue;
    }
    text_append(&result, "%.*s%s", (int)(at - copied), copied, found->stand_in);
    at += strlen(found->text);
    copied = at;
  }
  text_append(&result, "%s", copied);
  secrets_strip_urls(result);
  for (size_t i = 0; !privacy->shows_arguments && i < COUNT_OF(argument_patterns); i++)
    result = hide_matches(result, argument_patterns[i]);
  return result;
}

void privacy_free(struct privacy *privacy) {
  LIST_EACH (each, privacy->hidden) {
    free(each->text);
    free(each->stand_in);
  }
  free(privacy->hidden.items);
}

// The name of the first program that an invocation runs, followed by "..." if it has more commands.
static char *name_first_program(const struct invocation *command, const struct values *values) {
  command_list commands = commands_of(command, values);
  char *name = NULL;
  for (size_t i = 0; i < commands.count; i++) {
    arguments *words = &commands.items[i];
    size_t program = find_program(words);
    if (program == words->count) continue;
    *LIST_ADD(*words) = NULL;
    name = secrets_program_name(words->items + program);
    break;
  }
  if (!name) name = text_copy("sh");
  if (commands.count > 1) text_append(&name, " ...");
  command_list_free(&commands);
  return name;
}

char *privacy_name_command(const struct invocation *command, const struct values *values,
                           bool shows_arguments) {
  if (!shows_arguments) return name_first_program(command, values);
  struct privacy privacy = {.shows_arguments = true};
  privacy_add_command(&privacy, command, values);
  char *whole = command_shown(command, values);
  secrets_strip_urls(whole);
  char *shown = privacy_apply(&privacy, whole);
  free(whole);
  privacy_free(&privacy);
  return shown;
}
