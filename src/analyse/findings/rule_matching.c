#include "analyse/findings/rule_matching.h"

#include "analyse/symbols/names.h"
#include "base/text.h"

#include <fnmatch.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

// A glob that does not start with a slash may match any tail of the path, so rules hold in every checkout.
static bool path_matches(const char *glob, const char *path) {
  if (!strncmp(glob, "./", 2)) glob += 2;
  while (path) {
    if (!fnmatch(glob, path, 0)) return true;
    path = strchr(path, '/');
    if (path) path++;
  }
  return false;
}

static bool function_matches(const char *glob, const struct frame *frame) {
  if (!frame->function) return false;
  char *bare = names_bare(frame->function);
  bool matches =
      !fnmatch(glob, bare, 0) || !fnmatch(glob, frame->function, 0) || !strcmp(glob, frame->function);
  free(bare);
  return matches;
}

// Whether any frame of the stack has a function, module or source file that matches.
static bool is_under(const char *glob, const struct site *site) {
  LIST_EACH (each, site->frames) {
    const struct frame *frame = *each;
    if (function_matches(glob, frame) || path_matches(glob, frame->address->module->path) ||
        path_matches(glob, frame->file))
      return true;
  }
  return false;
}

// A rule that covers only some of a finding's call paths must not hide the others.
static bool every_path_is_under(const char *glob, const struct finding *finding) {
  LIST_EACH (path, finding->paths)
    if (!is_under(glob, path->site)) return false;
  return finding->paths.count > 0;
}

static bool field_matches(enum suppression_field field, const char *glob, const struct finding *finding) {
  const struct frame *at = finding->location;
  switch (field) {
  case FIELD_RESOURCE: return finding->resource && !fnmatch(glob, finding->resource, FNM_CASEFOLD);
  case FIELD_FUNCTION: return at && function_matches(glob, at);
  case FIELD_FILE: return path_matches(glob, at ? at->file : finding->advice.file);
  case FIELD_MODULE: return at && path_matches(glob, at->address->module->path);
  case FIELD_UNDER: return every_path_is_under(glob, finding);
  case FIELD_COUNT: break;
  }
  return false;
}

static bool matches(const struct suppression *rule, const struct finding *finding) {
  if (!kind_glob_matches(rule->kind, kind_name(finding->kind))) return false;
  for (enum suppression_field field = 0; field < FIELD_COUNT; field++)
    if (rule->globs[field] && !field_matches(field, rule->globs[field], finding)) return false;
  return true;
}

// A piece of a glob that has no wildcard. A rule can match only a finding that has all of its literals, so
// each rule is indexed by its rarest one.
struct literal {
  const char *text;
  size_t length;
};
typedef LIST(struct literal) literal_list;

// Adds the runs of the glob that stand for themselves. All between its outermost brackets is left out.
static void add_literals(literal_list *literals, const char *glob) {
  if (!strncmp(glob, "./", 2)) glob += 2;
  while (*glob) {
    size_t length = strcspn(glob, "*?[\\");
    if (length) *LIST_ADD(*literals) = (struct literal){glob, length};
    glob += length;
    if (*glob == '[' && strchr(glob, ']')) glob = strrchr(glob, ']');
    if (*glob) glob++;
  }
}

static void find_literals(literal_list *literals, const struct suppression *rule) {
  literals->count = 0;
  for (enum suppression_field field = 0; field < FIELD_COUNT; field++)
    if (rule->globs[field]) add_literals(literals, rule->globs[field]);
}

// Returns the literal that the fewest rules share, and of those the longest. It is empty for a rule that has
// only wildcards.
static struct literal rarest(const literal_list *literals, const struct table *uses) {
  struct literal best = {"", 0};
  size_t fewest = SIZE_MAX;
  LIST_EACH (literal, *literals) {
    size_t count = table_count_of(uses, literal->text, literal->length);
    if (count > fewest || (count == fewest && literal->length <= best.length)) continue;
    best = *literal;
    fewest = count;
  }
  return best;
}

struct rule_index rule_index_make(const struct suppressions *suppressions) {
  struct rule_index index = {.suppressions = suppressions};
  struct table uses = {0};
  literal_list literals = {0};
  LIST_EACH (rule, suppressions->rules) {
    find_literals(&literals, rule);
    LIST_EACH (literal, literals) table_count_up(&uses, literal->text, literal->length);
  }
  LIST_EACH (rule, suppressions->rules) {
    find_literals(&literals, rule);
    struct literal literal = rarest(&literals, &uses);
    fragments_add(&index.fragments, literal.text, literal.length, (size_t)(rule - suppressions->rules.items));
    index.looks_at_stacks |= rule->globs[FIELD_UNDER] != NULL;
  }
  fragments_sort(&index.fragments);
  free(literals.items);
  table_free(&uses, NULL);
  return index;
}

struct rule_search {
  const struct rule_index *index;
  const struct finding *finding;
  size_t first; // the earliest rule that is known to match, or SIZE_MAX
};

static void try_rules(const struct fragment *run, size_t count, void *context) {
  struct rule_search *search = context;
  for (size_t i = 0; i < count && run[i].number < search->first; i++)
    if (matches(&search->index->suppressions->rules.items[run[i].number], search->finding))
      search->first = run[i].number;
}

static void search_text(struct rule_search *search, const char *text) {
  if (text) fragments_search(&search->index->fragments, text, try_rules, search);
}

// Tries the rules whose literal occurs in any of the frame's names.
static void search_frame(struct rule_search *search, const struct frame *frame) {
  search_text(search, frame->file);
  search_text(search, frame->address->module->path);
  if (!frame->function) return;
  char *bare = names_bare(frame->function);
  search_text(search, frame->function);
  if (strcmp(bare, frame->function) != 0) search_text(search, bare);
  free(bare);
}

// `under` must hold on every call path, so the first one is enough to find the rules worth trying.
struct suppression *rule_index_first_match(const struct rule_index *index, const struct finding *finding) {
  if (!index->fragments.all.count) return NULL;
  struct rule_search search = {.index = index, .finding = finding, .first = SIZE_MAX};
  search_text(&search, text_or(finding->resource, ""));
  search_text(&search, finding->advice.file);
  if (finding->location) search_frame(&search, finding->location);
  if (index->looks_at_stacks && finding->paths.count)
    LIST_EACH (frame, finding->paths.items->site->frames) search_frame(&search, *frame);
  if (search.first == SIZE_MAX) return NULL;
  return &index->suppressions->rules.items[search.first];
}

void rule_index_free(struct rule_index *index) { fragments_free(&index->fragments); }
