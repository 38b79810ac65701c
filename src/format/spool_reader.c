#include "format/spool_reader.h"

#include "base/clock.h"
#include "base/memory.h"
#include "format/slow_calls.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <unistd.h>

struct spool_reader {
  int file, loss;
  bool recycling;
  struct spool_header *header;
  uint64_t position;
  const char *segment; // the one that holds `position`, or NULL
  uint64_t segment_number;
  LIST(void *) places; // mapped on first use
  uint64_t waiting_at; // the position of the last call that had not returned when it was reached
  double waiting_since;
  struct slow_calls slow_calls;
};

struct spool_reader *spool_reader_open(const char *path, uint64_t position, bool recycling,
                                       struct error *error) {
  int file = open(path, (recycling ? O_RDWR : O_RDONLY) | O_CLOEXEC);
  struct spool_header *header = MAP_FAILED;
  if (file >= 0) errno = EBADMSG;
  if (file >= 0 && lseek(file, 0, SEEK_END) >= SPOOL_HEADER_BYTES)
    header = mmap(NULL, SPOOL_HEADER_BYTES, PROT_READ | (recycling ? PROT_WRITE : 0), MAP_SHARED, file, 0);
  if (header != MAP_FAILED && !memcmp(header->magic, SPOOL_MAGIC, MAGIC_BYTES) &&
      header->version == FORMAT_VERSION) {
    struct spool_reader *reader = NEW(struct spool_reader);
    *reader =
        (struct spool_reader){.file = file, .recycling = recycling, .header = header, .position = position};
    return reader;
  }
  error_set(error, "cannot read %s: %s", path, errno == EBADMSG ? "it is not a spool" : strerror(errno));
  if (header != MAP_FAILED) munmap(header, SPOOL_HEADER_BYTES);
  if (file >= 0) close(file);
  return NULL;
}

void spool_reader_close(struct spool_reader *reader) {
  LIST_EACH (place, reader->places)
    if (*place) munmap(*place, SEGMENT_BYTES);
  free(reader->places.items);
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
  if (!reader->header->locked) return !kill((pid_t)reader->header->pid, 0) || errno == EPERM;
  if (flock(reader->file, LOCK_EX | LOCK_NB)) return errno == EWOULDBLOCK;
  flock(reader->file, LOCK_UN);
  return false;
}

static bool enter_segment(struct spool_reader *reader) {
  uint64_t number = reader->position / SEGMENT_BYTES;
  if (reader->segment && reader->segment_number == number) return true;
  if (number >= reader->header->segments_open) return false;
  size_t place = reader->header->place[number % SEGMENT_LIMIT];
  // A backlog can be gigabytes, and what stays mapped counts as our memory.
  enum { PLACES_KEPT = 256 };
  while (reader->places.count <= PLACES_KEPT) (void)LIST_ADD(reader->places);
  void **mapped = &reader->places.items[place < PLACES_KEPT ? place : PLACES_KEPT];
  if (*mapped && place >= PLACES_KEPT) munmap(*mapped, SEGMENT_BYTES), *mapped = NULL;
  if (!*mapped) {
    off_t offset = (off_t)(SPOOL_HEADER_BYTES + place * SEGMENT_BYTES);
    void *pages = MAP_FAILED;
    errno = EBADMSG;
    if (lseek(reader->file, 0, SEEK_END) >= offset + SEGMENT_BYTES &&
        number < reader->header->segments_read + SEGMENT_LIMIT)
      pages = mmap(NULL, SEGMENT_BYTES, PROT_READ, MAP_SHARED | MAP_POPULATE, reader->file, offset);
    if (pages == MAP_FAILED) reader->loss = errno;
    *mapped = pages == MAP_FAILED ? NULL : pages;
  }
  reader->segment = *mapped;
  reader->segment_number = number;
  return reader->segment;
}

// Whether another thread has recorded something after the reader's position, in its segment.
static bool others_are_waiting(const struct spool_reader *reader, const struct event *open) {
  const char *end = reader->segment + SEGMENT_BYTES;
  for (const char *at = (const char *)open; at + sizeof *open <= end;) {
    struct record_head head = spool_head_at(at);
    if (!head.words) return false;
    if (head.type < EVENT_TYPE_LIMIT && ((const struct event *)at)->thread != open->thread) return true;
    at += (size_t)head.words * RECORD_WORD;
  }
  return true;
}

// Whether to stop waiting for the call at the reader's position. A result says what a release or a copy did
// wrong, so those are worth a longer wait. A construct has none.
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
  if (backlog > (open->head.type == EVENT_CONSTRUCT ? CONSTRUCT_BACKLOG : RESULT_BACKLOG)) return true;
  return clock_seconds() - reader->waiting_since > longest_wait && others_are_waiting(reader, open);
}

static struct record_span pass_slow_call(struct spool_reader *reader) {
  size_t offset = reader->position % SEGMENT_BYTES;
  if (!has_waited_enough(reader, (const struct event *)(reader->segment + offset)))
    return (struct record_span){0};
  size_t place = reader->header->place[reader->segment_number % SEGMENT_LIMIT];
  struct record_span event = slow_calls_add(&reader->slow_calls, reader->header, reader->file, place, offset);
  reader->position += event.bytes;
  return event;
}

struct record_span spool_reader_next(struct spool_reader *reader, bool to_the_end) {
  while (!reader->loss && enter_segment(reader)) {
    if (!reader->recycling && reader->segment_number < reader->header->segments_read) {
      reader->loss = ESTALE; // the run's own reader has moved on, and the writer may be using it again
      break;
    }
    const char *start = reader->segment + reader->position % SEGMENT_BYTES, *at = start;
    const char *end = reader->segment + SEGMENT_BYTES;
    struct record_head head = {0};
    for (; at < end; at += (size_t)head.words * RECORD_WORD) {
      head = spool_head_at(at);
      if (head.type == RECORD_NONE || head.type == RECORD_UNWRITTEN) break;
      if (!head.words || head.words > (end - at) / RECORD_WORD) {
        reader->loss = EBADMSG; // the program wrote over its own recording
        break;
      }
      if ((head.flags & EVENT_IN_CALL) && !to_the_end) break;
    }
    // This comes after finding the records, so that a call's failure precedes what its thread did next.
    struct record_span outcome = slow_calls_next_outcome(&reader->slow_calls, reader->header, to_the_end);
    if (outcome.bytes) return outcome;
    if (at == start && (head.flags & EVENT_IN_CALL) && !to_the_end && !reader->loss)
      return pass_slow_call(reader);
    reader->position += (size_t)(at - start);
    if (at > start || !to_the_end) return (struct record_span){start, (size_t)(at - start)};
    // A thread was killed after reserving this space. Until it stores a length, the space is all zeros.
    size_t skip =
        head.type == RECORD_UNWRITTEN && head.words ? (size_t)head.words * RECORD_WORD : RECORD_WORD;
    reader->position += skip < (size_t)(end - at) ? skip : (size_t)(end - at);
  }
  return slow_calls_next_outcome(&reader->slow_calls, reader->header, to_the_end);
}

void spool_reader_recycle(struct spool_reader *reader) {
  reader->header->segments_read = reader->position / SEGMENT_BYTES;
}
