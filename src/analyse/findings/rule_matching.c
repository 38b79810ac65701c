#include "analyse/findings/rule_matching.h"

#include "analyse/symbols/names.h"

#include <fnmatch.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

// A glob that does not start with a slash may match any tail of the path, so rules hold in every checkout.
static bool path_matches(const char *glob, const char *path) {
  if (!strncmp(glob, "./", 2)) glob += 2;
  for (; path; path = strchr(path, '/') ? strchr(path, '/') + 1 : NULL)
    if (!fnmatch(glob, path, 0)) return true;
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

static bool every_path_is_under(const char *glob, const struct finding *finding) {
  LIST_EACH (path, finding->paths) {
    bool under = false;
    LIST_EACH (frame, path->site->frames)
      under = under || function_matches(glob, *frame) ||
              path_matches(glob, (*frame)->address->module->path) || path_matches(glob, (*frame)->file);
    if (!under) return false;
  }
  return finding->paths.count;
}

static bool matches(const struct suppression *rule, const struct finding *finding) {
  const char *const *globs = rule->globs;
  const struct frame *at = finding->location;
  return !fnmatch(rule->kind, kind_name(finding->kind), FNM_CASEFOLD) &&
         (!globs[FIELD_RESOURCE] ||
          (finding->resource && !fnmatch(globs[FIELD_RESOURCE], finding->resource, FNM_CASEFOLD))) &&
         (!globs[FIELD_FILE] || path_matches(globs[FIELD_FILE], at ? at->file : finding->advice.file)) &&
         (!globs[FIELD_MODULE] || (at && path_matches(globs[FIELD_MODULE], at->address->module->path))) &&
         (!globs[FIELD_FUNCTION] || (at && function_matches(globs[FIELD_FUNCTION], at))) &&
         (!globs[FIELD_UNDER] || every_path_is_under(globs[FIELD_UNDER], finding));
}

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
    const char *last_bracket = *glob == '[' ? strrchr(glob, ']') : NULL;
    if (last_bracket) glob = last_bracket;
    if (*glob) glob++;
  }
}

static void find_literals(literal_list *literals, const struct suppression *rule) {
  literals->count = 0;
  for (enum suppression_field field = 0; field < FIELD_COUNT; field++)
    if (rule->globs[field]) add_literals(literals, rule->globs[field]);
}

// The one that the fewest rules share, and of those the longest. It is empty for a rule that has only
// wildcards.
static struct literal rarest(const literal_list *literals, const struct table *uses) {
  struct literal best = {"", 0};
  uintptr_t fewest = UINTPTR_MAX;
  LIST_EACH (literal, *literals) {
    uintptr_t count = (uintptr_t)table_get(uses, literal->text, literal->length);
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
    LIST_EACH (literal, literals) {
      void **count = table_slot(&uses, literal->text, literal->length);
      *count = (void *)((uintptr_t)*count + 1);
    }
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
  struct rule_search search = {index, finding, SIZE_MAX};
  search_text(&search, finding->resource ? finding->resource : "");
  search_text(&search, finding->advice.file);
  if (finding->location) search_frame(&search, finding->location);
  if (index->looks_at_stacks && finding->paths.count)
    LIST_EACH (frame, finding->paths.items->site->frames) search_frame(&search, *frame);
  return search.first == SIZE_MAX ? NULL : &index->suppressions->rules.items[search.first];
}

void rule_index_free(struct rule_index *index) { fragments_free(&index->fragments); }
