#include "inject/record/core/spool_writer.h"

#include "base/invariant.h"
#include "base/log.h"
#include "format/rank.h"
#include "format/spool.h"
#include "format/timing.h"
#include "inject/record/core/process.h"
#include "inject/record/core/spool_file.h"
#include "inject/record/core/thread.h"
#include "inject/record/loader/objects.h"

#include <errno.h>
#include <pthread.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/utsname.h>
#include <time.h>
#include <unistd.h>

enum { SPOOL_UNOPENED, SPOOL_OPEN, SPOOL_STOPPED };
enum { CACHE_LINE = 64 };

// With this many segments unread, a writer waits up to MOST_WAITS times for the reader to get on.
enum { LONGEST_BACKLOG = 192, MOST_WAITS = 250, WAIT_MICROSECONDS = 200 };

// The room in the file for one segment. When the reader has finished with a segment, its extent is used
// again.
struct extent {
  char *pages;
  uint16_t number;
};

// A forked child finds all of this zeroed, and so starts a spool of its own.
struct spool {
  _Alignas(CACHE_LINE) _Atomic uint64_t cursor; // bytes reserved, counted across all segments
  char rest_of_line[CACHE_LINE -
                    sizeof(uint64_t)]; // every thread writes the cursor, so it shares with nothing
  _Alignas(CACHE_LINE) _Atomic uint64_t segments_open;
  _Atomic int state;
  uint32_t generation;
  uint32_t event_bytes; // the size of an event, with its time if events have one
  _Atomic uint32_t counters_taken;
  _Atomic bool described[API_ID_LIMIT];
  _Atomic bool locked; // guards what follows
  struct spool_header *header;
  uint64_t segments_reused; // how many old segments have given up their extents
  uint64_t extent_count;
  uint64_t reader_stuck_at; // one more than the segments read when a wait for the reader last ran out; or 0
  size_t set_aside_count;
  struct spool_file file;
  char command[1024];
  char *segment[SEGMENT_LIMIT];           // never unmapped, so a reserved record can always be written
  struct extent set_aside[SEGMENT_LIMIT]; // read already, but pinned for a call that had not returned
};

static _Atomic(struct spool *) the_spool;
static uint32_t generations;
static _Atomic uint32_t thread_count;

static void sleep_microseconds(long time) { nanosleep(&(struct timespec){.tv_nsec = time * 1000}, NULL); }

// Opening files and sleeping are cancellation points, and a cancelled thread would keep the lock.
struct held_lock {
  int saved_errno, cancel_state;
};

static struct held_lock lock(struct spool *spool) {
  struct held_lock held = {.saved_errno = errno};
  pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &held.cancel_state);
  while (atomic_exchange(&spool->locked, true)) sleep_microseconds(20);
  return held;
}

static void unlock(struct spool *spool, struct held_lock held) {
  atomic_store(&spool->locked, false);
  pthread_setcancelstate(held.cancel_state, NULL);
  errno = held.saved_errno;
}

// Ends the recording for good. `cause` is an errno, from which the report tells why.
static void stop(struct spool *spool, int cause) {
  if (spool->state == SPOOL_OPEN) LOG("the recording stops, with errno %d", cause);
  if (spool->header) atomic_store(&spool->header->loss, (uint32_t)cause);
  atomic_store(&spool->state, SPOOL_STOPPED);
}

// Lets the reader catch up, unless it is stuck or gone.
static void wait_for_reader(struct spool *spool) {
  uint64_t read = atomic_load(&spool->header->segments_read);
  if (spool->segments_open - read < LONGEST_BACKLOG || spool->reader_stuck_at == read + 1) return;
  for (int i = 0; i < MOST_WAITS; i++) {
    sleep_microseconds(WAIT_MICROSECONDS);
    if (atomic_load(&spool->header->segments_read) != read) return;
  }
  spool->reader_stuck_at = read + 1;
}

