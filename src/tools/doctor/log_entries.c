#include "tools/doctor/log_entries.h"

#include "base/invariant.h"
#include "base/memory.h"
#include "base/text.h"

#include <string.h>
#include <time.h>

static bool is_digit(char letter) { return letter >= '0' && letter <= '9'; }

// Reads backwards from `*at` a number of at most `most` digits, and then `separator` unless that is 0. It
// does not go before `start`.
static bool number_before(const char *start, const char **at, int most, char separator, unsigned *number) {
  const char *in = *at;
  int digits = 0;
  unsigned scale = 1;
  *number = 0;
  while (digits < most && in > start && is_digit(in[-1])) {
    in--;
    *number += (unsigned)(*in - '0') * scale;
    scale *= 10;
    digits++;
  }
  if (!digits) return false;
  if (separator) {
    if (in == start || in[-1] != separator) return false;
    in--;
  }
  *at = in;
  return true;
}

static unsigned leap_years_until(unsigned year) { return year / 4 - year / 100 + year / 400; }

// timegm could do this, but would take longer than all the rest of a line's work.
// As timegm, which would take longer than all the rest of a line's work.
static uint64_t days_since_1970(unsigned year, unsigned month, unsigned day) {
  static const unsigned before_month[] = {0, 31, 59, 90, 120, 151, 181, 212, 243, 273, 304, 334};
  ASSERT(month >= 1 && month <= 12);
  unsigned last_february = month > 2 ? year : year - 1;
  unsigned leap_days = leap_years_until(last_february) - leap_years_until(1969);
  return (uint64_t)(year - 1970) * 365 + leap_days + before_month[month - 1] + day - 1;
}

// Reads the time that stands before `*mark`, and moves `*mark` back to its start. Returns milliseconds since
// 1970, or 0 if there is no valid time. cuFile does not pad the milliseconds.
static uint64_t time_before(const char *start, const char **mark) {
  const char *at = *mark;
  if (at > start && at[-1] == ' ') at--;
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
  uint64_t hours = days_since_1970(year, month, day) * 24 + hour;
  uint64_t seconds = (hours * 60 + minute) * 60 + second;
  return seconds * 1000 + milli;
}

char *log_time_text(uint64_t time) {
  struct tm parts;
  char text[32];
  time_t seconds = (time_t)(time / 1000);
  if (!time || !gmtime_r(&seconds, &parts)) return NULL;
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

// Reads the level, and finds the message after it and after the "SOURCE:LINE" that may follow.
static bool read_body(const char *text, struct log_entry *entry) {
  entry->text = text;
  entry->message = text;
  if (!read_level(text, &entry->level)) return false;
  const char *source = after_word(text);
  const char *rest = after_word(source);
  bool has_source = memchr(source, ':', (size_t)(rest - source));
  entry->message = has_source ? rest : source;
  return true;
}

// Reads an entry from its "[pid=" on. False if that mark is some other program's. A header that is cut short
// gives an entry with no message, which the next line may continue.
static bool read_header(const char *mark, struct log_entry *entry) {
  const char *at = mark + strlen(LOG_ENTRY_MARK);
  for (; is_digit(*at); at++) entry->pid = entry->pid * 10 + (uint32_t)(*at - '0');
  if (*at && !text_starts_with(at, " tid=")) return false;
  if (*at) at++;
  const char *text = after_word(at);
  if (read_body(text, entry)) return true;
  entry->text = strchr(text, '\0');
  entry->message = entry->text;
  entry->level = LEVEL_ERROR;
  // What is left must be the start of ERROR, WARN or NOTICE.
  return strlen(text) < strlen("NOTICE") && (!*text || strchr("EWN", *text));
}

// Reads an entry of the form "ERROR cufio:12 ...", which is how people often quote one.
static bool read_without_header(const char *text, struct log_entry *entry) {
  for (const char *at = strpbrk(text, "EWN"); at; at = strpbrk(at + 1, "EWN")) {
    if (!read_body(at, entry)) continue;
    const char *source = after_word(at);
    if (source != entry->message && (text_starts_with(source, "cufio") || text_starts_with(source, "0:")))
      return true;
  }
  return false;
}

// The next "[pid=" before `end`, or NULL.
static char *find_mark(char *from, const char *end) {
  while (true) {
    char *bracket = memchr(from, '[', (size_t)(end - from));
    if (!bracket || text_starts_with(bracket, LOG_ENTRY_MARK)) return bracket;
    from = bracket + 1;
  }
}

// Reads one entry, whose text has been cut out of the line. `has_mark` says whether it begins with "[pid=".
static struct log_entry read_entry(const struct log_line *line, const char *text, bool has_mark,
                                   uint64_t time) {
  struct log_entry entry = {.time = time, .line = line->number};
  if (has_mark && read_header(text, &entry)) return entry;
  if (!line->in_binary && read_without_header(text, &entry)) return entry;
  return (struct log_entry){.text = text, .message = text, .line = line->number, .is_loose = true};
}

// A line can hold several entries, as pasting may join lines. Each runs from its mark to the time before the
// next mark.
void log_entries_split(const struct log_line *line, void (*visit)(struct log_entry *entry, void *context),
                       void *context) {
  char *start = line->text;
  char *end = start + line->length;
  bool has_mark = false; // at `start`
  uint64_t time = 0;
  while (start < end) {
    char *from = start + has_mark;
    char *next = find_mark(from, end);
    char *stop = end;
    uint64_t next_time = 0;
    if (next) {
      const char *time_start = next;
      next_time = time_before(from, &time_start);
      stop = next - (next - time_start);
    }
    while (stop > start && stop[-1] == ' ') stop--;

    if (stop > start) {
      char hidden = *stop;
      *stop = '\0';
      struct log_entry entry = read_entry(line, start, has_mark, time);
      if (!(entry.is_loose && line->in_binary)) visit(&entry, context);
      *stop = hidden;
    }
    if (!next) return;
    start = next;
    has_mark = true;
    time = next_time;
  }
}
