#include "inject/record/loader/relocations.h"

#include "inject/record/core/process.h"
#include "inject/record/core/thread.h"
#include "inject/record/cuda/file_watch.h"
#include "inject/record/loader/binding.h"
#include "inject/record/loader/exports.h"
#include "inject/record/loader/loader_state.h"
#include "inject/record/loader/objects.h"
#include "inject/record/marks/named_pools.h"
#include "inject/record/offload/host_memory.h"
#include "processor.h"

#include <dlfcn.h>
#include <gnu/lib-names.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

struct object {
  char path[1024];
  uintptr_t base, relro_start, relro_end;
  const ElfW(Sym) * symbols;
  const char *names;
  const ElfW(Rela) * tables[2];
  size_t lengths[2];
};

// One kind of correction. `wants` runs under the loader's lock; `replacement` may look symbols up.
struct correction {
  bool (*wants)(const ElfW(Sym) * symbol, const char *name);
  void *(*replacement)(const char *name, void **slot);
  bool includes_own; // an object's references to what it defines itself
  bool only_recorder;
  struct object_watch watch;
};

static void *sanitizer; // one of its functions
static _Atomic bool started, redirecting_deletes, redirecting_closes;

static void read_dynamic_section(struct object *object, const ElfW(Dyn) * entry) {
  size_t relative = 0;
  for (; entry->d_tag != DT_NULL; entry++) {
    const void *address = exports_dynamic_address(object->base, entry);
    if (entry->d_tag == DT_SYMTAB) object->symbols = address;
    if (entry->d_tag == DT_STRTAB) object->names = address;
    if (entry->d_tag == DT_RELA) object->tables[0] = address;
    if (entry->d_tag == DT_JMPREL) object->tables[1] = address;
    if (entry->d_tag == DT_RELASZ) object->lengths[0] = entry->d_un.d_val / sizeof(ElfW(Rela));
    if (entry->d_tag == DT_PLTRELSZ) object->lengths[1] = entry->d_un.d_val / sizeof(ElfW(Rela));
    if (entry->d_tag == DT_RELACOUNT) relative = entry->d_un.d_val;
  }
  if (object->tables[0] && relative <= object->lengths[0]) { // these come first, and name no symbol
    object->tables[0] += relative;
    object->lengths[0] -= relative;
  }
}

static void read_object(const struct dl_phdr_info *info, struct object *object) {
  *object = (struct object){.base = info->dlpi_addr};
  snprintf(object->path, sizeof object->path, "%s", info->dlpi_name);
  read_dynamic_section(object, exports_dynamic_section(info));
  for (size_t i = 0; i < info->dlpi_phnum; i++) {
    const ElfW(Phdr) *segment = &info->dlpi_phdr[i];
    uintptr_t at = object->base + segment->p_vaddr, page = (uintptr_t)getpagesize();
    if (segment->p_type == PT_GNU_RELRO) {
      object->relro_start = at & ~(page - 1);
      object->relro_end = (at + segment->p_memsz) & ~(page - 1);
    }
  }
}

static void store(const struct object *object, void **slot, void *value) {
  uintptr_t page = (uintptr_t)getpagesize();
  void *start = (void *)((uintptr_t)slot & ~(page - 1));
  bool read_only = (uintptr_t)slot >= object->relro_start && (uintptr_t)slot < object->relro_end;
  if (read_only && mprotect(start, page, PROT_READ | PROT_WRITE)) return;
  atomic_store_explicit((_Atomic(void *) *)slot, value, memory_order_release); // after what the hook reads
  if (read_only) mprotect(start, page, PROT_READ);
}

// Says whether the correction wants any of the object's references, and with `apply` makes it.
static bool correct(const struct object *object, const struct correction *correction, bool apply) {
  bool wanted = false;
  for (size_t table = 0; table < 2; table++)
    for (size_t i = 0; object->tables[table] && i < object->lengths[table]; i++) {
      const ElfW(Rela) *relocation = &object->tables[table][i];
      uint64_t type = ELF64_R_TYPE(relocation->r_info);
      if (type != PROCESSOR_DATA_RELOCATION && type != PROCESSOR_CALL_RELOCATION) continue;
      const ElfW(Sym) *symbol = &object->symbols[ELF64_R_SYM(relocation->r_info)];
      const char *name = object->names + symbol->st_name;
      if ((symbol->st_shndx != SHN_UNDEF && !correction->includes_own) || !correction->wants(symbol, name))
        continue;
      if (!apply) return true;
      wanted = true;
      void **slot = (void **)(object->base + relocation->r_offset);
      void *value = correction->replacement(name, slot);
      if (value != *slot) store(object, slot, value);
    }
  return wanted;
}

struct search {
  const struct correction *correction;
  struct object object;
  bool found;
};

