#include "analyse/report/groups.h"

#include "analyse/report/changes.h"
#include "analyse/report/json_fields.h"
#include "analyse/report/wording.h"
#include "base/json/values.h"
#include "base/text.h"

#include <stdlib.h>
#include <string.h>

// ---- Forming groups

// Two findings in one function may be chance, whereas one line that frees both is not.
static const size_t fewest_members[BOND_COUNT] = {[BOND_FREEING_LINE] = 2,
                                                  [BOND_FREEING_FUNCTION] = 3,
                                                  [BOND_MAPPING_FUNCTION] = 3,
                                                  [BOND_MAPPED_TO_THE_END] = 3};

static char *function_key(const struct frame *frame) {
  if (!frame || !frame->function) return NULL;
  return text_format("%s\n%s", text_or(frame->file, ""), frame->function);
}

// A text that is equal for findings with this bond, or NULL if the finding cannot have it.
static char *bond_key(const struct report *report, const struct finding *finding, enum bond bond) {
  if (bond == BOND_MAPPED_TO_THE_END) {
    bool is_harmless = finding->severity == SEVERITY_WARNING && !finding_grows(finding);
    return finding->kind == KIND_LEAK && is_harmless ? text_copy("") : NULL;
  }
  if (finding->kind != KIND_STALE_MAPPING) return NULL;
  if (bond == BOND_MAPPING_FUNCTION) return function_key(finding->location);
  const struct related *freed = finding_related(finding, ROLE_FREED);
  if (!freed || !freed->location) return NULL;
  if (bond == BOND_FREEING_FUNCTION) return function_key(freed->location);
  return wording_location(report, freed->location);
}

// A finding that has worsened needs room to say how, and one with no source line needs its callers.
static bool may_be_grouped(const struct report *report, const struct finding *finding) {
  bool is_printed = finding->change != CHANGE_UNCHANGED && wording_is_listed(report, finding);
  bool has_line = finding->location && finding->location->file;
  return is_printed && has_line && finding->hint && !finding->worsening &&
         !strcmp(text_or(finding->resource, ""), "mapping");
}

static void free_group(struct group *group) {
  free(group->members.items);
  free(group);
}

// Groups by this bond those findings that are in no group yet.
static void add_groups(struct groups *groups, const struct report *report, enum bond bond) {
  struct table by_key = {0};
  LIST(struct group *) candidates = {0};
  LIST_EACH (each, report->findings->all) {
    const struct finding *finding = *each;
    if (!may_be_grouped(report, finding) || groups_find(groups, finding)) continue;
    char *key = bond_key(report, finding, bond);
    if (!key) continue;
    // All that a group prints only once must be the same for its members.
    text_append(&key, "\n%d %d\n%s\n%s", finding->severity, finding->change, finding->hint,
                text_or(finding->where, ""));
    struct group **slot = (struct group **)table_slot(&by_key, key, strlen(key));
    if (!*slot) {
      *slot = NEW(struct group);
      (*slot)->bond = bond;
      *LIST_ADD(candidates) = *slot;
    }
    *LIST_ADD((*slot)->members) = finding;
    free(key);
  }
  LIST_EACH (each, candidates) {
    struct group *group = *each;
    if (group->members.count < fewest_members[bond]) {
      free_group(group);
      continue;
    }
    *LIST_ADD(groups->all) = group;
    group->number = groups->all.count;
    LIST_EACH (member, group->members) {
      uintptr_t key = (uintptr_t)*member;
      *table_slot(&groups->by_member, &key, sizeof key) = group;
    }
  }
  free(candidates.items);
  table_free(&by_key, NULL);
}

// The widest bonds come first, so that a set-up function's findings are not split by the lines that free
// them.
struct groups groups_make(const struct report *report) {
  struct groups groups = {0};
  add_groups(&groups, report, BOND_FREEING_FUNCTION);
  add_groups(&groups, report, BOND_MAPPING_FUNCTION);
  add_groups(&groups, report, BOND_FREEING_LINE);
  add_groups(&groups, report, BOND_MAPPED_TO_THE_END);
  return groups;
}

