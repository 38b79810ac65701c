// How a traced launch tells the host which bytes it accessed. It adds to protocol.h, and the .ptx files
// include it too.
//
// Checks have no code for tracing on their quick ways. Instead a unit's state is switched, so that it has no
// windows and no summary, and its inline tests read a second table of pages. There an entry is either the
// true one, or closed: that of a page that nothing is known of. Every access to a closed page thus reaches
// __gputally_check. That is right for any launch, so the switch may also catch those of other streams.
#pragma once

// A page is opened again once a processor has made this many slow accesses to it, which bounds their cost.
// WORK_SLOW_COUNTS has this many counts for each processor, which pages share.
#define MOST_SLOW_ACCESSES 8192
#define SLOW_COUNTS_OF_A_PROCESSOR 32
#define ALL_SLOW_COUNTS 8192

// A launch finds its footprint by %gridid. WORK_FOOTPRINT_INDEX has, for the low bits of that, the offset of
// the footprint from the work area, or 0.
#define FOOTPRINT_INDEX_COUNT 1024

// A footprint has a copy in the log, of which only the masks are used. The host reads it in place.
#define MOST_FOOTPRINTS 96
#define FOOTPRINT_BYTES 0x4000
#define FOOTPRINT_GRID 0
#define FOOTPRINT_WATCH_COUNT 8
#define FOOTPRINT_WATCHES 16
#define FOOTPRINT_HEAD_BYTES 400 // all of the above
#define FOOTPRINT_MASKS 512

// A watch samples the lines of a range: the first, the last, and those at the multiples of a power of two.
// The last line has the last place among its samples, unless it is one of the others.
#define MOST_WATCHES 12
#define WATCH_BYTES 32
#define WATCH_FIRST_LINE 0
#define WATCH_LAST_LINE 8
#define WATCH_SHIFT 16
#define LINE_BYTES 32
#define SAMPLES_OF_A_WATCH 65

// A sample has a mask for each kind of access, with a bit for each byte of its line.
#define SAMPLE_BYTES 16
#define SAMPLE_READ 0
#define SAMPLE_WRITTEN 4
#define SAMPLE_ATOMIC 8

#define MOST_SWITCHED_STATES 16
#define SWITCHED_STATES_BYTES 128
#define CLOSING_THREAD_BLOCKS 1024
