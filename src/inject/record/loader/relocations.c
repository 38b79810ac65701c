#include "inject/record/loader/relocations.h"

#include "base/log.h"
#include "inject/record/core/process.h"
#include "inject/record/core/thread.h"
#include "inject/record/cuda/file_watch.h"
#include "inject/record/cuda/unknown_calls.h"
#include "inject/record/loader/binding.h"
#include "inject/record/loader/exports.h"
#include "inject/record/loader/loader_state.h"
#include "inject/record/loader/modules.h"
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

struct relocation_table {
  const ElfW(Rela) * entries;
  size_t count;
};

// What is needed of a loaded object to correct its references, once the loader's list is unlocked again.
struct object {
  char path[1024]; // empty for the program
  uintptr_t base;
  uintptr_t relro_start, relro_end; // the pages that the loader made read-only after relocating them
  const ElfW(Sym) * symbols;
  const char *names;
  struct relocation_table data, calls; // DT_RELA and DT_JMPREL
};

// One kind of correction. `wants` runs under the loader's lock; `replacement` may look symbols up.
struct correction {
  const char *purpose; // for the log
  bool (*wants)(const ElfW(Sym) * symbol, const char *name);
  void *(*replacement)(const char *name, void **slot);
  bool includes_own;  // an object's references to what it defines itself
  bool only_recorder; // it leaves all other objects alone
  struct object_watch watch;
};

static void *sanitizer; // one of the functions of the sanitizer that the program has, or NULL
static _Atomic bool started, redirecting_deletes, redirecting_closes;

static void read_dynamic_section(struct object *object, const ElfW(Dyn) * entry) {
  size_t relative = 0;
  for (; entry->d_tag != DT_NULL; entry++) {
    const void *address = exports_dynamic_address(object->base, entry);
    switch (entry->d_tag) {
    case DT_SYMTAB: object->symbols = address; break;
    case DT_STRTAB: object->names = address; break;
    case DT_RELA: object->data.entries = address; break;
    case DT_JMPREL: object->calls.entries = address; break;
    case DT_RELASZ: object->data.count = entry->d_un.d_val / sizeof(ElfW(Rela)); break;
    case DT_PLTRELSZ: object->calls.count = entry->d_un.d_val / sizeof(ElfW(Rela)); break;
    case DT_RELACOUNT: relative = entry->d_un.d_val; break;
    default: break;
    }
  }
  // Relative relocations come first and name no symbol. A large library has millions, so they are skipped.
  if (object->data.entries && relative <= object->data.count) {
    object->data.entries += relative;
    object->data.count -= relative;
  }
}

static uintptr_t page_start(uintptr_t address) { return address & ~((uintptr_t)getpagesize() - 1); }

static void read_object(const struct dl_phdr_info *info, struct object *object) {
  *object = (struct object){.base = info->dlpi_addr};
  snprintf(object->path, sizeof object->path, "%s", info->dlpi_name);
  read_dynamic_section(object, exports_dynamic_section(info));
  for (size_t i = 0; i < info->dlpi_phnum; i++) {
    const ElfW(Phdr) *segment = &info->dlpi_phdr[i];
    if (segment->p_type != PT_GNU_RELRO) continue;
    uintptr_t start = object->base + segment->p_vaddr;
    object->relro_start = page_start(start);
    object->relro_end = page_start(start + segment->p_memsz);
  }
}

// Changes an entry of the object's global offset table. False if its page cannot be made writable.
static bool store(const struct object *object, void **slot, void *value) {
  size_t page_bytes = (size_t)getpagesize();
  void *page = (void *)page_start((uintptr_t)slot);
  bool read_only = (uintptr_t)slot >= object->relro_start && (uintptr_t)slot < object->relro_end;
  if (read_only && mprotect(page, page_bytes, PROT_READ | PROT_WRITE)) return false;
  // Release order, since another thread may call the hook at once and read what was set up for it.
  atomic_store_explicit((_Atomic(void *) *)slot, value, memory_order_release);
  if (read_only) mprotect(page, page_bytes, PROT_READ);
  return true;
}

struct replacement {
  void **slot;
  void *value;
  bool is_done;
};

