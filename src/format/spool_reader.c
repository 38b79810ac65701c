#include "format/spool_reader.h"

#include "base/clock.h"
#include "base/invariant.h"
#include "base/memory.h"
#include "format/migration.h"
#include "format/slow_calls.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <unistd.h>

// A backlog can be gigabytes, and what stays mapped counts as our memory. So only this many of the file's
// extents stay mapped, and those beyond them take turns at one more mapping.
enum { EXTENTS_KEPT_MAPPED = 256 };

struct spool_reader {
  int file;
  int loss; // the errno that stopped the reading, or 0
  bool recycling;
  uint32_t version;
  struct spool_header *header;
  uint64_t position;
  const char *segment; // the one that holds `position`, or NULL
  uint64_t segment_number;
  void *mappings[EXTENTS_KEPT_MAPPED + 1]; // by extent; each is made on first use
  uint64_t waiting_at; // the position of the last call that had not returned when it was reached
  double waiting_since;
  struct slow_calls slow_calls;
  struct migration migration;
};

// NULL, with errno set, if the file cannot be mapped or is no spool.
static struct spool_header *map_header(int file, bool is_writable) {
  errno = EBADMSG;
  if (lseek(file, 0, SEEK_END) < SPOOL_HEADER_BYTES) return NULL;
  int protection = is_writable ? PROT_READ | PROT_WRITE : PROT_READ;
  struct spool_header *header = mmap(NULL, SPOOL_HEADER_BYTES, protection, MAP_SHARED, file, 0);
  if (header == MAP_FAILED) return NULL;
  if (!memcmp(header->magic, SPOOL_MAGIC, MAGIC_BYTES)) return header;
  munmap(header, SPOOL_HEADER_BYTES);
  errno = EBADMSG;
  return NULL;
}

struct spool_reader *spool_reader_open(const char *path, uint64_t position, bool recycling,
                                       struct error *error) {
  int file = open(path, (recycling ? O_RDWR : O_RDONLY) | O_CLOEXEC);
  struct spool_header *header = file >= 0 ? map_header(file, recycling) : NULL;
  if (!header) {
    int cause = errno;
    error_set(error, "cannot read %s: %s", path, cause == EBADMSG ? "it is not a spool" : strerror(cause));
    if (file >= 0) close(file);
    errno = cause;
    return NULL;
  }
  struct spool_reader *reader = NEW(struct spool_reader);
  reader->file = file;
  reader->recycling = recycling;
  reader->version = header->version;
  reader->header = header;
  reader->position = position;
  if (migration_can_read(reader->version, path, error)) return reader;
  int cause = errno;
  spool_reader_close(reader);
  errno = cause;
  return NULL;
}

void spool_reader_close(struct spool_reader *reader) {
  for (size_t i = 0; i < COUNT_OF(reader->mappings); i++)
    if (reader->mappings[i]) munmap(reader->mappings[i], SEGMENT_BYTES);
  migration_free(&reader->migration);
  slow_calls_free(&reader->slow_calls);
  munmap(reader->header, SPOOL_HEADER_BYTES);
  close(reader->file);
  free(reader);
}

const struct spool_header *spool_reader_header(const struct spool_reader *reader) { return reader->header; }
uint64_t spool_reader_position(const struct spool_reader *reader) { return reader->position; }
int spool_reader_loss(const struct spool_reader *reader) {
  return reader->loss ? reader->loss : (int)reader->header->loss;
}

bool spool_reader_writer_lives(const struct spool_reader *reader) {
  // Where the file system has no locks, the process's number is all that there is to go by.
  if (!reader->header->locked) return !kill((pid_t)reader->header->pid, 0) || errno == EPERM;
  if (flock(reader->file, LOCK_EX | LOCK_NB)) return errno == EWOULDBLOCK;
  flock(reader->file, LOCK_UN);
  return false;
}

// The index, in the file, of the extent that holds this segment.
static size_t extent_of(const struct spool_reader *reader, uint64_t segment_number) {
  return reader->header->extent[segment_number % SEGMENT_LIMIT];
}

// NULL, with the loss noted, on failure. The program can write over the header, so that is not trusted.
static void *map_segment(struct spool_reader *reader, uint64_t number, size_t extent) {
  off_t offset = (off_t)(SPOOL_HEADER_BYTES + extent * SEGMENT_BYTES);
  bool is_in_file = lseek(reader->file, 0, SEEK_END) >= offset + SEGMENT_BYTES;
  if (!is_in_file || number >= reader->header->segments_read + SEGMENT_LIMIT) {
    reader->loss = EBADMSG;
    return NULL;
  }
  void *pages = mmap(NULL, SEGMENT_BYTES, PROT_READ, MAP_SHARED | MAP_POPULATE, reader->file, offset);
  if (pages != MAP_FAILED) return pages;
  reader->loss = errno;
  return NULL;
}

// Makes `segment` the one that holds the position. False if the writer has not begun it, or on failure.
static bool enter_segment(struct spool_reader *reader) {
  uint64_t number = reader->position / SEGMENT_BYTES;
  if (reader->segment && reader->segment_number == number) return true;
  if (number >= reader->header->segments_open) return false;
  size_t extent = extent_of(reader, number);
  bool is_kept = extent < EXTENTS_KEPT_MAPPED;
  void **mapping = &reader->mappings[is_kept ? extent : EXTENTS_KEPT_MAPPED];
  if (*mapping && !is_kept) {
    munmap(*mapping, SEGMENT_BYTES);
    *mapping = NULL;
  }
  if (!*mapping) *mapping = map_segment(reader, number, extent);
  reader->segment = *mapping;
  reader->segment_number = number;
  return reader->segment;
}

