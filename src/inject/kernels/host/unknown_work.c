#include "inject/kernels/host/unknown_work.h"

#include "inject/kernels/host/heap.h"
#include "inject/kernels/host/waits.h"
#include "inject/kernels/host/writes.h"

#include <stdio.h>
#include <string.h>

// No stream has this handle, so only a wait for the whole context covers such work.
enum { UNKNOWN_STREAM = 3 };

static bool is_in_graphs;
static struct table reported; // the subjects

static void report_once(const char *subject) {
  void **slot = table_slot(&reported, subject, strlen(subject));
  if (*slot) return;
  *slot = &reported;
  char why[256];
  snprintf(why, sizeof why, "this version does not know %s, so all blocks then count as written", subject);
  report_unchecked(GAP_IN_KERNELS, "some reads of unwritten memory", why);
}

void unknown_work_note_call(const char *name) {
  is_in_graphs = true;
  LIST_EACH (each, contexts) {
    struct context *context = *each;
    if (!context->is_usable) continue;
    writes_mark_everything(context, MARK_AT_ONCE);
    heap_lose_track(context);
    context_enter(context);
    waits_note_work(context, UNKNOWN_STREAM); // it may start a kernel
    context_leave(context);
  }
  report_once(name);
}

// The types up to that of a batch of copies are either followed, or write no memory.
void unknown_work_note_node(int type) {
  if (type >= 0 && type <= ABI_NODE_COPY_BATCH) return;
  is_in_graphs = true;
  char subject[64];
  snprintf(subject, sizeof subject, "what a graph's nodes of type %d write", type);
  report_once(subject);
}

bool unknown_work_is_in_graphs(void) { return is_in_graphs; }
