#include "inject/record/core/spool_writer.h"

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
enum { PATIENT_BACKLOG = 192, PATIENCE_MS = 50, CACHE_LINE = 64 };

// A segment's place in the file, and its pages.
struct place {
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
  uint32_t event_bytes;
  _Atomic uint32_t counters_taken;
  _Atomic bool described[API_ID_LIMIT];
  _Atomic bool locked; // guards what follows
  struct spool_header *header;
  uint64_t segments_reused, places, reader_stuck_at;
  size_t set_aside_count;
  struct spool_file file;
  char command[1024];
  char *segment[SEGMENT_LIMIT];          // never unmapped, so a reserved record can always be written
  struct place set_aside[SEGMENT_LIMIT]; // read already, but pinned for a call that had not returned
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

static void stop(struct spool *spool, int cause) {
  if (spool->header) atomic_store(&spool->header->loss, (uint32_t)cause);
  atomic_store(&spool->state, SPOOL_STOPPED);
}

// Lets the reader catch up, unless it is stuck or gone.
static void wait_for_reader(struct spool *spool) {
  uint64_t read = atomic_load(&spool->header->segments_read);
  if (spool->segments_open - read < PATIENT_BACKLOG || spool->reader_stuck_at == read + 1) return;
  for (int i = 0; i < PATIENCE_MS * 5; i++) {
    sleep_microseconds(200);
    if (atomic_load(&spool->header->segments_read) != read) return;
  }
  spool->reader_stuck_at = read + 1;
}

// Finds a place that the reader is finished with.
static bool take_used_place(struct spool *spool, struct place *place) {
  const struct spool_header *header = spool->header;
  for (size_t i = 0; i < spool->set_aside_count; i++) {
    *place = spool->set_aside[i];
    if (spool_is_pinned(header, place->number)) continue;
    spool->set_aside[i] = spool->set_aside[--spool->set_aside_count];
    return true;
  }
  while (spool->segments_reused < atomic_load(&header->segments_read) &&
         spool->segments_reused < spool->segments_open) {
    size_t old = spool->segments_reused++ % SEGMENT_LIMIT;
    *place = (struct place){spool->segment[old], header->place[old] % SEGMENT_LIMIT};
    if (!spool_is_pinned(header, place->number)) return true;
    spool->set_aside[spool->set_aside_count++] = *place;
  }
  return false;
}

static bool open_next_segment(struct spool *spool) {
  struct spool_header *header = spool->header;
  size_t next = spool->segments_open % SEGMENT_LIMIT;
  errno = EPIPE;
  if (atomic_load(&process_control()->closed)) return false;
  wait_for_reader(spool);
  struct place place;
  if (take_used_place(spool, &place)) {
    memset(place.pages, 0, SEGMENT_BYTES);
  } else {
    errno = ENOBUFS;
    place.pages = spool->places < SEGMENT_LIMIT ? spool_file_add_place(&spool->file, spool->places) : NULL;
    if (!place.pages) return false;
    place.number = (uint16_t)spool->places++;
  }
  spool->segment[next] = place.pages;
  header->place[next] = place.number;
  atomic_store(&header->segments_open, atomic_fetch_add(&spool->segments_open, 1) + 1);
  return true;
}

static __attribute__((noinline)) bool open_through(struct spool *spool, uint64_t segment) {
  struct held_lock held = lock(spool);
  while (spool->segments_open <= segment && spool->state != SPOOL_STOPPED)
    if (!open_next_segment(spool)) stop(spool, errno);
  unlock(spool, held);
  return segment < spool->segments_open;
}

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
  void *record = reserve(the_spool, description_size(description));
  if (record) store_head(record, description_encode(description, record));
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
  __builtin_prefetch((char *)record + 3L * CACHE_LINE, 1); // the reader had it last
  return (struct spool_ticket){record, spool->generation};
}

bool spool_count_launch(uint16_t api) {
  struct launch_count *count = launch_count_of(self.counter, api);
  if (!launch_count_has_room(count) || self.counter_generation != the_spool->generation) return false;
  launch_count_add(count);
  return true;
}

static void record_counted_launches(struct spool *spool, struct launch_counter *counter) {
  for (struct launch_count *count = counter->counts; count < counter->counts + COUNTS_IN_A_COUNTER; count++) {
    if (!count->launches) continue;
    add_event(spool, &(struct event){.head = {.type = EVENT_WORK, .api = count->api},
                                     .work.launches = count->launches});
    atomic_store_explicit(&count->launches, 0, memory_order_relaxed);
  }
}

static void count_from_now_on(struct spool *spool, uint16_t api) {
  if (self.counter_generation != spool->generation) {
    uint32_t index = spool->counters_taken++;
    self.counter = index < LAUNCH_COUNTER_COUNT ? &spool->header->counters[index] : NULL;
    self.counter_generation = spool->generation;
  }
  struct launch_count *spare = launch_count_of(self.counter, api) ? NULL : launch_count_of(self.counter, 0);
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
  uint64_t flags = (spool->generation > 1 ? PROCESS_INHERITS : 0) |
                   (options & RUN_ALL_API_ERRORS ? PROCESS_ALL_API_ERRORS : 0) |
                   (options & RUN_KERNELS ? PROCESS_CHECKS_KERNELS : 0) |
                   (options & RUN_PRETEND_DEVICE ? PROCESS_PRETENDS_DEVICE : 0) |
                   (options & RUN_TIMED ? PROCESS_IS_TIMED : 0) |
                   (options & RUN_PROFILE ? PROCESS_IS_PROFILED : 0);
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

static __attribute__((noinline)) struct spool *open_spool(void) {
  struct control *control = process_control();
  struct spool *spool = the_spool, *none = NULL;
  if (!spool) {
    spool = thread_map_pages(sizeof *spool);
    if (!spool) return NULL;
    if (!atomic_compare_exchange_strong(&the_spool, &none, spool)) spool = none;
  }
  struct held_lock held = lock(spool);
  bool created = false;
  if (spool->state == SPOOL_UNOPENED && process_has_stopped_checking()) spool->state = SPOOL_STOPPED;
  if (spool->state == SPOOL_UNOPENED) {
    madvise(spool, sizeof *spool, MADV_WIPEONFORK); // for forks that bypass pthread_atfork
    process_read_command(spool->command, sizeof spool->command);
    errno = EPIPE;
    if (!control->closed) spool->header = spool_file_create(&spool->file);
    created = spool->header;
    if (!created) {
      control_add_gap(control, GAP_NOT_RECORDED, spool->command, errno);
      atomic_fetch_add(&control->unrecorded, 1);
    }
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
  if (self.busy) { // a signal handler interrupted us, and its event cannot be placed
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
  if (!header || header->pid != (uint32_t)getpid()) return;
  atomic_store(&header->code, (uint32_t)code & 0xff);
  atomic_store(&header->ending, ending);
}

void spool_forget_after_fork(void) {
  self.counter = NULL;
  if (the_spool) madvise(the_spool, sizeof *the_spool, MADV_DONTNEED);
}
