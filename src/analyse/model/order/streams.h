// The streams of a process. Private to this folder.
#pragma once

#include "analyse/model/order/order.h"

struct stream {
  struct stream_description described;
  const struct stack *created_at; // NULL until it has been looked up, and for a default stream
  struct lane lane;               // in the running schedule
  struct capture *capture;        // NULL unless it is capturing
  struct lane captured_lane;
};

// The latest step of a stream, in the schedule that its work goes into.
struct step {
  struct stream *stream; // NULL for the host
  struct schedule *schedule;
  struct track *track;
};

// Puts a new step into the stream with this number. False if there is no such stream.
bool streams_step(struct process *process, uint64_t number, struct step *step);

// The stream's part of an operation's label.
void streams_label(struct process *process, struct stream *stream, struct operation_label *label);
