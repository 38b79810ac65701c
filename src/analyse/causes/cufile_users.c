// What cuFile is, for someone who never asked for it, and how to do without it.
#include "analyse/causes/phrases.h"
#include "base/text.h"

#include <fnmatch.h>
#include <stdlib.h>

static const struct user {
  const char *package, *library, *name, *setting;
} users[] = {
#define USER(package, library, name, setting) {package, library, name, setting},
#include "analyse/causes/cufile_users.def"
#undef USER
};

static const struct user *user_that_is(const struct library *caller) {
  for (const struct user *user = users; user < users + COUNT_OF(users); user++)
    if ((caller->package && !fnmatch(user->package, caller->package, FNM_EXTMATCH)) ||
        (caller->path && !fnmatch(user->library, caller->path, 0)))
      return user;
  return NULL;
}

// Returns the user's package in the active environment, or NULL.
static const struct package *installed(const struct user *user, const struct circumstances *at) {
  if (!at->environment) return NULL;
  return environment_find(at->environment, user->package);
}

// Whether the package that loads cuFile has to be guessed. A run sees who called it, so if a run names no
// caller, then the program did that itself.
static bool must_guess_caller(const struct circumstances *at) {
  return !at->caller && at->outcome != OUTCOME_CARRIED_ON && at->outcome != OUTCOME_FAILED;
}

void detail_cufile(struct advice *advice, const struct circumstances *at) {
  advice_detail(advice,
                "cuFile (GPUDirect Storage) is NVIDIA's library for moving files straight between disk "
                "and GPU; it only adds speed, and data packages load it without being asked");
  if (!must_guess_caller(at)) return;
  struct words here = {0};
  struct words known = {0};
  for (const struct user *user = users; user < users + COUNT_OF(users); user++) {
    const struct package *package = installed(user, at);
    if (package) words_add(&here, text_format("%s %s", package->name, package->version));
    words_add(&known, text_copy(user->name));
  }
  char *list = words_listed(here.count ? &here : &known, COUNT_OF(users));
  const char *start =
      at->outcome == OUTCOME_NOT_LOGGED ? "the log does not say which package loaded it; " : "";
  if (here.count)
    advice_detail(advice, "%sin %s, it is used by %s", start, at->environment->prefix, list);
  else
    advice_detail(advice, "%sits usual users are %s", start, list);
  free(list);
  words_free(&here);
  words_free(&known);
}

void remedy_without_cufile(struct advice *advice, const struct circumstances *at) {
  if (!must_guess_caller(at)) {
    if (!at->caller) return;
    const struct user *user = user_that_is(at->caller);
    if (user && user->setting)
      advice_remedy(advice, text_format("export %s", user->setting),
                    "have %s read files the ordinary way, without cuFile", user->name);
    return;
  }
  struct words names = {0};
  struct words settings = {0};
  for (const struct user *user = users; user < users + COUNT_OF(users); user++) {
    if (user->setting) words_add(&names, text_copy(user->name));
    words_split(&settings, user->setting, " ");
  }
  char *list = words_joined(&names, " or ");
  char *all = words_joined(&settings, " ");
  advice_remedy(advice, text_format("export %s", all),
                "if %s loads it, have them read files the ordinary way, without cuFile", list);
  free(all);
  free(list);
  words_free(&names);
  words_free(&settings);
}
