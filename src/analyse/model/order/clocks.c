#include "analyse/model/order/clocks.h"

#include "base/invariant.h"

#include <stdlib.h>
#include <string.h>

// ---- One clock

struct vector_clock {
  uint32_t references, width;
  uint64_t times[];
};

static struct vector_clock *clock_share(struct vector_clock *clock) {
  if (clock) clock->references++;
  return clock;
}

static void clock_release(struct vector_clock *clock) {
  if (clock && !--clock->references) free(clock);
}

static uint64_t clock_time(const struct vector_clock *clock, uint32_t track) {
  return clock && track < clock->width ? clock->times[track] : 0;
}

// Makes `*clock` one that nobody shares, with at least this many tracks.
static void clock_make_own(struct vector_clock **clock, uint32_t width) {
  struct vector_clock *old = *clock;
  if (old && old->references == 1 && old->width >= width) return;
  if (old && old->width > width) width = old->width;
  struct vector_clock *own = memory_zeroed(sizeof *own + width * sizeof *own->times);
  own->references = 1;
  own->width = width;
  if (old) memcpy(own->times, old->times, old->width * sizeof *old->times);
  clock_release(old);
  *clock = own;
}

// Adds the point, and all before it.
static void clock_learn(struct vector_clock **clock, const struct point *point) {
  const struct vector_clock *past = point->past;
  uint32_t past_width = past ? past->width : 0;
  clock_make_own(clock, past_width > point->track ? past_width : point->track + 1);
  uint64_t *times = (*clock)->times;
  for (uint32_t track = 0; track < past_width; track++)
    if (past->times[track] > times[track]) times[track] = past->times[track];
  if (point->time > times[point->track]) times[point->track] = point->time;
}

static struct point point_share(const struct point *point) {
  clock_share(point->past);
  return *point;
}

static bool point_follows(const struct point *point, uint32_t track, uint64_t time) {
  return time <= (track == point->track ? point->time : clock_time(point->past, track));
}

// ---- The host

bool clocks_is_awaited(const struct clocks *clocks, const struct point *point) {
  return point->time <= clock_time(clocks->awaited, point->track);
}

static void assume_done(struct clocks *clocks, const struct point *point) {
  if (!clocks_is_awaited(clocks, point)) clock_learn(&clocks->awaited, point);
}

void clocks_assume_all_done(struct clocks *clocks) {
  LIST_EACH (track, clocks->tracks) assume_done(clocks, &(*track)->latest);
}

void clocks_await(struct clocks *clocks, const struct point *point) {
  if (!point->is_gated) {
    assume_done(clocks, point);
    return;
  }
  // The gate is open now, and any of the work so far may have opened it.
  clocks_assume_all_done(clocks);
  LIST_EACH (each, clocks->tracks) {
    struct track *track = *each;
    if (point_follows(point, track->latest.track, track->gated_since)) track->latest.is_gated = false;
  }
}

// ---- Waits in streams

void clocks_gate(struct track *track) {
  track->latest.is_gated = true;
  track->gated_since = track->latest.time;
}

void clocks_join(struct track *track, const struct point *point) {
  if (point->track == track->latest.track) return;
  if (point->is_gated) clocks_gate(track);
  if (point->time > clock_time(track->latest.past, point->track)) clock_learn(&track->latest.past, point);
}

// ---- Tracks

// How much it would cost to give the track to another stream.
enum track_worth { TRACK_IS_FREE, TRACK_IS_IDLE, TRACK_IS_BUSY, TRACK_IS_GATED };

static enum track_worth worth_of(const struct clocks *clocks, const struct track *track) {
  if (track->latest.is_gated) return TRACK_IS_GATED;
  if (!clocks_is_awaited(clocks, &track->latest)) return TRACK_IS_BUSY;
  return track->lane && track->kind != STREAM_OPENMP_TASK ? TRACK_IS_IDLE : TRACK_IS_FREE;
}

// Of the tracks that are worth least, the one that has been left alone longest. NULL if there are no tracks.
static struct track *cheapest_track(const struct clocks *clocks) {
  struct track *cheapest = NULL;
  enum track_worth least = TRACK_IS_GATED;
  LIST_EACH (track, clocks->tracks) {
    enum track_worth worth = worth_of(clocks, *track);
    if (cheapest && (worth > least || (worth == least && (*track)->latest.time > cheapest->latest.time)))
      continue;
    cheapest = *track;
    least = worth;
  }
  return cheapest;
}

// Whatever comes next on the track will count as later than its work so far, so that must be done.
static void vacate(struct clocks *clocks, struct track *track) {
  enum track_worth worth = worth_of(clocks, track);
  if (worth >= TRACK_IS_BUSY) clocks->has_forgotten = true;
  if (worth == TRACK_IS_GATED) clocks->has_lost_a_gate = true;
  assume_done(clocks, &track->latest);
  if (track->lane) track->lane->track = NULL;
  if (track->kind == STREAM_LEGACY) clocks->legacy_tracks--;
  clock_release(track->latest.past);
  *track = (struct track){.latest.track = track->latest.track};
}

