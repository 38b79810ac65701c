#include "inject/kernels/machine/cubin/layout.h"

#include "base/order.h"

#include <stdlib.h>
#include <string.h>

enum { MOST_ALIGNMENT = 1 << 16, TABLE_ALIGNMENT = 8, MOST_SEGMENTS = 64 };

// Where a section was, and where it goes. A new section has no old bytes.
struct placement {
  uint64_t old_offset, old_bytes;
  uint64_t offset, bytes;
  uint32_t section;
  bool is_new, is_loaded;
};

struct layout {
  struct placement *placements; // in the file's order
  size_t count;
  uint64_t end;
  LIST(Elf64_Phdr) segments;
};

// At one offset, the empty sections come first, then the new ones, and then the one that was there.
static int by_place_in_file(const void *left, const void *right) {
  const struct placement *a = left;
  const struct placement *b = right;
  if (a->old_offset != b->old_offset) return order_ascending(a->old_offset, b->old_offset);
  if (a->old_bytes != b->old_bytes) return order_ascending(a->old_bytes, b->old_bytes);
  return order_ascending(a->section, b->section);
}

// `count` may be more than the original has.
static struct placement *sorted_placements(const struct elf_file *original,
                                           const struct section_draft *drafts, size_t count) {
  struct placement *placements = memory_zeroed(count * sizeof *placements);
  for (uint32_t i = 0; i < count; i++) {
    struct placement *placement = &placements[i];
    placement->section = i;
    placement->is_new = i >= original->sections.count;
    const Elf64_Shdr *header = placement->is_new ? &drafts[i].header : &original->sections.items[i].header;
    placement->old_offset = header->sh_offset;
    placement->is_loaded = header->sh_flags & SHF_ALLOC;
    if (!placement->is_new) placement->old_bytes = original->sections.items[i].content.length;
  }
  qsort(placements, count, sizeof *placements, by_place_in_file);
  return placements;
}

static bool has_sound_alignment(const struct elf_section *section) {
  uint64_t alignment = section->header.sh_addralign;
  if (!elf_takes_room(&section->header)) return true;
  if (alignment > MOST_ALIGNMENT || alignment & (alignment - 1)) return false;
  return !alignment || !section->content.length || section->header.sh_offset % alignment == 0;
}

bool layout_is_sound(const struct elf_file *elf) {
  struct placement *placements = sorted_placements(elf, NULL, elf->sections.count);
  uint64_t end = sizeof(Elf64_Ehdr);
  bool is_sound = elf->sections.items[0].header.sh_type == SHT_NULL && elf->segments.count <= MOST_SEGMENTS;
  for (size_t i = 0; i < elf->sections.count && is_sound; i++) {
    const struct placement *placement = &placements[i];
    is_sound = has_sound_alignment(&elf->sections.items[placement->section]);
    if (!placement->old_bytes) continue;
    if (placement->old_offset < end) is_sound = false;
    end = placement->old_offset + placement->old_bytes;
  }
  free(placements);
  return is_sound;
}

static uint64_t aligned(uint64_t offset, uint64_t alignment) {
  return alignment ? (offset + alignment - 1) / alignment * alignment : offset;
}

// No section moves towards the start, so one that nothing pushes stays where it was.
static void place_sections(struct layout *layout, const struct section_draft *drafts) {
  layout->end = sizeof(Elf64_Ehdr);
  for (size_t i = 0; i < layout->count; i++) {
    struct placement *placement = &layout->placements[i];
    const struct section_draft *draft = &drafts[placement->section];
    if (draft->header.sh_type == SHT_NULL) continue;
    placement->bytes = draft->content.length;
    placement->offset = placement->old_offset;
    if (placement->offset < layout->end) placement->offset = layout->end;
    if (placement->bytes) placement->offset = aligned(placement->offset, draft->header.sh_addralign);
    layout->end = placement->offset + placement->bytes;
  }
}

// A new section joins the segment that it would lie in, or that ends just before it.
static bool belongs_to(const struct placement *placement, const Elf64_Phdr *segment) {
  uint64_t end = segment->p_offset + segment->p_filesz;
  if (!placement->is_loaded) return false;
  if (placement->is_new) return placement->old_offset > segment->p_offset && placement->old_offset <= end;
  return placement->old_bytes && placement->old_offset >= segment->p_offset && placement->old_offset < end;
}

// The new place of what had no bytes in the file.
static uint64_t moved_offset(const struct layout *layout, uint64_t old_offset) {
  for (size_t i = 0; i < layout->count; i++)
    if (layout->placements[i].old_offset >= old_offset) return layout->placements[i].offset;
  return layout->end;
}

