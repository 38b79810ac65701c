// A context's table of shadow pages (protocol.h), and the device memory behind it.
//
// Everything here needs the lock and a current context, and queues its work in the shadow's own stream.
#pragma once

#include "base/memory.h"
#include "base/rangemap.h"
#include "inject/kernels/shadow/protocol.h"
#include "inject/kernels/shadow/range.h"

// Shadows come from the driver in chunks, and one shadow that is in use holds its whole chunk. When device
// memory runs short, only the pages that are wholly inside an allocation can give up their shadows. So those
// take theirs from other chunks than the pages at an allocation's edge do.
enum page_kind { PAGE_INSIDE, PAGE_AT_EDGE, PAGE_KIND_COUNT };

struct pages {
  uint64_t stream;
  uint64_t table;       // its address on the device
  uint64_t zeros, ones; // two shadows that many pages share, and that never change
  struct rangemap by_index;
  struct rangemap chunks;                // by address
  LIST(uint64_t) spare[PAGE_KIND_COUNT]; // shadows that no page has
  uint64_t chunk_bytes;
};

// The same allocation has room for the work area, whose address is put in `work`. It ends with the context.
uint32_t pages_set_up(struct pages *pages, uint64_t stream, uint64_t *work);
void pages_free(struct pages *pages);

// The whole pages inside a range. They need no shadow of their own while all their bytes are alike.
struct range pages_inside(struct range range);

// Puts the pages of `padded` in the table, or counts one more holder of each. With `shares`, the pages inside
// `allocation` get the shadow of all ones. The bytes of a new page that lie outside `padded` count as usable
// and written. False, with nothing changed, if memory is lacking or a page's entry is taken by another page.
bool pages_hold(struct pages *pages, struct range padded, struct range allocation, bool shares);
void pages_release(struct pages *pages, struct range padded);
// Gives the pages inside the range one of the shared shadows, in place of whatever they have.
void pages_share(struct pages *pages, struct range range, uint64_t shadow);

// Gives unused chunks back to the driver, which waits for the device. False if there were none.
bool pages_trim(struct pages *pages);

// These two are for when checking has stopped, so they allocate nothing. The first makes every address pass
// the checks of kernels. Once that has taken effect, the second gives all chunks back to the driver.
void pages_allow_everything(const struct pages *pages);
void pages_give_up_chunks(struct pages *pages);
