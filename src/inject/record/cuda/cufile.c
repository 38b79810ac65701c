// cuFile's calls. They differ from CUDA's in what they return: a status, a count of bytes, or nothing.
#include "inject/record/core/call.h"
#include "inject/record/core/handlers.h"
#include "inject/record/cuda/checker.h"
#include "inject/record/cuda/file_watch.h"
#include "inject/record/cuda/startup.h"
#include "inject/record/loader/binding.h"
#include "inject/record/offload/host_memory.h"
#include "runtimes/cufile/cufile_abi.h"

#include <errno.h>
#include <stdatomic.h>

// cuFile's driver has no handle, and the default stream's is NULL, so both go by a fixed one.
static uint64_t handle_of(const struct call *call) {
  uint64_t handle = CALL_OPERAND(call, handle);
  return handle ? handle : CUFILE_NAMELESS;
}

// Records whether cuFile falls back to copies through host memory. Any call may be the one that opens its
// driver, so this is asked after the first that succeeds.
static void note_mode(const struct call *call) {
  static _Atomic(void *) cache;
  static _Atomic bool asked;
  if (atomic_exchange(&asked, true)) return;
  int saved = errno;
  int (*get)(struct abi_cufile_properties *) =
      binding_sibling(call->real, &cache, "cuFileDriverGetProperties");
  struct abi_cufile_properties properties = {0};
  if (get && !get(&properties) && !properties.direct_filesystems)
    startup_record_step(&call->frame->return_address, START_CUFILE_FALLS_BACK, 0, 0, call->real);
  errno = saved;
}

// Records the acquisition or its failure, and returns whether it succeeded. A failure keeps what the call was
// given, which may explain it.
static bool record_acquisition(struct call *call, uint64_t result, struct acquire_event acquired) {
  uint16_t status = call_status(call, result);
  acquired.context = CUFILE_CONTEXT;
  if (status) {
    struct failure_event failure = {.buffer = acquired.handle,
                                    .bytes = acquired.bytes,
                                    .context = CUFILE_CONTEXT,
                                    .descriptor_plus_one = acquired.descriptor_plus_one};
    call_record(call, EVENT_FAILURE, &(struct event){.head.result = status, .failure = failure});
    return false;
  }
  call_record(call, EVENT_ACQUIRE, &(struct event){.acquire = acquired});
  note_mode(call);
  return true;
}

uint64_t on_cufile_acquire(struct call *call) {
  uint64_t result = call_real(call);
  struct acquire_event acquired = {0};
  if (!call_status(call, result)) acquired.handle = handle_of(call);
  record_acquisition(call, result, acquired);
  return result;
}

// cuFile registers host memory too, which may then be freed while it is registered.
uint64_t on_cufile_buffer(struct call *call) {
  uint64_t result = call_real(call);
  struct acquire_event buffer = {.handle = CALL_OPERAND(call, handle), .bytes = CALL_OPERAND(call, bytes)};
  if (record_acquisition(call, result, buffer)) host_memory_watch(buffer.handle);
  return result;
}

uint64_t on_cufile_file(struct call *call) {
  uint64_t result = call_real(call);
  const struct abi_cufile_file *file = CALL_POINTER(call, description);
  int descriptor = -1;
  if (file && file->type == ABI_CUFILE_DESCRIPTOR) descriptor = file->descriptor;
  struct acquire_event acquired = {0};
  if (!call_status(call, result)) acquired.handle = CALL_OPERAND(call, handle);
  if (descriptor >= 0) acquired.descriptor_plus_one = (uint64_t)descriptor + 1;
  if (record_acquisition(call, result, acquired)) file_watch_add(descriptor);
  return result;
}

uint64_t on_cufile_release(struct call *call) {
  return call_record_around(call, EVENT_RELEASE, &(struct event){.release.handle = handle_of(call)});
}