// Finds an extent that the reader has finished with. One that it has pinned is set aside for later.
static bool take_used_extent(struct spool *spool, struct extent *extent) {
  const struct spool_header *header = spool->header;
  for (size_t i = 0; i < spool->set_aside_count; i++) {
    *extent = spool->set_aside[i];
    if (spool_is_pinned(header, extent->number)) continue;
    spool->set_aside_count--;
    spool->set_aside[i] = spool->set_aside[spool->set_aside_count];
    return true;
  }
  while (spool->segments_reused < atomic_load(&header->segments_read) &&
         spool->segments_reused < spool->segments_open) {
    size_t old = spool->segments_reused % SEGMENT_LIMIT;
    spool->segments_reused++;
    *extent = (struct extent){.pages = spool->segment[old], .number = header->extent[old] % SEGMENT_LIMIT};
    if (!spool_is_pinned(header, extent->number)) return true;
    spool->set_aside[spool->set_aside_count++] = *extent;
  }
  return false;
}

// Returns 0, or the errno of why the recording cannot go on. Needs the lock.
static int open_next_segment(struct spool *spool) {
  struct spool_header *header = spool->header;
  size_t next = spool->segments_open % SEGMENT_LIMIT;
  if (atomic_load(&process_control()->closed)) return EPIPE;
  wait_for_reader(spool);
  struct extent extent;
  if (take_used_extent(spool, &extent)) {
    memset(extent.pages, 0, SEGMENT_BYTES);
  } else {
    if (spool->extent_count == SEGMENT_LIMIT) return ENOBUFS;
    extent.pages = spool_file_add_extent(&spool->file, spool->extent_count);
    if (!extent.pages) return errno;
    extent.number = (uint16_t)spool->extent_count++;
  }
  spool->segment[next] = extent.pages;
  header->extent[next] = extent.number;
  uint64_t segments_open = atomic_fetch_add(&spool->segments_open, 1) + 1;
  atomic_store(&header->segments_open, segments_open);
  return 0;
}

// Opens all segments up to this one. False if the recording has stopped before it.
static __attribute__((noinline)) bool open_through(struct spool *spool, uint64_t segment) {
  struct held_lock held = lock(spool);
  while (spool->segments_open <= segment && spool->state != SPOOL_STOPPED) {
    int failure = open_next_segment(spool);
    if (failure) stop(spool, failure);
  }
  unlock(spool, held);
  return segment < spool->segments_open;
}

// A record's head is stored last and in one piece, so a reader that sees it also sees the rest.
static void store_head(void *record, struct record_head head) {
  uint64_t word;
  memcpy(&word, &head, sizeof word);
  atomic_store_explicit((_Atomic uint64_t *)record, word, memory_order_release);
}

// Claims `bytes` at `offset` with a head that only gives their length, so that a reader can step over them
// if this thread is killed. NULL if the recording has stopped.
static inline void *claim(struct spool *spool, uint64_t offset, size_t bytes, enum record_type type) {
  uint64_t segment = offset / SEGMENT_BYTES;
  if (segment >= atomic_load_explicit(&spool->segments_open, memory_order_acquire) &&
      !open_through(spool, segment))
    return NULL;
  char *record = spool->segment[segment % SEGMENT_LIMIT] + offset % SEGMENT_BYTES;
  store_head(record, (struct record_head){.type = (uint8_t)type, .words = (uint16_t)(bytes / RECORD_WORD)});
  atomic_signal_fence(memory_order_seq_cst);
  return record;
}

// Room for a record, or NULL if the recording has stopped. A record never straddles two segments: if the
// reserved bytes do, both parts become padding and it tries again.
static inline void *reserve(struct spool *spool, size_t bytes) {
  for (;;) {
    uint64_t offset = atomic_fetch_add(&spool->cursor, bytes);
    size_t room = SEGMENT_BYTES - offset % SEGMENT_BYTES;
    if (bytes <= room) return claim(spool, offset, bytes, RECORD_UNWRITTEN);
    if (!claim(spool, offset, room, RECORD_PADDING) ||
        !claim(spool, offset + room, bytes - room, RECORD_PADDING))
      return NULL;
  }
}

