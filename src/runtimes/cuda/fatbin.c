#include "runtimes/cuda/fatbin.h"

#include "base/memory.h"

#include <elf.h>
#include <lz4.h>
#include <stdlib.h>
#include <string.h>
#include <zstd.h>

static const uint32_t WRAPPER_MAGIC = 0x466243B1, FATBIN_MAGIC = 0xBA55ED50;
enum { KIND_PTX = 1, KIND_CUBIN = 2, MOST_PTX_BYTES = 1 << 30 };
enum { FLAG_LZ4 = 0x2000, FLAG_ZSTD = 0x8000, FLAG_ONE_ARCHITECTURE = 0x100000, FLAG_ONE_FAMILY = 0x200000 };
enum { FLAGS_SPECIFIC = FLAG_ONE_ARCHITECTURE | FLAG_ONE_FAMILY };

struct fatbin_header {
  uint32_t magic;
  uint16_t version, header_bytes;
  uint64_t bytes;
};

struct entry_header {
  uint16_t kind, version;
  uint32_t header_bytes;
  uint64_t bytes;
  uint32_t packed_bytes, options, code_version, architecture, name, name_bytes;
  uint64_t flags, reserved, unpacked_bytes;
};

struct entry {
  struct entry_header header;
  const char *content;
};

enum image_form image_form_of(const void *image, size_t most) {
  uint32_t magic = 0;
  memcpy(&magic, image, strnlen(image, most < sizeof magic ? most : sizeof magic));
  return magic == WRAPPER_MAGIC             ? IMAGE_WRAPPER
         : magic == FATBIN_MAGIC            ? IMAGE_FATBIN
         : !memcmp(&magic, ELFMAG, SELFMAG) ? IMAGE_ELF
                                            : IMAGE_TEXT;
}

// A cubin ends with its tables of sections and segments.
static uint64_t elf_bytes(const void *image, size_t most) {
  Elf64_Ehdr header;
  if (most < sizeof header) return 0;
  memcpy(&header, image, sizeof header);
  uint64_t sections = header.e_shoff + (uint64_t)header.e_shnum * header.e_shentsize;
  uint64_t segments = header.e_phoff + (uint64_t)header.e_phnum * header.e_phentsize;
  return header.e_ident[EI_CLASS] != ELFCLASS64 ? 0 : sections > segments ? sections : segments;
}

struct slice image_extent(const void *image, size_t most) {
  enum image_form form = image_form_of(image, most);
  uint64_t bytes = form == IMAGE_TEXT ? strnlen(image, most) : form == IMAGE_ELF ? elf_bytes(image, most) : 0;
  struct fatbin_header header;
  if (form == IMAGE_FATBIN && most >= sizeof header) {
    memcpy(&header, image, sizeof header);
    bytes = header.bytes + header.header_bytes;
  }
  return (struct slice){image, bytes <= most ? bytes : 0};
}

// Machine code runs on the later GPUs of its generation, and PTX on all later ones, unless it says otherwise.
bool fatbin_code_runs_on(struct fatbin_code code, unsigned architecture) {
  if (code.reach == REACH_ONE_ARCHITECTURE) return code.architecture == architecture;
  bool crosses_generations = code.ptx_version && code.reach == REACH_USUAL;
  return code.architecture <= architecture &&
         (crosses_generations || code.architecture / 10 == architecture / 10);
}

static struct fatbin_code code_of(const struct entry_header *entry) {
  unsigned version = (entry->code_version >> 16) * 10 + (entry->code_version & 0xffff);
  return (struct fatbin_code){entry->architecture,
                              entry->kind != KIND_PTX ? 0
                              : version               ? version
                                                      : 1,
                              entry->flags & FLAG_ONE_ARCHITECTURE ? REACH_ONE_ARCHITECTURE
                              : entry->flags & FLAG_ONE_FAMILY     ? REACH_ONE_FAMILY
                                                                   : REACH_USUAL};
}

static bool runs_on(const struct entry_header *entry, unsigned architecture) {
  return fatbin_code_runs_on(code_of(entry), architecture);
}

