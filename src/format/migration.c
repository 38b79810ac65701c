// Version 1's events have the same layout as today's, and so have most of its descriptions, since the fields
// that came later read as zero. This file deals with the rest.
#include "format/migration.h"

#include "base/memory.h"
#include "base/text.h"
#include "format/description.h"

#include <stdlib.h>
#include <string.h>

// Version 1 had the types of event, and of description, up to these.
enum { OLD_LAST_EVENT = 30, OLD_LAST_DESCRIPTION = 158 };

// The type that is now DESCRIBE_COUNT.
enum { OLD_AMOUNT = 151 };

bool migration_can_read(uint32_t version, const char *path, struct error *error) {
  if (version >= OLDEST_FORMAT_VERSION && version <= FORMAT_VERSION) return true;
  if (version < OLDEST_FORMAT_VERSION) {
    error_set(error, "%s is not a gputally recording", path);
    errno = EBADMSG;
  } else {
    error_set(error,
              "%s has format version %u, and this gputally reads versions up to %d; use a newer gputally",
              path, version, FORMAT_VERSION);
    errno = FORMAT_TOO_NEW;
  }
  return false;
}

// Makes room at the end of the result.
static void *extend(struct migration *migration, size_t bytes) {
  if (migration->bytes + bytes > migration->capacity) {
    migration->capacity = 2 * (migration->bytes + bytes);
    migration->records = memory_resize(migration->records, migration->capacity);
  }
  void *room = migration->records + migration->bytes;
  migration->bytes += bytes;
  return room;
}

static void add_unchanged(struct migration *migration, const struct record_head *record) {
  memcpy(extend(migration, record_bytes(record)), record, record_bytes(record));
}

static void add_bare_head(struct migration *migration, enum record_type type) {
  add_unchanged(migration, &(struct record_head){.type = (uint8_t)type, .words = 1});
}

static void add_description(struct migration *migration, const struct description *description) {
  struct record_head *record = extend(migration, description_size(description));
  *record = description_encode(description, record);
}

// Whether a description has the number that lies at this offset in its struct.
static bool has_number_at(const struct record_head *record, size_t offset) {
  return record->number_count > offset / RECORD_WORD;
}

// Copies as many of the numbers as there are and as fit, and clears the rest of the struct.
static void read_numbers(void *fields, size_t bytes, const uint64_t *numbers, size_t count) {
  memset(fields, 0, bytes);
  memcpy(fields, numbers, count * RECORD_WORD < bytes ? count * RECORD_WORD : bytes);
}

// ---- Command lines. Release 0.1.0 joined their words with spaces.

static bool is_joined_by_spaces(const char *command) {
  return *command && !strstr(command, COMMAND_WORD_END);
}

static char *with_word_ends(const char *command, const char *ending) {
  char *words = text_format("%s%s", command, ending);
  for (char *space = strchr(words, ' '); space; space = strchr(space, ' ')) *space = COMMAND_WORD_END[0];
  return words;
}

static bool migrate_process(struct migration *migration, const struct record_head *record) {
  union any_description old;
  if (!description_decode(record, &old)) return false;
  char *command = NULL;
  if (is_joined_by_spaces(old.process.command)) {
    command = with_word_ends(old.process.command, COMMAND_WORD_END);
    old.process.command = command;
  }
  add_description(migration, DESCRIPTION(&old.process));
  free(command);
  return true;
}

// ---- Gaps

// Release 0.1.0 did not look inside what it could not follow, and the file may be gone or changed by now. The
// system's own static and setuid tools, such as ldconfig and sudo, have no GPU code. Anything else may.
static bool unexamined_may_use_gpu(const struct gap_description *gap) {
  static const char *const system_folders[] = {"/bin/", "/sbin/", "/usr/bin/", "/usr/sbin/"};
  switch (gap->reason) {
  case GAP_STATIC_PROGRAM:
  case GAP_PRIVILEGED_PROGRAM:
    for (size_t i = 0; i < COUNT_OF(system_folders); i++)
      if (text_starts_with(gap->what, system_folders[i])) return false;
    return true;
  case GAP_SCRUBBED_ENVIRONMENT:
    return strcmp(text_file_name(gap->what), "ldconfig") != 0; // Python runs it with no environment
  case GAP_OUT_OF_REACH:
  case GAP_INNER_RUN:
  case GAP_PRIVATE_BINDING:
  case GAP_TOO_MANY: return true;
  default: return false;
  }
}

static bool migrate_gap(struct migration *migration, const struct record_head *record) {
  union any_description old;
  if (!description_decode(record, &old)) return false;
  struct gap_description *gap = &old.gap;
  if (!has_number_at(record, offsetof(struct gap_description, may_use_gpu)))
    gap->may_use_gpu = unexamined_may_use_gpu(gap);
  char *command = NULL;
  bool names_command = gap->reason == GAP_NOT_RECORDED && strcmp(gap->what, UNKNOWN_PROCESS) != 0;
  if (names_command && is_joined_by_spaces(gap->what)) {
    command = with_word_ends(gap->what, ""); // its length says whether it was cut, so that must stay
    gap->what = command;
  }
  add_description(migration, DESCRIPTION(gap));
  free(command);
  return true;
}