// The part of a writable segment that the loader protects is written through store(), like the rest.
static bool replace_in(const struct dl_phdr_info *info, void *data) {
  struct replacement *replacement = data;
  for (size_t i = 0; i < info->dlpi_phnum; i++) {
    const ElfW(Phdr) *segment = &info->dlpi_phdr[i];
    uintptr_t offset = (uintptr_t)replacement->slot - info->dlpi_addr - segment->p_vaddr;
    if (segment->p_type != PT_LOAD || !(segment->p_flags & PF_W) || offset >= segment->p_memsz) continue;
    struct object object;
    read_object(info, &object);
    replacement->is_done = store(&object, replacement->slot, replacement->value);
  }
  return true;
}

bool relocations_replace(void **slot, void *value) {
  struct replacement replacement = {.slot = slot, .value = value};
  objects_visit_all(replace_in, &replacement);
  return replacement.is_done;
}

// The name of the symbol that the relocation refers to, if the correction is for it; otherwise NULL.
static const char *wanted_name(const struct object *object, const struct correction *correction,
                               const ElfW(Rela) * relocation) {
  uint64_t type = ELF64_R_TYPE(relocation->r_info);
  if (type != PROCESSOR_DATA_RELOCATION && type != PROCESSOR_CALL_RELOCATION) return NULL;
  const ElfW(Sym) *symbol = &object->symbols[ELF64_R_SYM(relocation->r_info)];
  if (symbol->st_shndx != SHN_UNDEF && !correction->includes_own) return NULL;
  const char *name = object->names + symbol->st_name;
  return correction->wants(symbol, name) ? name : NULL;
}

static bool table_needs(const struct object *object, struct relocation_table table,
                        const struct correction *correction) {
  for (size_t i = 0; table.entries && i < table.count; i++)
    if (wanted_name(object, correction, &table.entries[i])) return true;
  return false;
}

static void correct_table(const struct object *object, struct relocation_table table,
                          const struct correction *correction) {
  const char *owner = object->path[0] ? object->path : "the program";
  for (size_t i = 0; table.entries && i < table.count; i++) {
    const char *name = wanted_name(object, correction, &table.entries[i]);
    if (!name) continue;
    void **slot = (void **)(object->base + table.entries[i].r_offset);
    void *value = correction->replacement(name, slot);
    if (value == *slot) continue;
    if (store(object, slot, value))
      LOG("patched the reference to %s in %s, %s", name, owner, correction->purpose);
    else
      LOG("could not patch the reference to %s in %s: its page cannot be made writable", name, owner);
  }
}

struct correction_search {
  const struct correction *correction;
  struct object object;
  bool found;
};

// Stops at the first object that needs the correction. The objects after it are shown again on the next walk.
static bool find_one(const struct dl_phdr_info *info, void *argument) {
  struct correction_search *search = argument;
  const struct correction *correction = search->correction;
  struct object *object = &search->object;
  if (search->found) return false;
  if (correction->only_recorder && !binding_is_ours(info->dlpi_phdr)) return true;
  read_object(info, object);
  search->found =
      table_needs(object, object->data, correction) || table_needs(object, object->calls, correction);
  return true;
}

// Pinning the object waits for a dlopen that is still relocating it, and keeps a dlclose from removing it.
// The program and the libraries that it started with need no pin. In a torn list and during dlclose, none may
// be taken.
static void correct_object(const struct object *object, const struct correction *correction) {
  int saved = binding_begin_lookups();
  bool goes_unpinned = !started || !object->path[0] || loader_state_is_torn() || self.is_in_dlclose;
  void *pin = goes_unpinned ? NULL : binding_pin_object(object->path);
  if (goes_unpinned || pin) {
    correct_table(object, object->data, correction);
    correct_table(object, object->calls, correction);
  }
  if (pin) binding_unpin_object(pin);
  binding_end_lookups(saved);
}

// A correction looks symbols up, which it may not do during a walk. So each walk finds only one object.
static void correct_new_objects(struct correction *correction) {
  static _Atomic bool running; // two threads must not change one page's protection
  static struct correction_search search;
  if (atomic_exchange(&running, true)) return;
  search.correction = correction;
  do {
    search.found = false;
    objects_visit_new(&correction->watch, find_one, &search);
    if (search.found) correct_object(&search.object, correction);
  } while (search.found);
  running = false;
}

static bool is_weak_api(const ElfW(Sym) * symbol, const char *name) {
  return ELF64_ST_BIND(symbol->st_info) == STB_WEAK && api_named(name);
}

