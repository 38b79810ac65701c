#include "analyse/check/race_messages.h"

#include "analyse/check/checks.h"
#include "analyse/check/update_messages.h"
#include "analyse/model/order/captures.h"
#include "analyse/model/order/races.h"
#include "base/text.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

// ---- The message

enum { SYNCHRONOUS_QUEUE = -2 }; // that of a directive without `async` or `nowait`

static struct phrase stream_name(struct racing_side side) {
  struct phrase name;
  switch (side.stream_kind) {
  case STREAM_LEGACY: return (struct phrase){"the default stream"};
  case STREAM_PER_THREAD: return (struct phrase){"a thread's default stream"};
  case STREAM_OPENMP_TASK:
    if (side.stream == SYNCHRONOUS_QUEUE) return (struct phrase){"the current task"};
    return (struct phrase){"a nowait task"};
  case STREAM_OPENACC_QUEUE:
    if (side.stream == SYNCHRONOUS_QUEUE) return (struct phrase){"the synchronous queue"};
    if (side.stream < 0) return (struct phrase){"the default async queue"};
    snprintf(name.text, sizeof name.text, "async queue %d", side.stream);
    return name;
  default: snprintf(name.text, sizeof name.text, "stream %u", (unsigned)side.stream); return name;
  }
}

static const char *const racer_nouns[RACER_LIMIT] = {
    [RACER_OTHER] = "operation",
    [RACER_KERNEL] = "kernel",
    [RACER_GRAPH] = "graph",
    [RACER_COPY] = "copy or fill",
    [RACER_LIBRARY_CALL] = "library call",
    [RACER_ALLOCATION] = "allocation",
    [RACER_FREE] = "free",
    [RACER_CONSTRUCT] = "construct",
    [RACER_HOST_CALL] = "call",
    [RACER_HOST] = "access",
};

static const char *noun_of(struct racing_side side) {
  if (side.racer == RACER_COPY && !(side.mode & ACCESS_WRITES)) return "copy";
  return racer_nouns[side.racer < RACER_LIMIT ? side.racer : RACER_OTHER];
}

struct verb {
  const char *present, *continuous;
};

static struct verb verb_of(struct racing_side side) {
  if (side.racer == RACER_FREE) return (struct verb){"frees", "freeing"};
  if (side.racer == RACER_ALLOCATION) return (struct verb){"allocates", "allocating"};
  if (side.mode & ACCESS_WRITES) return (struct verb){"writes", "writing"};
  return (struct verb){"reads", "reading"};
}

// "this kernel", or the call's name. Released with free().
static char *subject_of(const struct finding *finding) {
  struct racing_side side = finding->fact->details.race.here;
  if (side.racer == RACER_KERNEL || side.racer == RACER_GRAPH) return text_format("this %s", noun_of(side));
  return check_call_name(finding);
}

// "256 bytes at offset 64 of a block of 4 kB". Released with free().
static char *bytes_of(const struct fact *fact) {
  const struct race_details *race = &fact->details.race;
  LIST_EACH (remark, fact->remarks) {
    if (remark->role != ROLE_ACQUIRED) continue;
    if (!race->offset && race->bytes == remark->bytes)
      return text_format("a block of %s", text_bytes(race->bytes).text);
    return text_format("%s at offset %llu of a block of %s", text_bytes(race->bytes).text,
                       (unsigned long long)race->offset, text_bytes(remark->bytes).text);
  }
  return text_copy(text_bytes(race->bytes).text);
}

static void append_other_side(char **message, const struct fact *fact) {
  struct racing_side other = fact->details.race.other;
  struct verb verb = verb_of(other);
  switch (fact->key.variant) {
  case RACE_WITH_HOST:
    text_append(message, ", which the host %s before it has waited for that", verb.present);
    break;
  case RACE_WITH_HOST_OR_KERNEL:
    text_append(message, ", which the host or a kernel %s before the host has waited for that", verb.present);
    break;
  case RACE_WITH_REUSE:
    text_append(message, ", which the pool handed out again while an earlier %s in %s may still be %s it",
                noun_of(other), stream_name(other).text, verb.continuous);
    break;
  case RACE_IN_GRAPH:
    text_append(message, ", which an earlier %s in another branch of the graph, from %s, may still be %s",
                noun_of(other), stream_name(other).text, verb.continuous);
    break;
  default:
    text_append(message, ", which an earlier %s in %s may still be %s", noun_of(other),
                stream_name(other).text, verb.continuous);
  }
}

// ---- The help

// How to order work, in the words of each interface.
struct remedies {
  const char *between_streams, *with_host, *with_reuse;
};

static const struct remedies runtime_api = {
    "call cudaEventRecord in the other stream after its access, and then cudaStreamWaitEvent in this one",
    "call cudaStreamSynchronize on this stream, or cudaEventSynchronize, before the host uses the bytes",
    "before the block goes back to its pool, make this stream wait for the other with cudaStreamWaitEvent"};
