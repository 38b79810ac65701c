// A context's table of shadow pages (protocol.h), and the device memory behind it.
//
// Everything here needs the lock and a current context, and queues its work in the shadow's own stream.
#pragma once

#include "base/memory.h"
#include "base/rangemap.h"
#include "inject/kernels/shadow/protocol.h"
#include "inject/kernels/shadow/summary.h"
#include "inject/kernels/shadow/transfers.h"

// Shadows come from the driver in chunks, and one shadow that is in use holds its whole chunk. When device
// memory runs short, the pages that are wholly inside an allocation give up their shadows first. So those
// take theirs from other chunks than the pages at an allocation's edge do.
enum page_kind { PAGE_INSIDE, PAGE_AT_EDGE, PAGE_KIND_COUNT };

// One byte of a shadow describes this many of memory.
enum { BYTES_OF_A_SHADOW_BYTE = (1 << PAGE_SHIFT) / SHADOW_PAGE_BYTES };

struct pages {
  struct transfers *transfers;
  uint64_t table;       // its address on the device
  uint64_t zeros, ones; // two shadows that many pages share, and that never change
  struct rangemap by_index;
  struct rangemap fenced;                // likewise: the pages of our own memory
  struct rangemap chunks;                // by address
  LIST(uint64_t) spare[PAGE_KIND_COUNT]; // shadows that no page has
  uint64_t chunk_bytes;
  bool has_unpublished;
  bool uses_second_table;
  struct summary summary; // of the shadows of all pages
};

// The same allocation has room for the work area, whose address is put in `work`. It ends with the context.
uint32_t pages_set_up(struct pages *pages, struct transfers *transfers, uint64_t *work);
void pages_free(struct pages *pages);

// From now on, changes are also made in the second table (footprint_protocol.h). False if it cannot be used.
bool pages_use_second_table(struct pages *pages);

// Makes every access to the whole pages of one of the checker's own allocations a fault.
void pages_fence_off(struct pages *pages, struct range own);

// The whole pages inside a range. They need no shadow of their own while all their bytes are alike.
struct range pages_inside(struct range range);

// Which pages get the shadow of all ones, and not one of their own.
enum sharing { SHARE_NO_PAGES, SHARE_INSIDE_PAGES, SHARE_ALL_PAGES };

// Puts the pages of `padded` in the table, or counts one more holder of each. The bytes of a new page that
// lie outside `padded` count as usable and written. False, with nothing changed, if memory is lacking or a
// page's entry is taken by another page.
bool pages_hold(struct pages *pages, struct range padded, struct range allocation, enum sharing sharing);
// Must follow pages_hold, once the shadows have been filled. Only then do kernels find the new pages.
void pages_publish(struct pages *pages, struct range padded);
void pages_release(struct pages *pages, struct range padded);
// Gives the pages inside the range one of the shared shadows, in place of whatever they have.
void pages_share(struct pages *pages, struct range range, uint64_t shadow);
// Gives every page that has a shadow of its own the one of all ones. False if none had.
bool pages_share_all(struct pages *pages);

// A range of memory whose pages have shadows of their own, each right after the last.
struct shadowed_run {
  struct range memory; // empty if there is no such run
  struct range shadow; // the bytes of the shadow that describe any of it
};
// The first such run in the range.
struct shadowed_run pages_first_run(const struct pages *pages, struct range range);

#define PAGES_EACH_RUN(run, pages, whole)                                                                    \
  for (struct shadowed_run run = pages_first_run(pages, whole); !range_is_empty((run).memory);               \
       (run) = pages_first_run(pages, (struct range){(run).memory.end, (whole).end}))

// Whether the address lies in a page that is in the table.
bool pages_hold_address(const struct pages *pages, uint64_t address);
// Whether the address lies in the shadows, their summary, the table or the work area.
bool pages_own(const struct pages *pages, uint64_t address);

// Gives unused chunks back to the driver, which waits for the device. False if there were none.
bool pages_trim(struct pages *pages);

// These two are for when checking has stopped, so they allocate nothing. The first makes every address pass
// the checks of kernels. Once that has taken effect, the second gives all chunks back to the driver.
void pages_allow_everything(const struct pages *pages);
void pages_give_up_chunks(struct pages *pages);
