// Vector clocks: which work in streams is sure to be done before which other work begins.
//
// Each step in a stream has a time, which counts the steps of the whole process in the order of their calls.
// A clock has, for each track, the latest time that is known to be done. A stream gets a track when it has
// work, and may lose it once the host has waited for that, so clocks stay short however many streams there
// are. What any host thread has waited for is known to all.
//
// Whatever has to be forgotten is first taken as done. That can hide a race, but cannot invent one.
#pragma once

#include "base/memory.h"
#include "base/rangemap.h"
#include "format/description.h"

enum { MOST_TRACKS = 128, MOST_SIGNALS = 1 << 15 };

// It is shared, and copied when one of its users changes it. NULL knows of nothing.
struct vector_clock;

// A place in a stream. It holds a reference to its clock.
struct point {
  uint64_t time;             // 0 for no place at all
  struct vector_clock *past; // what the stream had waited for
  uint32_t track;
  bool is_gated; // it lies behind a wait that may be for any work, even later work
};

// A step, and all that is done before it begins.
struct onset {
  struct point point;
  struct vector_clock *awaited; // by the host, when it made the call
};

// A stream's part in one set of clocks. Fill in `kind` and `context`, and zero the rest.
struct lane {
  enum stream_kind kind;
  uint64_t context;
  struct track *track; // NULL while it has none
};

struct track {
  struct point latest;
  uint64_t gated_since; // while `latest` is gated
  struct lane *lane;    // NULL once its stream has ended
  enum stream_kind kind;
  uint64_t context;
};

// The things by which one stream signals to another.
enum signal_space {
  SIGNALS_OF_EVENTS,
  SIGNALS_IN_MEMORY,
  SIGNALS_OF_TASKS,
  SIGNALS_OF_GRAPHS,
  SIGNAL_SPACES
};

struct signal {
  struct point point;
  uint64_t value;
};

// It starts zeroed.
struct clocks {
  LIST(struct track *) tracks;
  struct vector_clock *awaited;
  struct rangemap signals[SIGNAL_SPACES];
  size_t legacy_tracks;
  bool has_lost_a_gate; // so no later work can be judged
  bool has_forgotten;   // something that was not done has been taken as done
};

// Puts a step into the lane, after what the default stream's rules make it follow. Times must rise.
struct track *clocks_step(struct clocks *clocks, struct lane *lane, uint64_t time);
// The lane's stream has ended, though its work may go on.
void clocks_leave(struct lane *lane);

// The track's latest step waits for a point.
void clocks_join(struct track *track, const struct point *point);
// It waits for something unknown. That lasts until the host has waited for this step.
void clocks_gate(struct track *track);

// The host has waited for a point.
void clocks_await(struct clocks *clocks, const struct point *point);
// Takes all work so far as done. Gates stay shut.
void clocks_assume_all_done(struct clocks *clocks);
bool clocks_is_awaited(const struct clocks *clocks, const struct point *point);

// Sets a signal to the track's latest step.
struct signal *clocks_signal(struct clocks *clocks, enum signal_space space, uint64_t object,
                             const struct track *track);
// NULL if there is nothing to wait for.
const struct signal *clocks_find_signal(const struct clocks *clocks, enum signal_space space,
                                        uint64_t object);
void clocks_drop_signal(struct clocks *clocks, enum signal_space space, uint64_t object);

// The onset of the track's latest step. It is released with onset_release.
struct onset clocks_onset(const struct clocks *clocks, const struct track *track);
// The onset's call has gone on until now, so its work follows whatever has been waited for meanwhile.
void clocks_prolong(const struct clocks *clocks, struct onset *onset);
void onset_release(struct onset *onset);

// Whether the step at this time of this track is done before the onset, or is that onset's own.
bool onset_follows(const struct onset *onset, uint32_t track, uint64_t time);

// The same, but counting only what the host had waited for when it made the call.
bool onset_host_knew(const struct onset *onset, uint32_t track, uint64_t time);

void clocks_free(struct clocks *clocks);
