#include "inject/kernels/ptx/traps.h"

// Logging a fault takes some tens of microseconds when thousands of threads are at it.
enum { DELAY_NS = 2000000 };

static void put_delay(struct writer *writer, const struct statement *statement) {
  if (!statement_is(statement, "trap")) return;
  uint32_t label = writer_new_label(writer);
  writer_put(writer, "mov.pred #p, 1;");
  writer_put_guard(writer, statement, "p");
  writer_put(writer, "@!#p bra $gt_delayed%u;", label);
  writer_put(writer, "mov.u64 #x, %%globaltimer;");
  writer_put(writer, "$gt_delay%u:", label);
  writer_put(writer, "mov.u64 #y, %%globaltimer;");
  writer_put(writer, "sub.u64 #y, #y, #x;");
  writer_put(writer, "setp.lt.u64 #p, #y, %d;", DELAY_NS);
  writer_put(writer, "@#p bra $gt_delay%u;", label);
  writer_put(writer, "$gt_delayed%u:", label);
}

const struct pass traps_pass = {.before_statement = put_delay};