// ---- Symbols. A variable was told from code only by its having a depth.

static bool migrate_symbol(struct migration *migration, const struct record_head *record) {
  union any_description old;
  if (!description_decode(record, &old)) return false;
  old.symbol.is_variable = has_number_at(record, offsetof(struct symbol_description, depth));
  add_description(migration, DESCRIPTION(&old.symbol));
  return true;
}

// ---- Summaries

// A fact in a kernel went on with a struct kernel_fault, and any other with a struct overlap or with nothing.
struct old_fact {
  uint64_t stack, call, result, flags, variant;
  uint64_t count, bytes, recovered;
  uint64_t parent_stack;
  union fact_details details;
};
enum { OLD_FACT_NUMBERS = 13 };
_Static_assert(sizeof(struct old_fact) / RECORD_WORD == OLD_FACT_NUMBERS,
               "version 1 had four numbers of details");
enum old_fact_text { OLD_FACT_KIND, OLD_FACT_TYPE, OLD_FACT_SCOPE, OLD_FACT_KERNEL, OLD_FACT_VARIABLE };

static bool migrate_fact(struct migration *migration, const struct record_head *record) {
  struct description_parts parts;
  if (!description_split(record, &parts) || parts.numbers.count < OLD_FACT_NUMBERS) return false;
  struct old_fact old;
  read_numbers(&old, sizeof old, parts.numbers.items, OLD_FACT_NUMBERS);
  struct fact_description fact = {.stack = old.stack,
                                  .call = old.call,
                                  .result = old.result,
                                  .flags = old.flags,
                                  .variant = old.variant,
                                  .count = old.count,
                                  .bytes = old.bytes,
                                  .recovered = old.recovered,
                                  .parent_stack = old.parent_stack,
                                  .details = old.details,
                                  .kind = parts.texts[OLD_FACT_KIND],
                                  .handle_type = parts.texts[OLD_FACT_TYPE],
                                  .scope = parts.texts[OLD_FACT_SCOPE],
                                  .kernel = parts.texts[OLD_FACT_KERNEL],
                                  .variable = parts.texts[OLD_FACT_VARIABLE]};
  if (!strcmp(fact.kind, "SETBACK")) fact.kind = "STARTUP_PROBLEM";
  const uint64_t *rest = parts.numbers.items + OLD_FACT_NUMBERS;
  size_t rest_count = parts.numbers.count - OLD_FACT_NUMBERS;
  if (!strcmp(fact.kind, "IN_KERNEL"))
    read_numbers(&fact.fault, sizeof fact.fault, rest, rest_count);
  else
    read_numbers(&fact.overlap, sizeof fact.overlap, rest, rest_count);
  add_description(migration, DESCRIPTION(&fact));
  return true;
}

// One type of record did the work of three, and its text said which.
static bool migrate_amount(struct migration *migration, const struct record_head *record) {
  enum { POOL_NUMBERS = 4 };
  struct description_parts parts;
  if (!description_split(record, &parts)) return false;
  const char *name = *parts.texts;
  if (!strcmp(name, "call")) {
    struct call_count_description calls;
    read_numbers(&calls, sizeof calls, parts.numbers.items, parts.numbers.count);
    add_description(migration, DESCRIPTION(&calls));
  } else if (!strcmp(name, "outside") || parts.numbers.count >= POOL_NUMBERS) {
    struct memory_use_description use;
    read_numbers(&use, offsetof(struct memory_use_description, pool), parts.numbers.items,
                 parts.numbers.count);
    use.pool = strcmp(name, "outside") != 0 ? name : "";
    add_description(migration, DESCRIPTION(&use));
  } else {
    add_unchanged(migration, record);
  }
  return true;
}

// ---- All records

// False if version 1 would have taken the record for damage.
static bool migrate_record(struct migration *migration, const struct record_head *record) {
  switch (record->type) {
  case DESCRIBE_PROCESS: return migrate_process(migration, record);
  case DESCRIBE_SYMBOL: return migrate_symbol(migration, record);
  case DESCRIBE_GAP: return migrate_gap(migration, record);
  case DESCRIBE_FACT: return migrate_fact(migration, record);
  case OLD_AMOUNT: return migrate_amount(migration, record);
  default: break;
  }
  // Version 1 let readers skip any unknown description, and no unknown event.
  if (record_is_event(record->type) && record->type > OLD_LAST_EVENT) return false;
  if (record->type > OLD_LAST_DESCRIPTION)
    add_bare_head(migration, RECORD_PADDING);
  else
    add_unchanged(migration, record);
  return true;
}

struct record_span migration_apply(struct migration *migration, uint32_t version,
                                   struct record_span records) {
  if (version == FORMAT_VERSION || !records.bytes) return records;
  migration->bytes = 0;
  const struct record_head *record = records.start;
  const struct record_head *end = record + records.bytes / RECORD_WORD;
  while (record < end) {
    bool is_whole = record->words && record->words <= end - record;
    if (!is_whole || !migrate_record(migration, record)) {
      add_bare_head(migration, RECORD_NONE);
      break;
    }
    record += record->words;
  }
  return (struct record_span){migration->records, migration->bytes};
}

void migration_free(struct migration *migration) { free(migration->records); }