static const struct remedies driver_api = {
    "call cuEventRecord in the other stream after its access, and then cuStreamWaitEvent in this one",
    "call cuStreamSynchronize on this stream, or cuEventSynchronize, before the host uses the bytes",
    "before the block goes back to its pool, make this stream wait for the other with cuStreamWaitEvent"};
static const struct remedies pytorch = {
    "call this_stream.wait_stream(other_stream) before this line",
    "call torch.cuda.synchronize(), or this stream's synchronize(), before the host uses the tensor",
    "call tensor.record_stream(other_stream) on the earlier tensor before it is deleted"};
static const struct remedies cupy = {
    "call this_stream.wait_event(other_stream.record()) before this line",
    "call this stream's synchronize() before the host uses the array",
    "call this_stream.wait_event(other_stream.record()) before the earlier array is deleted"};
static const char *const openmp_wait[] = {"#pragma omp taskwait", "!$omp taskwait"};
static const char *const openacc_wait[] = {"#pragma acc wait", "!$acc wait"};

static const struct remedies *remedies_at(const struct site *site, const struct call_kind *call) {
  if (site->keeper && !strcmp(site->keeper->name, runtime_table[RUNTIME_PYTORCH].title)) return &pytorch;
  if (site->keeper && !strcmp(site->keeper->name, runtime_table[RUNTIME_CUPY].title)) return &cupy;
  bool calls_driver = call->known_runtime == RUNTIME_CUDA && !site->through_cudart && !site->keeper;
  return calls_driver ? &driver_api : &runtime_api;
}

static bool is_offload(struct racing_side side) {
  return side.stream_kind == STREAM_OPENACC_QUEUE || side.stream_kind == STREAM_OPENMP_TASK;
}

// `awaited` is the side whose queue or task must be waited for. Released with free().
static char *directive_hint(const struct finding *finding, struct racing_side awaited, bool is_for_host) {
  bool is_fortran = finding->location && frame_is_fortran(finding->location);
  const char *where = is_for_host ? "before the host uses the data" : "before this line";
  if (awaited.stream_kind == STREAM_OPENMP_TASK)
    return text_format("put `%s` %s%s", openmp_wait[is_fortran], where,
                       is_for_host ? "" : ", or give both constructs a depend clause");
  if (awaited.stream < 0) return text_format("put `%s` %s", openacc_wait[is_fortran], where);
  return text_format("put `%s(%d)` %s", openacc_wait[is_fortran], awaited.stream, where);
}

static bool is_library_on_default_stream(struct racing_side side) {
  return side.racer == RACER_LIBRARY_CALL && side.stream_kind == STREAM_LEGACY;
}

static char *hint_of(const struct finding *finding) {
  const struct fact *fact = finding->fact;
  const struct race_details *race = &fact->details.race;
  bool is_for_host = fact->key.variant == RACE_WITH_HOST || fact->key.variant == RACE_WITH_HOST_OR_KERNEL;
  struct racing_side awaited = is_for_host ? race->here : race->other;
  if (is_offload(awaited)) return directive_hint(finding, awaited, is_for_host);

  const struct site *site = finding->paths.items->site;
  const struct remedies *remedies = remedies_at(site, fact->key.call);
  if (is_for_host) return text_copy(remedies->with_host);
  if (fact->key.variant == RACE_WITH_REUSE) return text_copy(remedies->with_reuse);
  char *hint = text_copy(remedies->between_streams);
  if (!site->keeper &&
      (is_library_on_default_stream(race->here) || is_library_on_default_stream(race->other)))
    text_append(&hint, "; or give the library the right stream, as with cublasSetStream");
  return hint;
}

void race_messages_explain(struct finding *finding) {
  const struct fact *fact = finding->fact;
  struct racing_side here = fact->details.race.here;
  char *subject = subject_of(finding);
  char *bytes = bytes_of(fact);
  finding->message =
      text_format("%s in %s %s %s", subject, stream_name(here).text, verb_of(here).present, bytes);
  append_other_side(&finding->message, fact);
  if (fact->key.variant == RACE_OF_UNKNOWN_VALUES)
    text_append(&finding->message, "; that is harmless only if both write the same values");
  finding->hint = hint_of(finding);
  free(bytes);
  free(subject);
}

void race_messages_explain_freed(struct finding *finding) {
  const struct fact *fact = finding->fact;
  char *call = check_call_name(finding);
  finding->message = text_format(
      "%s was captured into a graph, which %s %s of %s that is already gone", call,
      fact->details.range.is_write ? "writes" : "reads", text_bytes(fact->details.range.bytes).text,
      fact->key.variant == FREED_PINNED_MEMORY ? "pinned host memory" : "host memory");
  finding->hint =
      text_copy("a graph copies at each launch, so keep the host memory until the last one is done");
  free(call);
}
