// What the checker knows of the program's streams. Everything here needs the lock.
#pragma once

#include <stdbool.h>
#include <stdint.h>

// How many streams of the process are being captured into graphs. Meanwhile nothing may wait for the device.
extern unsigned streams_captures_under_way;

bool stream_is_capturing(uint64_t stream);
// The graph that it is being captured into, or 0.
uint64_t stream_capturing_graph(uint64_t stream);

// Equal for two calls that mean the same stream. The name of the per-thread stream does not ensure that.
uint64_t stream_identity(uint64_t stream);

// Gives the event's status once it has happened, or CUDA_ERROR_NOT_READY after this long. It needs no lock.
uint32_t streams_wait_for_event(uint64_t event, unsigned limit_ms);
