// What the watcher found: missing updates, and other accesses that a program's mappings do not provide for.
#include "analyse/check/checks.h"
#include "analyse/check/update_messages.h"
#include "analyse/model/conflicts.h"
#include "analyse/symbols/directives.h"
#include "base/text.h"

#include <ctype.h>
#include <regex.h>
#include <stdlib.h>
#include <string.h>

static const struct watched_kind {
  void (*explain)(struct finding *);
  enum kind kind;
  enum role cause; // facts that have the same line in this role are one finding; ROLE_COUNT if there is none
} watched_kinds[FACT_KIND_COUNT] = {
    [FACT_MISSING_UPDATE] = {update_messages_missing_update, KIND_MISSING_UPDATE, ROLE_WRITTEN},
    [FACT_COPY_NOT_AWAITED] = {update_messages_not_awaited, KIND_STREAM_RACE, ROLE_COUNT},
    [FACT_UNSET_READ] = {update_messages_unset, KIND_UNINITIALIZED_READ, ROLE_ACCESSED_MAPPING},
    [FACT_OUTSIDE_SECTION] = {update_messages_outside, KIND_OUT_OF_BOUNDS, ROLE_ACCESSED_MAPPING},
    [FACT_UNMAPPED_TARGET] = {update_messages_unmapped_target, KIND_ABSENT_MAPPING, ROLE_ACCESSED_MAPPING},
};

// NULL if the fact has no such remark.
static const struct site *site_in_role(const struct findings *findings, const struct fact *fact,
                                       enum role role) {
  LIST_EACH (remark, fact->remarks)
    if (remark->role == role) return sites_of(&findings->sites, remark->stack);
  return NULL;
}

// The variable that a line assigns to, or receives into with MPI, as in "grid%now(i, j) = ..."; or NULL.
// Released with free().
static char *written_variable(const char *line) {
  static const char *const patterns[] = {
      "^[ \t]*([a-z_][a-z0-9_%.]*) *(\\([^=;]*\\)|\\[[^=;.>]*\\])? *[-+*/]?=[^=;][^;]*;?[^;]*$",
      "mpi_i?recv *\\( *&?([a-z_][a-z0-9_%.]*) *,"};
  char *name = NULL;
  for (size_t i = 0; i < COUNT_OF(patterns) && !name; i++) {
    regex_t pattern;
    if (regcomp(&pattern, patterns[i], REG_EXTENDED | REG_ICASE)) memory_exhausted();
    regmatch_t matches[2];
    if (!regexec(&pattern, line, COUNT_OF(matches), matches, 0))
      name = text_format("%.*s", (int)(matches[1].rm_eo - matches[1].rm_so), line + matches[1].rm_so);
    regfree(&pattern);
  }
  // In "tiles(i)%now(j) = ...", the first name is not the array's.
  const char *member = name ? strstr(line, ")%") : NULL;
  if (!member || member > line + strcspn(line, "=")) return name;
  free(name);
  return NULL;
}

// The first line of the frame's statement, or NULL. GNU Fortran gives a continued statement its last line.
static const char *statement_start(struct sources *sources, const struct frame *frame) {
  uint64_t line = frame->line;
  for (; line > 1 && frame_is_fortran(frame); line--) {
    const char *previous = sources_line(sources, frame->file, line - 1);
    const char *mark = previous ? strrchr(previous, '&') : NULL;
    if (!mark || strchr(previous, '!') || mark[1 + strspn(mark + 1, " \t\r")]) break;
  }
  return sources_line(sources, frame->file, line);
}

// GCC passes no names, so the name comes from the text of the directive that made the mapping, or failing
// that from the line that wrote.
static void name_variable(const struct findings *findings, struct finding *finding, const struct fact *fact) {
  struct sources *sources = findings->history->sources;
  const struct site *mapped_at = site_in_role(findings, fact, ROLE_ACCESSED_MAPPING);
  // A constant has an address in a module, but no symbol to name it.
  if ((fact->variables.count && finding->variables.count) || !mapped_at) return;
  struct variable variable = {.position = fact->details.watched.position};
  finding_add_variable(finding, site_variable_name(mapped_at, &variable, sources));

  const struct site *written_at = site_in_role(findings, fact, ROLE_WRITTEN);
  const struct frame *write = written_at ? site_location(written_at) : NULL;
  if (finding->variables.count || !write || !write->file) return;
  const char *line = statement_start(sources, write);
  char *name = line ? written_variable(line) : NULL;
  if (name) finding_add_variable(finding, table_text(&sources->names, name));
  free(name);
}

// Whether a line of Fortran has the name as a word, outside a comment.
static bool mentions(const char *line, const char *name) {
  const char *sentinel = strstr(line, "!$");
  if (sentinel) line = sentinel + 2;
  const char *end = line + strcspn(line, "!");
  for (const char *at = strcasestr(line, name); at && at < end; at = strcasestr(at + 1, name)) {
    int before = at > line ? at[-1] : ' ';
    char after = at[strlen(name)];
    if (!isalnum((unsigned char)before) && before != '_' && !isalnum((unsigned char)after) && after != '_')
      return true;
  }
  return false;
}

// True too if the directive's text is not known.
static bool directive_mentions(struct sources *sources, const struct frame *directive, const char *name) {
  if (!directive || !directive->file) return true;
  struct line_range lines = directive_lines(sources, directive->file, directive->line);
  for (uint64_t line = lines.first; line <= lines.last; line++) {
    const char *text = sources_line(sources, directive->file, line);
    if (!text || mentions(text, name)) return true;
  }
  return false;
}

