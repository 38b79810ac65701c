#include "inject/record/loader/modules.h"

#include "base/log.h"
#include "inject/record/core/process.h"
#include "inject/record/core/spool_writer.h"
#include "inject/record/loader/exports.h"
#include "inject/record/loader/objects.h"
#include "runtimes/runtimes.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { BUILD_ID_MAX_BYTES = 64 };

static _Atomic uint32_t described;
uint32_t modules_described(void) { return described; }

static size_t aligned(size_t size, size_t alignment) { return (size + alignment - 1) & ~(alignment - 1); }

// Writes the build id in hexadecimal, if this segment of notes has one. A note is a header, a name and a
// content.
static void read_build_id(const char *notes, const ElfW(Phdr) * segment, char *hex) {
  size_t alignment = segment->p_align == 8 ? 8 : 4;
  for (size_t at = 0; at + sizeof(ElfW(Nhdr)) <= segment->p_memsz;) {
    const ElfW(Nhdr) *note = (const void *)(notes + at);
    size_t content = aligned(at + sizeof *note + note->n_namesz, alignment);
    at = aligned(content + note->n_descsz, alignment);
    bool is_build_id = note->n_type == NT_GNU_BUILD_ID && note->n_namesz == sizeof "GNU";
    if (!is_build_id || at > segment->p_memsz) continue;
    for (size_t i = 0; i < note->n_descsz && i < BUILD_ID_MAX_BYTES; i++)
      snprintf(hex + 2 * i, 3, "%02x", (unsigned char)notes[content + i]);
  }
}

// The path in a line of /proc/self/maps, if the line's range holds the address; otherwise NULL.
static const char *path_in_line(const char *line, uintptr_t address) {
  char *dash;
  uintptr_t start = strtoull(line, &dash, 16);
  uintptr_t end = strtoull(dash + 1, NULL, 16);
  return start <= address && address < end ? strchr(line, '/') : NULL;
}

// Reads the lines through a fixed buffer, since stdio would allocate.
static const char *search_maps(int file, uintptr_t address) {
  static char text[2 * PATH_MAX]; // used under the loader's lock
  size_t unfinished = 0;          // the length of the line that the last read cut
  for (;;) {
    ssize_t got = read(file, text + unfinished, sizeof text - 1 - unfinished);
    if (got <= 0) return NULL;
    text[unfinished + (size_t)got] = '\0';
    char *line = text;
    for (char *end = strchr(line, '\n'); end; end = strchr(line, '\n')) {
      *end = '\0';
      const char *path = path_in_line(line, address);
      if (path) return path;
      line = end + 1;
    }
    unfinished = strlen(line);
    memmove(text, line, unfinished);
  }
}

// The loader has no name for the program, and a relative one for some libraries. The kernel knows the path.
static const char *path_mapped_at(uintptr_t address) {
  int file = open("/proc/self/maps", O_RDONLY | O_CLOEXEC);
  if (file < 0) return NULL;
  const char *path = search_maps(file, address);
  close(file);
  return path;
}

static bool describe(const struct dl_phdr_info *object, void *unused) {
  (void)unused;
  uint64_t start = UINT64_MAX;
  uint64_t end = 0;
  char build_id[2 * BUILD_ID_MAX_BYTES + 1] = "";
  for (size_t i = 0; i < object->dlpi_phnum; i++) {
    const ElfW(Phdr) *segment = &object->dlpi_phdr[i];
    uint64_t at = object->dlpi_addr + segment->p_vaddr;
    if (segment->p_type == PT_NOTE) read_build_id((const char *)at, segment, build_id);
    if (segment->p_type != PT_LOAD) continue;
    if (at < start) start = at;
    if (at + segment->p_memsz > end) end = at + segment->p_memsz;
  }
  const char *path = object->dlpi_name[0] == '/' ? NULL : path_mapped_at(start);
  struct module_description module = {.start = start,
                                      .end = end,
                                      .load_bias = object->dlpi_addr,
                                      .path = path ? path : object->dlpi_name,
                                      .build_id = build_id};
  spool_add_description(DESCRIPTION(&module));
  described++;
  return true;
}

void modules_describe_new(void) {
  static struct object_watch watch;
  static _Atomic uint32_t generation;
  uint32_t previous = atomic_exchange(&generation, spool_generation());
  // A forked child's spool needs all objects again, and a watch forgets what it has seen after an unload.
  if (previous && previous != spool_generation()) watch.unloads = ULLONG_MAX;
  objects_visit_new(&watch, describe, NULL);
  modules_log_new();
}

static bool log_object(const struct dl_phdr_info *object, void *unused) {
  (void)unused;
  if (object->dlpi_name[0]) LOG("has loaded %s", object->dlpi_name);
  return true;
}

void modules_log_new(void) {
  static struct object_watch watch;
  if (log_path) objects_visit_new(&watch, log_object, NULL);
}

// Whether the program itself links a GPU runtime whose use gputally cannot see. Libraries bring such runtimes
// in without using them, but a program that names one means to use it.
static bool links_unseen_runtime(const struct dl_phdr_info *program) {
  const char *names = NULL;
  for (const ElfW(Dyn) *entry = exports_dynamic_section(program); entry->d_tag != DT_NULL; entry++)
    if (entry->d_tag == DT_STRTAB) names = exports_dynamic_address(program->dlpi_addr, entry);
  for (const ElfW(Dyn) *entry = exports_dynamic_section(program); names && entry->d_tag != DT_NULL; entry++) {
    if (entry->d_tag != DT_NEEDED) continue;
    enum runtime runtime = runtime_foreign(names + entry->d_un.d_val, "");
    if (runtime_has(runtime, RUNTIME_IS_UNSEEN)) return true;
  }
  return false;
}

// `argument` points to the name of the object before this one, by which some runtimes are recognised.
static bool note_if_foreign(const struct dl_phdr_info *object, void *argument) {
  const char **previous = argument;
  bool is_program = !object->dlpi_name[0];
  if (is_program && links_unseen_runtime(object))
    process_note_gap(GAP_FOREIGN_PROGRAM, program_invocation_short_name, 0);
  if (runtime_foreign(object->dlpi_name, *previous) != RUNTIME_NONE)
    process_note_gap(GAP_FOREIGN_RUNTIME, object->dlpi_name, 0);
  *previous = object->dlpi_name;
  return true;
}

void modules_note_foreign_runtimes(void) {
  static struct object_watch watch;
  const char *previous = "";
  objects_visit_new(&watch, note_if_foreign, &previous);
}
