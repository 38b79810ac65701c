// NCCL's operations, and the buffers that each takes. The rows of nccl.def name them.
#pragma once

// COLLECTIVE(id, who reads sendbuff, how much, who writes recvbuff, how much, whether it reduces).
// ONCE is the call's count of elements, and FOR_EACH_RANK that times the communicator's size.
// clang-format off
#define COLLECTIVES(COLLECTIVE) \
  COLLECTIVE(ALL_REDUCE,     EVERY_RANK, ONCE,          EVERY_RANK,  ONCE,          true) \
  COLLECTIVE(REDUCE,         EVERY_RANK, ONCE,          THE_ROOT,    ONCE,          true) \
  COLLECTIVE(REDUCE_SCATTER, EVERY_RANK, FOR_EACH_RANK, EVERY_RANK,  ONCE,          true) \
  COLLECTIVE(BROADCAST,      THE_ROOT,   ONCE,          EVERY_RANK,  ONCE,          false) \
  COLLECTIVE(BCAST,          THE_ROOT,   ONCE,          OTHER_RANKS, ONCE,          false) \
  COLLECTIVE(ALL_GATHER,     EVERY_RANK, ONCE,          EVERY_RANK,  FOR_EACH_RANK, false) \
  COLLECTIVE(ALL_TO_ALL,     EVERY_RANK, FOR_EACH_RANK, EVERY_RANK,  FOR_EACH_RANK, false) \
  COLLECTIVE(GATHER,         EVERY_RANK, ONCE,          THE_ROOT,    FOR_EACH_RANK, false) \
  COLLECTIVE(SCATTER,        THE_ROOT,   FOR_EACH_RANK, EVERY_RANK,  ONCE,          false) \
  COLLECTIVE(SEND,           EVERY_RANK, ONCE,          NO_RANK,     ONCE,          false) \
  COLLECTIVE(RECEIVE,        NO_RANK,    ONCE,          EVERY_RANK,  ONCE,          false)

// ncclDataType_t: ROW(name, number, bytes).
#define ABI_NCCL_TYPES(ROW) \
  ROW(ncclInt8, 0, 1)    ROW(ncclUint8, 1, 1)    ROW(ncclInt32, 2, 4)       ROW(ncclUint32, 3, 4) \
  ROW(ncclInt64, 4, 8)   ROW(ncclUint64, 5, 8)   ROW(ncclFloat16, 6, 2)     ROW(ncclFloat32, 7, 4) \
  ROW(ncclFloat64, 8, 8) ROW(ncclBfloat16, 9, 2) ROW(ncclFloat8e4m3, 10, 1) ROW(ncclFloat8e5m2, 11, 1)

#define COLLECTIVE_ID(id, ...) COLLECTIVE_##id,
enum collective { COLLECTIVES(COLLECTIVE_ID) };
#undef COLLECTIVE_ID
// clang-format on