static void *null_unless_defined(const char *name, void **slot) {
  bool is_only_ours = binding_is_ours(*slot) && !binding_visible_to(name, (uint64_t)slot);
  return is_only_ours ? NULL : *slot;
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

// A program that takes a function's address gets a stub of that name, whose symbol is undefined.
static bool is_program_stub(const void *function) {
  Dl_info object;
  const ElfW(Sym) *symbol = NULL;
  return dladdr1(function, &object, (void **)&symbol, RTLD_DL_SYMENT) && symbol &&
         symbol->st_shndx == SHN_UNDEF;
}

static void *pool_hook(const char *name, void **slot) {
  void *real = binding_symbol(RTLD_DEFAULT, name);
  // The stub jumps through the reference that is being patched, and so would lead back to the hook.
  if (!real || is_program_stub(real)) real = binding_visible_to(name, (uint64_t)slot);
  if (!real || binding_is_ours(real)) return *slot;
  return named_pools_hook(name, real);
}

static bool is_unknown_call(const ElfW(Sym) * symbol, const char *name) {
  return ELF64_ST_TYPE(symbol->st_info) != STT_OBJECT && unknown_calls_want(name);
}

static void *unknown_call_hook(const char *name, void **slot) {
  void *real = binding_visible_to(name, (uint64_t)slot);
  void *hook = real ? unknown_calls_hook(name, real) : NULL;
  return hook == real ? *slot : hook;
}

// A sanitizer checks what is passed to the C library, but cannot see the recorder's own stores and locks, so
// it would report races and uninitialised reads. Only the recorder's calls that
// allocate, register handlers or concern threads still go through it.
static bool is_private_use_of_libc(const ElfW(Sym) * symbol, const char *name) {
  return ELF64_ST_TYPE(symbol->st_info) == STT_FUNC && !strstr(name, "alloc") && !strstr(name, "exit") &&
         !strstr(name, "atfork") && !strstr(name, "pthread") && !strstr(name, "cxa");
}

static void *past_sanitizer(const char *name, void **slot) {
  static void *libc;
  if (!libc) libc = binding_pin_object(LIBC_SO);
  if (!libc || !binding_same_object(*slot, sanitizer)) return *slot;
  void *real = binding_symbol(libc, name);
  return real ? real : *slot;
}

static struct correction own_calls = {.purpose = "to bypass the program's sanitizer",
                                      .wants = is_private_use_of_libc,
                                      .replacement = past_sanitizer,
                                      .only_recorder = true};
static struct correction pools = {
    .purpose = "for --pool", .wants = is_pool_function, .replacement = pool_hook, .includes_own = true};
static struct correction unknown_calls = {.purpose = "as the kernel checker does not know that function",
                                          .wants = is_unknown_call,
                                          .replacement = unknown_call_hook};
static struct correction closes = {
    .purpose = "to see cuFile's files being closed", .wants = is_close, .replacement = close_hook};
static struct correction weak_references = {.purpose = "as it is weak and only the recorder defines it",
                                            .wants = is_weak_api,
                                            .replacement = null_unless_defined};
static struct correction deletes = {
    .purpose = "to see mapped memory being freed", .wants = is_delete, .replacement = delete_hook};

static bool names_pools(void) { return process_control() && process_control()->pool_function_count; }

static bool checks_kernels(void) { return process_control() && (process_control()->options & RUN_KERNELS); }

void relocations_start(void) {
  int saved = binding_begin_lookups();
  sanitizer = binding_symbol(RTLD_DEFAULT, "__sanitizer_set_report_path");
  binding_end_lookups(saved);
  if (sanitizer) correct_new_objects(&own_calls);
  correct_new_objects(&weak_references);
  if (names_pools()) correct_new_objects(&pools);
  if (checks_kernels()) correct_new_objects(&unknown_calls);
  started = true;
}

bool relocations_have_started(void) { return started; }

void relocations_review(void) {
  if (!started) return;
  modules_log_new();
  correct_new_objects(&weak_references);
  if (redirecting_deletes) correct_new_objects(&deletes);
  if (redirecting_closes) correct_new_objects(&closes);
  if (names_pools()) correct_new_objects(&pools);
  if (checks_kernels()) correct_new_objects(&unknown_calls);
}

void relocations_redirect_deletes(void) {
  redirecting_deletes = true;
  relocations_review();
}

void relocations_redirect_closes(void) {
  redirecting_closes = true;
  relocations_review();
}