void spool_add_description(const struct description *description) {
  ASSERT_OR_RETURN(self.busy); // the caller has entered the spool
  void *record = reserve(the_spool, description_size(description));
  if (!record) return;
  struct record_head head = description_encode(description, record);
  if (head.type == DESCRIBE_STREAM || head.type == DESCRIBE_ACCESS) head.flags |= RECORD_SKIPPABLE;
  store_head(record, head);
}

uint32_t spool_thread_number(void) {
  if (!self.id) self.id = atomic_fetch_add(&thread_count, 1) + 1;
  return self.id;
}

static struct spool_ticket add_event(struct spool *spool, struct event *event) {
  size_t bytes = spool->event_bytes;
  struct event *record = reserve(spool, bytes);
  if (!record) return (struct spool_ticket){0};
  if (bytes > sizeof *event) ((struct timed_event *)record)->time = timing_now();
  record->thread = spool_thread_number();
  record->stack = event->stack;
  record->body = event->body;
  event->head.words = (uint16_t)(bytes / RECORD_WORD);
  store_head(record, event->head);
  __builtin_prefetch((char *)record + 3L * CACHE_LINE, 1); // these lines are in the reader's cache
  return (struct spool_ticket){record, spool->generation};
}

bool spool_count_launch(uint16_t api) {
  struct launch_count *count = launch_count_of(self.counter, api);
  if (!launch_count_has_room(count) || self.counter_generation != the_spool->generation) return false;
  launch_count_add(count);
  return true;
}

// Turns the thread's counts of launches into events.
static void record_counted_launches(struct spool *spool, struct launch_counter *counter) {
  for (struct launch_count *count = counter->counts; count < counter->counts + COUNTS_IN_A_COUNTER; count++) {
    if (!count->launches) continue;
    add_event(spool, &(struct event){.head = {.type = EVENT_WORK, .api = count->api},
                                     .work.launches = count->launches});
    atomic_store_explicit(&count->launches, 0, memory_order_relaxed);
  }
}

// Gives this call one of the thread's counts, if there is one to spare, so that its next launches need no
// events.
static void count_from_now_on(struct spool *spool, uint16_t api) {
  if (self.counter_generation != spool->generation) {
    uint32_t index = spool->counters_taken++;
    self.counter = index < LAUNCH_COUNTER_COUNT ? &spool->header->counters[index] : NULL;
    self.counter_generation = spool->generation;
  }
  if (launch_count_of(self.counter, api)) return;
  struct launch_count *spare = launch_count_of(self.counter, 0);
  if (spare) spare->api = api;
}

void spool_record_counted_launches(void) {
  struct spool *spool = the_spool;
  if (self.counter && self.counter_generation == spool->generation)
    record_counted_launches(spool, self.counter);
}

struct spool_ticket spool_add_event(struct event *event) {
  struct spool *spool = the_spool;
  spool_record_counted_launches();
  if (event->head.type == EVENT_WORK && !event->work.graph && !(event->head.flags & EVENT_NESTED))
    count_from_now_on(spool, event->head.api);
  return add_event(spool, event);
}

struct event *spool_open_event(struct spool_ticket ticket) {
  return ticket.event && ticket.generation == the_spool->generation ? ticket.event : NULL;
}

void spool_finish_event(struct spool_ticket ticket, uint16_t result) {
  struct event *event = spool_open_event(ticket);
  if (!event) return;
  struct record_head head = event->head;
  head.flags &= (uint8_t)~EVENT_IN_CALL;
  head.result = result;
  store_head(event, head);
}

void spool_describe_api(uint16_t id, const char *name, const char *runtime, const char *type,
                        const void *real) {
  _Atomic bool *described = &the_spool->described[id];
  if (atomic_load_explicit(described, memory_order_acquire)) return;
  char provider[256];
  objects_file_name_at(real, provider, sizeof provider);
  struct api_description api = {
      .number = id, .name = name, .runtime = runtime, .handle_type = type, .provider = provider};
  spool_add_description(DESCRIPTION(&api));
  atomic_store(described, true);
}

