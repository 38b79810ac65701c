#include "tools/doctor/log_groups.h"

#include "base/text.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { PROCESS_SLOTS = 1 << 16, MOST_OF_A_CAUSE = 24, MOST_UNKNOWN = 100, MOST_WORDS = 8 };
enum {
  SAMPLE_LIMIT = 400,
  JOINED_LIMIT = 3 * SAMPLE_LIMIT,
  MOST_PIECES = 5,
  FORM_LIMIT = 120,
  EVENT_MILLISECONDS = 10000
};

struct episode {
  struct log_group *group;
  const struct log_rule *opener;
  uint64_t time;
};

// A process gives way to a later one with the same slot. If it then writes again, it counts twice.
struct writer {
  uint32_t pid;
  uint64_t seen[LOG_GROUP_LIMIT / 64]; // a bit for each group
  struct episode latest[FAMILY_COUNT];
};

struct grouper {
  struct log_summary *summary;
  struct table by_key;
  size_t of_cause[LOG_UNKNOWN + 1];
  struct log_group *last_of_cause[LOG_UNKNOWN + 1];
  // The last entry, while the next lines may be the rest of it: a chat, a mail or a terminal may have wrapped
  // it.
  struct log_entry held;
  char held_text[SAMPLE_LIMIT + 1];
  char joined[2][JOINED_LIMIT]; // its message and those lines, as if broken inside words and between them
  uint64_t joined_to;           // the last such line
  struct writer writers[PROCESS_SLOTS];
};

static struct writer *writer_of(struct grouper *grouper, uint32_t pid) {
  struct writer *writer = &grouper->writers[pid % PROCESS_SLOTS];
  if (writer->pid != pid) *writer = (struct writer){.pid = pid};
  return writer;
}

// NULL if there are too many.
static struct log_group *group_of(struct grouper *grouper, enum log_cause cause, const char *key) {
  struct log_group *group = grouper->last_of_cause[cause];
  if (group && !strcmp(group->key, key)) return group;
  char whole[1 + FORM_LIMIT] = {(char)cause};
  size_t length = 1 + strlen(key);
  memcpy(whole + 1, key, length - 1);
  group = table_get(&grouper->by_key, whole, length);
  if (!group && grouper->of_cause[cause] < (cause == LOG_UNKNOWN ? MOST_UNKNOWN : MOST_OF_A_CAUSE) &&
      grouper->summary->count < LOG_GROUP_LIMIT) {
    grouper->of_cause[cause]++;
    group = *table_slot(&grouper->by_key, whole, length) =
        &grouper->summary->groups[grouper->summary->count++];
    *group = (struct log_group){.cause = cause, .key = text_copy(key)};
  }
  grouper->summary->ungrouped += !group;
  return group ? grouper->last_of_cause[cause] = group : NULL;
}

static void add_line(struct grouper *grouper, struct log_group *group, const struct log_entry *entry) {
  if (!group->lines++) {
    group->first_line = entry->line;
    group->sample = text_format("%.*s", SAMPLE_LIMIT, entry->text);
  }
  if (entry->time && (!group->first_time || entry->time < group->first_time)) group->first_time = entry->time;
  if (entry->time > group->last_time) group->last_time = entry->time;
  size_t index = (size_t)(group - grouper->summary->groups);
  uint64_t *seen = &writer_of(grouper, entry->pid)->seen[index / 64], bit = 1ull << index % 64;
  group->processes += entry->pid && !(*seen & bit);
  *seen |= bit;
}

static bool continues(const struct episode *event, const struct log_rule *rule,
                      const struct log_entry *entry) {
  if (rule->begins || event->opener == rule ||
      log_severity_of(rule->cause) > log_severity_of(event->group->cause))
    return false;
  bool may_come_late = log_family_of(rule->cause) == FAMILY_BUFFER; // a deregistration
  uint64_t apart = entry->time > event->time ? entry->time - event->time : event->time - entry->time;
  return may_come_late || !entry->time || !event->time || apart <= EVENT_MILLISECONDS;
}

static void add_known(struct grouper *grouper, const struct log_entry *entry, const struct log_match *match) {
  const struct log_rule *rule = match->rule;
  struct episode *event = &writer_of(grouper, entry->pid)->latest[log_family_of(rule->cause)];
  if (!event->group || !continues(event, rule, entry)) {
    const char *key = log_word_is_identity(rule->cause) ? match->word : "";
    event->group = group_of(grouper, rule->cause, key);
    event->opener = rule;
    if (!event->group) return;
    event->group->events++;
  }
  event->time = entry->time;
  struct log_group *group = event->group;
  add_line(grouper, group, entry);
  struct words *words = &group->words;
  if (*match->word && rule->cause == group->cause && words->count < MOST_WORDS &&
      !words_has(words, match->word))
    words_add(words, text_copy(match->word));
}

