#include "inject/record/singletons/storage.h"

#include "inject/record/core/own_memory.h"
#include "inject/record/core/thread.h"
#include "inject/record/loader/objects.h"
#include "runtimes/runtimes.h"

#include <fcntl.h>
#include <limits.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

enum { MOST_SEGMENTS = 2048, SYMBOLS_AT_ONCE = 1024 };

// Larger data consists mostly of arrays of numbers, and reading gigabytes of those would delay the exit. Its
// variables are searched one by one, the large ones only at their two ends.
enum { MOST_BYTES_OF_A_SEGMENT = 16 << 20, MOST_BYTES_OF_A_VARIABLE = 64 << 10 };

// The analysis would discard a find in these libraries, and some have a great deal of data.
// They are these, and the libraries in runtimes.def.
static const char *const runtimes[] = {"libc.so",       "libcuda.so", "libcudart", "libcupti",
                                       "libnvidia-",    "libtorch_",  "libc10",    "libpython",
                                       "libtensorflow", "libstdc++",  "libgomp",   "libgputally-"};

// Written under the loader's lock, and read without it.
static struct storage segments[MOST_SEGMENTS];
static _Atomic size_t segment_count;

static bool is_runtime(const struct dl_phdr_info *object) {
  const char *slash = strrchr(object->dlpi_name, '/');
  const char *name = slash ? slash + 1 : object->dlpi_name;
  for (size_t i = 0; i < sizeof runtimes / sizeof *runtimes; i++)
    if (!strncmp(name, runtimes[i], strlen(runtimes[i]))) return true;
  return runtime_of_file(name, RUNTIME_IS_LIBRARY | RUNTIME_IS_OTHER_NVIDIA) != RUNTIME_NONE;
}

static const ElfW(Phdr) * segment_of_type(const struct dl_phdr_info *object, uint32_t type) {
  for (size_t i = 0; i < object->dlpi_phnum; i++)
    if (object->dlpi_phdr[i].p_type == type) return &object->dlpi_phdr[i];
  return NULL;
}

static struct storage storage_in(const struct dl_phdr_info *object, uintptr_t start, uintptr_t bytes) {
  return (struct storage){.start = start,
                          .bytes = bytes,
                          .module = object->dlpi_addr + segment_of_type(object, PT_LOAD)->p_vaddr,
                          .bias = object->dlpi_addr,
                          .path = object->dlpi_name};
}

// After a library is unloaded, the loader's whole list is shown again, so a segment may be here already.
static void add_segment(struct storage segment) {
  size_t index = 0;
  while (index < segment_count && segments[index].start != segment.start) index++;
  if (index == MOST_SEGMENTS) return;
  segments[index] = segment;
  if (index == segment_count) segment_count++;
}

// Adds the object's writable segments, less the part that becomes read-only after relocation.
static bool add_globals(const struct dl_phdr_info *object, void *unused) {
  (void)unused;
  if (is_runtime(object)) return true;
  const ElfW(Phdr) *constants = segment_of_type(object, PT_GNU_RELRO);
  for (size_t i = 0; i < object->dlpi_phnum; i++) {
    const ElfW(Phdr) *segment = &object->dlpi_phdr[i];
    if (segment->p_type != PT_LOAD || !(segment->p_flags & PF_W)) continue;
    uintptr_t start = segment->p_vaddr;
    uintptr_t end = start + segment->p_memsz;
    if (constants && constants->p_vaddr == start) start += constants->p_memsz;
    if (start < end) add_segment(storage_in(object, object->dlpi_addr + start, end - start));
  }
  return true;
}

static bool add_thread_locals(const struct dl_phdr_info *object, void *argument) {
  struct thread_storage *thread = argument;
  if (!object->dlpi_tls_data || thread->count == MOST_THREAD_LOCAL_MODULES || is_runtime(object)) return true;
  struct storage *storage = &thread->modules[thread->count];
  *storage = storage_in(object, (uintptr_t)object->dlpi_tls_data, segment_of_type(object, PT_TLS)->p_memsz);
  storage->is_thread_local = true;
  thread->count++;
  return true;
}

void storage_update(void) {
  static struct object_watch watch;
  objects_visit_new(&watch, add_globals, NULL);
  struct workspace *workspace = thread_workspace();
  if (!workspace) return;
  workspace->thread_locals.count = 0;
  objects_visit_all(add_thread_locals, &workspace->thread_locals);
}