static void describe_process(const struct spool *spool, uint32_t options) {
  uint64_t flags = 0;
  if (spool->generation > 1) flags |= PROCESS_INHERITS; // it was forked from a process that had a spool
  if (options & RUN_ALL_API_ERRORS) flags |= PROCESS_ALL_API_ERRORS;
  if (options & RUN_KERNELS) flags |= PROCESS_CHECKS_KERNELS;
  if (options & RUN_PRETEND_DEVICE) flags |= PROCESS_PRETENDS_DEVICE;
  if (options & RUN_TIMED) flags |= PROCESS_IS_TIMED;
  if (options & RUN_PROFILE) flags |= PROCESS_IS_PROFILED;
  struct rank rank = rank_of_environment();
  struct utsname machine = {0};
  uname(&machine);
  struct process_description process = {.pid = (uint64_t)getpid(),
                                        .parent_pid = (uint64_t)getppid(),
                                        .flags = flags,
                                        .rank = rank.number,
                                        .rank_count = rank.count,
                                        .command = spool->command,
                                        .host = machine.nodename};
  spool_add_description(DESCRIPTION(&process));
}

// The process's one struct spool, which the first thread to need it maps. NULL if there is no memory.
static struct spool *map_spool(void) {
  struct spool *existing = the_spool;
  if (existing) return existing;
  struct spool *spool = thread_map_pages(sizeof *spool);
  if (!spool) return NULL;
  return atomic_compare_exchange_strong(&the_spool, &existing, spool) ? spool : existing;
}

// Creates the spool's file, or notes that this process goes unrecorded. Needs the lock.
static bool create_file(struct spool *spool, struct control *control) {
  madvise(spool, sizeof *spool, MADV_WIPEONFORK); // for forks that bypass pthread_atfork
  process_read_command(spool->command, sizeof spool->command);
  if (control->closed)
    errno = EPIPE;
  else
    spool->header = spool_file_create(&spool->file);
  if (spool->header) {
    LOG("starts its recording");
    return true;
  }
  LOG("cannot start its recording, with errno %d", errno);
  control_add_gap(control, GAP_NOT_RECORDED, spool->command, errno);
  atomic_fetch_add(&control->unrecorded, 1);
  return false;
}

// Afterwards the spool is open or stopped. NULL if there is no memory for it.
static __attribute__((noinline)) struct spool *open_spool(void) {
  struct control *control = process_control();
  ASSERT_OR_RETURN(control, NULL);
  struct spool *spool = map_spool();
  if (!spool) return NULL;
  struct held_lock held = lock(spool);
  bool created = false;
  if (spool->state == SPOOL_UNOPENED) {
    created = !process_has_stopped_checking() && create_file(spool, control);
    spool->generation = ++generations;
    spool->event_bytes = control->options & RUN_TIMED ? sizeof(struct timed_event) : sizeof(struct event);
    spool->state = created ? SPOOL_OPEN : SPOOL_STOPPED;
  }
  unlock(spool, held);
  if (created) describe_process(spool, control->options);
  return spool;
}

bool spool_enter(void) {
  struct spool *spool = the_spool;
  if (self.busy) { // a signal handler interrupted us, and its event has no right position in the order
    spool_stop(EINTR);
    return false;
  }
  self.busy = true;
  if (!spool || spool->state == SPOOL_UNOPENED) spool = open_spool();
  self.busy = spool && spool->state == SPOOL_OPEN;
  return self.busy;
}

void spool_stop(int cause) {
  if (the_spool) stop(the_spool, cause);
}

void spool_leave(void) { self.busy = false; }

uint32_t spool_generation(void) { return the_spool->generation; }

void spool_set_ending(enum ending ending, int code) {
  struct spool_header *header = the_spool ? the_spool->header : NULL;
  if (!header || header->pid != (uint32_t)getpid()) return; // a vfork child sees its parent's spool
  atomic_store(&header->code, (uint32_t)code & 0xff);
  atomic_store(&header->ending, ending);
}

// Giving the pages back zeroes them, so the child's first event opens a spool of its own.
void spool_forget_after_fork(void) {
  self.counter = NULL;
  if (the_spool) madvise(the_spool, sizeof *the_spool, MADV_DONTNEED);
}
