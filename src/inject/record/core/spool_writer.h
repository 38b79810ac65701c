// Appends records to this process's spool (format/spool.h), from any thread.
//
// The spool is created at the first event, and again in a forked child. No descriptor stays open. If the
// spool cannot grow, the recording stops for good and the program goes on. Nothing here changes errno.
#pragma once

#include "format/description.h"
#include "format/event.h"

enum { API_ID_LIMIT = 4096 };

// Names an event that is still marked EVENT_IN_CALL. All zero if it was not recorded.
struct spool_ticket {
  struct event *event;
  uint32_t generation;
};

// The functions down to spool_leave may be called only after spool_enter returned true.
bool spool_enter(void);
// Differs between a parent and its forked child, so that caches of what the spool holds can be dropped.
uint32_t spool_generation(void);
uint32_t spool_thread_number(void); // from 1
struct spool_ticket spool_add_event(struct event *event);
// Those of this thread, so that they come before what it records next. Every event does this.
void spool_record_counted_launches(void);
void spool_add_description(const struct description *description);
// Describes the call unless this spool already has it. `real` is the function that it stands for.
void spool_describe_api(uint16_t id, const char *name, const char *runtime, const char *type,
                        const void *real);
void spool_leave(void);

// Counts a launch, if this thread has a count for this call. Otherwise it needs an event.
bool spool_count_launch(uint16_t api);

// NULL if the event is not in this process's spool. It may be changed until it is finished.
struct event *spool_open_event(struct spool_ticket ticket);
void spool_finish_event(struct spool_ticket ticket, uint16_t result);

// Stops the recording, because an event cannot be recorded. `cause` is an errno.
void spool_stop(int cause);

// Safe in a vfork child, where it does nothing.
void spool_set_ending(enum ending ending, int code);
void spool_forget_after_fork(void);