static uint64_t rank_of(const struct entry *entry) {
  return entry->content ? (uint64_t)entry->header.architecture << 32 | (entry->header.flags & FLAGS_SPECIFIC)
                        : 0;
}

static char *unpack(const struct entry *entry, struct error *error) {
  const struct entry_header *header = &entry->header;
  bool is_packed = header->flags & (FLAG_LZ4 | FLAG_ZSTD);
  uint64_t bytes = is_packed ? header->unpacked_bytes : header->bytes;
  if (bytes > MOST_PTX_BYTES || header->bytes > MOST_PTX_BYTES) {
    error_set(error, "its PTX is larger than 1 GiB");
    return NULL;
  }
  char *text = memory_zeroed(bytes + 1);
  if (!is_packed) return memcpy(text, entry->content, bytes);
  bool whole =
      header->packed_bytes <= header->bytes &&
      (header->flags & FLAG_ZSTD
           ? ZSTD_decompress(text, bytes, entry->content, header->packed_bytes) == bytes
           : LZ4_decompress_safe(entry->content, text, (int)header->packed_bytes, (int)bytes) == (int)bytes);
  if (whole) return text;
  free(text);
  error_set(error, "its PTX cannot be decompressed");
  return NULL;
}

static bool next_entry(struct slice *rest, struct entry *entry) {
  if (rest->length < sizeof entry->header) return false;
  memcpy(&entry->header, rest->text, sizeof entry->header);
  size_t header_bytes = entry->header.header_bytes;
  if (header_bytes < sizeof entry->header || header_bytes > rest->length ||
      entry->header.bytes > rest->length - header_bytes)
    return false;
  entry->content = rest->text + header_bytes;
  *rest =
      (struct slice){entry->content + entry->header.bytes, rest->length - header_bytes - entry->header.bytes};
  return true;
}

static bool find_entries(struct slice fatbin, struct slice *entries) {
  struct fatbin_header header = {0};
  if (fatbin.length >= sizeof header) memcpy(&header, fatbin.text, sizeof header);
  if (header.magic != FATBIN_MAGIC || header.header_bytes > fatbin.length) return false;
  *entries = (struct slice){fatbin.text + header.header_bytes, fatbin.length - header.header_bytes};
  return true;
}

bool fatbin_list(struct slice fatbin, void (*visit)(struct fatbin_code code, void *context), void *context) {
  struct slice rest;
  if (!find_entries(fatbin, &rest)) return false;
  for (struct entry entry; next_entry(&rest, &entry);)
    if (entry.header.kind == KIND_PTX || entry.header.kind == KIND_CUBIN)
      visit(code_of(&entry.header), context);
  return !rest.length;
}

enum ptx_search fatbin_find_ptx(struct slice fatbin, unsigned architecture, char **ptx, struct error *error) {
  struct slice rest = {0};
  bool readable = find_entries(fatbin, &rest), has_ptx = false;
  struct entry cubin = {0}, text = {0}, entry;
  for (struct slice scan = rest; readable && scan.length && (readable = next_entry(&scan, &entry));)
    if (entry.header.kind == KIND_CUBIN && runs_on(&entry.header, architecture) &&
        rank_of(&entry) > rank_of(&cubin))
      cubin = entry;
  while (readable && next_entry(&rest, &entry)) {
    has_ptx |= entry.header.kind == KIND_PTX;
    bool is_same_code = !cubin.content || rank_of(&entry) == rank_of(&cubin);
    if (entry.header.kind == KIND_PTX && runs_on(&entry.header, architecture) && is_same_code &&
        rank_of(&entry) > rank_of(&text))
      text = entry;
  }
  if (!readable) error_set(error, "its fatbin is damaged, or of an unknown form");
  if (readable && !text.content) return has_ptx ? PTX_FOR_ANOTHER_GPU : PTX_ABSENT;
  *ptx = readable ? unpack(&text, error) : NULL;
  return *ptx ? PTX_FOUND : PTX_UNREADABLE;
}