static void give_track(struct clocks *clocks, struct lane *lane) {
  struct track *track = cheapest_track(clocks);
  if (track && (clocks->tracks.count == MOST_TRACKS || worth_of(clocks, track) == TRACK_IS_FREE)) {
    vacate(clocks, track);
  } else {
    track = NEW(struct track);
    track->latest.track = (uint32_t)clocks->tracks.count;
    *LIST_ADD(clocks->tracks) = track;
  }
  track->lane = lane;
  track->kind = lane->kind;
  track->context = lane->context;
  lane->track = track;
  if (track->kind == STREAM_LEGACY) clocks->legacy_tracks++;
}

static bool is_blocking(enum stream_kind kind) {
  return kind == STREAM_BLOCKING || kind == STREAM_PER_THREAD;
}

// A context's legacy stream and its blocking streams wait for each other's earlier work. A context of 0 is
// not known, and may be any.
static void take_turn(const struct clocks *clocks, struct track *track) {
  bool is_legacy = track->kind == STREAM_LEGACY;
  if (!clocks->legacy_tracks || (!is_legacy && !is_blocking(track->kind))) return;
  LIST_EACH (each, clocks->tracks) {
    const struct track *other = *each;
    if (other->kind != STREAM_LEGACY && !(is_legacy && is_blocking(other->kind))) continue;
    if (other->context == track->context || !other->context || !track->context)
      clocks_join(track, &other->latest);
  }
}

struct track *clocks_step(struct clocks *clocks, struct lane *lane, uint64_t time) {
  if (!lane->track) give_track(clocks, lane);
  struct track *track = lane->track;
  ASSERT(time > track->latest.time);
  track->latest.time = time;
  if (clocks->has_lost_a_gate) clocks_gate(track);
  take_turn(clocks, track);
  return track;
}

void clocks_leave(struct lane *lane) {
  if (lane->track) lane->track->lane = NULL;
  lane->track = NULL;
}

// ---- Signals

static void free_signal(void *value) {
  struct signal *signal = value;
  if (signal) clock_release(signal->point.past);
  free(signal);
}

void clocks_drop_signal(struct clocks *clocks, enum signal_space space, uint64_t object) {
  free_signal(rangemap_remove(&clocks->signals[space], object));
}

const struct signal *clocks_find_signal(const struct clocks *clocks, enum signal_space space,
                                        uint64_t object) {
  return rangemap_get(&clocks->signals[space], object);
}

// Waiting for a signal that the host has already awaited changes nothing, so it need not be kept.
static void drop_awaited_signals(struct clocks *clocks, struct rangemap *signals) {
  RANGEMAP_EACH (entry, signals) {
    const struct point *point = &((const struct signal *)entry.value)->point;
    if (!point->is_gated && clocks_is_awaited(clocks, point))
      free_signal(rangemap_remove(signals, entry.key));
  }
}

static void make_room(struct clocks *clocks, struct rangemap *signals) {
  drop_awaited_signals(clocks, signals);
  if (signals->count < MOST_SIGNALS / 2) return;
  clocks->has_forgotten = true;
  clocks_assume_all_done(clocks);
  drop_awaited_signals(clocks, signals);
  if (signals->count < MOST_SIGNALS / 2) return;
  clocks->has_lost_a_gate = true;
  rangemap_free(signals, free_signal);
  *signals = (struct rangemap){0};
}

struct signal *clocks_signal(struct clocks *clocks, enum signal_space space, uint64_t object,
                             const struct track *track) {
  struct rangemap *signals = &clocks->signals[space];
  struct signal *signal = rangemap_get(signals, object);
  if (!signal) {
    if (signals->count >= MOST_SIGNALS) make_room(clocks, signals);
    signal = NEW(struct signal);
    rangemap_put(signals, object, signal);
  }
  clock_release(signal->point.past);
  signal->point = point_share(&track->latest);
  return signal;
}

// ---- Onsets

struct onset clocks_onset(const struct clocks *clocks, const struct track *track) {
  return (struct onset){point_share(&track->latest), clock_share(clocks->awaited)};
}

void clocks_prolong(const struct clocks *clocks, struct onset *onset) {
  struct onset prolonged = clocks_onset(clocks, clocks->tracks.items[onset->point.track]);
  prolonged.point.time = onset->point.time;
  prolonged.point.is_gated |= onset->point.is_gated;
  onset_release(onset);
  *onset = prolonged;
}

void onset_release(struct onset *onset) {
  clock_release(onset->point.past);
  clock_release(onset->awaited);
}

bool onset_host_knew(const struct onset *onset, uint32_t track, uint64_t time) {
  return time <= clock_time(onset->awaited, track);
}

bool onset_follows(const struct onset *onset, uint32_t track, uint64_t time) {
  return point_follows(&onset->point, track, time) || onset_host_knew(onset, track, time);
}

void clocks_free(struct clocks *clocks) {
  LIST_EACH (track, clocks->tracks) {
    if ((*track)->lane) (*track)->lane->track = NULL;
    clock_release((*track)->latest.past);
    free(*track);
  }
  free(clocks->tracks.items);
  clock_release(clocks->awaited);
  for (size_t space = 0; space < SIGNAL_SPACES; space++) rangemap_free(&clocks->signals[space], free_signal);
}