const struct group *groups_find(const struct groups *groups, const struct finding *finding) {
  uintptr_t key = (uintptr_t)finding;
  return table_get(&groups->by_member, &key, sizeof key);
}

void groups_free(struct groups *groups) {
  LIST_EACH (group, groups->all) free_group(*group);
  free(groups->all.items);
  table_free(&groups->by_member, NULL);
}

// ---- Printing

static char *headline_of(const struct report *report, const struct group *group) {
  const struct finding *first = group->members.items[0];
  uint64_t bytes = 0;
  LIST_EACH (member, group->members) bytes += (*member)->bytes;
  char *text = text_format("%s of host memory, mapped at %s", text_bytes(bytes).text,
                           text_count(group->members.count, "line").text);
  if (group->bond == BOND_MAPPED_TO_THE_END) {
    text_append(&text, ", was never unmapped");
  } else if (group->bond == BOND_MAPPING_FUNCTION) {
    text_append(&text, " of %s, went away while still mapped", first->location->function);
  } else if (group->bond == BOND_FREEING_FUNCTION) {
    text_append(&text, ", was freed in %s while still mapped",
                finding_related(first, ROLE_FREED)->location->function);
  } else {
    char *line = wording_location(report, finding_related(first, ROLE_FREED)->location);
    text_append(&text, ", was freed at %s while still mapped", line);
    free(line);
  }
  return text;
}

json_t *groups_json(const struct groups *groups, const struct report *report, const struct finding *finding) {
  const struct group *group = groups_find(groups, finding);
  if (!group) return json_null();
  json_t *object = json_object();
  set_field(object, "number", number(group->number));
  set_field(object, "message", taken_string(headline_of(report, group)));
  return object;
}

static bool tells_of_loss(const struct related *related) {
  return related->role == ROLE_FREED || related->role == ROLE_RETURNED;
}

// "cells.c:12 in set_up: 8 kB (voltage); freed at cells.c:40 in destroy"
static char *member_line(const struct report *report, const struct finding *finding) {
  char *text = wording_location(report, finding->location);
  text_append(&text, ": %s", text_bytes(finding->bytes).text);
  if (finding->count > 1) text_append(&text, " in %s", text_count(finding->count, "mapping").text);
  LIST_EACH (name, finding->variables)
    text_append(&text, "%s%s", name == finding->variables.items ? " (" : ", ", *name);
  if (finding->variables.count) text_append(&text, ")");
  LIST_EACH (related, finding->related) {
    if (!tells_of_loss(related)) continue;
    char *sentence = wording_related(report, related);
    text_append(&text, "; %s", sentence);
    free(sentence);
    break;
  }
  return text;
}

void groups_put(struct printer *printer, const struct group *group, const char *colour) {
  const struct finding *first = group->members.items[0];
  if (first->change != CHANGE_NOT_COMPARED) put(printer, colour, "%s ", changes_word(first->change));
  put(printer, colour, "%s: ", severity_name(first->severity));
  char *headline = headline_of(printer->report, group);
  put(printer, BOLD, "%s", headline);
  free(headline);
  put(printer, NULL, " [%s]", kind_name(first->kind));
  end_line(printer);

  // Each other kind of related line is shown once, under the first member that has it.
  bool is_shown[ROLE_COUNT] = {false};
  LIST_EACH (member, group->members) {
    put_line(printer, BLUE, "  --> ", member_line(printer->report, *member));
    LIST_EACH (related, (*member)->related) {
      if (tells_of_loss(related) || is_shown[related->role]) continue;
      is_shown[related->role] = true;
      put_line(printer, NULL, "      ", wording_related(printer->report, related));
    }
  }
  if (first->where) put_line(printer, BOLD, "  ", text_copy(first->where));
  put_line(printer, GREEN, "  help: ", text_copy(first->hint));
  end_line(printer);
}
