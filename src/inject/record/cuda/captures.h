// Which streams are being captured into graphs, and what is known of the graphs' order. For any thread.
#pragma once

#include "inject/record/cuda/streams.h"

// The graph into which the stream is being captured, as the driver says; or 0.
uint64_t captures_ask_graph(const struct call *call, uint64_t handle);

// These go before and after a call that begins a capture.
void captures_expect(void);
void captures_begin(struct call *call);
// After a wait for an event, by which a stream may have joined a capture.
void captures_notice_join(struct call *call, struct stream *stream);

// Notes that a graph has a node that orders it with work outside it: an event, a host function or a flag.
void captures_note_outside_order(void);
bool captures_have_outside_order(void);
