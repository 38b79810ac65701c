// A context's table of shadow pages (inject/kernels/shadow/protocol.h), and the device memory behind it.
//
// Everything here needs the lock and the context, and queues its work on the context's own stream.
#pragma once

#include "base/memory.h"
#include "base/rangemap.h"
#include "inject/kernels/shadow/protocol.h"

#include <stdbool.h>

struct range {
  uint64_t start, end;
};

// Only the shadows of pages that are wholly inside a block can be given up while it lives. They are kept in
// chunks apart, as one shadow that is in use holds its whole chunk.
enum stock { STOCK_INSIDE, STOCK_EDGE, STOCK_COUNT };

struct pages {
  uint64_t stream, table;
  uint64_t zeros, ones; // shadows that many pages share, and that never change
  struct rangemap by_index, chunks;
  LIST(uint64_t) spare[STOCK_COUNT];
  uint64_t bytes; // in chunks
};

// It also gives room for the work area. The memory ends with the context.
uint32_t pages_set_up(struct pages *pages, uint64_t stream, uint64_t *work);
void pages_free(struct pages *pages);

// The whole pages inside a range, which need no shadow of their own while all their bytes are alike.
struct range pages_inside(struct range range);

// Puts the pages of `held` in the table. With `shares`, those inside `block` get the shadow of all ones.
// Bytes of a page that we hold only a part of count as usable and written. False, with nothing changed, if
// memory is lacking or a page's place in the table is taken.
bool pages_hold(struct pages *pages, struct range held, struct range block, bool shares);
void pages_release(struct pages *pages, struct range held);
// Gives the pages inside the range one of the shared shadows, in place of whatever they have.
void pages_share(struct pages *pages, struct range range, uint64_t shadow);

// Gives unused shadows back to the driver, which waits for the device. False if there were none.
bool pages_trim(struct pages *pages);
