#include "analyse/system/gpu_code.h"

#include "analyse/system/releases.h"
#include "base/text.h"
#include "base/words.h"

#include <stdlib.h>
#include <string.h>

enum { FATBIN_ALIGNMENT = 8, MOST_KINDS = 200 };

static int in_order(const void *left, const void *right) {
  const struct fatbin_code *a = left, *b = right;
  if (a->ptx_version != b->ptx_version) return a->ptx_version < b->ptx_version ? -1 : 1;
  if (a->architecture != b->architecture) return a->architecture < b->architecture ? -1 : 1;
  return (int)a->reach - (int)b->reach;
}

static void add_kind(struct fatbin_code kind, void *context) {
  struct gpu_code *code = context;
  LIST_EACH (earlier, code->kinds)
    if (!in_order(earlier, &kind)) return;
  if (code->kinds.count < MOST_KINDS) *LIST_ADD(code->kinds) = kind;
}

void gpu_code_read(const struct binary *binary, struct gpu_code *code) {
  *code = (struct gpu_code){0};
  size_t bytes;
  const char *section = binary_section(binary, ".nv_fatbin", &bytes);
  for (size_t at = 0; at < bytes;) {
    bool is_fatbin = image_form_of(section + at, bytes - at) == IMAGE_FATBIN;
    struct slice fatbin = is_fatbin ? image_extent(section + at, bytes - at) : (struct slice){0};
    code->is_damaged |= is_fatbin && !fatbin_list(fatbin, add_kind, code);
    at += fatbin.length ? (fatbin.length + FATBIN_ALIGNMENT - 1) / FATBIN_ALIGNMENT * FATBIN_ALIGNMENT
                        : FATBIN_ALIGNMENT;
  }
  LIST_SORT(code->kinds, in_order);
}

char *gpu_code_listed(const struct gpu_code *code) {
  struct words names = {0};
  LIST_EACH (kind, code->kinds) {
    const char *suffix = (const char *[]){"", "f", "a"}[kind->reach];
    words_add(&names, kind->ptx_version ? text_format("PTX %u.%u for compute_%u%s", kind->ptx_version / 10,
                                                      kind->ptx_version % 10, kind->architecture, suffix)
                                        : text_format("sm_%u%s", kind->architecture, suffix));
  }
  char *list = names.count ? words_listed(&names, 40) : NULL;
  words_free(&names);
  return list;
}

bool gpu_code_runs_on(const struct gpu_code *code, unsigned architecture, unsigned *release) {
  LIST_EACH (kind, code->kinds)
    if (fatbin_code_runs_on(*kind, architecture)) {
      *release = release_of_ptx(kind->ptx_version);
      return true;
    }
  return false;
}

unsigned gpu_code_ptx_release(const struct gpu_code *code) {
  return code->kinds.count ? release_of_ptx(code->kinds.items[code->kinds.count - 1].ptx_version) : 0;
}
