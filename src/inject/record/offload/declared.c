#include "inject/record/offload/declared.h"

#include "inject/record/loader/modules.h"
#include "inject/record/loader/objects.h"
#include "inject/record/offload/pretend.h"
#include "inject/record/offload/watcher.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#define LINKED_LATER ((uint64_t)1 << 63) // `declare link`: present only while it is mapped

enum { DECLARED_LIMIT = 1 << 16 };
static _Atomic uint64_t starts[DECLARED_LIMIT]; // an open hash table
static _Atomic size_t start_count;
static _Atomic bool are_listed;

// The slot that has this address, or the empty one where it belongs. The table is never more than half full.
static _Atomic uint64_t *slot_of(uint64_t address) {
  size_t index = address * 0x9E3779B97F4A7C15u >> 40;
  while (starts[index % DECLARED_LIMIT] && starts[index % DECLARED_LIMIT] != address) index++;
  return &starts[index % DECLARED_LIMIT];
}

bool declared_are_listed(void) { return are_listed; }

bool declared_holds(uint64_t address) { return start_count && *slot_of(address); }

void declared_add(struct call *call, uint64_t address, uint64_t bytes) {
  if (!declared_holds(address)) {
    size_t earlier = start_count++;
    if (earlier < DECLARED_LIMIT / 2) *slot_of(address) = address;
  }
  struct event event = {.mapping = {.address = address, .bytes = bytes, .mode = MAPPING_PERMANENT}};
  call_record(call, EVENT_MAP, &event);
  if (pretend_is_asked()) pretend_apply(EVENT_MAP, &event);
}

// Returns false unless all the bytes could be read.
static bool read_at(int file, void *to, size_t bytes, uint64_t offset) {
  return pread(file, to, bytes, (off_t)offset) == (ssize_t)bytes;
}

// Finds a writable section by its name. libelf allocates, so the recorder cannot use it.
static bool find_section_in(int file, const char *wanted, ElfW(Shdr) * section) {
  ElfW(Ehdr) header;
  ElfW(Shdr) names;
  if (!read_at(file, &header, sizeof header, 0)) return false;
  if (!read_at(file, &names, sizeof names, header.e_shoff + header.e_shstrndx * sizeof names)) return false;
  for (size_t i = 0; i < header.e_shnum; i++) {
    if (!read_at(file, section, sizeof *section, header.e_shoff + i * sizeof *section)) continue;
    if (!(section->sh_flags & SHF_WRITE)) continue;
    char name[32] = "";
    bool has_name = pread(file, name, sizeof name - 1, (off_t)(names.sh_offset + section->sh_name)) > 0;
    if (has_name && !strcmp(name, wanted)) return true;
  }
  return false;
}

// Section headers are not loaded, so they are read from the file.
static bool find_section(const char *path, const char *wanted, ElfW(Shdr) * section) {
  int file = open(path, O_RDONLY | O_CLOEXEC);
  if (file < 0) return false;
  bool found = find_section_in(file, wanted, section);
  close(file);
  return found;
}

// Whether the section lies within the loaded object. The file may have been replaced since it was loaded.
static bool is_loaded(const struct dl_phdr_info *object, const ElfW(Shdr) * section) {
  for (size_t i = 0; i < object->dlpi_phnum; i++) {
    const ElfW(Phdr) *segment = &object->dlpi_phdr[i];
    if (segment->p_type == PT_LOAD && section->sh_addr >= segment->p_vaddr &&
        section->sh_size <= segment->p_memsz &&
        section->sh_addr - segment->p_vaddr <= segment->p_memsz - section->sh_size)
      return true;
  }
  return false;
}

// Records the variables in one object's table, or with no call tells the watcher of them. Returns true, so
// that the next object is visited.
static bool add_from_object(const struct dl_phdr_info *object, void *call) {
  ElfW(Shdr) section;
  const char *path = object->dlpi_name[0] ? object->dlpi_name : "/proc/self/exe";
  if (!are_listed && find_section(path, ".gnu.offload_funcs", &section)) are_listed = true;
  if (!find_section(path, ".gnu.offload_vars", &section) || !is_loaded(object, &section)) return true;
  are_listed = true;
  const struct { uint64_t address, bytes; } *variables = (const void *)(object->dlpi_addr + section.sh_addr);
  for (size_t i = 0; i < section.sh_size / sizeof *variables; i++) {
    if (variables[i].bytes & LINKED_LATER) continue;
    if (call)
      declared_add(call, variables[i].address, variables[i].bytes);
    else
      watcher_declare(variables[i].address, variables[i].bytes);
  }
  return true;
}

void declared_tell_watcher(void) {
  static struct object_watch watch;
  objects_visit_new(&watch, add_from_object, NULL);
}

void declared_review(struct call *call) {
  static struct object_watch watch;
  static _Atomic uint32_t reviewed;
  call_take_stack(call); // new code shows as a new stack, and that brings the list of modules up to date
  uint32_t described = modules_described();
  if (reviewed == described || !call->stack) return;
  int saved = errno;
  objects_visit_new(&watch, add_from_object, call);
  reviewed = described;
  errno = saved;
}
