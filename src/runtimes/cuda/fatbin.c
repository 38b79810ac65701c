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

// A fatbin is this header and then a run of entries, each with a header of its own.
struct fatbin_header {
  uint32_t magic;
  uint16_t version, header_bytes;
  uint64_t bytes; // of the entries
};

struct entry_header {
  uint16_t kind, version;
  uint32_t header_bytes;
  uint64_t bytes; // of the content, with its padding
  uint32_t packed_bytes, options;
  uint32_t code_version; // the major version is in the upper half
  uint32_t architecture, name, name_bytes;
  uint64_t flags, reserved, unpacked_bytes;
};

struct entry {
  struct entry_header header;
  const char *content; // NULL stands for no entry
};

enum image_form image_form_of(const void *image, size_t most) {
  uint32_t magic = 0;
  // Text may be shorter than a magic number. No magic number has a zero byte.
  size_t readable = strnlen(image, most < sizeof magic ? most : sizeof magic);
  memcpy(&magic, image, readable);
  if (magic == WRAPPER_MAGIC) return IMAGE_WRAPPER;
  if (magic == FATBIN_MAGIC) return IMAGE_FATBIN;
  if (!memcmp(&magic, ELFMAG, SELFMAG)) return IMAGE_ELF;
  return IMAGE_TEXT;
}

// A cubin does not state its size, but it ends with its tables of sections and segments.
static uint64_t elf_bytes(const void *image, size_t most) {
  Elf64_Ehdr header;
  if (most < sizeof header) return 0;
  memcpy(&header, image, sizeof header);
  if (header.e_ident[EI_CLASS] != ELFCLASS64) return 0;
  uint64_t sections_end = header.e_shoff + (uint64_t)header.e_shnum * header.e_shentsize;
  uint64_t segments_end = header.e_phoff + (uint64_t)header.e_phnum * header.e_phentsize;
  return sections_end > segments_end ? sections_end : segments_end;
}

static uint64_t fatbin_bytes(const void *image, size_t most) {
  struct fatbin_header header;
  if (most < sizeof header) return 0;
  memcpy(&header, image, sizeof header);
  return header.bytes + header.header_bytes;
}

struct slice image_extent(const void *image, size_t most) {
  uint64_t bytes = 0;
  switch (image_form_of(image, most)) {
  case IMAGE_TEXT: bytes = strnlen(image, most); break;
  case IMAGE_ELF: bytes = elf_bytes(image, most); break;
  case IMAGE_FATBIN: bytes = fatbin_bytes(image, most); break;
  case IMAGE_WRAPPER: break;
  }
  if (bytes > most) bytes = 0;
  return (struct slice){image, bytes};
}

// Machine code runs on the later GPUs of its generation, and PTX on all later ones, unless it says otherwise.
bool fatbin_code_runs_on(struct fatbin_code code, unsigned architecture) {
  if (code.reach == REACH_ONE_ARCHITECTURE) return code.architecture == architecture;
  bool crosses_generations = code.ptx_version && code.reach == REACH_USUAL;
  return code.architecture <= architecture &&
         (crosses_generations || code.architecture / 10 == architecture / 10);
}

static struct fatbin_code code_of(const struct entry_header *entry) {
  struct fatbin_code code = {.architecture = entry->architecture, .reach = REACH_USUAL};
  if (entry->kind == KIND_PTX) {
    code.ptx_version = (entry->code_version >> 16) * 10 + (entry->code_version & 0xffff);
    if (!code.ptx_version) code.ptx_version = 1; // 0 would mean machine code
  }
  if (entry->flags & FLAG_ONE_ARCHITECTURE)
    code.reach = REACH_ONE_ARCHITECTURE;
  else if (entry->flags & FLAG_ONE_FAMILY)
    code.reach = REACH_ONE_FAMILY;
  return code;
}

static bool runs_on(const struct entry_header *entry, unsigned architecture) {
  return fatbin_code_runs_on(code_of(entry), architecture);
}

// Of the entries that a GPU can run, the one with the highest rank is used: the newest architecture, and
// then the most specific code.
static uint64_t rank_of(const struct entry *entry) {
  if (!entry->content) return 0;
  return (uint64_t)entry->header.architecture << 32 | (entry->header.flags & FLAGS_SPECIFIC);
}

// Returns false unless the entry decompresses to exactly `bytes`.
static bool decompress(const struct entry *entry, char *text, uint64_t bytes) {
  const struct entry_header *header = &entry->header;
  if (header->packed_bytes > header->bytes) return false;
  if (header->flags & FLAG_ZSTD)
    return ZSTD_decompress(text, bytes, entry->content, header->packed_bytes) == bytes;
  return LZ4_decompress_safe(entry->content, text, (int)header->packed_bytes, (int)bytes) == (int)bytes;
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
  if (decompress(entry, text, bytes)) return text;
  free(text);
  error_set(error, "its PTX cannot be decompressed");
  return NULL;
}

// Takes the first entry off `rest`. Returns false at the end, or if the entry does not fit.
static bool next_entry(struct slice *rest, struct entry *entry) {
  if (rest->length < sizeof entry->header) return false;
  memcpy(&entry->header, rest->text, sizeof entry->header);
  size_t header_bytes = entry->header.header_bytes;
  if (header_bytes < sizeof entry->header || header_bytes > rest->length ||
      entry->header.bytes > rest->length - header_bytes)
    return false;
  entry->content = rest->text + header_bytes;
  rest->text = entry->content + entry->header.bytes;
  rest->length -= header_bytes + entry->header.bytes;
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

// Finds the machine code that this GPU would run, if there is any. Returns false if the entries are damaged.
static bool choose_cubin(struct slice entries, unsigned architecture, struct entry *chosen) {
  while (entries.length) {
    struct entry entry;
    if (!next_entry(&entries, &entry)) return false;
    bool is_usable = entry.header.kind == KIND_CUBIN && runs_on(&entry.header, architecture);
    if (is_usable && rank_of(&entry) > rank_of(chosen)) *chosen = entry;
  }
  return true;
}

enum ptx_search fatbin_find_ptx(struct slice fatbin, unsigned architecture, char **ptx, struct error *error) {
  struct slice entries;
  struct entry cubin = {0};
  if (!find_entries(fatbin, &entries) || !choose_cubin(entries, architecture, &cubin)) {
    error_set(error, "its fatbin is damaged, or of an unknown form");
    *ptx = NULL;
    return PTX_UNREADABLE;
  }

  // PTX for another architecture than the cubin's was compiled with another __CUDA_ARCH__, and may differ.
  struct entry chosen = {0};
  bool has_ptx = false;
  for (struct entry entry; next_entry(&entries, &entry);) {
    if (entry.header.kind != KIND_PTX) continue;
    has_ptx = true;
    bool is_same_code = !cubin.content || rank_of(&entry) == rank_of(&cubin);
    if (is_same_code && runs_on(&entry.header, architecture) && rank_of(&entry) > rank_of(&chosen))
      chosen = entry;
  }
  if (!has_ptx) return PTX_ABSENT;
  if (!chosen.content) return PTX_FOR_ANOTHER_GPU;
  *ptx = unpack(&chosen, error);
  return *ptx ? PTX_FOUND : PTX_UNREADABLE;
}