// The name of the Fortran variable that the fact is about, if a `declare` directive put it on the device.
static const char *declared_name(const struct findings *findings, const struct fact *fact) {
  const struct site *site = sites_of(&findings->sites, fact->key.stack);
  if (site_in_role(findings, fact, ROLE_ACCESSED_MAPPING) || !fact->variables.count) return NULL;
  const char *name = site_variable_name(site, fact->variables.items, findings->history->sources);
  bool is_openacc = fact->key.type == &handle_types[TYPE_ACC_MAPPING];
  return name && is_openacc && frame_is_fortran(site_location(site)) ? names_without_module(name) : NULL;
}

// GNU Fortran leaves a declared variable out of the call that it makes for an `update`. So if the program ran
// an update that names the variable, the watcher cannot know which side is stale.
static bool may_have_been_updated(const struct findings *findings, const char *name) {
  LIST_EACH (site, findings->sites.by_stack) {
    if (history_is_openacc_update(findings->history, site->stack) && site->user.count &&
        directive_mentions(findings->history->sources, site->user.items[0], name))
      return true;
  }
  return false;
}

// GCC loads a scalar as its construct begins. The first line of the construct that uses it says more.
static void move_to_first_use(struct sources *sources, struct finding *finding, const char *name) {
  const struct frame *load = finding->location;
  const char *text = sources_line(sources, load->file, load->line);
  if (!text || !strcasestr(text, "$acc")) return;
  uint64_t last = directive_lines(sources, load->file, load->line).last;
  for (uint64_t line = last + 1; line <= last + LONGEST_CONSTRUCT; line++) {
    text = sources_line(sources, load->file, line);
    if (!text) return;
    if (!mentions(text, name)) continue;
    finding->moved_location = *load;
    finding->moved_location.line = (uint32_t)line;
    finding->location = &finding->moved_location;
    return;
  }
}

// It is hashed as bytes, so it has no padding.
struct cause {
  struct line_key line, mapping_line;
  uint32_t kind, position;
};

// Where the finding for the fact's cause is kept, or NULL if the cause is not known.
static void **slot_of_cause(const struct findings *findings, struct table *by_cause,
                            const struct fact *fact) {
  const struct site *site = site_in_role(findings, fact, watched_kinds[fact->key.kind].cause);
  if (!site) return NULL;
  struct cause cause = {.line = site_line_key(site),
                        .kind = fact->key.kind,
                        .position = (uint32_t)clause_position_to_number(fact->details.watched.position)};
  const struct site *mapped_at = site_in_role(findings, fact, ROLE_ACCESSED_MAPPING);
  if (mapped_at) cause.mapping_line = site_line_key(mapped_at);
  return table_slot(by_cause, &cause, sizeof cause);
}

static bool is_at_same_line(const struct findings *findings, const struct finding *finding,
                            const struct fact *fact) {
  return line_key_equals(site_line_key(finding->paths.items->site),
                         site_line_key(sites_of(&findings->sites, fact->key.stack)));
}

// A directive that copies in again what it copied in before, though reached by other calls, is taken to
// restore its input on purpose. Benchmarks do that before each run.
static bool restores_input(const struct site *mapped_at, const struct site *copied_at) {
  return mapped_at && copied_at && line_key_equals(site_line_key(mapped_at), site_line_key(copied_at));
}

static bool reads_restored_input(const struct findings *findings, const struct fact *fact) {
  return fact->key.variant == STALE_ON_DEVICE &&
         restores_input(site_in_role(findings, fact, ROLE_ACCESSED_MAPPING),
                        site_in_role(findings, fact, ROLE_OLDER_SENT));
}

// Only a warning, because no read was seen.
static void add_suspicion(struct findings *findings, const struct fact *fact) {
  const struct site *mapped_at = site_in_role(findings, fact, ROLE_MAPPED);
  if (fact->key.variant == STALE_ON_HOST &&
      restores_input(mapped_at, sites_of(&findings->sites, fact->key.stack)))
    return;
  struct finding *finding =
      findings_add(findings, KIND_MISSING_UPDATE, SEVERITY_WARNING, fact, update_messages_suspected);
  struct variable variable = {.position = fact->details.watched.position};
  if (mapped_at && !fact->variables.count)
    finding_add_variable(finding, site_variable_name(mapped_at, &variable, findings->history->sources));
  finding->names_its_variable = finding->variables.count == 1;
}

// The first access that a cause spoils gets the finding, and later ones hang under it.
void check_updates(struct findings *findings, const struct process_history *process) {
  struct table by_cause = {0};
  LIST_EACH (each, process->facts.all) {
    const struct fact *fact = *each;
    const struct watched_kind *row = &watched_kinds[fact->key.kind];
    if (fact->key.kind == FACT_SUSPECTED_UPDATE) add_suspicion(findings, fact);
    if (!row->explain || reads_restored_input(findings, fact)) continue;
    const char *declared = declared_name(findings, fact);
    if (declared && may_have_been_updated(findings, declared)) {
      findings_add_unchecked(
          findings, text_format("updates of %s", declared),
          text_copy("GNU Fortran leaves a variable of a `declare` directive out of an `update`"))
          ->hides = kind_bit(KIND_MISSING_UPDATE);
      continue;
    }
    void **slot = slot_of_cause(findings, &by_cause, fact);
    if (slot && *slot && !is_at_same_line(findings, *slot, fact)) {
      findings_relate(findings, *slot, check_remark_on(ROLE_ALSO_ACCESSED, fact));
      continue;
    }
    struct finding *finding = findings_add(findings, row->kind, SEVERITY_ERROR, fact, row->explain);
    name_variable(findings, finding, fact);
    if (finding->fact == fact) finding->names_its_variable = finding->variables.count;
    if (declared && finding->fact == fact) move_to_first_use(findings->history->sources, finding, declared);
    if (slot) *slot = finding;
  }
  table_free(&by_cause, NULL);
}
