#include "inject/watch/fortran_arrays.h"

#include "inject/watch/accesses.h"

void fortran_arrays_note_run(struct access access, size_t element_bytes, bool is_read) {
  bool is_one_value = access.bytes == element_bytes && element_bytes && element_bytes <= sizeof(uint64_t);
  if (is_read && is_one_value)
    accesses_read(access);
  else if (is_read)
    accesses_read_all(access, element_bytes);
  else
    accesses_receive(access);
}

// Notes the part of the array that begins at `start` and has the first `rank` dimensions.
static void note_part(const struct descriptor *array, int rank, uintptr_t start, bool is_read,
                      uintptr_t caller) {
  size_t size = array->element_bytes;
  ptrdiff_t count = rank ? array->dimensions[rank - 1].upper - array->dimensions[rank - 1].lower + 1 : 1;
  ptrdiff_t stride = rank ? array->dimensions[rank - 1].stride : 1;
  if (rank <= 1 && stride == 1 && count > 0) {
    fortran_arrays_note_run((struct access){start, (size_t)count * size, caller}, size, is_read);
    return;
  }
  for (ptrdiff_t i = 0; i < count; i++)
    note_part(array, rank - 1, start + (uintptr_t)(i * stride) * size, is_read, caller);
}

void fortran_arrays_note(const struct descriptor *array, bool is_read, uintptr_t caller) {
  if (watch_is_on() && array->base) note_part(array, array->rank, (uintptr_t)array->base, is_read, caller);
}
