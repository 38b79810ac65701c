// What a collective, a send or a receive reads and writes on this rank.
#include "runtimes/describers.h"

enum ranks { NO_RANK, THE_ROOT, OTHER_RANKS, EVERY_RANK };
enum amount { ONCE, FOR_EACH_RANK };

struct buffer_rule {
  enum ranks ranks;
  enum amount amount;
};

static const struct collective_row {
  struct buffer_rule sent, received;
  bool reduces;
} collectives[] = {
#define ROW(id, senders, sent, receivers, received, reduces)                                                 \
  {{senders, sent}, {receivers, received}, reduces},
    COLLECTIVES(ROW)
#undef ROW
};

// 0 for a type that is not known.
static uint32_t bytes_of(uint64_t data_type) {
  static const uint8_t bytes[] = {
#define ROW(name, number, size) [number] = (size),
      ABI_NCCL_TYPES(ROW)
#undef ROW
  };
  return data_type < sizeof bytes ? bytes[data_type] : 0;
}

static bool ask_communicator(const struct library_call *call, const char *function, int *answer) {
  int (*ask)(uint64_t, int *) = call->sibling(call->real, function);
  uint64_t communicator = LIBRARY_OPERAND(call, handle);
  return ask && communicator && !ask(communicator, answer);
}

static uint64_t elements_in(struct buffer_rule rule, uint64_t count, bool is_root, int rank_count) {
  if (rule.ranks != EVERY_RANK && rule.ranks != (is_root ? THE_ROOT : OTHER_RANKS)) return 0;
  return rule.amount == ONCE ? count : access_product(count, (uint64_t)rank_count);
}

// Frameworks reduce flat buffers whose ends are padding. What is only moved may be unwritten anywhere.
bool collective_describe(const struct library_call *call, struct library_work *work) {
  int rank, rank_count;
  uint32_t bytes = bytes_of(LIBRARY_OPERAND(call, unit));
  if (!bytes || !ask_communicator(call, "ncclCommUserRank", &rank)) return false;
  if (!ask_communicator(call, "ncclCommCount", &rank_count)) return false;
  work->stream = LIBRARY_OPERAND(call, stream);

  enum collective id = LIBRARY_OPERAND(call, routine);
  const struct collective_row *row = &collectives[id];
  bool is_root = rank == (int)LIBRARY_OPERAND(call, root);
  uint64_t count = LIBRARY_OPERAND(call, count);
  bool has_one_buffer = id == COLLECTIVE_BCAST;
  struct access sent = access_of_buffer(has_one_buffer ? "buff" : "sendbuff", LIBRARY_OPERAND(call, from),
                                        bytes, elements_in(row->sent, count, is_root, rank_count));
  struct access received = access_of_buffer(has_one_buffer ? "buff" : "recvbuff", LIBRARY_OPERAND(call, to),
                                            bytes, elements_in(row->received, count, is_root, rank_count));
  library_work_add(work, sent,
                   row->reduces ? EFFECT_READS | EFFECT_USES | EFFECT_MAY_BE_PADDED : EFFECT_READS);
  library_work_add(work, received, EFFECT_WRITES);
  return true;
}