static Elf64_Phdr moved_segment(const struct layout *layout, const Elf64_Phdr *old) {
  Elf64_Phdr segment = *old;
  segment.p_offset = moved_offset(layout, old->p_offset);
  segment.p_filesz = 0;
  for (size_t i = 0; i < layout->count; i++) {
    const struct placement *placement = &layout->placements[i];
    if (!belongs_to(placement, old)) continue;
    if (!segment.p_filesz) segment.p_offset = placement->offset;
    segment.p_filesz = placement->offset + placement->bytes - segment.p_offset;
  }
  // A segment can end with padding, which goes up to the sections that take no room.
  if (segment.p_filesz < old->p_filesz && segment.p_offset + old->p_filesz <= layout->end)
    segment.p_filesz = old->p_filesz;
  segment.p_memsz += segment.p_filesz - old->p_filesz;
  return segment;
}

static bool holds_segment_table(const struct elf_file *original, const Elf64_Phdr *segment) {
  return segment->p_filesz && segment->p_offset == original->header.e_phoff;
}

static bool has_segment(const struct elf_file *original, const struct placement *placement) {
  LIST_EACH (segment, original->segments)
    if (belongs_to(placement, segment)) return true;
  return false;
}

// The segments that hold the table of segments get their place later, once its size is known.
static void place_segments(struct layout *layout, const struct elf_file *original) {
  LIST_EACH (old, original->segments)
    *LIST_ADD(layout->segments) = holds_segment_table(original, old) ? *old : moved_segment(layout, old);
  for (size_t i = 0; i < layout->count; i++) {
    const struct placement *placement = &layout->placements[i];
    if (!placement->is_new || !placement->is_loaded || has_segment(original, placement)) continue;
    *LIST_ADD(layout->segments) = (Elf64_Phdr){.p_type = PT_LOAD,
                                               .p_flags = PF_R,
                                               .p_offset = placement->offset,
                                               .p_filesz = placement->bytes,
                                               .p_memsz = placement->bytes,
                                               .p_align = TABLE_ALIGNMENT};
  }
}

static void write_sections(char *out, const Elf64_Ehdr *file, const struct layout *layout,
                           const struct section_draft *drafts) {
  for (size_t i = 0; i < layout->count; i++) {
    const struct placement *placement = &layout->placements[i];
    const struct section_draft *draft = &drafts[placement->section];
    Elf64_Shdr header = draft->header;
    header.sh_offset = placement->offset;
    if (elf_takes_room(&header)) header.sh_size = placement->bytes;
    memcpy(out + file->e_shoff + placement->section * sizeof header, &header, sizeof header);
    if (placement->bytes) memcpy(out + placement->offset, draft->content.text, placement->bytes);
  }
}

static void write_segments(char *out, const Elf64_Ehdr *file, const struct layout *layout,
                           const struct elf_file *original) {
  for (size_t i = 0; i < layout->segments.count; i++) {
    Elf64_Phdr segment = layout->segments.items[i];
    if (i < original->segments.count && holds_segment_table(original, &original->segments.items[i])) {
      segment.p_offset = file->e_phoff;
      segment.p_filesz = segment.p_memsz = file->e_phnum * sizeof segment;
    }
    memcpy(out + file->e_phoff + i * sizeof segment, &segment, sizeof segment);
  }
}

// The tables of headers come last, since the driver is given no length and takes it from them.
struct unit_code layout_write(const struct elf_file *original, const struct section_draft *sections,
                              size_t count) {
  struct layout layout = {.placements = sorted_placements(original, sections, count), .count = count};
  place_sections(&layout, sections);
  place_segments(&layout, original);

  Elf64_Ehdr file = original->header;
  file.e_shnum = (Elf64_Half)count;
  file.e_shoff = aligned(layout.end, TABLE_ALIGNMENT);
  file.e_phnum = (Elf64_Half)layout.segments.count;
  file.e_phentsize = sizeof(Elf64_Phdr);
  file.e_phoff = file.e_shoff + count * sizeof(Elf64_Shdr);

  struct unit_code image = {.length = file.e_phoff + file.e_phnum * sizeof(Elf64_Phdr)};
  image.bytes = memory_zeroed(image.length + 1);
  memcpy(image.bytes, &file, sizeof file);
  write_sections(image.bytes, &file, &layout, sections);
  write_segments(image.bytes, &file, &layout, original);
  free(layout.placements);
  free(layout.segments.items);
  return image;
}