void storage_forget_other_threads(void) {
  for (struct workspace *workspace = thread_workspaces(); workspace; workspace = workspace->next)
    if (workspace != self.workspace) workspace->thread_locals.count = 0;
}

struct storage_walk {
  const struct storage *storage;
  storage_visitor *visit;
  void *context;
};

// Visits a range whole if it has at most `most` bytes, and otherwise only that much of its two ends.
static void visit_ends(const struct storage_walk *visit, uintptr_t start, size_t bytes, size_t most) {
  if (bytes <= most) {
    visit->visit(visit->storage, start, bytes, visit->context);
    return;
  }
  visit->visit(visit->storage, start, most / 2, visit->context);
  visit->visit(visit->storage, start + bytes - most / 2, most / 2, visit->context);
}

// The loader may have freed the name, if the library was unloaded, so it is read in the way that cannot
// crash.
static int open_module(int memory, const struct storage *storage) {
  static char path[PATH_MAX];
  size_t length = own_memory_read(memory, (uintptr_t)storage->path, path, sizeof path - 1);
  path[length] = '\0';
  return open(*path ? path : "/proc/thread-self/exe", O_RDONLY | O_CLOEXEC | O_NONBLOCK);
}

static bool find_symbol_table(int file, ElfW(Shdr) * section) {
  ElfW(Ehdr) header;
  if (pread(file, &header, sizeof header, 0) != sizeof header) return false;
  for (size_t i = 0; i < header.e_shnum; i++) {
    off_t offset = (off_t)(header.e_shoff + i * sizeof *section);
    if (pread(file, section, sizeof *section, offset) != sizeof *section) return false;
    if (section->sh_type == SHT_SYMTAB) return true;
  }
  return false;
}

static void visit_symbol(const struct storage_walk *visit, const ElfW(Sym) * symbol) {
  const struct storage *storage = visit->storage;
  unsigned type = ELF64_ST_TYPE(symbol->st_info);
  uintptr_t start;
  if (storage->is_thread_local && type == STT_TLS)
    start = storage->start + symbol->st_value;
  else if (!storage->is_thread_local && type == STT_OBJECT)
    start = storage->bias + symbol->st_value;
  else
    return;
  if (start - storage->start < storage->bytes)
    visit_ends(visit, start, symbol->st_size, MOST_BYTES_OF_A_VARIABLE);
}

// Visits each variable in the module's symbol table. False if it has no such table.
static bool visit_variables(int memory, const struct storage_walk *visit) {
  static ElfW(Sym) symbols[SYMBOLS_AT_ONCE];
  int file = open_module(memory, visit->storage);
  if (file < 0) return false;
  ElfW(Shdr) table;
  bool has_table = find_symbol_table(file, &table);
  for (size_t done = 0; has_table && done < table.sh_size; done += sizeof symbols) {
    size_t wanted = MIN(table.sh_size - done, sizeof symbols);
    if (pread(file, symbols, wanted, (off_t)(table.sh_offset + done)) != (ssize_t)wanted) break;
    for (size_t i = 0; i < wanted / sizeof *symbols; i++) visit_symbol(visit, &symbols[i]);
  }
  close(file);
  return has_table;
}

static void visit_storage(int memory, const struct storage_walk *visit) {
  const struct storage *storage = visit->storage;
  if (storage->bytes > MOST_BYTES_OF_A_SEGMENT && visit_variables(memory, visit)) return;
  visit_ends(visit, storage->start, storage->bytes, MOST_BYTES_OF_A_SEGMENT);
}

void storage_visit(int memory, storage_visitor *visit, void *context) {
  for (size_t i = 0; i < segment_count; i++)
    visit_storage(memory, &(struct storage_walk){&segments[i], visit, context});
  for (const struct workspace *workspace = thread_workspaces(); workspace; workspace = workspace->next)
    for (size_t i = 0; i < workspace->thread_locals.count; i++)
      visit_storage(memory, &(struct storage_walk){&workspace->thread_locals.modules[i], visit, context});
}

static const struct storage *first_holding(const struct storage *list, size_t count, uintptr_t address) {
  for (size_t i = 0; i < count; i++)
    if (address - list[i].start < list[i].bytes) return &list[i];
  return NULL;
}

const struct storage *storage_holding(uintptr_t address) {
  const struct storage *found = first_holding(segments, segment_count, address);
  for (const struct workspace *each = thread_workspaces(); each && !found; each = each->next)
    found = first_holding(each->thread_locals.modules, each->thread_locals.count, address);
  return found;
}