static bool find_one(const struct dl_phdr_info *info, void *argument) {
  struct search *search = argument;
  if (search->found) return false;
  if (search->correction->only_recorder && !binding_is_ours(info->dlpi_phdr)) return true;
  read_object(info, &search->object);
  search->found = correct(&search->object, search->correction, false);
  return true;
}

static void correct_new_objects(struct correction *correction) {
  static _Atomic bool running; // two threads must not change one page's protection
  if (atomic_exchange(&running, true)) return;
  static struct search search;
  do {
    search.correction = correction;
    search.found = false;
    objects_visit_new(&correction->watch, find_one, &search);
    if (!search.found) break;
    // Pinning waits for a dlopen that is still relocating the object, and keeps a dlclose from removing it.
    int saved = binding_begin_lookups();
    bool permanent = !started || !search.object.path[0] || loader_state_is_torn() || self.is_in_dlclose;
    void *pin = permanent ? NULL : binding_pin_object(search.object.path);
    if (permanent || pin) correct(&search.object, correction, true);
    if (pin) binding_unpin_object(pin);
    binding_end_lookups(saved);
  } while (true);
  running = false;
}

static bool is_weak_api(const ElfW(Sym) * symbol, const char *name) {
  return ELF64_ST_BIND(symbol->st_info) == STB_WEAK && api_named(name);
}

static void *null_unless_defined(const char *name, void **slot) {
  return binding_is_ours(*slot) && !binding_visible_to(name, (uint64_t)slot) ? NULL : *slot;
}

static bool is_delete(const ElfW(Sym) * symbol, const char *name) {
  (void)symbol;
  return name[0] == '_' && host_memory_delete_hook(name);
}

static void *delete_hook(const char *name, void **slot) {
  (void)slot;
  return host_memory_delete_hook(name);
}

static bool is_close(const ElfW(Sym) * symbol, const char *name) {
  (void)symbol;
  return file_watch_hook(name);
}

static void *close_hook(const char *name, void **slot) {
  (void)slot;
  return file_watch_hook(name);
}

static bool is_pool_function(const ElfW(Sym) * symbol, const char *name) {
  return ELF64_ST_TYPE(symbol->st_info) != STT_OBJECT && named_pools_want(name);
}

// A program that takes a function's address has a stub of that name, which would lead back here.
static void *pool_hook(const char *name, void **slot) {
  void *real = binding_symbol(RTLD_DEFAULT, name);
  Dl_info object;
  const ElfW(Sym) *symbol = NULL;
  if (!real ||
      (dladdr1(real, &object, (void **)&symbol, RTLD_DL_SYMENT) && symbol && symbol->st_shndx == SHN_UNDEF))
    real = binding_visible_to(name, (uint64_t)slot);
  return real && !binding_is_ours(real) ? named_pools_hook(name, real) : *slot;
}

// A sanitizer checks what is passed to the C library, but cannot see the recorder's own stores and locks, so
// it would report races and uninitialised reads. It keeps the allocator, handlers and threads.
static bool is_private_use_of_libc(const ElfW(Sym) * symbol, const char *name) {
  return ELF64_ST_TYPE(symbol->st_info) == STT_FUNC && !strstr(name, "alloc") && !strstr(name, "exit") &&
         !strstr(name, "atfork") && !strstr(name, "pthread") && !strstr(name, "cxa");
}

static void *past_sanitizer(const char *name, void **slot) {
  static void *libc;
  if (!libc) libc = binding_pin_object(LIBC_SO);
  void *real = libc && binding_same_object(*slot, sanitizer) ? binding_symbol(libc, name) : NULL;
  return real ? real : *slot;
}

static struct correction own_calls = {
    .wants = is_private_use_of_libc, .replacement = past_sanitizer, .only_recorder = true};
static struct correction pools = {.wants = is_pool_function, .replacement = pool_hook, .includes_own = true};
static struct correction closes = {.wants = is_close, .replacement = close_hook};
static struct correction weak_references = {.wants = is_weak_api, .replacement = null_unless_defined};
static struct correction deletes = {.wants = is_delete, .replacement = delete_hook};

static bool names_pools(void) { return process_control() && process_control()->pool_function_count; }

void relocations_start(void) {
  int saved = binding_begin_lookups();
  sanitizer = binding_symbol(RTLD_DEFAULT, "__sanitizer_set_report_path");
  binding_end_lookups(saved);
  if (sanitizer) correct_new_objects(&own_calls);
  correct_new_objects(&weak_references);
  if (names_pools()) correct_new_objects(&pools);
  started = true;
}

bool relocations_have_started(void) { return started; }

void relocations_review(void) {
  if (started) correct_new_objects(&weak_references);
  if (started && redirecting_deletes) correct_new_objects(&deletes);
  if (started && redirecting_closes) correct_new_objects(&closes);
  if (started && names_pools()) correct_new_objects(&pools);
}

void relocations_redirect_deletes(void) {
  redirecting_deletes = true;
  relocations_review();
}

void relocations_redirect_closes(void) {
  redirecting_closes = true;
  relocations_review();
}
