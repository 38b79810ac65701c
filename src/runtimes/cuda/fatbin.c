#include "runtimes/cuda/fatbin.h"

#include "base/memory.h"

#include <elf.h>
#include <lz4.h>
#include <stdlib.h>
#include <string.h>
#include <zstd.h>

#define DAMAGED "its fatbin is damaged, or of an unknown form"

static const uint32_t WRAPPER_MAGIC = 0x466243B1, FATBIN_MAGIC = 0xBA55ED50;
enum { KIND_PTX = 1, KIND_CUBIN = 2, KIND_BUNDLE = 0x100, MOST_PTX_BYTES = 1 << 30 };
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

// Where an entry's `options` point to, from the start of its header.
struct entry_options {
  uint32_t text, text_bytes;
};

// `nvcc --concat` compresses several entries together, as one bundle. The bundle's `options` point to this,
// which the headers of its members follow. In those, `header_bytes` says where in the unpacked bundle the
// content is.
struct bundle_table {
  uint32_t member_count, bytes;
};

struct entry {
  struct entry_header header;
  struct entry_header stored; // that of the content as it is stored: the entry's own, or its bundle's
  const char *content;        // NULL stands for no entry
};

// Goes through a fatbin's entries, with each bundle's members in its place.
struct entries {
  struct slice rest;
  struct entry bundle;
  struct slice members; // the headers of those that are left in the bundle
  uint32_t member_count;
  bool is_damaged;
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
  const struct entry_header *header = &entry->stored;
  if (header->packed_bytes > header->bytes) return false;
  if (header->flags & FLAG_ZSTD)
    return ZSTD_decompress(text, bytes, entry->content, header->packed_bytes) == bytes;
  return LZ4_decompress_safe(entry->content, text, (int)header->packed_bytes, (int)bytes) == (int)bytes;
}

static struct slice unpack_stored(const struct entry *entry, struct error *error) {
  const struct entry_header *header = &entry->stored;
  bool is_packed = header->flags & (FLAG_LZ4 | FLAG_ZSTD);
  uint64_t bytes = is_packed ? header->unpacked_bytes : header->bytes;
  if (bytes > MOST_PTX_BYTES || header->bytes > MOST_PTX_BYTES) {
    error_set(error, "its PTX is larger than 1 GiB");
    return (struct slice){0};
  }
  char *text = memory_zeroed(bytes + 1);
  if (!is_packed) return (struct slice){memcpy(text, entry->content, bytes), bytes};
  if (decompress(entry, text, bytes)) return (struct slice){text, bytes};
  free(text);
  error_set(error, "its PTX cannot be decompressed");
  return (struct slice){0};
}

// The entry's content and a zero, to be released with free(). NULL on failure.
static char *unpack(const struct entry *entry, size_t *bytes, struct error *error) {
  struct slice stored = unpack_stored(entry, error);
  char *content = (char *)stored.text;
  *bytes = stored.length;
  if (!content || entry->stored.kind != KIND_BUNDLE) return content;
  uint64_t start = entry->header.header_bytes;
  if (start > stored.length || entry->header.bytes > stored.length - start) {
    free(content);
    *bytes = 0;
    error_set(error, DAMAGED);
    return NULL;
  }
  *bytes = entry->header.bytes;
  memmove(content, content + start, *bytes);
  content[*bytes] = '\0';
  return content;
}

static bool read_at(struct slice whole, uint64_t offset, void *record, size_t bytes) {
  if (offset > whole.length || bytes > whole.length - offset) return false;
  memcpy(record, whole.text + offset, bytes);
  return true;
}

static struct slice without_first(struct slice whole, size_t bytes) {
  return (struct slice){whole.text + bytes, whole.length - bytes};
}

// A text in a header has a zero after it, and is padded to 8 bytes.
static uint64_t end_of_text(uint64_t start, uint64_t bytes) { return (start + bytes) / 8 * 8 + 8; }

// A member's header does not state its size, but it ends with its name or with the text of its options.
static bool take_member(struct entries *entries, struct entry *entry) {
  *entry = entries->bundle;
  const struct entry_header *header = &entry->header;
  if (!read_at(entries->members, 0, &entry->header, sizeof entry->header)) return false;
  uint64_t header_bytes = sizeof *header;
  if (header->name) header_bytes = end_of_text(header->name, header->name_bytes);
  if (header->options) {
    struct entry_options options;
    if (!read_at(entries->members, header->options, &options, sizeof options)) return false;
    header_bytes = end_of_text(options.text, options.text_bytes);
  }
  if (header_bytes < sizeof *header || header_bytes > entries->members.length) return false;
  entries->members = without_first(entries->members, header_bytes);
  entries->member_count--;
  return true;
}

