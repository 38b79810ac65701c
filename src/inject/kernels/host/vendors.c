#include "inject/kernels/host/vendors.h"

#include "base/memory.h"
#include "base/table.h"
#include "base/text.h"
#include "inject/kernels/host/recovery.h"

#include <fcntl.h>
#include <fnmatch.h>
#include <limits.h>
#include <link.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

enum row_kind { ROW_FILES, ROW_TRACE, ROW_MARK };

static const struct row {
  enum row_kind kind;
  const char *library, *text;
} rows[] = {
#define FILES(glob) {ROW_FILES, NULL, glob},
#define TRACE(library, text) {ROW_TRACE, library, text},
#define MARK(library, text) {ROW_MARK, library, text},
#include "inject/kernels/host/vendors.def"
};

static bool is_nvidias_file(const char *path) {
  if (runtime_of_file(path, RUNTIME_HAS_VENDOR_KERNELS) != RUNTIME_NONE) return true;
  for (size_t i = 0; i < COUNT_OF(rows); i++)
    if (rows[i].kind == ROW_FILES && !fnmatch(rows[i].text, path, FNM_EXTMATCH)) return true;
  return false;
}

// The CUDA runtime lies among NVIDIA's libraries, but loads only what its callers give it.
static bool is_cuda_runtime(const char *path) { return text_starts_with(text_file_name(path), "libcudart"); }

// ---- Texts in ELF files

// Empty unless all of it lies inside the whole.
static struct slice part_of(struct slice whole, uint64_t offset, uint64_t bytes) {
  if (offset > whole.length || bytes > whole.length - offset) return (struct slice){"", 0};
  return (struct slice){whole.text + offset, bytes};
}

// It is all zeros if it does not lie inside the file.
static Elf64_Shdr section_at(struct slice elf, const Elf64_Ehdr *header, uint64_t index) {
  Elf64_Shdr section = {0};
  struct slice bytes = part_of(elf, header->e_shoff + index * sizeof section, sizeof section);
  memcpy(&section, bytes.text, bytes.length);
  return section;
}

static const char *library_by_text(enum row_kind kind, struct slice content) {
  for (size_t i = 0; i < COUNT_OF(rows); i++)
    if (rows[i].kind == kind && memmem(content.text, content.length, rows[i].text, strlen(rows[i].text)))
      return rows[i].library;
  return NULL;
}

// Searches the sections whose names end in this way. False if the file has no names of sections.
static bool search_sections(struct slice elf, const char *ending, enum row_kind kind, const char **library) {
  Elf64_Ehdr header;
  if (elf.length < sizeof header) return false;
  memcpy(&header, elf.text, sizeof header);
  Elf64_Shdr table = section_at(elf, &header, header.e_shstrndx);
  struct slice names = part_of(elf, table.sh_offset, table.sh_size);
  if (!header.e_shnum || !names.length || names.text[names.length - 1]) return false;
  for (uint64_t i = 0; i < header.e_shnum && !*library; i++) {
    Elf64_Shdr section = section_at(elf, &header, i);
    if (section.sh_name < names.length && text_ends_with(names.text + section.sh_name, ending))
      *library = library_by_text(kind, part_of(elf, section.sh_offset, section.sh_size));
  }
  return true;
}

const char *vendors_library_in(struct slice cubin) {
  const char *library = NULL;
  search_sections(cubin, ".strtab", ROW_MARK, &library);
  return library;
}

// A framework's GPU code runs to hundreds of megabytes, so only the read-only data is searched.
static struct provenance examine_file(const char *path) {
  struct provenance provenance = {.is_unknown = true};
  int descriptor = open(path, O_RDONLY | O_CLOEXEC);
  if (descriptor < 0) return provenance;
  struct stat status;
  void *content = MAP_FAILED;
  if (!fstat(descriptor, &status))
    content = mmap(NULL, (size_t)status.st_size, PROT_READ, MAP_PRIVATE, descriptor, 0);
  close(descriptor);
  if (content == MAP_FAILED) return provenance;
  struct slice file = {content, (size_t)status.st_size};
  provenance.is_unknown = !search_sections(file, "rodata", ROW_TRACE, &provenance.linked_library);
  munmap(content, file.length);
  return provenance;
}

static struct provenance provenance_of_file(const char *path) {
  static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
  static struct table by_path;
  if (is_nvidias_file(path)) return (struct provenance){.is_nvidias = true};
  mutex_take(&mutex);
  void **slot = table_slot(&by_path, path, strlen(path));
  if (!*slot) {
    struct provenance *examined = NEW(struct provenance);
    *examined = examine_file(path);
    *slot = examined;
  }
  struct provenance provenance = *(const struct provenance *)*slot;
  mutex_give(&mutex);
  return provenance;
}

// ---- The files of the process

struct file_search {
  uint64_t address;
  char path[PATH_MAX];
};

static int copy_path_if_holder(struct dl_phdr_info *object, size_t size, void *data) {
  (void)size;
  struct file_search *search = data;
  for (size_t i = 0; i < object->dlpi_phnum; i++) {
    const Elf64_Phdr *segment = &object->dlpi_phdr[i];
    if (segment->p_type != PT_LOAD ||
        search->address - object->dlpi_addr - segment->p_vaddr >= segment->p_memsz)
      continue;
    snprintf(search->path, sizeof search->path, "%s",
             *object->dlpi_name ? object->dlpi_name : "/proc/self/exe");
    return 1;
  }
  return 0;
}

// False if the address lies in no executable or library.
static bool find_holder(struct file_search *search) { return dl_iterate_phdr(copy_path_if_holder, search); }

// Libraries decompress and generate code, and load it from the heap or a file. It is theirs if they have any
// part in the call. Otherwise it comes from the innermost caller.
static struct provenance provenance_of_callers(const struct checked_call *call) {
  uint64_t callers[STACK_MAX_DEPTH];
  size_t count = recorder->callers_of(call, callers);
  struct provenance provenance = {.is_unknown = true};
  bool has_caller = false;
  for (size_t i = 0; i < count; i++) {
    struct file_search search = {.address = callers[i]};
    if (!find_holder(&search) || is_cuda_runtime(search.path)) continue;
    if (is_nvidias_file(search.path)) return (struct provenance){.is_nvidias = true};
    if (!has_caller) provenance = provenance_of_file(search.path);
    has_caller = true;
  }
  return provenance;
}

struct provenance vendors_judge(const struct checked_call *call, const void *image, const char *path) {
  if (path && is_nvidias_file(path)) return (struct provenance){.is_nvidias = true};
  struct file_search search = {.address = (uintptr_t)image};
  if (!path && find_holder(&search)) return provenance_of_file(search.path);
  return provenance_of_callers(call);
}
