#include "tools/doctor/log_groups.h"

#include "base/invariant.h"
#include "base/text.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { PROCESS_SLOTS = 1 << 16, MOST_OF_A_CAUSE = 24, MOST_UNKNOWN = 100, MOST_WORDS = 8 };
enum {
  SAMPLE_LIMIT = 400, // bytes of an entry that are kept
  JOINED_LIMIT = 3 * SAMPLE_LIMIT,
  MOST_PIECES = 5,            // lines that a wrapped entry may go on for
  FORM_LIMIT = 120,           // bytes of a group's key
  EVENT_MILLISECONDS = 10000, // lines that are further apart belong to different events
};

// Something that happened once in a process, and may write several lines. `opener` matched the first of them,
// and `time` is that of the latest.
struct log_event {
  struct log_group *group;
  const struct log_rule *opener;
  uint64_t time;
};

// A process that writes to the log. It gives way to a later one with the same slot, which bounds the memory.
// If it then writes again, it counts twice.
struct writer {
  uint32_t pid;
  uint64_t seen[LOG_GROUP_LIMIT / 64]; // a bit for each group
  struct log_event latest[FAMILY_COUNT];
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
  // Its message joined with those lines: [0] as if they were broken inside words, and [1] as if between them.
  char joined[2][JOINED_LIMIT];
  uint64_t joined_to; // the number of the last such line
  struct writer writers[PROCESS_SLOTS];
};

static struct writer *writer_of(struct grouper *grouper, uint32_t pid) {
  struct writer *writer = &grouper->writers[pid % PROCESS_SLOTS];
  if (writer->pid != pid) *writer = (struct writer){.pid = pid};
  return writer;
}

// Finds or adds the group for this cause and key. NULL if there are too many groups already.
static struct log_group *group_of(struct grouper *grouper, enum log_cause cause, const char *key) {
  struct log_group *group = grouper->last_of_cause[cause];
  if (group && !strcmp(group->key, key)) return group;

  char whole[1 + FORM_LIMIT] = {(char)cause};
  size_t length = 1 + strlen(key);
  ASSERT(length <= sizeof whole);
  memcpy(whole + 1, key, length - 1);
  group = table_get(&grouper->by_key, whole, length);
  if (!group) {
    struct log_summary *summary = grouper->summary;
    size_t most = cause == LOG_UNKNOWN ? MOST_UNKNOWN : MOST_OF_A_CAUSE;
    if (grouper->of_cause[cause] >= most || summary->count >= LOG_GROUP_LIMIT) {
      summary->ungrouped++;
      return NULL;
    }
    grouper->of_cause[cause]++;
    group = &summary->groups[summary->count];
    summary->count++;
    *group = (struct log_group){.cause = cause, .key = text_copy(key)};
    *table_slot(&grouper->by_key, whole, length) = group;
  }
  grouper->last_of_cause[cause] = group;
  return group;
}

// Counts an entry towards a group's lines, times and processes.
static void add_line(struct grouper *grouper, struct log_group *group, const struct log_entry *entry) {
  group->lines++;
  if (group->lines == 1) {
    group->first_line = entry->line;
    group->sample = text_format("%.*s", SAMPLE_LIMIT, entry->text);
  }
  if (entry->time && (!group->first_time || entry->time < group->first_time)) group->first_time = entry->time;
  if (entry->time > group->last_time) group->last_time = entry->time;
  size_t index = (size_t)(group - grouper->summary->groups);
  uint64_t *seen = &writer_of(grouper, entry->pid)->seen[index / 64];
  uint64_t bit = 1ull << (index % 64);
  if (entry->pid && !(*seen & bit)) group->processes++;
  *seen |= bit;
}

static bool is_graver(enum severity a, enum severity b) {
  if (a == SEVERITY_ERROR) return b != SEVERITY_ERROR;
  return a == SEVERITY_WARNING && b == SEVERITY_NOTE;
}

// Whether an entry is one more line of its process's latest event, as log_messages.def describes.
static bool continues(const struct log_event *event, const struct log_rule *rule,
                      const struct log_entry *entry) {
  if (rule->begins || event->opener == rule ||
      is_graver(log_severity_of(rule->cause), log_severity_of(event->group->cause)))
    return false;
  bool may_come_late = log_family_of(rule->cause) == FAMILY_BUFFER; // a buffer is deregistered much later
  uint64_t apart = entry->time > event->time ? entry->time - event->time : event->time - entry->time;
  return may_come_late || !entry->time || !event->time || apart <= EVENT_MILLISECONDS;
}

