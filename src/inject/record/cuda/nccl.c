// NCCL's communicators, whose handles may come after the calls that make them have returned.
//
// In a group, or on a non-blocking communicator, ncclCommSplit and ncclCommShrink leave NULL in the program's
// variable, and NCCL fills it in when the set-up ends. Such a communicator is recorded at once under a
// placeholder. The variable is read when NCCL tells the program that the set-up has ended.
#include "inject/record/core/call.h"
#include "inject/record/core/handlers.h"
#include "inject/record/core/own_memory.h"
#include "inject/record/core/thread.h"
#include "inject/record/cuda/libraries.h"
#include "runtimes/cuda/cuda_abi.h"

#include <stdatomic.h>
#include <unistd.h>

enum { MOST_AWAITED = 256 };
enum { SLOT_FREE, SLOT_IN_USE, SLOT_WAITING };

// A communicator whose handle has not come yet.
//
// A thread owns a slot while it is SLOT_IN_USE, so no thread ever waits for another.
struct awaited {
  _Atomic int state;
  pid_t pid;
  const struct api *api;
  void *real;
  uint64_t placeholder, parent;
  uintptr_t variable;          // the program's, which NCCL will fill in
  const struct thread *thread; // that made the call
};

static struct awaited awaited[MOST_AWAITED];
static _Atomic size_t awaited_count;
static _Atomic uint64_t placeholder_count;

static bool take(struct awaited *slot, int state) {
  return slot->state == state && atomic_compare_exchange_strong(&slot->state, &state, SLOT_IN_USE);
}

// Records the communicator under a placeholder, and remembers where its handle will appear. With no slot to
// spare the handle stays unknown, which the analysis allows for.
static void await_handle(struct call *call, uint64_t parent) {
  uint64_t placeholder = PLACEHOLDER_HANDLE_BIT | ++placeholder_count;
  call_record(call, EVENT_ACQUIRE,
              &(struct event){.acquire = {.handle = placeholder, .variable = call_destination(call)}});
  for (struct awaited *slot = awaited; slot < awaited + MOST_AWAITED; slot++) {
    if (!take(slot, SLOT_FREE)) continue;
    slot->api = call->api;
    slot->real = call->real;
    slot->placeholder = placeholder;
    slot->parent = parent;
    slot->variable = call_destination(call);
    slot->thread = &self;
    slot->pid = getpid();
    awaited_count++;
    slot->state = SLOT_WAITING;
    return;
  }
}

// What a call has shown of the set-ups that are under way.
struct progress {
  uint64_t communicator; // that the program passed to it; 0 for the end of this thread's group
  bool has_ended, has_failed;
};

// Records the awaited handle if this progress shows that it has come, or never will. Returns true if the wait
// is over. The variable may be gone by now, if the program itself watched it change.
static bool try_to_deliver(const struct awaited *slot, struct progress progress) {
  bool is_group_end = !progress.communicator;
  bool is_its_setup = is_group_end ? slot->thread == &self : slot->parent == progress.communicator;
  if (is_its_setup && !progress.has_ended) return false;
  if (!is_its_setup && is_group_end) return false;

  // A call on any other communicator matters only if that is the awaited one itself.
  uint64_t handle = own_memory_word(slot->variable);
  if (!is_its_setup && handle != progress.communicator) return false;
  if (!handle && !progress.has_failed) return false; // an outer group is still open

  struct call creator = {.api = slot->api, .real = slot->real, .flags = EVENT_CONTINUED};
  struct event event = {.late_handle = {.handle = handle, .placeholder = slot->placeholder}};
  call_record(&creator, EVENT_LATE_HANDLE, &event);
  return true;
}

static void deliver_handles(struct progress progress) {
  for (struct awaited *slot = awaited; awaited_count && slot < awaited + MOST_AWAITED; slot++) {
    if (!take(slot, SLOT_WAITING)) continue;
    bool is_inherited = slot->pid != getpid(); // a forked child will never see it delivered
    if (is_inherited || try_to_deliver(slot, progress)) {
      awaited_count--;
      slot->state = SLOT_FREE;
    } else {
      slot->state = SLOT_WAITING;
    }
  }
}

static struct progress progress_of(uint64_t communicator, uint16_t status) {
  bool has_ended = status != ABI_NCCL_IN_PROGRESS;
  return (struct progress){
      .communicator = communicator, .has_ended = has_ended, .has_failed = has_ended && status};
}

// A non-blocking communicator exists as soon as its set-up is in progress.
static bool failed(struct call *call, uint64_t result) {
  return call_status(call, result) != ABI_NCCL_IN_PROGRESS && call_failed(call, result, 0);
}

// Records the new communicator, and returns true, if NCCL has stored its handle already.
static bool record_if_stored(struct call *call) {
  struct event event = {
      .acquire = {.handle = CALL_OPERAND(call, handle), .variable = call_destination(call)}};
  if (event.acquire.handle) call_record(call, EVENT_ACQUIRE, &event);
  return event.acquire.handle;
}

uint64_t on_communicator(struct call *call) {
  uint64_t result = call_real(call);
  if (!failed(call, result)) record_if_stored(call);
  return result;
}

// A rank that gives no colour takes part in the split, but gets no communicator.
uint64_t on_child_communicator(struct call *call) {
  uint64_t result = call_real(call);
  if (failed(call, result) || record_if_stored(call)) return result;
  bool has_colour = (int)CALL_OPERAND(call, flags) != ABI_NCCL_NO_COLOUR;
  if (has_colour) await_handle(call, CALL_OPERAND(call, parent));
  return result;
}

// A group launches the program's collectives, which count as its own work and not as a part of this call.
uint64_t on_nccl_group_end(struct call *call) {
  call_abandon();
  uint64_t result = libraries_end_group(call);
  deliver_handles(progress_of(0, call_status(call, result)));
  return result;
}

uint64_t on_communicator_poll(struct call *call) {
  uint64_t result = call_real(call);
  if (!call_status(call, result))
    deliver_handles(progress_of(CALL_OPERAND(call, handle), (uint16_t)CALL_OPERAND(call, answer)));
  return result;
}

// The communicator may itself be awaited, so its handle is delivered before its release is recorded.
uint64_t on_communicator_release(struct call *call) {
  struct event event = {.head.flags = EVENT_IN_CALL, .release.handle = CALL_OPERAND(call, handle)};
  if (event.release.handle) deliver_handles((struct progress){.communicator = event.release.handle});
  struct spool_ticket ticket = call_record(call, EVENT_RELEASE, &event);
  uint64_t result = call_real(call);
  uint16_t status = call_status(call, result);
  spool_finish_event(ticket, status == ABI_NCCL_IN_PROGRESS ? 0 : status);
  // A child that its parent has not delivered by now will never come.
  if (event.release.handle)
    deliver_handles((struct progress){event.release.handle, .has_ended = true, .has_failed = true});
  return result;
}
