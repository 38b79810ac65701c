// The items that GCC passes to libgomp for a directive's clauses, and what their kinds mean.
#pragma once

#include "inject/record/offload/offload.h"

// The kinds of GCC 9 and later. Those not named here simply map or unmap their range.
enum {
  KIND_TO = 0x01,
  KIND_FROM = 0x02,
  KIND_POINTER = 0x04,
  KIND_DESCRIPTOR = 0x05,
  KIND_PRESENT = 0x06,
  KIND_DELETE = 0x07,
  KIND_DEVICE_POINTER = 0x08,
  KIND_NO_CREATE = 0x0b,
  KIND_FIRSTPRIVATE = 0x0c,
  KIND_FIRSTPRIVATE_VALUE = 0x0d,
  KIND_USE_DEVICE = 0x0e,
  KIND_EMPTY_SECTION = 0x0f,
  KIND_USE_DEVICE_IF_PRESENT = 0x10,
  KIND_RELEASE = 0x17,
  KIND_STRUCT = 0x1c,
  KIND_ALWAYS_POINTER = 0x1d,
  KIND_POINTER_TO_EMPTY = 0x1e,
  KIND_DELETE_EMPTY_SECTION = 0x1f,
  KIND_ATTACH = 0x50,
  KIND_DETACH = 0x51,
  KIND_ATTACH_EMPTY = 0x52,
  KIND_UNORDERED_STRUCT = 0x5c,
  KIND_FINALIZE_FROM = 0x82,
  KIND_FINALIZE_DETACH = 0xd1,
  KIND_MASK = 0xff, // the upper byte is the item's alignment
  FLAG_ALWAYS = 0x10,
  FLAG_FORCE = 0x80,
  FLAGS_SPECIAL = 0x7c,
  FLAGS_IMPLICIT = 0x60,
  FLAGS_PRESENT = 0x84, // OpenMP's modifier, from GCC 14
};

// The items of one directive, as three parallel arrays.
struct clauses {
  struct construct construct;
  bool is_openmp;
  bool has_iterator;
  size_t count;
  const uint64_t *addresses, *sizes;
  const uint16_t *kinds;
};

// An item's kind, without its alignment or the mark of an implicit mapping. Past the last item it is a kind
// that maps nothing, so that callers can look ahead.
static inline unsigned kind_at(const struct clauses *clauses, size_t i) {
  if (i >= clauses->count) return KIND_FIRSTPRIVATE;
  unsigned kind = clauses->kinds[i] & KIND_MASK;
  if ((kind & FLAGS_SPECIAL) == FLAGS_IMPLICIT) kind &= ~(unsigned)FLAGS_IMPLICIT;
  return kind;
}

// Whether the item attaches or detaches a pointer.
static inline bool is_attachment(unsigned kind) {
  return kind == KIND_ATTACH || kind == KIND_ATTACH_EMPTY || kind == KIND_DETACH ||
         kind == KIND_FINALIZE_DETACH;
}
static inline bool is_struct(unsigned kind) { return kind == KIND_STRUCT || kind == KIND_UNORDERED_STRUCT; }

static inline bool names_no_range(unsigned kind) {
  return kind == KIND_POINTER || kind == KIND_ALWAYS_POINTER || kind == KIND_POINTER_TO_EMPTY ||
         kind == KIND_DEVICE_POINTER || kind == KIND_FIRSTPRIVATE || kind == KIND_FIRSTPRIVATE_VALUE ||
         kind == KIND_USE_DEVICE_IF_PRESENT || is_attachment(kind) || is_struct(kind);
}

// The compiler maps a Fortran descriptor, or a structure's pointer, only to reach the array behind it.
static inline bool only_leads_to_array(const struct clauses *clauses, size_t i) {
  if (kind_at(clauses, i) == KIND_DESCRIPTOR) return true;
  bool has_pointer_size = clauses->sizes[i] == sizeof(void *);
  for (size_t later = i + 1; later < clauses->count; later++) {
    if (clauses->addresses[later] != clauses->addresses[i]) continue;
    unsigned kind = kind_at(clauses, later);
    if (kind == KIND_DESCRIPTOR || (is_attachment(kind) && has_pointer_size)) return true;
  }
  return false;
}

static inline uint8_t copies_of(unsigned kind) {
  unsigned modifiers = FLAG_FORCE | FLAG_ALWAYS;
  if ((kind & FLAGS_PRESENT) == FLAGS_PRESENT) modifiers |= FLAGS_PRESENT;
  unsigned plain = kind & ~modifiers;
  if (!plain || plain > (KIND_TO | KIND_FROM)) return 0;
  uint8_t copies = 0;
  if (plain & KIND_TO) copies |= COPIES_TO_DEVICE;
  if (plain & KIND_FROM) copies |= COPIES_TO_HOST;
  if (kind & FLAG_ALWAYS) copies |= COPIES_ALWAYS;
  return copies;
}
