#include "tools/doctor/log_entries.h"

#include "base/memory.h"
#include "base/text.h"

#include <string.h>
#include <time.h>

static bool is_digit(char letter) { return letter >= '0' && letter <= '9'; }

// Reads backwards a number of at most `most` digits, and then `separator` unless that is 0.
static bool number_before(const char *start, const char **at, int most, char separator, unsigned *number) {
  int digits = 0;
  *number = 0;
  for (unsigned scale = 1; digits<most && * at> start && is_digit((*at)[-1]); digits++, scale *= 10)
    *number += (unsigned)(*--*at - '0') * scale;
  return digits && (!separator || (*at > start && *--*at == separator));
}

// As timegm, which would take longer than all the rest of a line's work.
static uint64_t days_since_1970(unsigned year, unsigned month, unsigned day) {
  static const unsigned before_month[] = {0, 31, 59, 90, 120, 151, 181, 212, 243, 273, 304, 334};
  unsigned leap_years = year - (month <= 2);
  leap_years = leap_years / 4 - leap_years / 100 + leap_years / 400 - (1969 / 4 - 1969 / 100 + 1969 / 400);
  return (uint64_t)(year - 1970) * 365 + leap_years + before_month[month - 1] + day - 1;
}

// Moves `*mark` back to where the time begins, if one stands before it. The milliseconds are not padded.
static uint64_t time_before(const char *start, const char **mark) {
  const char *at = *mark - (*mark > start && (*mark)[-1] == ' ');
  unsigned milli, second, minute, hour, year, month, day;
  if (!number_before(start, &at, 3, ':', &milli) || !number_before(start, &at, 2, ':', &second) ||
      !number_before(start, &at, 2, ':', &minute) || !number_before(start, &at, 2, ' ', &hour) ||
      !number_before(start, &at, 4, '-', &year) || !number_before(start, &at, 2, '-', &month))
    return 0;
  const char *day_end = at;
  if (!number_before(start, &at, 2, 0, &day) || day_end - at != 2) return 0;
  *mark = at;
  if (year < 1970 || !month || month > 12 || !day || day > 31 || hour > 23 || minute > 59 || second > 60)
    return 0;
  return (((days_since_1970(year, month, day) * 24 + hour) * 60 + minute) * 60 + second) * 1000 + milli;
}

char *log_time_text(uint64_t time) {
  struct tm parts;
  char text[32];
  if (!time || !gmtime_r(&(time_t){(time_t)(time / 1000)}, &parts)) return NULL;
  strftime(text, sizeof text, "%F %T", &parts);
  return text_format("%s.%03u", text, (unsigned)(time % 1000));
}

static const char *after_word(const char *text) {
  const char *space = strchrnul(text, ' ');
  return space + (*space == ' ');
}

static bool read_level(const char *text, enum log_level *level) {
  static const struct {
    const char *name;
    enum log_level level;
  } levels[] = {{"ERROR", LEVEL_ERROR},  {"WARN", LEVEL_WARNING},  {"NOTICE", LEVEL_NOTICE},
                {"INFO", LEVEL_CHATTER}, {"DEBUG", LEVEL_CHATTER}, {"TRACE", LEVEL_CHATTER},
                {"FATAL", LEVEL_ERROR}};
  for (size_t i = 0; i < COUNT_OF(levels); i++)
    if (*text == *levels[i].name && text_starts_with(text, levels[i].name)) {
      *level = levels[i].level;
      return true;
    }
  return false;
}

static bool read_body(const char *text, struct log_entry *entry) {
  entry->text = entry->message = text;
  if (!read_level(text, &entry->level)) return false;
  const char *source = after_word(text), *message = after_word(source);
  entry->message = memchr(source, ':', (size_t)(message - source)) ? message : source;
  return true;
}

// False if the mark is some other program's. A header that is cut short gives an entry with no message.
static bool read_header(const char *mark, struct log_entry *entry) {
  const char *at = mark + strlen(LOG_ENTRY_MARK);
  for (; is_digit(*at); at++) entry->pid = entry->pid * 10 + (uint32_t)(*at - '0');
  if (*at && !text_starts_with(at, " tid=")) return false;
  const char *text = after_word(at + (*at != '\0'));
  if (read_body(text, entry)) return true;
  entry->text = entry->message = strchr(text, '\0');
  entry->level = LEVEL_ERROR;
  return strlen(text) < strlen("NOTICE") && (!*text || strchr("EWN", *text));
}

// "ERROR cufio:12 ...", which is how people often quote an entry.
static bool read_without_header(const char *text, struct log_entry *entry) {
  for (const char *at = text; (at = strpbrk(at, "EWN")); at++) {
    if (!read_body(at, entry)) continue;
    const char *source = after_word(at);
    if (source != entry->message && (text_starts_with(source, "cufio") || text_starts_with(source, "0:")))
      return true;
  }
  return false;
}

static char *find_mark(char *from, const char *end) {
  while ((from = memchr(from, '[', (size_t)(end - from))) && !text_starts_with(from, LOG_ENTRY_MARK)) from++;
  return from;
}

void log_entries_split(const struct log_line *line, void (*visit)(struct log_entry *entry, void *context),
                       void *context) {
  char *start = line->text, *end = start + line->length, *mark = NULL;
  for (uint64_t time = 0; start < end;) {
    char *next = find_mark(mark ? mark + 1 : start, end), *stop = next ? next : end;
    uint64_t next_time = next ? time_before(mark ? mark + 1 : start, (const char **)&stop) : 0;
    while (stop > start && stop[-1] == ' ') stop--;
    char hidden = *stop;
    *stop = '\0';
    struct log_entry entry = {.time = time, .line = line->number};
    if (!(mark && read_header(mark, &entry)) && (line->in_binary || !read_without_header(start, &entry)))
      entry = (struct log_entry){.text = start, .message = start, .line = line->number, .is_loose = true};
    if (stop > start && !(entry.is_loose && line->in_binary)) visit(&entry, context);
    *stop = hidden;
    start = next ? next : end;
    mark = next;
    time = next_time;
  }
}