static bool open_bundle(struct entries *entries, const struct entry *bundle, struct slice header) {
  struct bundle_table table;
  if (!read_at(header, bundle->header.options, &table, sizeof table)) return false;
  entries->bundle = *bundle;
  entries->members = without_first(header, bundle->header.options + sizeof table);
  entries->member_count = table.member_count;
  return true;
}

static bool take_stored(struct entries *entries, struct entry *entry) {
  struct slice rest = entries->rest;
  if (!read_at(rest, 0, &entry->header, sizeof entry->header)) return false;
  size_t header_bytes = entry->header.header_bytes;
  if (header_bytes < sizeof entry->header || header_bytes > rest.length ||
      entry->header.bytes > rest.length - header_bytes)
    return false;
  entry->stored = entry->header;
  entry->content = rest.text + header_bytes;
  entries->rest = without_first(rest, header_bytes + entry->header.bytes);
  return entry->header.kind != KIND_BUNDLE ||
         open_bundle(entries, entry, (struct slice){rest.text, header_bytes});
}

// False at the end, or if the entry does not fit. A bundle is given too, before its members.
static bool next_entry(struct entries *entries, struct entry *entry) {
  if (entries->is_damaged || (!entries->member_count && !entries->rest.length)) return false;
  entries->is_damaged = entries->member_count ? !take_member(entries, entry) : !take_stored(entries, entry);
  return !entries->is_damaged;
}

static struct entries entries_of(struct slice fatbin) {
  struct fatbin_header header;
  if (!read_at(fatbin, 0, &header, sizeof header) || header.magic != FATBIN_MAGIC ||
      header.header_bytes > fatbin.length)
    return (struct entries){.is_damaged = true};
  return (struct entries){.rest = without_first(fatbin, header.header_bytes)};
}

bool fatbin_list(struct slice fatbin, void (*visit)(struct fatbin_code code, void *context), void *context) {
  struct entries entries = entries_of(fatbin);
  for (struct entry entry; next_entry(&entries, &entry);)
    if (entry.header.kind == KIND_PTX || entry.header.kind == KIND_CUBIN)
      visit(code_of(&entry.header), context);
  return !entries.is_damaged;
}

// Finds the machine code that this GPU would run, if there is any. Returns false if the entries are damaged.
static bool choose_cubin(struct slice fatbin, unsigned architecture, struct entry *chosen) {
  struct entries entries = entries_of(fatbin);
  for (struct entry entry; next_entry(&entries, &entry);) {
    bool is_usable = entry.header.kind == KIND_CUBIN && runs_on(&entry.header, architecture);
    if (is_usable && rank_of(&entry) > rank_of(chosen)) *chosen = entry;
  }
  return !entries.is_damaged;
}

enum ptx_search fatbin_find_ptx(struct slice fatbin, unsigned architecture, char **ptx, struct error *error) {
  struct entry cubin = {0};
  if (!choose_cubin(fatbin, architecture, &cubin)) {
    error_set(error, DAMAGED);
    *ptx = NULL;
    return PTX_UNREADABLE;
  }

  // PTX for another architecture than the cubin's was compiled with another __CUDA_ARCH__, and may differ.
  struct entry chosen = {0};
  bool has_ptx = false;
  struct entries entries = entries_of(fatbin);
  for (struct entry entry; next_entry(&entries, &entry);) {
    if (entry.header.kind != KIND_PTX) continue;
    has_ptx = true;
    bool is_same_code = !cubin.content || rank_of(&entry) == rank_of(&cubin);
    if (is_same_code && runs_on(&entry.header, architecture) && rank_of(&entry) > rank_of(&chosen))
      chosen = entry;
  }
  if (!has_ptx) return PTX_ABSENT;
  if (!chosen.content) return PTX_FOR_ANOTHER_GPU;
  size_t bytes;
  *ptx = unpack(&chosen, &bytes, error);
  return *ptx ? PTX_FOUND : PTX_UNREADABLE;
}

char *fatbin_find_cubin(struct slice fatbin, unsigned architecture, size_t *bytes) {
  struct entry cubin = {0};
  *bytes = 0;
  if (!choose_cubin(fatbin, architecture, &cubin) || !cubin.content) return NULL;
  struct error error;
  return unpack(&cubin, bytes, &error);
}
