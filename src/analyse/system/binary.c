#include "analyse/system/binary.h"

#include "base/text.h"
#include "processor.h"
#include "runtimes/runtimes.h"

#include <errno.h>
#include <fcntl.h>
#include <gelf.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

const char *binary_home_of(const char *symbol) {
  const char *library = NULL;
  runtime_of_function(symbol, &library);
  return library;
}

static Elf_Data *section_of_type(Elf *elf, Elf64_Word type, GElf_Shdr *header) {
  for (Elf_Scn *section = elf_nextscn(elf, NULL); section; section = elf_nextscn(elf, section))
    if (gelf_getshdr(section, header) && header->sh_type == type) return elf_getdata(section, NULL);
  return NULL;
}

const char *binary_section(const struct binary *binary, const char *name, size_t *bytes) {
  size_t names;
  GElf_Shdr header;
  *bytes = 0;
  if (elf_getshdrstrndx(binary->elf, &names)) return NULL;
  for (Elf_Scn *section = elf_nextscn(binary->elf, NULL); section;
       section = elf_nextscn(binary->elf, section)) {
    if (!gelf_getshdr(section, &header) || header.sh_type == SHT_NOBITS) continue;
    const char *section_name = elf_strptr(binary->elf, names, header.sh_name);
    if (!section_name || strcmp(section_name, name) != 0) continue;
    if (header.sh_offset > binary->size || header.sh_size > binary->size - header.sh_offset) return NULL;
    *bytes = header.sh_size;
    return binary->bytes + header.sh_offset;
  }
  return NULL;
}

static void read_dynamic(struct binary *binary) {
  GElf_Shdr header;
  GElf_Dyn entry;
  Elf_Data *data = section_of_type(binary->elf, SHT_DYNAMIC, &header);
  for (int i = 0; data && gelf_getdyn(data, i, &entry) && entry.d_tag != DT_NULL; i++) {
    const char *text = elf_strptr(binary->elf, header.sh_link, entry.d_un.d_val);
    if (entry.d_tag == DT_NEEDED && text) *LIST_ADD(binary->needed) = text;
    if (entry.d_tag == DT_SONAME) binary->soname = text;
    if (entry.d_tag == DT_FLAGS && (entry.d_un.d_val & DF_BIND_NOW)) binary->binds_now = true;
    if (entry.d_tag == DT_BIND_NOW) binary->binds_now = true;
    if (entry.d_tag == DT_AUDIT || entry.d_tag == DT_DEPAUDIT) binary->has_auditor = true;
  }
}

enum { VERSION_LIMIT = 0x8000 }; // the bit above an index only marks it as hidden

// Fills in, by index, the symbol versions that the file needs, and the library that each is needed from.
static void read_needed_versions(Elf *elf, struct import *versions) {
  GElf_Shdr header;
  Elf_Data *data = section_of_type(elf, SHT_GNU_verneed, &header);
  if (!data) return;
  GElf_Verneed library;
  for (size_t at = 0; at < data->d_size && gelf_getverneed(data, (int)at, &library); at += library.vn_next) {
    size_t version_at = at + library.vn_aux;
    for (size_t i = 0; i < library.vn_cnt; i++) {
      GElf_Vernaux version;
      if (!gelf_getvernaux(data, (int)version_at, &version)) break;
      struct import *entry = &versions[version.vna_other % VERSION_LIMIT];
      entry->version = elf_strptr(elf, header.sh_link, version.vna_name);
      entry->library = elf_strptr(elf, header.sh_link, library.vn_file);
      version_at += version.vna_next;
    }
    if (!library.vn_next) break;
  }
}

// Fills in, by index, the symbol versions that the file defines.
static void read_defined_versions(Elf *elf, struct import *versions) {
  GElf_Shdr header;
  Elf_Data *data = section_of_type(elf, SHT_GNU_verdef, &header);
  if (!data) return;
  GElf_Verdef defined;
  for (size_t at = 0; at < data->d_size && gelf_getverdef(data, (int)at, &defined); at += defined.vd_next) {
    GElf_Verdaux name;
    bool names_the_file = defined.vd_flags & VER_FLG_BASE;
    if (!names_the_file && gelf_getverdaux(data, (int)(at + defined.vd_aux), &name))
      versions[defined.vd_ndx % VERSION_LIMIT].version = elf_strptr(elf, header.sh_link, name.vda_name);
    if (!defined.vd_next) break;
  }
}

// Enters an export under two keys: NAME, for look-ups that take any version, and NAME@VERSION. The second is
// just NAME@ if the export has no version.
static void add_export(struct binary *binary, const char *name, const char *version) {
  char *key = text_format("%s@%s", name, version ? version : "");
  *table_slot(&binary->exports, name, strlen(name)) = binary;
  *table_slot(&binary->exports, key, strlen(key)) = binary;
  free(key);
}