// These calls return nothing, so what is in the result's register must not be taken for a status.
uint64_t on_cufile_destroy(struct call *call) {
  struct event event = {.head.flags = EVENT_IN_CALL, .release.handle = CALL_OPERAND(call, handle)};
  struct spool_ticket ticket = call_record(call, EVENT_RELEASE, &event);
  uint64_t nothing = call_real(call);
  spool_finish_event(ticket, 0);
  return nothing;
}

// Opens are counted, an implicit one too, and the last close ends every registration.
uint64_t on_cufile_close(struct call *call) {
  static _Atomic(void *) cache;
  uint64_t result = on_cufile_release(call);
  int saved = errno;
  long (*use_count)(void) = binding_sibling(call->real, &cache, "cuFileUseCount");
  bool is_closed = !call_status(call, result) && (!use_count || use_count() <= 0);
  if (is_closed) call_record(call, EVENT_RESET, &(struct event){.reset.context = CUFILE_CONTEXT});
  errno = saved;
  return result;
}

static void record_io(struct call *call, uint64_t file, uint64_t buffer, bool reads_file, uint64_t bytes,
                      uint64_t offset) {
  if (reads_file) checker_note_device_write(buffer + offset, bytes);
  call_record(call, reads_file ? EVENT_FILE_READ : EVENT_FILE_WRITE,
              &(struct event){.file_io = {.buffer = buffer, .bytes = bytes, .file = file, .offset = offset}});
}

// Records a read or a write that failed. The result is a count of bytes, -1 with errno set, or the negative
// of a status.
static uint64_t note_io_result(struct call *call, int64_t result) {
  if (result == -1)
    call_record_failure(call, (uint16_t)(errno ? errno : EIO), 0);
  else if (result < 0)
    call_record_failure(call, (uint16_t)-result, 0);
  return (uint64_t)result;
}

// How many elements of a call's array may be read. After a failure the count may be what was wrong, so only
// the first is sure to exist.
static uint64_t readable_count(const struct call *call, const void *array, bool has_failed) {
  uint64_t count = CALL_OPERAND(call, count);
  if (!array || !count) return 0;
  return has_failed ? 1 : count;
}

uint64_t on_cufile_io(struct call *call) {
  record_io(call, CALL_OPERAND(call, file), CALL_OPERAND(call, handle), api_has(call->api, CALL_READS_FILE),
            CALL_OPERAND(call, bytes), CALL_OPERAND(call, offset));
  return note_io_result(call, (int64_t)call_real(call));
}

uint64_t on_cufile_vector_io(struct call *call) {
  int64_t result = (int64_t)call_real(call);
  const struct abi_cufile_piece *pieces = CALL_POINTER(call, description);
  uint64_t count = readable_count(call, pieces, result < 0);
  bool reads_file = api_has(call->api, CALL_READS_FILE);
  for (uint64_t i = 0; i < count; i++)
    record_io(call, CALL_OPERAND(call, file), pieces[i].buffer, reads_file, pieces[i].bytes, 0);
  return note_io_result(call, result);
}

// A queued transfer's size and offset are read only when the stream gets to it, so they are not known now.
uint64_t on_cufile_queued_io(struct call *call) {
  record_io(call, CALL_OPERAND(call, file), CALL_OPERAND(call, handle), api_has(call->api, CALL_READS_FILE),
            0, 0);
  return on_call(call);
}

uint64_t on_cufile_batch(struct call *call) {
  uint64_t result = call_real(call);
  const struct abi_cufile_request *requests = CALL_POINTER(call, description);
  uint64_t count = readable_count(call, requests, call_status(call, result));
  for (uint64_t i = 0; i < count; i++) {
    const struct abi_cufile_request *request = &requests[i];
    bool reads_file = request->operation == ABI_CUFILE_READ;
    record_io(call, request->file, request->buffer, reads_file, request->bytes, request->buffer_offset);
  }
  call_failed(call, result, 0);
  return result;
}
