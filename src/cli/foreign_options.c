#include "cli/foreign_options.h"

#include "base/text.h"
#include "base/words.h"

#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>

enum { SANITIZER = 1, MEMCHECK = 2, NVPROF = 4, CHECKERS = SANITIZER | MEMCHECK };
static const char *const tool_names[] = {"compute-sanitizer", "cuda-memcheck", "nvprof"}; // by bit

static const struct foreign_option {
  unsigned tools;
  const char *globs, *advice;
} foreign_options[] = {
#define USE(ours, remark) "use " ours ": " remark
#define NEEDLESS(reason) "leave it out: " reason
#define LACKING(remark) "gputally has no equivalent: " remark
#define FOREIGN(tools, globs, advice) {tools, globs, advice},
#include "cli/foreign_options.def"
};

// `with_value` is the option as "NAME=VALUE", for the globs that ask for a certain value.
static bool matches(const struct foreign_option *row, const char *name, const char *with_value) {
  struct words globs = {0};
  words_split(&globs, row->globs, " ");
  bool found = false;
  LIST_EACH (glob, globs) {
    const char *subject = strchr(*glob, '=') ? with_value : name;
    if (!fnmatch(*glob, subject, 0)) found = true;
  }
  words_free(&globs);
  return found;
}

static void advise(char **message, const char *name, unsigned tools, const char *advice) {
  struct words names = {0};
  for (size_t bit = 0; bit < COUNT_OF(tool_names); bit++)
    if (tools & (1u << bit)) words_add(&names, text_copy(tool_names[bit]));
  char *listed = words_listed(&names, names.count);
  text_append(message, "%s%s is an option of %s; %s", *message ? ". Also, " : "", name, listed, advice);
  free(listed);
  words_free(&names);
}

bool foreign_option_explain(const char *written, const char *next, struct error *error) {
  int length = (int)strcspn(written, "=");
  char *name = text_format("%.*s", length, written);
  char *message = NULL;
  if (!next) next = "";
  char *with_value = written[length] ? text_copy(written) : text_format("%s=%s", name, next);
  unsigned answered = 0; // the tools for which a row has matched
  for (size_t i = 0; i < COUNT_OF(foreign_options); i++) {
    const struct foreign_option *row = &foreign_options[i];
    if (row->tools & answered || !matches(row, name, with_value)) continue;
    advise(&message, name, row->tools, row->advice);
    answered |= row->tools;
  }
  if (message) error_set(error, "%s", message);
  free(message);
  free(with_value);
  free(name);
  return answered != 0;
}