// Messages that differ only in their numbers and addresses have one form.
static void add_unknown(struct grouper *grouper, const struct log_entry *entry) {
  char form[FORM_LIMIT] = {(char)('0' + entry->level)};
  size_t length = 1;
  for (const char *in = entry->message; *in && length < sizeof form - 1;)
    if (*in >= '0' && *in <= '9') {
      form[length++] = '#';
      in += strspn(in, "0123456789abcdefxABCDEF");
    } else {
      form[length++] = *in++;
    }
  struct log_group *group = group_of(grouper, LOG_UNKNOWN, form);
  if (!group) return;
  group->level = entry->level;
  group->events++;
  add_line(grouper, group, entry);
}

static void settle_held(struct grouper *grouper) {
  struct log_match match;
  if (!grouper->held.text) return;
  bool was_joined = grouper->joined_to == grouper->held.line;
  if ((was_joined ? log_match_anywhere : log_match)(grouper->held.message, &match) ||
      log_match_start(grouper->held.message, &match))
    add_known(grouper, &grouper->held, &match);
  else if (*grouper->held.message)
    add_unknown(grouper, &grouper->held);
  grouper->held.text = NULL;
}

static void hold(struct grouper *grouper, const struct log_entry *entry) {
  size_t length = strnlen(entry->text, SAMPLE_LIMIT), start = (size_t)(entry->message - entry->text);
  memcpy(grouper->held_text, entry->text, length);
  grouper->held_text[length] = '\0';
  grouper->held = *entry;
  grouper->held.text = grouper->held_text;
  grouper->held.message = grouper->held_text + (start < length ? start : length);
}

static bool take_rest(struct grouper *grouper, const struct log_entry *rest) {
  struct log_entry *held = &grouper->held;
  if (!held->text || rest->pid || rest->line > held->line + MOST_PIECES) return false;
  if (rest->line != (grouper->joined_to > held->line ? grouper->joined_to : held->line) + 1) return false;
  if (!rest->is_loose && *held->message) return false;
  struct log_match match;
  bool ends_in_word = log_match_anywhere(held->message, &match);
  for (int spaced = 0; spaced < 2; spaced++) {
    char *joined = grouper->joined[spaced];
    size_t length = grouper->joined_to > held->line
                        ? strlen(joined)
                        : (size_t)snprintf(joined, JOINED_LIMIT, "%s", held->message);
    snprintf(joined + length, JOINED_LIMIT - length, "%s%s", spaced ? " " : "",
             rest->text + strspn(rest->text, ">| "));
  }
  grouper->joined_to = rest->line;
  for (int spaced = 0; spaced < 2; spaced++) {
    if (!log_match_anywhere(grouper->joined[spaced], &match) ||
        (ends_in_word && (spaced || !log_word_is_whole(&match))))
      continue;
    size_t start = (size_t)(held->message - held->text);
    snprintf(grouper->held_text + start, sizeof grouper->held_text - start, "%.*s",
             (int)(SAMPLE_LIMIT - start), grouper->joined[spaced]);
    held->line = rest->line; // and it stays, as its last word may go on
    return true;
  }
  return !ends_in_word && !(rest->is_loose && log_match_anywhere(rest->text, &match));
}

// Without a header, only a message that could hardly be anything else counts.
static void add_loose(struct grouper *grouper, const struct log_entry *entry) {
  struct log_match match;
  if (!log_match_anywhere(entry->text, &match)) return;
  if (log_severity_of(match.rule->cause) != SEVERITY_ERROR && !strstr(entry->text, "cufio")) return;
  grouper->summary->entries++;
  add_known(grouper, entry, &match);
}

static void add_entry(struct log_entry *entry, void *context) {
  struct grouper *grouper = context;
  if (take_rest(grouper, entry)) return;
  settle_held(grouper);
  if (entry->is_loose) {
    add_loose(grouper, entry);
    return;
  }
  grouper->summary->entries++;
  struct log_match match;
  bool is_known = log_match(entry->message, &match);
  if (is_known && !(*match.word && log_word_is_identity(match.rule->cause))) // that word may go on
    add_known(grouper, entry, &match);
  else if (!is_known && entry->level == LEVEL_CHATTER)
    grouper->summary->chatter++;
  else
    hold(grouper, entry);
}

static void add_lines(const struct log_line *line, void *context) {
  ((struct grouper *)context)->summary->lines = line->number;
  log_entries_split(line, add_entry, context);
}

bool log_summarise(int file, const char *name, struct log_summary *summary, struct error *error) {
  *summary = (struct log_summary){0};
  struct grouper *grouper = NEW(struct grouper);
  grouper->summary = summary;
  bool good = log_lines_read(file, name, add_lines, grouper, error);
  settle_held(grouper);
  table_free(&grouper->by_key, NULL);
  free(grouper);
  return good;
}

void log_summary_free(struct log_summary *summary) {
  for (struct log_group *group = summary->groups; group < summary->groups + summary->count; group++) {
    free(group->key);
    free(group->sample);
    words_free(&group->words);
  }
}
