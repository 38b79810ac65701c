#include "format/slow_calls.h"

#include "base/invariant.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum { MOST_SLOW_CALLS = 1024 };

static size_t page_bytes(void) { return (size_t)sysconf(_SC_PAGESIZE); }

// An event may begin at the end of one page and go on in the next.
static size_t mapped_bytes(void) { return 2 * page_bytes(); }

static struct record_span span_of(const struct timed_event *event) {
  return (struct record_span){event, record_bytes(&event->event.head)};
}

struct record_span slow_calls_add(struct slow_calls *calls, struct spool_header *header, int file,
                                  size_t extent, size_t offset) {
  if (calls->open.count == MOST_SLOW_CALLS || extent >= SEGMENT_LIMIT) return (struct record_span){0};
  size_t in_file = SPOOL_HEADER_BYTES + extent * SEGMENT_BYTES + offset;
  size_t in_page = in_file % page_bytes();
  char *page = mmap(NULL, mapped_bytes(), PROT_READ, MAP_SHARED, file, (off_t)(in_file - in_page));
  if (page == MAP_FAILED) return (struct record_span){0};
  struct slow_call call = {.extent = extent, .page = page, .record = page + in_page};
  struct record_head head = spool_head_at(call.record);
  size_t bytes = record_bytes(&head);
  bool is_whole =
      bytes >= sizeof call.event.event && bytes <= sizeof call.event && bytes <= SEGMENT_BYTES - offset;
  if (!is_whole || !(head.flags & EVENT_IN_CALL)) { // it may have returned just now
    munmap(page, mapped_bytes());
    return (struct record_span){0};
  }

  // It is passed on as if the call had succeeded.
  memcpy(&call.event, call.record, bytes);
  head.flags &= (uint8_t)~EVENT_IN_CALL;
  head.result = 0;
  call.event.event.head = head;
  *LIST_ADD(calls->open) = call;
  spool_pin(header, extent, true);
  calls->latest = call.event;
  return span_of(&calls->latest);
}

// Forgets the call, and lets the writer have its segment unless another call is open in it.
static void close_call(struct slow_calls *calls, struct spool_header *header, size_t index) {
  ASSERT(index < calls->open.count);
  struct slow_call *call = &calls->open.items[index];
  size_t extent = call->extent;
  munmap(call->page, mapped_bytes());
  calls->open.count--;
  memmove(call, call + 1, (calls->open.count - index) * sizeof *call);
  LIST_EACH (other, calls->open)
    if (other->extent == extent) return;
  spool_pin(header, extent, false);
}

// What the call did is on record already. So this event does nothing: it is a copy of no bytes that failed,
// or an empty construct that did not return.
static struct timed_event outcome_of(const struct slow_call *call, struct record_head now) {
  const struct event *first = &call->event.event;
  struct record_head head = first->head;
  head.type = now.result ? EVENT_TRANSFER : EVENT_CONSTRUCT;
  head.flags = now.flags | EVENT_CONTINUED;
  head.result = now.result;
  return (struct timed_event){{.head = head, .thread = first->thread, .stack = first->stack},
                              call->event.time};
}

struct record_span slow_calls_next_outcome(struct slow_calls *calls, struct spool_header *header,
                                           bool to_the_end) {
  for (size_t i = 0; i < calls->open.count;) {
    struct record_head now = spool_head_at(calls->open.items[i].record);
    bool has_returned = !(now.flags & EVENT_IN_CALL);
    if (!has_returned && !to_the_end) {
      i++;
      continue;
    }
    calls->latest = outcome_of(&calls->open.items[i], now);
    close_call(calls, header, i);
    if (!has_returned || now.result) return span_of(&calls->latest);
  }
  return (struct record_span){0};
}

void slow_calls_free(struct slow_calls *calls) {
  LIST_EACH (call, calls->open) munmap(call->page, mapped_bytes());
  free(calls->open.items);
}