// Whether another thread has recorded something after this event. A full segment counts as a yes.
static bool others_are_waiting(const struct spool_reader *reader, const struct event *open) {
  const char *end = reader->segment + SEGMENT_BYTES;
  const char *record = (const char *)open;
  while (record + sizeof *open <= end) {
    struct record_head head = spool_head_at(record);
    if (!head.words) return false;
    if (record_is_event(head.type) && ((const struct event *)record)->thread != open->thread) return true;
    record += record_bytes(&head);
  }
  return true;
}

// Whether to stop waiting for the call at the reader's position. A result says what a release or a copy did
// wrong, so those are worth a longer wait. A construct has no result.
static bool has_waited_enough(struct spool_reader *reader, const struct event *open) {
  enum { CONSTRUCT_BACKLOG = 4, RESULT_BACKLOG = 128 }; // in segments
  const double longest_wait = 0.1;                      // seconds
  // The recorder corrects the range of a host free when the call returns. No GPU can hold that call up.
  if (!reader->recycling || open->head.type == EVENT_HOST_FREE) return false;
  if (reader->waiting_at != reader->position) {
    reader->waiting_at = reader->position;
    reader->waiting_since = clock_seconds();
  }
  uint64_t backlog = reader->header->segments_open - reader->segment_number;
  uint64_t longest_backlog = open->head.type == EVENT_CONSTRUCT ? CONSTRUCT_BACKLOG : RESULT_BACKLOG;
  if (backlog > longest_backlog) return true;
  return clock_seconds() - reader->waiting_since > longest_wait && others_are_waiting(reader, open);
}

// Goes past the call at the reader's position, which has not returned, or gives nothing while it is worth
// waiting for.
static struct record_span pass_slow_call(struct spool_reader *reader) {
  size_t offset = reader->position % SEGMENT_BYTES;
  if (!has_waited_enough(reader, (const struct event *)(reader->segment + offset)))
    return (struct record_span){0};
  size_t extent = extent_of(reader, reader->segment_number);
  struct record_span event =
      slow_calls_add(&reader->slow_calls, reader->header, reader->file, extent, offset);
  reader->position += event.bytes;
  return event;
}

// The finished records from the reader's position on, within its segment. `next` receives the last head that
// was looked at, which says why the span ends if it is empty.
static struct record_span find_finished(struct spool_reader *reader, bool to_the_end,
                                        struct record_head *next) {
  const char *start = reader->segment + reader->position % SEGMENT_BYTES;
  const char *end = reader->segment + SEGMENT_BYTES;
  const char *record = start;
  struct record_head head = {0};
  for (; record < end; record += record_bytes(&head)) {
    head = spool_head_at(record);
    if (head.type == RECORD_NONE || head.type == RECORD_UNWRITTEN) break;
    if (!head.words || head.words > (end - record) / RECORD_WORD) {
      reader->loss = EBADMSG; // the program wrote over its own recording
      break;
    }
    if ((head.flags & EVENT_IN_CALL) && !to_the_end) break;
  }
  *next = head;
  return (struct record_span){start, (size_t)(record - start)};
}

// Steps over space that a thread reserved before it was killed. Until the thread stores a length, that space
// is all zeros.
static void skip_unwritten(struct spool_reader *reader, struct record_head head) {
  size_t bytes = head.type == RECORD_UNWRITTEN && head.words ? record_bytes(&head) : RECORD_WORD;
  size_t room = SEGMENT_BYTES - reader->position % SEGMENT_BYTES;
  reader->position += bytes < room ? bytes : room;
}

// As spool_reader_next, in the spool's own version of the format.
static struct record_span read_next(struct spool_reader *reader, bool to_the_end) {
  while (!reader->loss && enter_segment(reader)) {
    if (!reader->recycling && reader->segment_number < reader->header->segments_read) {
      reader->loss = ESTALE; // the run's own reader has moved on, and the writer may be using it again
      break;
    }
    struct record_head next;
    struct record_span records = find_finished(reader, to_the_end, &next);
    // This comes after finding the records, so that a call's failure precedes what its thread did next.
    struct record_span outcome = slow_calls_next_outcome(&reader->slow_calls, reader->header, to_the_end);
    if (outcome.bytes) return outcome;
    if (!records.bytes && (next.flags & EVENT_IN_CALL) && !to_the_end && !reader->loss)
      return pass_slow_call(reader);
    reader->position += records.bytes;
    if (records.bytes || !to_the_end) return records;
    skip_unwritten(reader, next);
  }
  return slow_calls_next_outcome(&reader->slow_calls, reader->header, to_the_end);
}

struct record_span spool_reader_next(struct spool_reader *reader, bool to_the_end) {
  return migration_apply(&reader->migration, reader->version, read_next(reader, to_the_end));
}

void spool_reader_recycle(struct spool_reader *reader) {
  ASSERT(reader->recycling); // any other reader has mapped the header read-only
  reader->header->segments_read = reader->position / SEGMENT_BYTES;
}
