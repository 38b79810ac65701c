#include "analyse/system/gpu_code.h"

#include "analyse/system/releases.h"
#include "base/order.h"
#include "base/text.h"
#include "base/words.h"

#include <stdlib.h>
#include <string.h>

enum { FATBIN_ALIGNMENT = 8, MOST_KINDS = 200 };

// What follows the architecture in a target's name, as in sm_100f, and the order in which those are listed.
static const struct {
  const char *suffix;
  int order;
} reaches[] = {
    [REACH_USUAL] = {"", 0},
    [REACH_ONE_FAMILY] = {"f", 1},
    [REACH_ONE_ARCHITECTURE] = {"a", 2},
};

static int compare_kinds(const void *left, const void *right) {
  const struct fatbin_code *a = left;
  const struct fatbin_code *b = right;
  if (a->ptx_version != b->ptx_version) return order_ascending(a->ptx_version, b->ptx_version);
  if (a->architecture != b->architecture) return order_ascending(a->architecture, b->architecture);
  return reaches[a->reach].order - reaches[b->reach].order;
}

static void add_kind(struct fatbin_code kind, void *context) {
  struct gpu_code *code = context;
  LIST_EACH (earlier, code->kinds)
    if (!compare_kinds(earlier, &kind)) return;
  if (code->kinds.count < MOST_KINDS) *LIST_ADD(code->kinds) = kind;
}

void gpu_code_read(const struct binary *binary, struct gpu_code *code) {
  *code = (struct gpu_code){0};
  size_t bytes;
  const char *section = binary_section(binary, ".nv_fatbin", &bytes);
  // The section is a row of aligned fatbins, with padding between them.
  size_t at = 0;
  while (at < bytes) {
    size_t length = 0;
    if (image_form_of(section + at, bytes - at) == IMAGE_FATBIN) {
      struct slice fatbin = image_extent(section + at, bytes - at);
      if (!fatbin_list(fatbin, add_kind, code)) code->is_damaged = true;
      length = fatbin.length;
    }
    if (!length) length = FATBIN_ALIGNMENT;
    at += (length + FATBIN_ALIGNMENT - 1) / FATBIN_ALIGNMENT * FATBIN_ALIGNMENT;
  }
  LIST_SORT(code->kinds, compare_kinds);
}

char *gpu_code_listed(const struct gpu_code *code) {
  struct words names = {0};
  LIST_EACH (kind, code->kinds) {
    const char *suffix = reaches[kind->reach].suffix;
    unsigned ptx = kind->ptx_version;
    if (ptx)
      words_add(&names,
                text_format("PTX %u.%u for compute_%u%s", ptx / 10, ptx % 10, kind->architecture, suffix));
    else
      words_add(&names, text_format("sm_%u%s", kind->architecture, suffix));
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
  if (!code->kinds.count) return 0;
  const struct fatbin_code *newest = &code->kinds.items[code->kinds.count - 1];
  return release_of_ptx(newest->ptx_version);
}
