// Compilers replace each atomic operation with a call, so these must carry it out. All are sequentially
// consistent, which is at least as strong as any order that is asked for.
#include "inject/watch/accesses.h"

typedef uint8_t value8;
typedef uint16_t value16;
typedef uint32_t value32;
typedef uint64_t value64;
typedef unsigned __int128 value128;

#define UNUSED __attribute__((unused))
#define ACCESS(pointer) ((struct access){(uintptr_t)(pointer), sizeof *(pointer), CALLER})

// The __atomic built-ins would need libatomic for 16 bytes, and the __sync ones do not.
#define SWAP __sync_val_compare_and_swap
#define LOAD_8(pointer) __atomic_load_n(pointer, __ATOMIC_SEQ_CST)
#define LOAD_16 LOAD_8
#define LOAD_32 LOAD_8
#define LOAD_64 LOAD_8
#define LOAD_128(pointer) SWAP(pointer, 0, 0)

// `result` is the new value, in terms of `old` and `operand`.
#define DEFINE_CHANGE(bits, name, reads, result)                                                             \
  EXPORTED value##bits __tsan_atomic##bits##_##name(value##bits *pointer, value##bits operand,               \
                                                    UNUSED int order) {                                      \
    if (reads) accesses_read(ACCESS(pointer));                                                               \
    accesses_write(ACCESS(pointer));                                                                         \
    for (;;) {                                                                                               \
      value##bits old = LOAD_##bits(pointer);                                                                \
      if (SWAP(pointer, old, (value##bits)(result)) == old) return old;                                      \
    }                                                                                                        \
  }

#define DEFINE_COMPARE(bits, name)                                                                           \
  EXPORTED int __tsan_atomic##bits##_##name(value##bits *pointer, value##bits *expected, value##bits wanted, \
                                            UNUSED int order, UNUSED int failure_order) {                    \
    value##bits old = compare##bits(ACCESS(pointer), *expected, wanted);                                     \
    if (old == *expected) return true;                                                                       \
    *expected = old;                                                                                         \
    return false;                                                                                            \
  }

#define DEFINE_ATOMICS(bits)                                                                                 \
  EXPORTED value##bits __tsan_atomic##bits##_load(value##bits *pointer, UNUSED int order) {                  \
    accesses_read(ACCESS(pointer));                                                                          \
    return LOAD_##bits(pointer);                                                                             \
  }                                                                                                          \
  DEFINE_CHANGE(bits, store, false, operand)                                                                 \
  DEFINE_CHANGE(bits, exchange, false, operand)                                                              \
  DEFINE_CHANGE(bits, fetch_add, true, old + operand)                                                        \
  DEFINE_CHANGE(bits, fetch_sub, true, old - operand)                                                        \
  DEFINE_CHANGE(bits, fetch_and, true, (old & operand))                                                      \
  DEFINE_CHANGE(bits, fetch_or, true, old | operand)                                                         \
  DEFINE_CHANGE(bits, fetch_xor, true, old ^ operand)                                                        \
  DEFINE_CHANGE(bits, fetch_nand, true, ~(old & operand))                                                    \
  static value##bits compare##bits(struct access access, value##bits expected, value##bits wanted) {         \
    accesses_write(access);                                                                                  \
    return SWAP((value##bits *)access.address, expected, wanted);                                            \
  }                                                                                                          \
  DEFINE_COMPARE(bits, compare_exchange_strong)                                                              \
  DEFINE_COMPARE(bits, compare_exchange_weak)                                                                \
  EXPORTED value##bits __tsan_atomic##bits##_compare_exchange_val(                                           \
      value##bits *pointer, value##bits expected, value##bits wanted, UNUSED int order,                      \
      UNUSED int failure_order) {                                                                            \
    return compare##bits(ACCESS(pointer), expected, wanted);                                                 \
  }

DEFINE_ATOMICS(8)
DEFINE_ATOMICS(16)
DEFINE_ATOMICS(32)
DEFINE_ATOMICS(64)
DEFINE_ATOMICS(128)

EXPORTED void __tsan_atomic_thread_fence(UNUSED int order) { __atomic_thread_fence(__ATOMIC_SEQ_CST); }
EXPORTED void __tsan_atomic_signal_fence(UNUSED int order) { __atomic_signal_fence(__ATOMIC_SEQ_CST); }