// Counts an entry that a rule has matched, as a new event or as part of the latest.
static void add_known(struct grouper *grouper, const struct log_entry *entry, const struct log_match *match) {
  const struct log_rule *rule = match->rule;
  struct log_event *event = &writer_of(grouper, entry->pid)->latest[log_family_of(rule->cause)];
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

// Counts an entry that no rule knows. Messages that differ only in their numbers and addresses have one form,
// and so one group.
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

// Counts the entry that is being held, now that no more of it can follow.
static void flush_held(struct grouper *grouper) {
  struct log_entry *held = &grouper->held;
  if (!held->text) return;
  struct log_match match;
  bool was_joined = grouper->joined_to == held->line;
  bool is_known = was_joined ? log_match_anywhere(held->message, &match) : log_match(held->message, &match);
  if (is_known || log_match_start(held->message, &match))
    add_known(grouper, held, &match);
  else if (*held->message)
    add_unknown(grouper, held);
  held->text = NULL;
}

// Keeps a copy of an entry until it is clear whether the next line continues it.
static void hold(struct grouper *grouper, const struct log_entry *entry) {
  size_t length = strnlen(entry->text, SAMPLE_LIMIT);
  size_t start = (size_t)(entry->message - entry->text);
  memcpy(grouper->held_text, entry->text, length);
  grouper->held_text[length] = '\0';
  grouper->held = *entry;
  grouper->held.text = grouper->held_text;
  if (start > length) start = length;
  grouper->held.message = grouper->held_text + start;
}

// Whether an entry stands where the rest of the held one would, and has no header of its own.
static bool may_continue_held(const struct grouper *grouper, const struct log_entry *rest) {
  const struct log_entry *held = &grouper->held;
  if (!held->text || rest->pid || rest->line > held->line + MOST_PIECES) return false;
  uint64_t last_line = held->line;
  if (grouper->joined_to > last_line) last_line = grouper->joined_to;
  if (rest->line != last_line + 1) return false;
  // A line that begins with a level continues only a header that was cut short before its own.
  return rest->is_loose || !*held->message;
}

// Adds a line to both ways of joining the held entry, without the '>' or '|' with which mails quote.
static void join_to_held(struct grouper *grouper, const struct log_entry *rest) {
  const char *more = rest->text + strspn(rest->text, ">| ");
  bool is_first = grouper->joined_to <= grouper->held.line;
  for (int spaced = 0; spaced < 2; spaced++) {
    char *joined = grouper->joined[spaced];
    if (is_first) snprintf(joined, JOINED_LIMIT, "%s", grouper->held.message);
    size_t length = strlen(joined);
    snprintf(joined + length, JOINED_LIMIT - length, "%s%s", spaced ? " " : "", more);
  }
  grouper->joined_to = rest->line;
}

// Takes an entry as the rest of the held one, if it can be that. Returns whether it did.
static bool continue_held(struct grouper *grouper, const struct log_entry *rest) {
  if (!may_continue_held(grouper, rest)) return false;
  struct log_entry *held = &grouper->held;
  struct log_match match;
  // A known message is held only because its last word may go on.
  bool was_known = log_match_anywhere(held->message, &match);
  join_to_held(grouper, rest);
  for (int spaced = 0; spaced < 2; spaced++) {
    if (!log_match_anywhere(grouper->joined[spaced], &match)) continue;
    if (was_known && (spaced || !log_word_is_whole(&match))) continue;
    size_t start = (size_t)(held->message - held->text);
    snprintf(grouper->held_text + start, sizeof grouper->held_text - start, "%.*s",
             (int)(SAMPLE_LIMIT - start), grouper->joined[spaced]);
    held->line = rest->line; // it stays held, as its last word may go on still
    return true;
  }
  if (was_known) return false;
  // More lines may yet make the message a known one, unless this line is a known message by itself.
  return !(rest->is_loose && log_match_anywhere(rest->text, &match));
}

// Counts a line that has no header. It could be any program's output, so only an error or a message that
// names cufio counts.
static void add_loose(struct grouper *grouper, const struct log_entry *entry) {
  struct log_match match;
  if (!log_match_anywhere(entry->text, &match)) return;
  if (log_severity_of(match.rule->cause) != SEVERITY_ERROR && !strstr(entry->text, "cufio")) return;
  grouper->summary->entries++;
  add_known(grouper, entry, &match);
}

// Takes the log's next entry. One that may be incomplete is held until the next line has been seen.
static void add_entry(struct log_entry *entry, void *context) {
  struct grouper *grouper = context;
  if (continue_held(grouper, entry)) return;
  flush_held(grouper);
  if (entry->is_loose) {
    add_loose(grouper, entry);
    return;
  }
  grouper->summary->entries++;
  struct log_match match;
  bool is_known = log_match(entry->message, &match);
  // The next line may have the rest of a word that tells causes apart.
  bool may_go_on = is_known && *match.word && log_word_is_identity(match.rule->cause);
  if (is_known && !may_go_on)
    add_known(grouper, entry, &match);
  else if (!is_known && entry->level == LEVEL_CHATTER)
    grouper->summary->chatter++;
  else
    hold(grouper, entry);
}

static void add_lines(const struct log_line *line, void *context) {
  struct grouper *grouper = context;
  grouper->summary->lines = line->number;
  log_entries_split(line, add_entry, context);
}

bool log_summarise(int file, const char *name, struct log_summary *summary, struct error *error) {
  *summary = (struct log_summary){0};
  struct grouper *grouper = NEW(struct grouper);
  grouper->summary = summary;
  bool good = log_lines_read(file, name, add_lines, grouper, error);
  flush_held(grouper);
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
