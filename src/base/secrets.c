#include "base/secrets.h"

#include "base/memory.h"
#include "base/text.h"

#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>

// The characters at which a URL ends inside other text. A backslash is one, so escapes stay whole.
#define AFTER_URL " \t\r\n\"<>`\\"

// Where the host begins. People leave "/", "?" and "#" unescaped in passwords, so an "@" counts wherever it
// stands if what comes first is "user:password" and not "host:port".
static const char *find_host(const char *start, const char *end) {
  const char *authority_end = start + strcspn(start, "/?#" AFTER_URL);
  const char *at = memrchr(start, '@', (size_t)(authority_end - start));
  if (at) return at + 1;

  const char *colon = memchr(start, ':', (size_t)(authority_end - start));
  bool is_ipv6 = *start == '[';
  if (!colon || is_ipv6) return start;
  bool is_port = colon + 1 + strspn(colon + 1, "0123456789") >= authority_end;
  if (is_port) return start;
  at = memrchr(start, '@', (size_t)(end - start));
  return at ? at + 1 : start;
}

// Where the URL ends. Punctuation after it belongs to the sentence round it.
static const char *find_end(const char *start) {
  const char *end = start + strcspn(start, AFTER_URL);
  while (end > start && strchr(".,:;')]", end[-1])) end--;
  return end;
}

// Moves a piece of the text forward to `to`, and returns where the next piece goes.
static char *move_to(char *to, const char *start, const char *end) {
  memmove(to, start, (size_t)(end - start));
  return to + (end - start);
}

void secrets_strip_urls(char *text) {
  char *kept = text;
  const char *rest = text;
  for (const char *mark = strstr(rest, "://"); mark; mark = strstr(rest, "://")) {
    const char *start = mark + strlen("://");
    const char *end = find_end(start);
    const char *host = find_host(start, end);
    const char *query = host + strcspn(host, "?#" AFTER_URL);
    kept = move_to(kept, rest, start);
    // One URL may hold another, as a proxy's does, so the search goes on inside the path.
    const char *inner = memmem(host, (size_t)(query - host), "://", strlen("://"));
    if (inner || query >= end) {
      rest = host;
      continue;
    }
    kept = move_to(kept, host, query);
    rest = end;
  }
  memmove(kept, rest, strlen(rest) + 1);
}

// The short options of an interpreter, as far as they are needed to find its script.
static const struct interpreter {
  const char *name;       // a glob, with extended patterns
  const char *plain;      // options that take no value
  const char *with_value; // options whose value is skipped
  const char *naming;     // options whose value names what runs, as a module's name does
  const char *with_code;  // options whose value is the program's text
} interpreters[] = {
    {"@(python|pypy)*([0-9.])?(t|d)", "bBdEiIOPqRsSuvx", "WX", "m", "c"},
    {"@(sh|bash|dash|ksh|zsh)", "aefhilmnuvxC", "oO", "", "c"},
    {"perl*([0-9.])", "tTwWX", "IMm", "", "eE"},
    {"ruby*([0-9.])", "w", "Ir", "", "e"},
    {"node?(js)", "", "r", "", "ep"},
    {"julia", "iq", "Jpt", "", "eE"},
    {"Rscript", "", "", "", "e"},
};

static const struct interpreter *interpreter_named(const char *program) {
  for (size_t i = 0; i < COUNT_OF(interpreters); i++)
    if (!fnmatch(interpreters[i].name, text_file_name(program), FNM_EXTMATCH)) return &interpreters[i];
  return NULL;
}

// Appends to `*name` the script or module that the interpreter is to run. `words` are its arguments. After an
// unknown option nothing is named, since the next word may be that option's value.
static void add_script(char **name, const struct interpreter *interpreter, char *const *words) {
  for (; *words && **words == '-'; words++) {
    const char *word = *words;
    bool is_long = text_starts_with(word, "--");
    if (!strcmp(word, "--") || (is_long && strchr(word, '='))) continue;
    if (is_long || !strcmp(word, "-")) return;

    // Several letters may share one dash. Find the first that is not a plain option.
    const char *letter = word + 1 + strspn(word + 1, interpreter->plain);
    if (!*letter) continue;
    bool value_follows = !letter[1];
    if (value_follows && !words[1]) return;
    if (strchr(interpreter->with_value, *letter)) {
      if (value_follows) words++;
      continue;
    }
    if (strchr(interpreter->naming, *letter))
      text_append(name, " -%c %s", *letter, value_follows ? words[1] : letter + 1);
    if (strchr(interpreter->with_code, *letter)) text_append(name, " -%c", *letter);
    return;
  }
  if (*words) text_append(name, " %s", *words);
}

char *secrets_program_name(char *const *words) {
  if (!words[0]) return text_copy("");
  char *name = text_copy(words[0]);
  // A program that sets its own title may have put its arguments into the first word.
  char *option = strstr(name, " -");
  if (option && option[2] != ' ' && option[2]) *option = '\0';
  const struct interpreter *interpreter = interpreter_named(words[0]);
  if (interpreter) add_script(&name, interpreter, words + 1);
  secrets_strip_urls(name);
  return name;
}
