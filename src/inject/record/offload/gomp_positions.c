#include "inject/record/offload/gomp_positions.h"

enum { NOT_NUMBERED = -1 };

// Up to GCC 13, a member's array has an extra item for its pointer, which comes before the array's own. Later
// releases have none in Fortran, and leave the arrays in the order of the text.
static bool is_member_pointer(const struct clauses *clauses, size_t i) {
  unsigned kind = kind_at(clauses, i);
  if (kind == KIND_DESCRIPTOR || names_no_range(kind)) return false;
  return only_leads_to_array(clauses, i);
}

// Whether the item is an array that is attached to such a pointer. Its descriptor may come between them.
static bool is_member_array(const struct clauses *clauses, size_t i) {
  size_t attachment = kind_at(clauses, i + 1) == KIND_DESCRIPTOR ? i + 2 : i + 1;
  if (!is_attachment(kind_at(clauses, attachment))) return false;
  for (size_t earlier = 0; earlier < i; earlier++)
    if (clauses->addresses[earlier] == clauses->addresses[attachment] && is_member_pointer(clauses, earlier))
      return true;
  return false;
}

// The members that follow a structure's item are sorted by their addresses. 0 if the item is none of them.
static size_t members_around(const struct clauses *clauses, size_t i) {
  for (size_t earlier = i; earlier--;)
    if (is_struct(kind_at(clauses, earlier)))
      return i - earlier <= clauses->sizes[earlier] ? clauses->sizes[earlier] : 0;
  return 0;
}

// The `group` of the item's position, or NOT_NUMBERED.
static int group_of(const struct numbering *numbering, const struct clauses *clauses, size_t i) {
  unsigned kind = kind_at(clauses, i);
  bool is_implicit = kind != (clauses->kinds[i] & (unsigned)KIND_MASK);
  if (numbering->order == ORDER_UNKNOWN || is_implicit || names_no_range(kind)) return NOT_NUMBERED;
  if (only_leads_to_array(clauses, i)) return NOT_NUMBERED;
  int group = kind == KIND_PRESENT ? CLAUSES_PRESENT : copies_of(kind) & (COPIES_TO_DEVICE | COPIES_TO_HOST);
  size_t sorted_count = numbering->structure_count ? members_around(clauses, i) : 0;
  if (numbering->order == ORDER_OF_TEXT) return sorted_count > 1 ? NOT_NUMBERED : group;
  if (sorted_count) return NOT_NUMBERED;
  if (!is_member_array(clauses, i)) return group | CLAUSES_BESIDE_MEMBERS;
  // The arrays of one structure come in the opposite order to the text.
  return numbering->structure_count == 1 ? group | CLAUSES_AMONG_MEMBERS : NOT_NUMBERED;
}

static void find_order(struct numbering *numbering, const struct clauses *clauses) {
  // Only OpenACC's data directives have no items but those of their text, in an order that is known.
  bool is_data_directive = !clauses->is_openmp && !(clauses->construct.mode & MAPPING_COMPUTES);
  size_t pointer_count = 0;
  bool has_sorted_members = false;
  for (size_t i = 0; i < clauses->count; i++) {
    if (is_struct(kind_at(clauses, i))) {
      numbering->structure_count++;
      if (clauses->sizes[i] > 1) has_sorted_members = true;
    } else if (is_data_directive && is_member_pointer(clauses, i)) {
      pointer_count++;
    }
  }
  if (clauses->has_iterator || (has_sorted_members && !is_data_directive))
    numbering->order = ORDER_UNKNOWN;
  else if (pointer_count > 1 || (pointer_count && has_sorted_members))
    numbering->order = ORDER_MEMBERS_APART;
  else
    numbering->order = ORDER_OF_TEXT;
}

struct numbering gomp_positions_begin(const struct clauses *clauses) {
  struct numbering numbering = {0};
  find_order(&numbering, clauses);
  for (size_t i = 0; i < clauses->count; i++) {
    int group = group_of(&numbering, clauses, i);
    if (group != NOT_NUMBERED) numbering.counts[group]++;
  }
  return numbering;
}

struct clause_position gomp_positions_next(struct numbering *numbering, const struct clauses *clauses,
                                           size_t i) {
  int group = group_of(numbering, clauses, i);
  if (group == NOT_NUMBERED || numbering->counts[group] > UINT8_MAX) return (struct clause_position){0};
  size_t count = numbering->counts[group];
  size_t number = ++numbering->numbers[group];
  if (group & CLAUSES_AMONG_MEMBERS) number = count + 1 - number;
  return (struct clause_position){(uint8_t)group, (uint8_t)number, (uint8_t)count};
}
