// The CUDA streams of this process, by their handles. For any thread; nothing here takes a lock.
//
// A context's legacy stream and its blocking streams wait for each other's work, so they take turns. A launch
// orders nothing new if its stream has had work in the same turn, and then it is only counted.
#pragma once

#include "inject/record/core/call.h"
#include "runtimes/cuda/cuda_abi.h"

#include <stdatomic.h>

struct stream {
  _Atomic uint64_t key;
  _Atomic uint32_t number; // in the records; set last
  _Atomic uint32_t turn;   // the latest in which it was given work
  uint64_t context;
  _Atomic uint64_t graph; // into which it is being captured, or 0
  uint32_t thread;        // of a per-thread stream
  enum stream_kind kind;
};

// Odd while it is the legacy streams' turn. It is never 0.
extern _Atomic uint32_t streams_turn;

// The driver's own name for a default stream, since 0 means a different one in a per-thread call.
static inline uint64_t streams_explicit_handle(const struct api *api, uint64_t handle) {
  if (handle) return handle;
  return api_has(api, CALL_PER_THREAD_STREAM) ? ABI_STREAM_PER_THREAD : ABI_STREAM_LEGACY;
}

// The stream that this handle means in the call. NULL once streams are no longer followed.
struct stream *streams_find(struct call *call, uint64_t handle);

// Notes that the stream is given work, a signal or a wait. True if that is its first in this turn.
bool streams_take_turn(struct stream *stream);
// Makes the next launch in every stream the first of its turn.
void streams_begin_turn(void);

// The call's `stream`, which has then taken its turn. NULL as for streams_find.
struct stream *streams_use(struct call *call);
// Records that the call puts work into the stream. Returns the operation's number, or 0 for no stream.
uint64_t streams_enqueue(struct call *call, struct stream *stream, enum operation_kind kind, unsigned flags);

bool streams_are_used(void);
// The host uses memory that streams do, so that even a single stream can race.
void streams_note_host_access(void);
// False while the process has only a legacy stream, in which nothing can race.
bool streams_are_several(void);
// Whether there have been two, apart from those that a library such as cuDNN makes for itself.
bool streams_of_program_are_several(void);
bool streams_have_several_contexts(void);

// A forked child cannot use its parent's streams, and its recording does not describe them.
void streams_after_fork(void);