bool binary_exports(const struct binary *binary, const char *name, const char *version) {
  if (!version) return table_get(&binary->exports, name, strlen(name));
  char *key = text_format("%s@%s", name, version);
  bool has_that_version = table_get(&binary->exports, key, strlen(key));
  // The loader also binds a versioned reference to an export that has no version.
  bool has_no_version = table_get(&binary->exports, key, strlen(name) + strlen("@"));
  free(key);
  return has_that_version || has_no_version;
}

// Lists the file's imports and exports of CUDA symbols. It can do without a weak import, so that is left out.
static void read_symbols(struct binary *binary) {
  struct import *versions = memory_zeroed(VERSION_LIMIT * sizeof *versions);
  read_needed_versions(binary->elf, versions);
  read_defined_versions(binary->elf, versions);
  GElf_Shdr header;
  Elf_Data *indices = section_of_type(binary->elf, SHT_GNU_versym, &header);
  Elf_Data *symbols = section_of_type(binary->elf, SHT_DYNSYM, &header);
  GElf_Sym symbol;
  for (int i = 1; symbols && gelf_getsym(symbols, i, &symbol); i++) {
    const char *name = elf_strptr(binary->elf, header.sh_link, symbol.st_name);
    if (!name || !binary_home_of(name)) continue;
    GElf_Versym index = 0;
    if (indices) gelf_getversym(indices, i, &index);
    struct import version = versions[index % VERSION_LIMIT];
    if (symbol.st_shndx != SHN_UNDEF)
      add_export(binary, name, version.version);
    else if (GELF_ST_BIND(symbol.st_info) != STB_WEAK)
      *LIST_ADD(binary->imports) = (struct import){name, version.version, version.library};
  }
  free(versions);
}

// Returns false if the file is damaged or cut short.
static bool read_headers(struct binary *binary) {
  GElf_Ehdr header;
  GElf_Phdr segment;
  if (!gelf_getehdr(binary->elf, &header)) return false;
  binary->is_native = header.e_machine == PROCESSOR_ELF_MACHINE && header.e_ident[EI_CLASS] == ELFCLASS64;
  binary->is_linked = header.e_type == ET_EXEC || header.e_type == ET_DYN;
  for (int i = 0; gelf_getphdr(binary->elf, i, &segment); i++) {
    binary->has_interpreter |= segment.p_type == PT_INTERP;
    binary->is_dynamic |= segment.p_type == PT_DYNAMIC;
  }
  return header.e_shoff <= binary->size &&
         (size_t)header.e_shnum * header.e_shentsize <= binary->size - header.e_shoff;
}

// Opens nothing but a regular file: opening a named pipe would wait for a writer, and reading one would use
// up what it holds. Returns -1 and sets errno on failure.
static int open_regular(const char *path) {
  struct stat status;
  if (stat(path, &status)) return -1;
  if (S_ISREG(status.st_mode)) return open(path, O_RDONLY | O_CLOEXEC);
  errno = S_ISDIR(status.st_mode) ? EISDIR : EINVAL;
  return -1;
}

bool binary_has_magic(const char *path) {
  char magic[SELFMAG];
  int file = open_regular(path);
  if (file < 0) return false;
  bool has = read(file, magic, SELFMAG) == SELFMAG && !memcmp(magic, ELFMAG, SELFMAG);
  close(file);
  return has;
}

struct binary *binary_open(const char *path, struct error *error) {
  int file = open_regular(path);
  if (file < 0) {
    error_set(error, "cannot read %s: %s", path, strerror(errno));
    return NULL;
  }
  elf_version(EV_CURRENT);
  struct binary *binary = NEW(struct binary);
  binary->path = text_copy(path);
  binary->elf = elf_begin(file, ELF_C_READ_MMAP, NULL);
  if (binary->elf) {
    binary->bytes = elf_rawfile(binary->elf, &binary->size);
    elf_cntl(binary->elf, ELF_C_FDDONE);
  }
  close(file);
  if (!binary->bytes || !read_headers(binary)) {
    error_set(error, "%s is damaged or cut short: it is not a whole program or library", path);
    binary_close(binary);
    return NULL;
  }
  read_dynamic(binary);
  read_symbols(binary);
  return binary;
}

void binary_close(struct binary *binary) {
  if (!binary) return;
  elf_end(binary->elf);
  table_free(&binary->exports, NULL);
  free(binary->needed.items);
  free(binary->imports.items);
  free(binary->path);
  free(binary);
}
